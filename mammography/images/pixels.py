"""Decode a file to brightness: an image whose values are higher where more X-rays were stopped."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.utils import get_j2k_parameters

from mammography.arrays import Array, Image, Mask
from mammography.attributes import number, term
from mammography.errors import UnusableImageError
from mammography.files import read_attributes
from mammography.images.borders import blank_borders, exposed_box, thumbnail
from mammography.images.header import Header, Kind
from mammography.images.polarity import is_inverted

_CUT_OFF = "the file is cut off: its pixel data is incomplete"
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)
_J2K_START = b"\xff\x4f\xff\x51"
_END_OF_IMAGE = b"\xff\xd9"

# imagecodecs is several times faster than pydicom's plug-ins, and releases the interpreter lock.
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K), "jpeg2k_decode"
    ),
}
DECODABLE_SYNTAXES = (*uid.UncompressedTransferSyntaxes, uid.RLELossless, *_CODECS)


def read_brightness(path: Path, header: Header, *, as_stated: bool = False) -> Image:
    """Read an image's brightness. For a linear raw image it is minus the log of the signal; else it has no unit.

    Padding, and whatever lies outside the exposed field, is given the level of air, and the pixels can overrule the
    header's polarity. `as_stated` looks for neither borders nor polarity, for an image that is not of a breast.
    """
    assert header.spacing_mm
    try:
        dataset = read_attributes(path, 2 * header.shape[0] * header.shape[1])
        stored = decode(dataset)
    except (UnusableImageError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Every codec has exceptions of its own.
        raise UnusableImageError("the pixel data is damaged or cut off, and cannot be decoded") from error
    del dataset.PixelData
    pixel_mm, padded = min(header.spacing_mm), _padding(stored, dataset)
    image, white_padding = _brightness(stored, padded, dataset, header, reverse=False)
    if as_stated:
        return image
    box = exposed_box(image, pixel_mm)
    hidden = thumbnail(padded[box], pixel_mm) > 0 if padded is not None and white_padding else None
    raw = header.kind == Kind.RAW
    if is_inverted(thumbnail(image[box], pixel_mm), hidden, raw=raw, header_in_doubt=_polarity_tags_disagree(dataset)):
        del image
        image, _ = _brightness(stored, padded, dataset, header, reverse=True)
        box = exposed_box(image, pixel_mm)
    blank_borders(image, box, dataset, pixel_mm)
    return image


def decode(dataset: Dataset) -> Array:
    """Return the stored values of a one-frame greyscale image."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in DECODABLE_SYNTAXES:
        raise UnusableImageError("its transfer syntax is not supported")
    if not dataset.get("PixelData"):
        raise UnusableImageError("the file is cut off, or has no pixel data")
    shape, size = (dataset.Rows, dataset.Columns), dataset.BitsAllocated // 8
    if not syntax.is_compressed:
        if len(dataset.PixelData) < shape[0] * shape[1] * size:
            raise UnusableImageError(_CUT_OFF)
        dataset.pixel_array_options(allow_excess_frames=False)
        return dataset.pixel_array.reshape(shape)

    stream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    if syntax == uid.RLELossless:
        segments, *starts = struct.unpack_from(f"<{1 + size}I", stream)
        if segments != size or starts != sorted(set(starts)) or not 64 == starts[0] <= starts[-1] < len(stream):
            raise UnusableImageError(_CUT_OFF)  # The decoder would read beyond the stream, and crash.
        stored = np.frombuffer(imagecodecs.dicomrle_decode(stream, f"<u{size}"), f"<u{size}").reshape(shape)
    elif _END_OF_IMAGE not in stream.rstrip(b"\0")[-16:]:  # Decoders would silently fill in the missing tail.
        raise UnusableImageError(_CUT_OFF)
    elif _stated_size(stream, syntax) != (*shape, 1):  # A decoder would allocate whatever the stream asks for.
        raise UnusableImageError("the pixel data's size is not the one in the header")
    else:
        options = {"numthreads": 2} if syntax in uid.JPEG2000TransferSyntaxes else {}
        stored = getattr(imagecodecs, _CODECS[syntax])(stream, **options).reshape(shape)
    bits = dataset.BitsStored
    if syntax in uid.JPEG2000TransferSyntaxes:  # The stream has a precision and a sign of its own.
        bits = get_j2k_parameters(stream[stream.index(_J2K_START) :]).get("precision", bits)
    return _as_represented(stored, bits, signed=bool(dataset.PixelRepresentation))


def _as_represented(values: Array, bits: int, *, signed: bool) -> Array:
    """Read the low bits of each value as Pixel Representation says, whichever sign they came with."""
    if not signed and values.dtype.kind == "u" and values.max() < 2**bits:
        return values
    spare = max(0, values.itemsize * 8 - bits)
    return (values.view(f"{'i' if signed else 'u'}{values.itemsize}") << spare) >> spare


def _stated_size(stream: bytes, syntax: str) -> tuple[int, ...]:
    """Return the rows, columns and components that a compressed stream says it has."""
    if syntax in uid.JPEG2000TransferSyntaxes:
        right, bottom, left, top, components = struct.unpack_from(">8x4I16xH", stream, stream.index(_J2K_START))
        return bottom - top, right - left, components
    offset = 2
    while (marker := stream[offset + 1]) not in _FRAME_MARKERS:
        offset += 1 if marker == 0xFF else 2 + int.from_bytes(stream[offset + 2 : offset + 4])
    return struct.unpack_from(">5xHHB", stream, offset)


def _padding(stored: Array, dataset: Dataset) -> Mask | None:
    stated = [
        int(value) % 2**16
        for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")
        if (value := number(dataset, keyword)) is not None
    ]
    if not stated:
        return None
    # US and SS are often mixed up, so the value's bits count and not its sign.
    ends = _as_represented(np.array(stated, np.uint16), dataset.BitsStored, signed=bool(dataset.PixelRepresentation))
    padded = (stored >= int(ends.min())) & (stored <= int(ends.max()))
    return padded if padded.any() else None


def _polarity_tags_disagree(dataset: Dataset) -> bool:
    stated = term(dataset, "PhotometricInterpretation"), term(dataset, "PresentationLUTShape")
    return stated in (("MONOCHROME1", "IDENTITY"), ("MONOCHROME2", "INVERSE"))


def _brightness(
    stored: Array, padded: Mask | None, dataset: Dataset, header: Header, *, reverse: bool
) -> tuple[Image, bool]:
    """Return the image, and whether its padding was white. `reverse` takes the header's polarity to be wrong."""
    image = stored.astype(np.float32)
    slope = number(dataset, "RescaleSlope") or 1
    inverted = term(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    if header.kind == Kind.RAW:
        # The sign is +1 where values rise with the beam's intensity, whatever the display polarity.
        sign = number(dataset, "PixelIntensityRelationshipSign") or (1 if inverted else -1)
        sign = -sign if reverse else sign
        if header.technique.relationship == "LOG":
            image *= -sign * slope
        else:
            if sign < 0:  # Every step is in place, since the largest images take 250 MB each.
                np.subtract(2**dataset.BitsStored - 1, image, out=image)
            image *= slope
            image += number(dataset, "RescaleIntercept") or 0
            np.negative(np.log(np.maximum(image, 1, out=image), out=image), out=image)
    elif inverted ^ (slope < 0) ^ reverse:
        np.negative(image, out=image)

    if padded is None:
        return image, False
    samples, hidden = image[::4, ::4], padded[::4, ::4]
    darkest = samples.min(where=~hidden, initial=samples.max())
    # A few white pixels that happen to hold the padding value say nothing about polarity.
    white = hidden.mean() > 0.05 and samples.min(where=hidden, initial=np.inf) > darkest
    np.putmask(image, padded, darkest)
    return image, bool(white)
