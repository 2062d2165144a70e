"""Read a file's header in bounded time and memory, however large or strange the file is."""

import errno
import zlib
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, cast

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.filereader import read_dataset, read_preamble

from mammography.errors import UnreadableObjectError

MAX_HEADER_BYTES = 32 << 20
MAX_HEADER_READS = 400_000  # about 150,000 elements

# What follows the per-frame groups is never needed, and some vendors keep whole volumes there in private sequences.
_LAST_TAG = 0x52009230
_PIXEL_DATA = 0x7FE00010


class _LimitedReader:
    def __init__(self, stream: BinaryIO, most_bytes: int) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self._bytes, self._reads = most_bytes, MAX_HEADER_READS

    def read(self, size: int = -1) -> bytes:
        self._bytes, self._reads = self._bytes - size, self._reads - 1
        if min(size, self._bytes, self._reads) < 0:
            raise UnreadableObjectError("the header is damaged, or too large")
        return self._stream.read(size)


def read_attributes(path: Path, pixel_bytes: int = 0) -> Dataset:
    """Read the header. With `pixel_bytes`, read the pixel data too, if it is not much larger than that."""
    with path.open("rb") as file:
        try:
            return _parse(file, MAX_HEADER_BYTES + 3 * pixel_bytes, _PIXEL_DATA if pixel_bytes else _LAST_TAG)
        except (UnreadableObjectError, MemoryError):
            raise
        except Exception as error:  # pydicom raises whatever the bytes provoke, an OSError with no number too
            # Depending on where the stack runs out, pydicom may raise another error in the place of this one.
            if RecursionError in (type(error), type(error.__context__)):
                raise UnreadableObjectError("the header's sequences are nested too deeply") from error
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise UnreadableObjectError("not a DICOM file, or its header is damaged or cut off") from error


def _parse(file: BinaryIO, most_bytes: int, last_tag: int) -> Dataset:
    read_preamble(file, force=False)
    meta = read_dataset(
        cast(BinaryIO, _LimitedReader(file, most_bytes)), False, True, stop_when=lambda tag, *_: tag >> 16 != 2
    )
    syntax = meta.TransferSyntaxUID
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        file = BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(most_bytes), most_bytes))
    dataset = read_dataset(
        cast(BinaryIO, _LimitedReader(file, most_bytes)),
        syntax == uid.ImplicitVRLittleEndian,
        syntax != uid.ExplicitVRBigEndian,
        stop_when=lambda tag, *_: tag > last_tag,
        defer_size=None if last_tag == _PIXEL_DATA else 1 << 20,
    )
    dataset.file_meta = FileMetaDataset(meta)
    return dataset
