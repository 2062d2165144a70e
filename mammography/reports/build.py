"""Build and encode all the DICOM outputs of one revision."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from pydicom import Dataset

from mammography.images.header import Header, parse_header
from mammography.reports import OutputKind
from mammography.reports.cad_sr import cad_sr
from mammography.reports.context import Context
from mammography.reports.gsps import gsps, marked_images
from mammography.reports.measurement_sr import measurement_sr
from mammography.reports.seg import seg
from mammography.reports.summary import summary


@dataclass(frozen=True)
class Output:
    kind: OutputKind
    name: str  # unique within a revision
    header: Header
    content: bytes


def build_outputs(context: Context) -> Iterator[Output]:
    """Each object comes before those that refer to it. A study with no mammogram has none."""
    if not context.sources:
        return
    yield _encoded(OutputKind.SUMMARY, summary(context))
    segmentations = {}
    for uid, mask in context.analysis.masks.items():
        segmentations[uid] = seg(context, context.header(uid), mask)
        yield _encoded(OutputKind.SEG, segmentations[uid], f"_{context.header(uid).label}")
    yield _encoded(OutputKind.MEASUREMENT_SR, measurement_sr(context, segmentations))
    yield _encoded(OutputKind.CAD_SR, cad_sr(context))
    for index, images in enumerate(marked_images(context)):
        yield _encoded(OutputKind.GSPS, gsps(context, images), f"_{images[0].label}" if index else "")


def _encoded(kind: OutputKind, dataset: Dataset, suffix: str = "") -> Output:
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return Output(kind, f"{kind}{suffix}", parse_header(dataset), buffer.getvalue())
