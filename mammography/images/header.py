"""Everything that is decided about an object without its pixels."""

import re
from enum import StrEnum
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from pydicom import Dataset, uid

from mammography import PRODUCT, codes
from mammography.attributes import first, frame_group, items, number, numbers, term, text
from mammography.errors import UnreadableObjectError
from mammography.files import read_attributes
from mammography.identity import Identity
from mammography.images import views
from mammography.images.display import Display
from mammography.order import Order

PIXEL_MM_RANGE = (0.02, 0.2)  # Coarser pixels cannot show an artery's wall.
MAX_PIXELS = 64_000_000

# This is laxer than the standard, which real devices break, but it is safe in a file name and a log.
_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z.\-]{0,63}")
_DIAGNOSTIC = re.compile(r"\bDIAG|\bDX\b|SYMPTOM|CALL.?BACK|WORK.?UP")
LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)


class Kind(StrEnum):
    PROCESSED = "processed"
    RAW = "raw"
    SYNTHETIC = "synthetic"


class Technique(BaseModel):
    """The facts about an exposure that densitometry needs."""

    model_config = ConfigDict(frozen=True)

    device: str = ""  # Device Serial Number
    manufacturer: str = ""
    target: str = ""
    filter: str = ""
    kvp: float | None = None
    thickness_mm: float | None = None
    grid: bool = True
    relationship: str = ""  # Pixel Intensity Relationship: LIN or LOG
    has_intercept: bool = False  # If there is a Rescale Intercept, it takes off the detector's offset.


class Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    study_instance_uid: str
    series_instance_uid: str
    sop_instance_uid: str
    sop_class_uid: str
    identity: Identity
    modality: str = ""
    transfer_syntax_uid: str = ""
    series_description: str = ""
    series_number: str = ""
    instance_number: str = ""
    station: str = ""
    procedure: str = ""  # The study's descriptions and procedure codes, joined.
    own_output: bool = False
    rejects: tuple[str, ...] = ()  # If this is a rejection note, the UIDs of the objects that it withdraws.
    mammogram: bool = False
    reason: str | None = None  # Why the object cannot be analysed.
    defective: bool = False  # It should have been a screening view, but its header is at fault.

    laterality: views.Side | None = None
    view: str | None = None
    kind: Kind = Kind.PROCESSED
    shape: tuple[int, int] = (0, 0)
    spacing_mm: tuple[float, float] | None = None  # Between rows and between columns, at the breast.
    orientation: tuple[str, str] | None = None
    acquired: str = ""
    lossy: bool = False
    partial: bool = False
    modified: bool = False  # It has a view modifier. In a usable image, that is one that the standard does not list.
    implant: bool = False
    implant_displaced: bool = False
    diagnostic: bool = False
    source_uids: tuple[str, ...] = ()
    locations_preserved: bool = False
    technique: Technique = Technique()
    display: Display = Display()
    order: Order = Order()

    @property
    def label(self) -> str:
        return "-".join(part for part in (self.laterality, self.view) if part) or "image"


def read_header(path: Path) -> Header:
    return parse_header(read_attributes(path))


def parse_header(dataset: Dataset) -> Header:
    header = Header(
        study_instance_uid=_uid(dataset, "StudyInstanceUID"),
        series_instance_uid=_uid(dataset, "SeriesInstanceUID"),
        sop_instance_uid=_uid(dataset, "SOPInstanceUID"),
        sop_class_uid=_uid(dataset, "SOPClassUID"),
        identity=Identity.of(dataset),
        modality=term(dataset, "Modality")[:16],
        transfer_syntax_uid=text(getattr(dataset, "file_meta", Dataset()), "TransferSyntaxUID")[:64],
        series_description=text(dataset, "SeriesDescription")[:64],
        series_number=_integer(dataset, "SeriesNumber"),
        instance_number=_integer(dataset, "InstanceNumber"),
        station=text(dataset, "StationName")[:64],
        procedure=_procedure(dataset),
        rejects=_rejects(dataset),
        own_output=text(dataset, "ManufacturerModelName") == PRODUCT,
        reason=views.not_a_mammogram(dataset),
    )
    return header if header.reason else _with_mammogram_fields(header, dataset)


def _uid(dataset: Dataset, keyword: str) -> str:
    value = text(dataset, keyword)
    if not _UID.fullmatch(value):
        raise UnreadableObjectError(f"{keyword} is {'not a UID' if value else 'missing'}")
    return value


def _integer(dataset: Dataset, keyword: str) -> str:
    value = number(dataset, keyword)
    return "" if value is None or abs(value) >= 2**31 else str(int(value))


def _procedure(dataset: Dataset) -> str:
    coded = first(dataset, "ProcedureCodeSequence")
    described = (text(dataset, "StudyDescription"), text(dataset, "RequestedProcedureDescription"))
    return " | ".join(filter(None, (*described, text(coded, "CodeValue"), text(coded, "CodeMeaning"))))[:300]


def _rejects(dataset: Dataset) -> tuple[str, ...]:
    if term(first(dataset, "ConceptNameCodeSequence"), "CodeValue") not in codes.REJECTION_VALUES:
        return ()
    named = (first(content, "ReferencedSOPSequence") for content in items(dataset, "ContentSequence"))
    return tuple(filter(None, (text(each, "ReferencedSOPInstanceUID") for each in named)))


def _with_mammogram_fields(header: Header, dataset: Dataset) -> Header:
    side, why_no_side = views.laterality(dataset)
    view, spacing, work_up = views.view(dataset), _spacing(dataset), views.work_up(dataset)
    shape = int(number(dataset, "Rows") or 0), int(number(dataset, "Columns") or 0)
    unsuitable = defect = None
    if views.three_dimensional(dataset):
        unsuitable = "tomosynthesis slices or projections"
    elif work_up:
        unsuitable = f"{work_up}, not a screening view"
    elif added := views.added_view(dataset):
        unsuitable = f"{added}, not a standard one"
    elif view and view not in views.STANDARD_VIEWS:
        unsuitable = f"the view is {view.replace('OTHER', 'a special one')}, not CC or MLO"
    else:
        defect = why_no_side or _defect(dataset, view, spacing, shape)

    sources = items(dataset, "SourceImageSequence")
    orientation = term(dataset, "PatientOrientation").split("\\")
    oriented = len(orientation) == 2 and all(re.fullmatch("[APRLHF]{1,3}", each) for each in orientation)
    return header.model_copy(
        update={
            "mammogram": True,
            "reason": unsuitable or defect,
            "defective": bool(defect),
            "laterality": side,
            "view": view,
            "kind": _kind(header, dataset),
            "shape": shape,
            "spacing_mm": spacing,
            "orientation": tuple(orientation) if oriented else None,
            "acquired": _acquired(dataset),
            "lossy": text(dataset, "LossyImageCompression") == "01" or header.transfer_syntax_uid in LOSSY_SYNTAXES,
            "partial": views.partial(dataset),
            "modified": views.modified(dataset),
            "implant": term(dataset, "BreastImplantPresent") == "YES" or views.implant_displaced(dataset),
            "implant_displaced": views.implant_displaced(dataset),
            "diagnostic": bool(work_up or _DIAGNOSTIC.search(header.procedure.upper())),
            "source_uids": tuple(text(source, "ReferencedSOPInstanceUID") for source in sources),
            "locations_preserved": any(term(source, "SpatialLocationsPreserved") == "YES" for source in sources),
            "technique": _technique(dataset),
            "display": Display.of(dataset),
            "order": Order.of(dataset),
        }
    )


def _kind(header: Header, dataset: Dataset) -> Kind:
    if views.synthetic(dataset):
        return Kind.SYNTHETIC
    return Kind.RAW if header.sop_class_uid in views.RAW_CLASSES else Kind.PROCESSED


def _defect(
    dataset: Dataset, view: str | None, spacing: tuple[float, float] | None, shape: tuple[int, int]
) -> str | None:
    if not view:
        return "the header does not say which view"
    if min(shape) < 1:
        return "the file is cut off, or gives no image size"
    if shape[0] * shape[1] > MAX_PIXELS:
        return f"the image has more than {MAX_PIXELS // 10**6} million pixels"
    if not spacing:
        return "the header gives no pixel spacing between {} and {} mm".format(*PIXEL_MM_RANGE)
    if max(side * step for side, step in zip(shape, spacing, strict=True)) > 600:
        return "the pixel spacing makes the image larger than any detector"
    if term(dataset, "PhotometricInterpretation") not in ("MONOCHROME1", "MONOCHROME2"):
        return "the image is not greyscale"
    return None


def _spacing(dataset: Dataset) -> tuple[float, float] | None:
    """Prefer the detector's spacing, corrected for magnification, to Pixel Spacing, which is sometimes absurd."""
    factor = number(dataset, "EstimatedRadiographicMagnificationFactor")
    detector, patient = number(dataset, "DistanceSourceToDetector"), number(dataset, "DistanceSourceToPatient")
    if not factor and detector and patient:
        factor = detector / patient
    at_detector, stated = numbers(dataset, "ImagerPixelSpacing"), numbers(dataset, "PixelSpacing")
    if not (factor and 1 <= factor <= 2.5):
        # With no geometry to go by, a slightly smaller PixelSpacing is the device's own correction.
        corrected = at_detector and stated and 0.8 * at_detector[0] < stated[0] < at_detector[0]
        factor = at_detector[0] / stated[0] if corrected else 1
    per_frame = numbers(frame_group(dataset, "PixelMeasuresSequence"), "PixelSpacing")
    for candidate in ([step / factor for step in at_detector], stated, per_frame):
        if len(candidate) == 2 and all(PIXEL_MM_RANGE[0] <= step <= PIXEL_MM_RANGE[1] for step in candidate):
            return candidate[0], candidate[1]
    return None


def _acquired(dataset: Dataset) -> str:
    """Return the time of the exposure as digits that sort in order of time."""
    stamps = (
        text(dataset, "AcquisitionDateTime"),
        text(dataset, "AcquisitionDate") + text(dataset, "AcquisitionTime"),
        text(dataset, "ContentDate") + text(dataset, "ContentTime"),
    )
    return next((digits[:14] for stamp in stamps if len(digits := re.sub(r"\D", "", stamp)) > 8), "")


def _technique(dataset: Dataset) -> Technique:
    return Technique(
        device=text(dataset, "DeviceSerialNumber"),
        manufacturer=term(dataset, "Manufacturer")[:64],
        target=term(dataset, "AnodeTargetMaterial"),
        filter=term(dataset, "FilterMaterial"),
        kvp=number(dataset, "KVP"),
        thickness_mm=number(dataset, "BodyPartThickness"),
        grid=term(dataset, "Grid") != "NONE",
        relationship=term(dataset, "PixelIntensityRelationship"),
        has_intercept=bool(number(dataset, "RescaleIntercept")),
    )
