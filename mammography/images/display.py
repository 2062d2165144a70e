"""What an output must know of its source image, so that a viewer shows the two together.

Anything malformed counts as absent, as viewers pass over it too.
"""

import base64
import zlib
from datetime import date, time
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydicom import Dataset
from pydicom.valuerep import DA, TM

from mammography.arrays import Array
from mammography.attributes import first, frame_group, items, number, numbers, term, text, values

# The attributes that describe each shape of display shutter, and how many numbers each holds; None is any even number.
_SHUTTERS: dict[str, dict[str, int | None]] = {
    "RECTANGULAR": {
        "ShutterLeftVerticalEdge": 1,
        "ShutterRightVerticalEdge": 1,
        "ShutterUpperHorizontalEdge": 1,
        "ShutterLowerHorizontalEdge": 1,
    },
    "CIRCULAR": {"CenterOfCircularShutter": 2, "RadiusOfCircularShutter": 1},
    "POLYGONAL": {"VerticesOfThePolygonalShutter": None},
}


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Window(_Frozen):
    center: float
    width: float
    function: str


class Table(_Frozen):
    """A look-up table. Every header is stored, so the entries are kept as compressed steps: a few hundred bytes."""

    first: int  # The first entry stands for this input value.
    bits: int
    steps: str

    @property
    def entries(self) -> Array:
        return np.frombuffer(zlib.decompress(base64.b64decode(self.steps)), "<u2").cumsum(dtype="<u2")


class Shutter(_Frozen):
    shape: str
    attributes: tuple[tuple[str, tuple[int, ...]], ...]  # Each is a keyword and its values.


class Display(_Frozen):
    frame_of_reference_uid: str = ""
    # Only an image in a tomosynthesis object has a place in the patient's coordinates.
    position: tuple[float, ...] = ()
    direction_cosines: tuple[float, ...] = ()
    content_date: date | None = None
    content_time: time | None = None
    view_modifiers: tuple[str, ...] = ()  # These are code values.

    # These turn stored values into grey levels, in this order. Of several windows or tables the first is the default.
    rescale: tuple[float, float] | None = None  # slope and intercept
    modality_table: Table | None = None
    window: Window | None = None
    voi_table: Table | None = None
    inverse: bool = False
    shutters: tuple[Shutter, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset) -> "Display":
        frame_of_reference = text(dataset, "FrameOfReferenceUID")
        position = numbers(frame_group(dataset, "PlanePositionSequence"), "ImagePositionPatient")
        cosines = numbers(frame_group(dataset, "PlaneOrientationSequence"), "ImageOrientationPatient")
        placed = len(position) == 3 and len(cosines) == 6
        modifiers = items(first(dataset, "ViewCodeSequence"), "ViewModifierCodeSequence")
        voi = frame_group(dataset, "FrameVOILUTSequence") or dataset
        big_endian = dataset.original_encoding[1] is False
        return cls(
            frame_of_reference_uid=frame_of_reference if len(frame_of_reference) <= 64 else "",
            position=tuple(position) if placed else (),
            direction_cosines=tuple(cosines) if placed else (),
            content_date=_iso_format(DA, text(dataset, "ContentDate").replace("-", "")),
            content_time=_iso_format(TM, text(dataset, "ContentTime").replace(":", "")),
            view_modifiers=tuple(dict.fromkeys(term(each, "CodeValue")[:16] for each in modifiers[:16])),
            rescale=_rescale(frame_group(dataset, "PixelValueTransformationSequence") or dataset),
            modality_table=_table(first(dataset, "ModalityLUTSequence"), big_endian),
            window=_window(voi),
            voi_table=_table(first(voi, "VOILUTSequence"), big_endian),
            inverse=term(dataset, "PhotometricInterpretation") == "MONOCHROME1"
            or term(dataset, "PresentationLUTShape") == "INVERSE",
            shutters=_shutters(dataset),
        )


def _iso_format(kind: type[DA] | type[TM], value: str) -> Any:
    """Return the value in ISO form, which pydantic turns into a plain date or time."""
    try:
        return kind(value).isoformat() if value else None
    except ValueError:
        return None


def _rescale(dataset: Dataset) -> tuple[float, float] | None:
    slope = number(dataset, "RescaleSlope")
    return (slope, number(dataset, "RescaleIntercept") or 0) if slope else None


def _window(dataset: Dataset) -> Window | None:
    center, width = number(dataset, "WindowCenter"), number(dataset, "WindowWidth")
    function = term(dataset, "VOILUTFunction")
    if function not in ("SIGMOID", "LINEAR_EXACT"):
        function = "LINEAR"
    if center is None or width is None or width <= 0 or (width < 1 and function == "LINEAR"):
        return None
    return Window(center=center, width=width, function=function)


def _table(lut: Dataset, big_endian: bool) -> Table | None:
    descriptor, data = numbers(lut, "LUTDescriptor"), values(lut, "LUTData")
    if len(descriptor) != 3 or not data:
        return None
    count, first_input, bits = map(int, descriptor)
    count = count % 2**16 or 2**16
    if not isinstance(data[0], bytes):
        entries = np.array(numbers(lut, "LUTData")).clip(0, 2**16 - 1)
    elif len(data[0]) == 2 * count:
        entries = np.frombuffer(data[0], ">u2" if big_endian else "<u2")
    else:  # Entries of 8 bits may be packed two to a word.
        entries = np.frombuffer(data[0], np.uint8)[: count if bits == 8 else 0]
    if len(entries) != count or not 8 <= bits <= 16 or not -(2**15) <= first_input < 2**16:
        return None
    steps = np.diff(entries, prepend=0).astype(np.int64).astype("<u2")
    return Table(first=first_input, bits=bits, steps=base64.b64encode(zlib.compress(steps.tobytes())).decode())


def _shutters(dataset: Dataset) -> tuple[Shutter, ...]:
    def usable(found: list[float], count: int | None) -> bool:
        sized = len(found) == count if count else len(found) in range(6, 1000, 2)
        return sized and all(abs(value) < 2**31 for value in found)

    shutters = []
    for shape, counts in _SHUTTERS.items():
        if shape in term(dataset, "ShutterShape"):
            found = {keyword: numbers(dataset, keyword) for keyword in counts}
            if all(usable(found[keyword], count) for keyword, count in counts.items()):
                attributes = tuple((keyword, tuple(map(int, each))) for keyword, each in found.items())
                shutters.append(Shutter(shape=shape, attributes=attributes))
    return tuple(shutters)
