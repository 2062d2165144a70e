from dataclasses import dataclass
from io import BytesIO

from pydicom import Dataset

from mammography.reports import OutputKind
from mammography.reports.cad_sr import cad_sr
from mammography.reports.context import Context, Reference
from mammography.reports.measurement_sr import measurement_sr
from mammography.reports.seg import seg
from mammography.reports.summary import summary


@dataclass(frozen=True)
class Output:
    kind: OutputKind
    name: str  # unique within a revision
    reference: Reference
    content: bytes


def build_outputs(context: Context) -> list[Output]:
    """None for a study with no mammogram."""
    if not context.sources:
        return []
    segmentations = {uid: seg(context, context.header(uid), mask) for uid, mask in context.analysis.masks.items()}
    return [
        *(_encoded(OutputKind.SEG, each, f"_{context.header(uid).label}") for uid, each in segmentations.items()),
        _encoded(OutputKind.MEASUREMENT_SR, measurement_sr(context, segmentations)),
        _encoded(OutputKind.CAD_SR, cad_sr(context)),
        _encoded(OutputKind.SUMMARY, summary(context)),
    ]


def _encoded(kind: OutputKind, dataset: Dataset, suffix: str = "") -> Output:
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return Output(kind, f"{kind}{suffix}", Reference.to(dataset), buffer.getvalue())
