"""Turn a view into the picture that a site's classifier wants, and bring its map back to our grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator
from scipy import ndimage

from mammography.arrays import Array, Image
from mammography.images.header import Kind
from models.external.windowing import windowed
from models.imaging import resample
from models.preparation.breast import PIXEL_MM, Breast
from models.preparation.files import PreparedView

WHITE = 1.3  # Gland reaches 1 in the prepared image, so this leaves room for calcifications.
CELL_MM = 1.6
_MOST_PIXELS_A_SIDE = 8192


@dataclass(frozen=True)
class Frame:
    """Where the prepared image lies in a classifier's picture, as shares of the picture's height and width."""

    top: float
    bottom: float
    chest_wall: float
    nipple: float

    def cells(self, heat: Array, prepared_shape: tuple[int, ...]) -> Array:
        """Sample a map of the whole picture in cells that start at the top left of the prepared image."""
        ends = (self.top, self.bottom), (self.chest_wall, self.nipple)
        axes = []
        for pixels, (start, stop), size in zip(prepared_shape, ends, heat.shape, strict=True):
            count = pixels * PIXEL_MM / CELL_MM
            axes.append((start + (np.arange(max(1, round(count))) + 0.5) / count * (stop - start)) * size - 0.5)
        return ndimage.map_coordinates(heat, np.meshgrid(*axes, indexing="ij"), order=1, mode="nearest")


class Picture(BaseModel):
    """The greyscale picture that a classifier is given of each view."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    image: Literal["windowed", "prepared"]
    chest_wall: Literal["left", "right", "as_stored"]
    crop: Literal["breast", "none"] = "breast"
    size: tuple[int, int] | None = None  # rows and columns
    fit: Literal["stretch", "pad", "centre"] = "stretch"
    pixel_mm: float | None = Field(default=None, ge=0.04, le=2)

    @model_validator(mode="after")
    def _check_picture(self) -> Self:
        if self.size and self.pixel_mm:
            raise ValueError("give size or pixel_mm, not both")
        if self.size and not all(0 < side <= _MOST_PIXELS_A_SIDE for side in self.size):
            raise ValueError(f"the size is rows and columns, each from 1 to {_MOST_PIXELS_A_SIDE}")
        if self.image == "prepared" and self.crop == "none":
            raise ValueError("the prepared image is always cropped to the breast; remove crop")
        return self

    def of(self, prepared: PreparedView) -> tuple[Image, Frame]:
        """Return the picture, from 0 for black to 1 for white."""
        placement = prepared.view.breast.placement
        image, spacing = self._chest_wall_left(prepared)
        edges = np.array([[0.0, 1], [0, 1]])
        if self.crop == "none":
            edges = np.array([[span.start, span.stop] for span in placement.box]) / _column(image.shape)
        extent_mm = np.multiply(image.shape, spacing)
        if self.pixel_mm:
            image = _resized(image, extent_mm / self.pixel_mm)
        elif self.size and self.fit == "stretch":
            image = _resized(image, np.array(self.size))
        elif self.size:
            image = _resized(image, extent_mm * min(self.size / extent_mm))
            spare = np.subtract(self.size, image.shape)
            before = spare // 2 if self.fit == "centre" else np.zeros(2, int)
            edges = (_column(before) + edges * _column(image.shape)) / _column(self.size)
            image = np.pad(image, np.c_[before, spare - before])
        if self.chest_wall == "right" or (self.chest_wall == "as_stored" and placement.flipped):
            image, edges[1] = image[:, ::-1], 1 - edges[1]
        return np.ascontiguousarray(image), Frame(*edges.flat)

    def _chest_wall_left(self, prepared: PreparedView) -> tuple[Image, tuple[float, float]]:
        breast, header = prepared.view.breast, prepared.header
        if self.image == "prepared":
            return _from_black_to_white(breast), (PIXEL_MM, PIXEL_MM)
        placement = breast.placement
        if header.kind == Kind.RAW:  # No window makes a raw image look like a mammogram, so our processing stands in.
            levels = np.zeros(placement.stored_shape, np.uint8)
            inside = placement.crop(levels)
            inside[:] = np.rint(255 * _resized(_from_black_to_white(breast), np.array(inside.shape)))
        else:
            levels = windowed(prepared.brightness, header.display, placement.crop(prepared.brightness))
        if self.crop == "breast":
            levels = placement.crop(levels)
        elif placement.flipped:
            levels = levels[:, ::-1]
        assert header.spacing_mm
        return levels / np.float32(255), header.spacing_mm


class Input(Picture):
    """The tensor that an ONNX model is given of each view."""

    range: tuple[float, float]  # The values of black and of white.
    channels: Literal[1, 3] = 1
    mean: list[float] = [0]  # These two apply after the range, with one value or one for each channel.
    std: list[PositiveFloat] = [1]
    layout: Literal["NCHW", "NHWC"] = "NCHW"

    @model_validator(mode="after")
    def _check_tensor(self) -> Self:
        if not (self.size or self.pixel_mm):
            raise ValueError("add size: [ROWS, COLUMNS], or pixel_mm for a model that takes any size")
        if self.range[0] == self.range[1]:
            raise ValueError("the range is the values of black and of white, such as [0, 1] or [0, 255]")
        if not {len(self.mean), len(self.std)} <= {1, self.channels}:
            raise ValueError("mean and std each take one value, or one for each channel")
        return self

    def tensor(self, picture: Image) -> Array:
        black, white = self.range
        mean, std = (np.resize(each, (self.channels, 1, 1)).astype(np.float32) for each in (self.mean, self.std))
        tensor = ((black + picture * (white - black) - mean) / std)[None]
        return tensor.transpose(0, 2, 3, 1) if self.layout == "NHWC" else tensor


def _from_black_to_white(breast: Breast) -> Image:
    return np.clip(breast.image / np.float32(WHITE), 0, 1) * breast.tissue


def _column(pair: Sequence[int] | Array) -> Array:
    return np.reshape(pair, (2, 1))


def _resized(image: Image, shape: Array) -> Image:
    return np.clip(resample(image, tuple(max(1, round(side)) for side in shape)), 0, 1)
