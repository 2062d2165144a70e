"""A share of studies with its interval, and a site's target for one."""

import math
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, computed_field

_Z = 1.959964  # for 95%


class Rate(BaseModel):
    """So many of at least one. The interval is Wilson's, at 95%."""

    model_config = ConfigDict(frozen=True)

    count: int
    total: int

    @classmethod
    def of(cls, answers: list[bool]) -> Self:
        return cls(count=sum(answers), total=len(answers))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rate(self) -> float:
        return self.count / self.total

    @computed_field  # type: ignore[prop-decorator]
    @property
    def low(self) -> float:
        return self._bound(-_Z) if self.count else 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def high(self) -> float:
        return self._bound(_Z) if self.count < self.total else 1.0

    def _bound(self, z: float) -> float:
        spread = math.sqrt(self.count * (1 - self.rate) + z**2 / 4)
        return (self.count + z**2 / 2 + z * spread) / (self.total + z**2)

    def __str__(self) -> str:
        return f"{self.rate:.1%} ({self.low:.1%} to {self.high:.1%})"


def _in_percent(ends: tuple[float, float]) -> tuple[float, float]:
    # A highest value under 1 is a fraction that was meant as a percentage.
    if not (0 <= ends[0] < ends[1] <= 100 and ends[1] >= 1):
        raise ValueError("give the lowest and the highest percentage, such as [5, 12]")
    return ends


PercentRange = Annotated[tuple[float, float], AfterValidator(_in_percent)]
