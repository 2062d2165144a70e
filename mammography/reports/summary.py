"""One picture of the whole result, as a Secondary Capture. It shows no patient data: the viewer overlays that."""

import cv2
import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from mammography import PRODUCT, __version__, wording
from mammography.arrays import Array
from mammography.findings import ImageFinding, Picture
from mammography.images.views import SIDES
from mammography.reports import OutputKind
from mammography.reports.context import Context, item, sop_reference, stamp
from mammography.reports.hanging import ORDER, hang
from mammography.reports.lettering import GREY, WHITE, Line, lettered
from mammography.reports.marks import BAC_COLOUR, RECALL_COLOUR, outlines

PANEL = (24, 28, 34)
WIDTH, MARGIN = 1680, 24
MAX_HEIGHT = 1360  # which keeps the object under 7 MB, uncompressed
MIN_VIEW_HEIGHT, CAPTION_HEIGHT = 400, 64


def summary(context: Context) -> Dataset:
    pixels = np.asarray(draw_summary(context))
    sides = {header.laterality for header in context.sources}
    capture = item(
        ImageType=["DERIVED", "SECONDARY"],
        ConversionType="WSD",
        BurnedInAnnotation="NO",
        BodyPartExamined="BREAST",
        Laterality=sides.pop() if len(sides) == 1 else None,
        PatientOrientation=None,
        ImageComments=wording.impression(context.findings, context.birads_report),
        SourceImageSequence=[sop_reference(header) for header in context.sources],
    )
    stamp(capture, context, OutputKind.SUMMARY, SecondaryCaptureImageStorage, "OT")
    capture.set_pixel_data(pixels, "RGB", 8, generate_instance_uid=False)
    return capture


def draw_summary(context: Context) -> Image.Image:
    """Draw, from the top: what failed, the results, the views, and the small print."""
    problems = wording.problems(context.findings, context.birads_report)[:8]
    bands = [_band(([Line(each, 22, RECALL_COLOUR, bold=True) for each in problems], 1))] if problems else []
    bands.append(_band((recall_lines(context), 0.46), (bac_lines(context), 0.34), (density_lines(context), 0.2)))
    bands.append(_band((_small_print(context), 1)))
    if context.analysis.pictures:
        spare = MAX_HEIGHT - sum(band.height for band in bands) - CAPTION_HEIGHT
        bands.insert(-1, _views(context, max(spare, MIN_VIEW_HEIGHT)))
    page, top = Image.new("RGB", (WIDTH, sum(band.height for band in bands))), 0
    for band in bands:
        page.paste(band, (0, top))
        top += band.height
    return page


def _band(*columns: tuple[list[Line], float]) -> Image.Image:
    """Draw columns of text, each with its share of the width."""
    blocks = [lettered(lines, round(share * WIDTH) - 2 * MARGIN, PANEL) for lines, share in columns]
    band, left = Image.new("RGB", (WIDTH, max(block.height for block in blocks) + MARGIN), PANEL), MARGIN
    for block in blocks:
        band.paste(block, (left, MARGIN // 2))
        left += block.width + 2 * MARGIN
    return band


def recall_lines(context: Context) -> list[Line]:
    findings, report = context.findings, context.birads_report
    recalled = wording.recalled_sides(findings) if report != "none" else []
    headline, _, caveat = wording.recall(findings, report).partition(": this")
    lines = [Line("RECALL", 17, GREY), Line(headline, 28, RECALL_COLOUR if recalled else WHITE, bold=True)]
    if caveat:
        lines.append(Line(wording.NOT_NEGATIVE, 20, bold=True))
    if report == "none" or findings.failure:
        return lines
    for side in sorted(SIDES, key=lambda side: side not in recalled):
        breast = findings.breasts.get(side)
        said = wording.breast_suggestion(breast, report)
        if breast and breast.birads and breast.birads.region and (place := wording.place(breast.birads.region)):
            said += f" ({place})"
        lines.append(Line(f"{wording.SIDE_NAMES[side].capitalize()}: {said}", 20))
        lines.append(Line(wording.suspicion(breast).capitalize(), 20, RECALL_COLOUR if side in recalled else GREY))
    return [*lines, Line(wording.worth(findings), 17, GREY)]


def bac_lines(context: Context) -> list[Line]:
    findings = context.findings
    colour = BAC_COLOUR if findings.bac in ("present", "indeterminate") else WHITE
    lines = [
        Line("BREAST ARTERIAL CALCIFICATION (BAC)", 17, GREY),
        Line(wording.verdict(findings).capitalize(), 28, colour, bold=True),
    ]
    if findings.bac_area_mm2:
        lines.append(Line(f"Total: {wording.amount(findings)}", 20))
    if findings.bac:
        for side in SIDES:
            name = wording.SIDE_NAMES[side].capitalize()
            lines.append(Line(f"{name}: {wording.amount(findings.breasts.get(side))}", 20))
    return [*lines, Line(" ".join(wording.bac_caveats(findings)), 20), Line(wording.change(findings), 17)]


def density_lines(context: Context) -> list[Line]:
    headline, _, detail = wording.density(context.findings).partition(", ")
    headline = f"Category {headline}" if context.findings.density else headline.capitalize()
    return [Line("BREAST DENSITY", 17, GREY), Line(headline, 28, bold=True), Line(detail, 20)]


def _views(context: Context, tallest: int) -> Image.Image:
    """Only the views that were analysed take up room. The text above names the others."""
    used = {(image.laterality, image.view): image for image in context.findings.used}
    images = [used[position] for position in ORDER if position in used]
    pictures = [
        hang(context.analysis.pictures[image.sop_instance_uid], context.header(image.sop_instance_uid))
        for image in images
    ]
    # One scale for all, so that sizes compare across views.
    room = WIDTH // len(images)
    per_mm = min(min(np.divide((tallest - 8, room - 8), each.pixels.shape)) / each.pixel_mm for each in pictures)
    drawn = [_annotated(each, per_mm, with_region=context.birads_report != "none") for each in pictures]
    height = max(len(each) for each in drawn) + 8
    band = Image.new("RGB", (WIDTH, height + CAPTION_HEIGHT))
    for index, (image, pixels) in enumerate(zip(images, drawn, strict=True)):
        spare = room - pixels.shape[1]
        paired = all((side, image.view) in used for side in SIDES)  # the two then hang back to back
        inset = spare // 2 if not paired else spare - 2 if image.laterality == "R" else 2
        band.paste(Image.fromarray(pixels), (index * room + inset, (height - len(pixels)) // 2))
        caption = _caption(image, min(room, WIDTH // 4))
        left = np.clip(inset + (pixels.shape[1] - caption.width) // 2, 0, room - caption.width)
        band.paste(caption, (index * room + int(left), height))
    return band


def _caption(image: ImageFinding, width: int) -> Image.Image:
    amount = Line(f"BAC: {wording.amount(image)}", 17, BAC_COLOUR if image.bac_area_mm2 else GREY)
    return lettered([Line(image.label, 22, bold=True), amount], width, (0, 0, 0), centred=True)


def _annotated(picture: Picture, per_mm: float, *, with_region: bool) -> Array:
    scale = per_mm * picture.pixel_mm
    drawn = cv2.cvtColor(
        cv2.resize(picture.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB
    )
    loops = [np.rint(loop * scale * 8).astype(np.int32) for loop in outlines(picture.bac, picture.pixel_mm)]
    cv2.polylines(drawn, loops, True, BAC_COLOUR, 1, cv2.LINE_AA, shift=3)
    if picture.region_mm and with_region:
        x, y, radius = (round(mm * per_mm) for mm in picture.region_mm)
        cv2.circle(drawn, (x, y), radius, RECALL_COLOUR, 2, cv2.LINE_AA)
    return drawn


def _small_print(context: Context) -> list[Line]:
    findings = context.findings
    replaces = f", replacing revision {context.revision - 1}" if context.revision > 1 else ""
    key = ["Yellow outlines BAC, a benign finding."] if context.analysis.masks else []
    if context.regions:
        key.append("A red circle marks what drove the recall suggestion.")
    if findings.bac_area_mm2:
        key.append(wording.MASS_UNIT)
    made = f"{PRODUCT} {__version__}, {context.created:%Y-%m-%d %H:%M}. Models: {wording.models(findings)}."
    return [
        Line(f"{wording.DISCLAIMER}. Unverified. Not for diagnosis. Revision {context.revision}{replaces}.", 18),
        Line(" ".join(key), 16, GREY),
        Line(made, 16, GREY),
    ]
