from pydantic import BaseModel, ConfigDict, Field


class Calibration(BaseModel):
    """What a phantom exposure showed about one device. `python -m models calibrate` prints it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    device: str = Field(min_length=1)  # its Device Serial Number
    factor: float = Field(default=1.0, ge=0.2, le=5)  # true mass over measured mass
    log_scale: float | None = Field(
        default=None, gt=0
    )  # of a LOG device: natural logarithms of intensity in one grey level
