"""A site's calibration of one device, for calcium mass."""

from pydantic import BaseModel, ConfigDict, Field


class Calibration(BaseModel):
    """What a phantom exposure showed about one device. `python -m models calibrate` prints it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    device: str = Field(min_length=1)  # its Device Serial Number
    factor: float = Field(default=1.0, ge=0.2, le=5)  # true mass over measured mass
    # What the detector adds to each linear pixel. A factor that was measured without it makes up for it.
    offset: float = Field(default=0.0, ge=-200, le=2000)
    # For a LOG device, the natural logarithms of intensity in one grey level.
    log_scale: float | None = Field(default=None, gt=0)
