"""Which breast and projection a header describes, and whether that is a screening view."""

import re
from typing import Literal

from pydicom import Dataset, uid

from mammography import codes
from mammography.attributes import first, frame_group, items, number, term, text, values

Side = Literal["L", "R"]
SIDES: tuple[Side, ...] = ("R", "L")
STANDARD_VIEWS = ("CC", "MLO")

FOR_PRESENTATION = uid.DigitalMammographyXRayImageStorageForPresentation
FOR_PROCESSING = uid.DigitalMammographyXRayImageStorageForProcessing
TOMOSYNTHESIS = uid.BreastTomosynthesisImageStorage
PROJECTIONS = (uid.BreastProjectionXRayImageStorageForPresentation, uid.BreastProjectionXRayImageStorageForProcessing)

# Older units and plate readers store mammograms under the general X-ray classes.
RADIOGRAPHS = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
)
RAW_CLASSES = (FOR_PROCESSING, uid.DigitalXRayImageStorageForProcessing)

# CID 4015, by SNOMED CT value and the older one. All but implant displacement make a view other than the standard one.
_WORK_UP_MODIFIERS = {
    "a spot compression view": {"399055006", "R-102D7"},
    "a magnification view": {"399163009", "R-102D6"},
    "a rolled view": {"399197002", "R-102D3", "399226006", "R-102D4", "414493004", "R-102CA", "415670009", "R-102C9"},
    "a tangential view": {"399110001", "R-102C2"},
}
_ADDED_VIEW_MODIFIERS = {
    "a cleavage view": {"399161006", "R-102D2"},
    "an axillary view": {"399011000", "R-102D1", "442580003", "R-40AB2"},
    "an anterior compression view": {"441752004", "P2-00161"},
    "a view of the inframammary fold": {"442593008", "R-40ABE"},
    "a view of the nipple in profile": {"442581004", "R-40AB3"},
}
_IMPLANT_DISPLACED = {"399209000", "R-102D5"}

_SYNTHETIC = re.compile(r"GENERATED.2D|\b[CSV][- ]VIEW\b|INSIGHT.2D|INTELLIGENT.2D|V-PREVIEW")
_BIOPSY = re.compile(r"STEREO|PREFIRE|POSTFIRE|POSTBIOPSY|POSTMARKER|TOMO_SCOUT")
_CONTRAST = re.compile(r"CONTRAST|SUBTRACTION|RECOMBINED|HIGH_ENERGY")
_SLICE = re.compile(r"TOMO(?!_2D)|PROJECTION")  # TOMO_2D is the ordinary exposure of a combined exam.


def laterality(dataset: Dataset) -> tuple[Side | None, str | None]:
    """Return the side and None, or None and the reason why there is no side."""
    frame = term(frame_group(dataset, "FrameAnatomySequence"), "FrameLaterality")
    stated = {term(dataset, "ImageLaterality"), term(dataset, "Laterality"), frame} - {"", "U"}
    for side in SIDES:
        if stated == {side}:
            return side, None
    if len(stated) > 1:
        return None, "the header's laterality attributes disagree"
    return None, "the image shows both breasts" if stated == {"B"} else "the header does not say which breast"


def view(dataset: Dataset) -> str | None:
    coded = first(dataset, "ViewCodeSequence")
    if name := codes.VIEW_BY_VALUE.get(term(coded, "CodeValue")):
        return name
    if term(coded, "CodeValue") and term(coded, "CodingSchemeDesignator") in ("SCT", "SRT", "SNM3", "99SDM"):
        return "OTHER"
    position = term(dataset, "ViewPosition")
    if standard := re.fullmatch(r"[LR]?[ -]?(CC|MLO)[ -]?(ID)?", position):
        return standard[1]
    # Anything else is free text, which reaches logs and reports only as a known name.
    if position in codes.VIEW_BY_VALUE.values():
        return position
    return "OTHER" if position else None


def _modifiers(dataset: Dataset) -> set[str]:
    """Collect the view modifiers, which belong inside the view's code but are sometimes put beside it."""
    parents = (dataset, *items(dataset, "ViewCodeSequence"))
    return {term(item, "CodeValue") for parent in parents for item in items(parent, "ViewModifierCodeSequence")} - {""}


def _modifier_name(dataset: Dataset, modifiers: dict[str, set[str]]) -> str | None:
    stated = _modifiers(dataset)
    return next((name for name, values in modifiers.items() if values & stated), None)


def added_view(dataset: Dataset) -> str | None:
    """Name the kind of extra view that this is, if it is one. Screening exams have them too."""
    return _modifier_name(dataset, _ADDED_VIEW_MODIFIERS)


def modified(dataset: Dataset) -> bool:
    """Tell whether the view has any modifier but implant displacement, a private one too."""
    return bool(_modifiers(dataset) - _IMPLANT_DISPLACED)


def partial(dataset: Dataset) -> bool:
    stated = term(dataset, "PartialView")
    return stated == "YES" or (not stated and bool(items(dataset, "PartialViewCodeSequence")))


def implant_displaced(dataset: Dataset) -> bool:
    return bool(_modifiers(dataset) & _IMPLANT_DISPLACED) or term(dataset, "ViewPosition").endswith("ID")


def synthetic(dataset: Dataset) -> bool:
    return bool(_SYNTHETIC.search(f"{term(dataset, 'ImageType')} {term(dataset, 'SeriesDescription')}"))


def not_a_mammogram(dataset: Dataset) -> str | None:
    sop_class = text(dataset, "SOPClassUID")
    of_breast = sop_class in RADIOGRAPHS and _shows_a_breast(dataset)
    if not of_breast and sop_class not in (FOR_PRESENTATION, FOR_PROCESSING, TOMOSYNTHESIS, *PROJECTIONS):
        known = sop_class in uid.UID_dictionary
        return f"not a mammogram: {uid.UID_dictionary[sop_class][0] if known else 'a private SOP class'}"
    if term(dataset, "QualityControlImage") == "YES" or term(dataset, "QualityControlSubject") == "YES":
        return "not a mammogram: a quality control image"
    if view(dataset) == "SPECIMEN":
        return "not a mammogram: a specimen"
    return None


def _shows_a_breast(dataset: Dataset) -> bool:
    if part := term(dataset, "BodyPartExamined"):
        return bool(re.search("BREAST|MAMM", part)) or term(dataset, "Modality") == "MG"
    return term(dataset, "Modality") == "MG" or view(dataset) in STANDARD_VIEWS


def work_up(dataset: Dataset) -> str | None:
    """Name the kind of diagnostic image that this is, if it is one."""
    paddle, image_type = term(dataset, "PaddleDescription"), term(dataset, "ImageType")
    if name := _modifier_name(dataset, _WORK_UP_MODIFIERS):
        return name
    if "SPOT" in paddle:
        return "a spot compression view"
    factor = number(dataset, "EstimatedRadiographicMagnificationFactor") or 1
    if re.search(r"(?<![A-Z])MAG", paddle) or factor > 1.3:
        return "a magnification view"
    if _BIOPSY.search(image_type):
        return "a stereotactic or biopsy image"
    agent = term(dataset, "ContrastBolusAgent") not in ("", "NONE") or values(dataset, "ContrastBolusAgentSequence")
    if _CONTRAST.search(image_type) or agent:
        return "a contrast-enhanced image"
    return None


def three_dimensional(dataset: Dataset) -> bool:
    sop_class = text(dataset, "SOPClassUID")
    if (number(dataset, "NumberOfFrames") or 1) > 1 or sop_class in PROJECTIONS:
        return True
    return not synthetic(dataset) and (sop_class == TOMOSYNTHESIS or bool(_SLICE.search(term(dataset, "ImageType"))))
