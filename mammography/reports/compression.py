"""The summary picture in a smaller, lossless form, for destinations that accept it.

RLE is used because every DICOM toolkit decodes it without a plug-in. The same picture always gives the same bytes.
"""

import struct
from itertools import accumulate

import imagecodecs
import numpy as np
from pydicom import Dataset
from pydicom.encaps import encapsulate
from pydicom.uid import RLELossless, SecondaryCaptureImageStorage

COMPRESSED_CONTEXT = (SecondaryCaptureImageStorage, RLELossless)
_HEADER = struct.Struct("<4I48x")  # The number of segments, and where each starts.


def compress(summary: Dataset) -> None:
    """Re-encode a summary in place. pydicom's own encoder is plain Python, and takes seconds over it."""
    planes = np.ascontiguousarray(summary.pixel_array.transpose(2, 0, 1))
    segments = [imagecodecs.packbits_encode(plane, axis=-1) for plane in planes]
    segments = [segment + b"\0" * (len(segment) % 2) for segment in segments]
    starts = accumulate(map(len, segments[:-1]), initial=_HEADER.size)
    summary.PixelData = encapsulate([_HEADER.pack(len(segments), *starts) + b"".join(segments)])
    summary["PixelData"].is_undefined_length = True
    summary.file_meta.TransferSyntaxUID = RLELossless
