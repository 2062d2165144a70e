"""The one result of a study, which feeds result.json and every report. What was not measured is None, never 0."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from mammography.arrays import Array, Mask
from mammography.images.header import Header
from mammography.images.selection import POSITIONS
from mammography.images.views import Side

TaskName = Literal["bac", "birads", "density"]
Verdict = Literal["present", "indeterminate", "not_detected"]
MassMethod = Literal["densitometry", "estimated"]
RegionKind = Literal["soft tissue", "calcifications", "an area of interest"]
Depth = Literal["anterior", "middle", "posterior"]
Category = Literal[0, 1, 2]
DensityCategory = Literal["a", "b", "c", "d"]
BiradsReport = Literal["recall", "categories", "none"]
Trend = Literal["increased", "decreased", "within_repeatability"]

UNSURE = "the model is unsure"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Amount(_Frozen):
    """Mass is of calcium hydroxyapatite."""

    bac_area_mm2: float | None = None
    calcium_mass_mg: float | None = None
    mass_method: MassMethod | None = None
    calcium_mass_range_mg: tuple[float, float] | None = None  # of an estimate


class ImageFinding(Amount):
    sop_instance_uid: str
    laterality: Side | None = None
    view: str | None = None
    used: bool = False
    reason: str | None = None
    failed: bool = False  # unused through a fault, and not by choice
    bac_length_mm: float | None = None
    doubted_area_mm2: float | None = None  # of marks withheld from BAC, as they lie among other calcifications
    mass_note: str | None = None  # why the mass is an estimate
    raw_sop_instance_uid: str | None = None  # the paired image that gave the mass

    @classmethod
    def of(cls, header: Header) -> "ImageFinding":
        """Describe an image that is used, before anything is measured in it."""
        return cls(sop_instance_uid=header.sop_instance_uid, laterality=header.laterality, view=header.view, used=True)

    @classmethod
    def unused(cls, header: Header, reason: str, *, failed: bool = False) -> "ImageFinding":
        return cls.of(header).model_copy(update={"used": False, "reason": reason, "failed": failed})

    @property
    def label(self) -> str:
        return "-".join(part for part in (self.laterality, self.view) if part) or "Image"


class Region(_Frozen):
    """What drove a recall. Its place is in the stored image's pixels, the first one's centre being (0.5, 0.5)."""

    sop_instance_uid: str
    kind: RegionKind
    column: float
    row: float
    radius_mm: float
    view: str | None = None
    depth: Depth | None = None  # the third of the way from the nipple to the chest wall


class Birads(_Frozen):
    probabilities: tuple[float, float, float]
    category: Category | None
    reason: str | None = None  # why there is no category
    threshold: float | None = None  # the probability of category 0 above which a recall is suggested
    region: Region | None = None  # what drove a category 0


class BreastFinding(Amount):
    birads: Birads | None = None


class Density(_Frozen):
    """The woman's BI-RADS breast composition."""

    category: DensityCategory
    probabilities: tuple[float, float, float, float]


class Performance(_Frozen):
    """What a recall suggestion was worth on screening exams that the model had not seen."""

    sensitivity: float  # the share of women with cancer for whom a recall was suggested
    recall_rate: float  # the same share of normal women
    cancers: int  # the number of women behind each share
    normals: int


class Model(_Frozen):
    task: TaskName
    name: str
    version: str
    sha256: str
    performance: Performance | None = None  # None if it has not been measured at these thresholds


class EarlierExam(Amount):
    """The totals of the exam that a result was compared with."""

    study_instance_uid: str
    revision: int
    study_date: date
    bac: Verdict


class Difference(_Frozen):
    """This exam's total less the earlier one's, in the total's own unit."""

    value: float
    limit: float  # by how much two exposures of unchanged breasts can differ, at this amount of BAC
    trend: Trend


class Change(_Frozen):
    """BAC since the woman's last exam. It has either `reason`, or `earlier` and `area_mm2`."""

    reason: str | None = None  # why nothing was compared
    earlier: EarlierExam | None = None
    area_mm2: Difference | None = None
    mass_mg: Difference | None = None  # only if neither mass is an estimate


class Findings(Amount):
    format_version: Literal[1] = 1
    study_instance_uid: str
    failure: str | None = None  # why nothing was measured
    failed_tasks: dict[TaskName, str] = {}  # why each one failed, while the others gave their results
    bac: Verdict | None = None
    bac_band: str | None = None  # at a site that has set its own
    change: Change | None = None  # None if BAC was not measured, or the findings are older than this field
    recall: bool | None = None
    density: Density | None = None
    density_reason: str | None = None  # why the density task, which ran, gave none
    unmeasured_breasts: list[Side] = []  # those that the totals lack
    breasts: dict[Side, BreastFinding] = {}
    images: list[ImageFinding]
    models: list[Model] = []

    @property
    def used(self) -> list[ImageFinding]:
        return [image for image in self.images if image.used]

    @property
    def lost(self) -> list[ImageFinding]:
        """List the failed images that no other image of the same view replaced."""
        covered = {(image.laterality, image.view) for image in self.used}
        return [image for image in self.images if image.failed and (image.laterality, image.view) not in covered]

    @property
    def missing_views(self) -> list[str]:
        """List the labels of the standard views that never arrived."""
        arrived = {(image.laterality, image.view) for image in self.images if image.used or image.failed}
        return [f"{side}-{view}" for side, view in POSITIONS if (side, view) not in arrived]

    def model(self, task: str) -> Model | None:
        return next((model for model in self.models if model.task == task), None)


@dataclass(frozen=True)
class Picture:
    """A view for people: 8 bits, cropped to the breast, chest wall on the left."""

    pixels: Array
    bac: Mask
    pixel_mm: float
    region_mm: tuple[float, float, float] | None = None  # x, y and radius
    saliency: Array | None = None  # 8 bits, on a coarser grid over the same area


@dataclass(frozen=True)
class Analysis:
    """Findings, with the arrays that reports draw from, by SOP Instance UID."""

    findings: Findings
    masks: Mapping[str, Mask] = field(default_factory=dict)  # on the stored grid, for images with BAC
    pictures: Mapping[str, Picture] = field(default_factory=dict)

    def with_findings(self, **fields: object) -> Self:
        return replace(self, findings=self.findings.model_copy(update=fields))

    def with_breast(self, side: Side, **fields: object) -> Self:
        breasts = self.findings.breasts
        return self.with_findings(breasts=breasts | {side: breasts[side].model_copy(update=fields)})

    def with_picture(self, sop_instance_uid: str, **fields: Any) -> Self:
        picture = replace(self.pictures[sop_instance_uid], **fields)
        return replace(self, pictures={**self.pictures, sop_instance_uid: picture})


def failed_analysis(headers: Sequence[Header], failure: str, models: Sequence[Model] = ()) -> Analysis:
    images = [
        ImageFinding.unused(each, each.reason or failure, failed=each.defective or not each.reason) for each in headers
    ]
    study = headers[0].study_instance_uid
    return Analysis(Findings(study_instance_uid=study, failure=failure, images=images, models=list(models)))
