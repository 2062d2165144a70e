"""A site's own grades of BAC. None is shipped, as none is validated for these masks."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, StringConstraints, model_validator

from mammography.findings import Findings

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20, pattern=r"^\P{C}*$")]


class Bands(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    measure: Literal["bac_area_mm2", "calcium_mass_mg"] = "bac_area_mm2"
    starts: dict[Name, NonNegativeFloat]

    @model_validator(mode="after")
    def _one_band_for_every_amount(self) -> Self:
        if 0 not in self.starts.values() or len(set(self.starts.values())) < len(self.starts):
            raise ValueError("let one band start at 0, and each at a different value: {mild: 0, moderate: 50}")
        return self

    def grade(self, findings: Findings) -> str | None:
        """Grade the woman's total. An estimated mass gets every band that its range reaches."""
        total = getattr(findings, self.measure)
        if findings.bac != "present" or total is None:
            return None
        ends = findings.calcium_mass_range_mg if self.measure == "calcium_mass_mg" else None
        low, high = map(self._band, ends or (total, total))
        if findings.unmeasured_breasts:
            return f"at least {low}"
        return low if low == high else f"{low} to {high}"

    def _band(self, value: float) -> str:
        return max((start, name) for name, start in self.starts.items() if start <= value)[1]
