"""Compare what two images show, however they are encoded."""

import hashlib
from pathlib import Path

import numpy as np

from mammography.attributes import numbers, term
from mammography.files import read_attributes
from mammography.images.header import Header
from mammography.images.pixels import decode

# The starts of the keywords of attributes that say what the stored values mean.
_MEANING = (
    "BitsStored",
    "Collimator",
    "PhotometricInterpretation",
    "PixelIntensityRelationship",
    "PixelPadding",
    "PresentationLUTShape",
    "Rescale",
    "Shutter",
)


def pixel_digest(path: Path, header: Header) -> str | None:
    """The digest is the same in every lossless transfer syntax. It is None if the pixels cannot be decoded."""
    try:
        dataset = read_attributes(path, 2 * header.shape[0] * header.shape[1])
        pixels = decode(dataset)
    except (OSError, MemoryError):
        raise
    except Exception:  # every codec has exceptions of its own
        return None
    keywords = [keyword for keyword in dataset.dir() if keyword.startswith(_MEANING)]
    digest = hashlib.sha256(repr([(each, numbers(dataset, each) or term(dataset, each)) for each in keywords]).encode())
    digest.update(np.ascontiguousarray(pixels, "<u2" if pixels.itemsize <= 2 else "<u4").data)
    return digest.hexdigest()


def same_header(earlier: Header, later: Header) -> bool:
    """Compare all but the transfer syntax. A header that an older release stored may lack some fields."""
    before = earlier.model_dump(exclude_unset=True, exclude={"transfer_syntax_uid"})
    return _within(before, later.model_dump())


def _within(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_within(value, whole.get(key)) for key, value in part.items())
    return part == whole
