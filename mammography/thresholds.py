"""A site's own recall threshold for one device, set from its unlabelled traffic."""

import math
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field

from mammography.images.header import Header

LEAST_STUDIES = 300  # a recall rate of 10% is then known to about a third of itself


class DeviceThreshold(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    device: str = Field(min_length=1)
    model: str = Field(pattern=r"^[0-9a-f]{12}$")  # the start of its hash: another model's scores mean something else
    upper: float = Field(ge=0, le=1)


def device_name(header: Header) -> str:
    return header.technique.device or header.station


def threshold_for_rate(scores: Sequence[float], rate: float) -> float:
    """Return the lowest of the scores that at most this share of them exceed."""
    return sorted(scores, reverse=True)[min(math.floor(round(rate * len(scores), 9)), len(scores) - 1)]
