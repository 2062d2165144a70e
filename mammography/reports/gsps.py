"""A presentation state with the BAC outlines and the recall circle, for viewers that read neither SEG nor SR.

A viewer that applies one ignores the image's own display attributes, so those are repeated here.
"""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import GrayscaleSoftcopyPresentationStateStorage

from mammography import wording
from mammography.images.display import Display, Table
from mammography.images.header import Header
from mammography.reports import OutputKind, marks
from mammography.reports.context import Context, assign, decimal, item, series_references, sop_reference, stamp

BAC_LAYER, RECALL_LAYER = "BAC", "RECALL"
_LAYERS = {
    BAC_LAYER: ("Breast arterial calcification", marks.BAC_COLOUR),
    RECALL_LAYER: ("Recall suggestion", marks.RECALL_COLOUR),
}


def marked_images(context: Context) -> list[list[Header]]:
    """Group the marked images by presentation state. One serves all, unless they differ in what it says only once."""
    alike = defaultdict(list)
    for header in context.sources:
        if header.sop_instance_uid in context.analysis.masks or context.region_on(header):
            shown = header.display
            alike[header.sop_class_uid, shown.rescale, shown.modality_table, shown.inverse, shown.shutters].append(
                header
            )
    return list(alike.values())


def gsps(context: Context, images: Sequence[Header]) -> Dataset:
    annotations = [each for header in images for each in (_bac(context, header), _recall(context, header)) if each]
    drawn = {annotation.GraphicLayer for annotation in annotations}
    sides = {header.laterality for header in images}
    state = item(
        ContentLabel="AI_MARKS",
        ContentDescription=wording.DISCLAIMER,
        ContentCreatorName=None,
        PresentationCreationDate=f"{context.created:%Y%m%d}",
        PresentationCreationTime=f"{context.created:%H%M%S}",
        BodyPartExamined="BREAST",
        Laterality=sides.pop() if len(sides) == 1 else None,
        ReferencedSeriesSequence=series_references(images, "ReferencedImageSequence"),
        DisplayedAreaSelectionSequence=[_whole(header) for header in images],
        GraphicLayerSequence=[_layer(name, order) for order, name in enumerate(_LAYERS, 1) if name in drawn],
        GraphicAnnotationSequence=annotations,
    )
    _repeat_display(state, images[0].display)
    if windows := [_voi(header) for header in images if header.display.voi_table or header.display.window]:
        state.SoftcopyVOILUTSequence = windows
    stamp(state, context, OutputKind.GSPS, GrayscaleSoftcopyPresentationStateStorage, "PR")
    del state.ContentDate, state.ContentTime  # it has a creation date and time instead
    return state


def _on(header: Header, **attributes: object) -> Dataset:
    return item(ReferencedImageSequence=[sop_reference(header)], **attributes)


def _whole(header: Header) -> Dataset:
    assert header.spacing_mm
    aspect = Fraction(header.spacing_mm[0] / header.spacing_mm[1]).limit_denominator(1000)
    return _on(
        header,
        DisplayedAreaTopLeftHandCorner=[1, 1],
        DisplayedAreaBottomRightHandCorner=list(header.shape[::-1]),
        PresentationSizeMode="SCALE TO FIT",
        PresentationPixelAspectRatio=[aspect.numerator, aspect.denominator],
    )


def _repeat_display(state: Dataset, display: Display) -> None:
    state.PresentationLUTShape = "INVERSE" if display.inverse else "IDENTITY"
    if display.modality_table:
        state.ModalityLUTSequence = [_lut(display.modality_table, ModalityLUTType="US")]
    elif display.rescale:
        slope, intercept = map(decimal, display.rescale)
        assign(state, RescaleSlope=slope, RescaleIntercept=intercept, RescaleType="US")
    if display.shutters:
        assign(state, ShutterShape=[shutter.shape for shutter in display.shutters], ShutterPresentationValue=0)
        for shutter in display.shutters:
            assign(state, **{keyword: list(numbers) for keyword, numbers in shutter.attributes})


def _voi(header: Header) -> Dataset:
    """A state has room for one table or one window. A table is the maker's exact curve, so it comes first."""
    if table := header.display.voi_table:
        return _on(header, VOILUTSequence=[_lut(table, widen=True)])
    window = header.display.window
    assert window
    return _on(
        header, WindowCenter=decimal(window.center), WindowWidth=decimal(window.width), VOILUTFunction=window.function
    )


def _lut(table: Table, *, widen: bool = False, **attributes: object) -> Dataset:
    lut, entries, bits = item(**attributes), table.entries, table.bits
    if widen:  # a mammogram's VOI table may have 10 to 16 bits, but a state's only 8 or 16
        entries = entries.clip(max=2**bits - 1)
        entries, bits = entries << (16 - bits) | entries >> (2 * bits - 16), 16
    lut.add_new("LUTDescriptor", "SS" if table.first < 0 else "US", [len(entries) % 2**16, table.first, bits])
    lut.add_new("LUTData", "OW", entries.tobytes())
    return lut


def _layer(name: str, order: int) -> Dataset:
    description, colour = _LAYERS[name]
    return item(
        GraphicLayer=name,
        GraphicLayerOrder=order,
        GraphicLayerDescription=description,
        GraphicLayerRecommendedDisplayGrayscaleValue=0xFFFF,
        GraphicLayerRecommendedDisplayCIELabValue=list(hd.color.CIELabColor.from_rgb(*colour).value),
    )


def _bac(context: Context, header: Header) -> Dataset | None:
    loops = context.outlines.get(header.sop_instance_uid)
    if not loops:
        return None
    caption = f"BAC: {wording.amount(context.image(header))}"
    return _annotation(header, BAC_LAYER, [_graphic("POLYLINE", marks.polyline(loop)) for loop in loops], caption, 0.84)


def _recall(context: Context, header: Header) -> Dataset | None:
    region = context.region_on(header)
    if not region:
        return None
    assert header.laterality
    caption = f"Recall suggested: {wording.suspicion(context.findings.breasts[header.laterality])}"
    return _annotation(header, RECALL_LAYER, [_graphic("CIRCLE", marks.circle(region, header))], caption, 0.92)


def _graphic(shape: str, data: list[float]) -> Dataset:
    return item(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        NumberOfGraphicPoints=len(data) // 2,
        GraphicData=data,
        GraphicType=shape,
        GraphicFilled="N",
    )


def _annotation(header: Header, layer: str, graphics: list[Dataset], caption: str, top: float) -> Dataset:
    """The caption is at the foot of the viewport, so that it stays in sight at any zoom."""
    words = item(
        UnformattedTextValue=f"{caption}\r\n{wording.DISCLAIMER}",
        BoundingBoxAnnotationUnits="DISPLAY",
        BoundingBoxTopLeftHandCorner=[0.02, top],
        BoundingBoxBottomRightHandCorner=[0.98, top + 0.07],
        BoundingBoxTextHorizontalJustification="CENTER",
    )
    return _on(header, GraphicLayer=layer, GraphicObjectSequence=graphics, TextObjectSequence=[words])
