"""What every output of one revision shares: its study, its sources, its predecessor and its maker."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property

from pydicom import DataElement, Dataset, FileMetaDataset, config
from pydicom.datadict import dictionary_VR
from pydicom.tag import BaseTag, Tag
from pydicom.uid import ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

from mammography import PRODUCT, __version__, wording
from mammography.arrays import Array
from mammography.findings import Analysis, BiradsReport, Findings, ImageFinding, Region
from mammography.identity import KEYWORDS, Identity
from mammography.images.header import Header
from mammography.reports import OutputKind, marks

DEVICE_UID = "2.25.203864411590847296175530182647719305113"

# Description, and the last digit of the series number
_SERIES = {
    OutputKind.SUMMARY: ("Summary", 0),
    OutputKind.MEASUREMENT_SR: ("Measurements", 1),
    OutputKind.CAD_SR: ("CAD", 2),
    OutputKind.SEG: ("BAC", 3),
    OutputKind.GSPS: ("Marks", 4),
}


@dataclass(frozen=True)
class Reference:
    series_instance_uid: str
    sop_class_uid: str
    sop_instance_uid: str

    @classmethod
    def to(cls, dataset: Dataset) -> "Reference":
        return cls(dataset.SeriesInstanceUID, dataset.SOPClassUID, dataset.SOPInstanceUID)


@dataclass(frozen=True)
class Context:
    analysis: Analysis
    headers: Sequence[Header]
    birads_report: BiradsReport = "recall"
    revision: int = 1
    predecessors: Sequence[tuple[OutputKind, Reference]] = ()
    created: datetime = field(default_factory=lambda: datetime.now().astimezone())

    @property
    def findings(self) -> Findings:
        return self.analysis.findings

    @property
    def sources(self) -> list[Header]:
        """List the images that a report is about: those used, and those that should have been."""
        concerned = {image.sop_instance_uid for image in (*self.findings.used, *self.findings.lost)}
        mammograms = [header for header in self.headers if header.mammogram]
        return [header for header in mammograms if header.sop_instance_uid in concerned] or mammograms

    @property
    def identity(self) -> Identity:
        """`headers` are in order of arrival, so a correction wins."""
        return self.sources[-1].identity

    @property
    def regions(self) -> list[Region]:
        """List what drove each recall suggestion, if DICOM may show it."""
        breasts = self.findings.breasts.values()
        recalled = (each.birads for each in breasts if wording.shown_category(each, self.birads_report) == 0)
        return [birads.region for birads in recalled if birads and birads.region]

    @cached_property
    def outlines(self) -> dict[str, list[Array]]:
        """Trace around the BAC of each image that has any, on its stored grid."""
        return {
            uid: marks.outlines(mask, min(spacing), holes=False)
            for uid, mask in self.analysis.masks.items()
            if (spacing := self.header(uid).spacing_mm)
        }

    def region_on(self, header: Header) -> Region | None:
        return next((each for each in self.regions if each.sop_instance_uid == header.sop_instance_uid), None)

    def image(self, header: Header) -> ImageFinding:
        return next(each for each in self.findings.images if each.sop_instance_uid == header.sop_instance_uid)

    def header(self, sop_instance_uid: str) -> Header:
        return next(header for header in self.headers if header.sop_instance_uid == sop_instance_uid)

    def replaced(self, kind: OutputKind) -> list[Reference]:
        return [reference for each, reference in self.predecessors if each == kind]


def new_uid() -> str:
    return generate_uid(prefix=None)


def item(**attributes: object) -> Dataset:
    dataset = Dataset()
    assign(dataset, **attributes)
    return dataset


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def assign(dataset: Dataset, **attributes: object) -> None:
    """Set attributes unchecked, as an ID that breaks the standard must still match the one in the PACS."""
    for keyword, value in attributes.items():
        dataset.add(DataElement(*_entry(keyword), value, validation_mode=config.IGNORE))


def sop_reference(target: Header | Reference) -> Dataset:
    return item(ReferencedSOPClassUID=target.sop_class_uid, ReferencedSOPInstanceUID=target.sop_instance_uid)


def series_references(targets: Iterable[Header | Reference], keyword: str) -> list[Dataset]:
    """Make an item for each series, with its instances in the sequence that `keyword` names."""
    by_series = defaultdict(list)
    for target in targets:
        by_series[target.series_instance_uid].append(sop_reference(target))
    return [item(SeriesInstanceUID=uid, **{keyword: instances}) for uid, instances in by_series.items()]


def decimal(value: float) -> str:
    return format_number_as_ds(float(value))


def stamp(
    dataset: Dataset, context: Context, kind: OutputKind, sop_class: str, modality: str, label: str = ""
) -> Dataset:
    """File an output in the source study, in a new series of its own."""
    name, digit = _SERIES[kind]
    partly = "PARTLY FAILED" if wording.failed_tasks(context.findings, context.birads_report) else ""
    name = " ".join(filter(None, (name, label, "FAILED" if context.findings.failure else partly)))
    identity = {keyword: getattr(context.identity, attribute) for attribute, keyword in KEYWORDS.items()}
    date, time = context.created.strftime("%Y%m%d"), context.created.strftime("%H%M%S")
    written = "".join([*identity.values(), wording.impression(context.findings, context.birads_report)])
    assign(
        dataset,
        **identity,
        # Older archives know no UTF-8, so it is used only for the names that need it.
        SpecificCharacterSet="ISO_IR 100" if max(written) <= "\xff" else "ISO_IR 192",
        StudyInstanceUID=context.findings.study_instance_uid,
        SOPClassUID=sop_class,
        SOPInstanceUID=new_uid(),
        SeriesInstanceUID=new_uid(),
        Modality=modality,
        SeriesNumber=9000 + 10 * context.revision + digit,
        SeriesDescription=f"{name} rev {context.revision} - {wording.DISCLAIMER}",
        InstanceNumber=1,
        SeriesDate=date,
        SeriesTime=time,
        ContentDate=date,
        ContentTime=time,
        Manufacturer=PRODUCT,
        ManufacturerModelName=PRODUCT,
        DeviceSerialNumber="1",
        SoftwareVersions=[
            __version__,
            *(f"{m.name} {m.version} {m.sha256[:12]}"[:64] for m in context.findings.models),
        ],
    )
    if modality != "SR" and (replaced := context.replaced(kind)):
        dataset.RelatedSeriesSequence = [
            item(
                StudyInstanceUID=dataset.StudyInstanceUID,
                SeriesInstanceUID=reference.series_instance_uid,
                PurposeOfReferenceCodeSequence=[],
            )
            for reference in replaced
        ]
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset
