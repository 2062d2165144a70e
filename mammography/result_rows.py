"""A row of the results file, which `python -m node results` writes and `python -m models` scores without images."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, model_validator

from mammography.findings import Birads, Category, DensityCategory, Findings, Model, TaskName, Verdict
from mammography.images.views import SIDES, Side

Probability = Annotated[float, Field(ge=0, le=1)]

_PREFIXES: dict[Side, str] = {"L": "left", "R": "right"}


def model_name(model: Model) -> str:
    return f"{model.name} {model.version} ({model.sha256[:12]})"


class ResultRow(BaseModel):
    """The fields are the columns. None is an empty cell: not measured, or not answered."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    study_instance_uid: str
    accession_number: str | None = None
    patient: str  # a pseudonym
    device: str | None = None
    screening: bool
    failure: str | None = None  # of the whole analysis, or of a task

    bac_model: str | None = None
    bac: Verdict | None = None
    bac_area_mm2: NonNegativeFloat | None = None

    birads_model: str | None = None
    threshold: Probability | None = None
    left_p0: Probability | None = None
    left_p2: Probability | None = None
    left_category: Category | None = None
    left_reason: str | None = None  # why there is no category
    right_p0: Probability | None = None
    right_p2: Probability | None = None
    right_category: Category | None = None
    right_reason: str | None = None

    density_model: str | None = None
    density: DensityCategory | None = None

    reader_bac: Literal["present", "absent"] | None = None
    reader_left: Category | None = None
    reader_right: Category | None = None
    reader_density: DensityCategory | None = None
    referred: bool | None = None
    notes: str | None = None

    @model_validator(mode="after")
    def _whole_breasts(self) -> Self:
        for prefix in _PREFIXES.values():
            p0, p2, category = (getattr(self, f"{prefix}_{name}") for name in ("p0", "p2", "category"))
            if (p0 is None) != (p2 is None) or (p0 is None and category is not None):
                raise ValueError(f"a probability of the {prefix} breast is missing")
        return self

    @classmethod
    def of(cls, findings: Findings, **others: object) -> Self:
        """`others` are the columns that the findings do not hold."""
        failed_tasks = "; ".join(f"{task}: {why}" for task, why in findings.failed_tasks.items())
        cells: dict[str, object] = {
            "study_instance_uid": findings.study_instance_uid,
            "failure": findings.failure or failed_tasks or None,
            "bac": findings.bac,
            "bac_area_mm2": findings.bac_area_mm2,
            "density": findings.density.category if findings.density else None,
        }
        cells |= {f"{model.task}_model": model_name(model) for model in findings.models}
        for side, breast in findings.breasts.items():
            if birads := breast.birads:
                p0, _, p2 = birads.probabilities
                own = {"p0": p0, "p2": p2, "category": birads.category, "reason": birads.reason}
                cells |= {f"{_PREFIXES[side]}_{name}": value for name, value in own.items()}
                cells["threshold"] = birads.threshold
        return cls.model_validate(cells | others)

    def model_of(self, task: TaskName) -> str | None:
        return getattr(self, f"{task}_model")

    @property
    def birads(self) -> dict[Side, Birads]:
        """Return the suggestion for each breast that was scored."""
        found = {}
        for side in SIDES:
            p0, p2, category, reason = (
                getattr(self, f"{_PREFIXES[side]}_{name}") for name in ("p0", "p2", "category", "reason")
            )
            if p0 is not None:
                probabilities = p0, max(0.0, round(1 - p0 - p2, 4)), p2
                found[side] = Birads(
                    probabilities=probabilities, category=category, reason=reason, threshold=self.threshold
                )
        return found
