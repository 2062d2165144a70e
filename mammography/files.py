"""Read a file's header in bounded time and memory, however large or strange the file is."""

import zlib
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, cast

from pydicom import Dataset, uid
from pydicom.filereader import read_dataset, read_preamble

from mammography.errors import UnreadableObjectError

MAX_HEADER_BYTES = 32 << 20
MAX_HEADER_READS = 400_000  # about 150,000 elements

# What follows the per-frame groups is never needed, and some vendors keep whole volumes there in private sequences.
_LAST_TAG = 0x52009230


class _Metered:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self._bytes = self._reads = 0

    def read(self, size: int = -1) -> bytes:
        self._bytes, self._reads = self._bytes + size, self._reads + 1
        if size < 0 or self._bytes > MAX_HEADER_BYTES or self._reads > MAX_HEADER_READS:
            raise UnreadableObjectError("the header is damaged, or too large")
        return self._stream.read(size)


def read_attributes(path: Path) -> Dataset:
    with path.open("rb") as file:
        try:
            return _parse(file)
        except UnreadableObjectError:
            raise
        except RecursionError as error:
            raise UnreadableObjectError("the header's sequences are nested too deeply") from error
        except Exception as error:  # pydicom raises whatever the bytes provoke
            raise UnreadableObjectError("not a DICOM file, or its header is damaged or cut off") from error


def _parse(file: BinaryIO) -> Dataset:
    read_preamble(file, force=False)
    meta = read_dataset(cast(BinaryIO, _Metered(file)), False, True, stop_when=lambda tag, *_: tag >> 16 != 2)
    syntax = meta.TransferSyntaxUID
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        file = BytesIO(zlib.decompressobj(-zlib.MAX_WBITS).decompress(file.read(MAX_HEADER_BYTES), MAX_HEADER_BYTES))
    dataset = read_dataset(
        cast(BinaryIO, _Metered(file)),
        syntax == uid.ImplicitVRLittleEndian,
        syntax != uid.ExplicitVRBigEndian,
        stop_when=lambda tag, *_: tag > _LAST_TAG,
        defer_size=1 << 20,
    )
    dataset.file_meta = meta  # type: ignore[assignment]
    return dataset
