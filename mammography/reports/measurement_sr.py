"""The measurement report (TID 1500), which reporting systems and AI result viewers read.

It has one shape whatever the result: TID 1501 groups with the figures of the woman, each breast and each image, and
then a TID 1410 group for each mark. Two readers set its limits. OHIF shows nothing unless every group has a graphic,
so a group of figures names the images that it covers by their corners. PixelMed holds all groups to TID 1411 once one
has a Referenced Segment, so a segmentation is named as a source instead, and shares its group's tracking UID.
"""

from collections.abc import Mapping, Sequence

from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage

from mammography import PRODUCT, codes, wording
from mammography.findings import Amount, Birads, Findings
from mammography.images.header import Header
from mammography.images.views import SIDES, Side
from mammography.reports import OutputKind, content
from mammography.reports.coded_change import coded_change
from mammography.reports.content import CONTAINS, MODIFIER, OBSERVATION
from mammography.reports.context import DEVICE_UID, Context, Reference
from mammography.reports.measurement_marks import mark_groups


def measurement_sr(context: Context, segmentations: Mapping[str, Dataset]) -> Dataset:
    """`segmentations` are by the SOP Instance UID of their image."""
    library = [content.image(CONTAINS, None, header) for header in context.sources]
    groups = [_total_group(context)]
    groups += [_breast_group(context, side) for side in SIDES if _images_of(context, side)]
    groups += [_image_group(context, header, segmentations.get(header.sop_instance_uid)) for header in context.sources]
    groups += mark_groups(context)
    tree = [
        content.code(OBSERVATION, codes.OBSERVER_TYPE, codes.DEVICE),
        content.uid(OBSERVATION, codes.DEVICE_UID, DEVICE_UID),
        content.text(OBSERVATION, codes.DEVICE_NAME, PRODUCT),
        content.code(MODIFIER, codes.PROCEDURE_REPORTED, codes.IMAGING_PROCEDURE),
        content.container(
            CONTAINS, codes.IMAGE_LIBRARY, [content.container(CONTAINS, codes.IMAGE_LIBRARY_GROUP, library)]
        ),
        content.container(CONTAINS, codes.IMAGING_MEASUREMENTS, groups),
        content.container(CONTAINS, codes.QUALITATIVE_EVALUATIONS, _evaluations(context)),
    ]
    root = content.container(CONTAINS, codes.MEASUREMENT_REPORT, tree, "1500")
    evidence: list[Header | Reference] = [*context.sources, *map(Reference.to, segmentations.values())]
    return content.document(context, OutputKind.MEASUREMENT_SR, ComprehensiveSRStorage, root, evidence)


def _evaluations(context: Context) -> list[Dataset]:
    findings = context.findings
    evaluations = [_verdict(context)]
    if findings.density:
        composition = codes.COMPOSITIONS[findings.density.category]
        evaluations.append(content.code(CONTAINS, codes.BREAST_COMPOSITION, composition))
    impression = wording.impression(findings, context.birads_report)
    if findings.change:
        evaluations.append(content.text(CONTAINS, codes.COMPARISON, wording.change(findings)))
    return [*evaluations, content.text(CONTAINS, codes.IMPRESSION_DESCRIPTION, impression)]


def _verdict(context: Context) -> Dataset:
    return content.code(CONTAINS, codes.BAC_VERDICT, codes.VERDICTS[context.findings.bac])


def _images_of(context: Context, side: Side) -> list[Header]:
    return [header for header in context.sources if header.laterality == side]


def _total_group(context: Context) -> Dataset:
    findings = context.findings
    measured = [side for side in SIDES if side not in findings.unmeasured_breasts]
    notes = [*wording.problems(findings, context.birads_report), *wording.bac_caveats(findings)]
    # A viewer opens on the first image of the first group, so that is the one with most to show.
    images = sorted(
        context.sources, key=lambda each: (not context.region_on(each), -(context.image(each).bac_area_mm2 or 0))
    )
    results = [*_amounts(context, findings), _verdict(context), *_change(findings), *_comment(notes)]
    site = content.finding_site(measured[0] if len(measured) == 1 else None)
    return content.measurement_group("1501", "BAC total", [*_corners(images), site, *results])


def _change(findings: Findings) -> list[Dataset]:
    """A group of figures takes no date item, so the date is text."""
    if not (findings.change and findings.change.earlier):
        return []
    numbers, trends = coded_change(findings.change)
    return [
        content.text(CONTAINS, codes.EARLIER_DATE, str(findings.change.earlier.study_date)),
        *(content.number(CONTAINS, name, value, unit) for name, value, unit in numbers),
        *(content.code(CONTAINS, name, value) for name, value in trends),
    ]


def _breast_group(context: Context, side: Side) -> Dataset:
    breast, report = context.findings.breasts.get(side), context.birads_report
    results = _amounts(context, breast) if breast else []
    if report != "none":
        category = wording.shown_category(breast, report)
        if breast and breast.birads:
            results += _probabilities(context, breast.birads)
        if category is not None:
            follow_up = codes.NORMAL_INTERVAL if category else codes.ADDITIONAL_PROJECTIONS
            results.append(content.code(CONTAINS, codes.ASSESSMENT_CATEGORY, codes.CATEGORIES[category]))
            results.append(content.code(CONTAINS, codes.FOLLOW_UP, follow_up))
        said = [wording.breast_suggestion(breast, report) if breast else "not assessed", wording.suspicion(breast)]
        notes = [wording.sentence(each) for each in said if each]
        results += _comment([*notes, wording.NOT_NEGATIVE] if category is None else notes)
    name = f"{wording.SIDE_NAMES[side].capitalize()} breast"
    return content.measurement_group(
        "1501", name, [*_corners(_images_of(context, side)), content.finding_site(side), *results]
    )


def _probabilities(context: Context, birads: Birads) -> list[Dataset]:
    made_by = content.algorithm(MODIFIER, context.findings.model("birads"))
    return [
        content.number(CONTAINS, name, value, codes.NO_UNITS, made_by)
        for name, value in zip(codes.PROBABILITIES, birads.probabilities, strict=True)
    ]


def _image_group(context: Context, header: Header, segmentation: Dataset | None) -> Dataset:
    image, (rows, columns) = context.image(header), header.shape
    # OHIF would take a loop of five points for a rectangle of its own. It puts the figures by the second point, so the
    # extra one is where there is no breast.
    caption = columns / 2 if header.laterality == "L" else 1
    frame = [0, 0, caption, 0, columns, 0, columns, rows, 0, rows, 0, 0]
    where = [content.image(CONTAINS, codes.SOURCE_OF_MEASUREMENT, header)]
    tracking_uid = ""
    if segmentation:
        where.append(content.image(CONTAINS, codes.SOURCE_OF_MEASUREMENT, Reference.to(segmentation)))
        where[-1].ReferencedSOPSequence[0].ReferencedSegmentNumber = 1
        tracking_uid = segmentation.SegmentSequence[0].TrackingUID
    where.append(content.image_region(header, "POLYLINE", frame))
    notes = [] if image.used else [f"Not used: {image.reason}."]
    if image.mass_note and image.calcium_mass_mg:
        notes.append(f"The mass is an estimate, as {image.mass_note}.")
    results = [*_amounts(context, image, image.bac_length_mm), *_comment(notes)]
    return content.measurement_group(
        "1501", f"BAC {header.label}", [*where, content.finding_site(header.laterality), *results], tracking_uid
    )


def _corners(images: Sequence[Header]) -> list[Dataset]:
    """Name whole images by two points, which OHIF does not caption: a caption would lie on the image's own."""
    return [content.image_region(header, "MULTIPOINT", [0, 0, *header.shape[::-1]]) for header in images]


def _comment(sentences: Sequence[str]) -> list[Dataset]:
    return [content.text(CONTAINS, codes.COMMENT, " ".join(sentences))] if sentences else []


def _amounts(context: Context, amount: Amount, length_mm: float | None = None) -> list[Dataset]:
    """What was not measured is left out."""
    if amount.bac_area_mm2 is None or amount.calcium_mass_mg is None:
        return []
    made_by = content.algorithm(MODIFIER, context.findings.model("bac"))
    derivation = codes.ESTIMATED if amount.mass_method == "estimated" else codes.TWO_DIMENSIONAL
    weighed_by = [content.code(MODIFIER, codes.DERIVATION, derivation), *made_by]
    results = [
        content.number(CONTAINS, codes.CALCIFICATION_AREA, amount.bac_area_mm2, codes.SQUARE_MILLIMETER, made_by)
    ]
    if length_mm is not None:
        results.append(content.number(CONTAINS, codes.LENGTH, length_mm, codes.MILLIMETER, made_by))
    results.append(
        content.number(CONTAINS, codes.CALCIFICATION_MASS, amount.calcium_mass_mg, codes.MILLIGRAM, weighed_by)
    )
    if amount.calcium_mass_range_mg and amount.calcium_mass_mg:
        ends = zip(codes.MASS_RANGE, amount.calcium_mass_range_mg, strict=True)
        results += [content.number(CONTAINS, name, value, codes.MILLIGRAM) for name, value in ends]
    return results
