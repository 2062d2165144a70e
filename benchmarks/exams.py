"""The studies that are timed: simulated from seeds that nothing was tuned on, on detectors of real sizes."""

from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from mammography.images.header import Kind
from models.simulation.anatomy import Build
from models.simulation.studies import Recipe, write_study

_SEED = 700_000


@dataclass(frozen=True)
class Exam:
    shape: tuple[int, int]
    pixel_mm: float
    kinds: tuple[Kind, ...]
    build: Build
    jpeg2000: bool = False
    bac: bool = True  # in every view, which takes the longest and makes the most outputs

    def __str__(self) -> str:
        name = f"{self.shape[0]} x {self.shape[1]}, {' and '.join(self.kinds)}"
        if self.jpeg2000:
            name += ", JPEG 2000"
        return name if self.bac else f"{name}, no BAC"

    def write(self, folder: Path) -> list[Path]:
        recipe = Recipe(
            bac=int(self.bac),
            suspicious=0,
            benign=1,
            severity=0.5,
            kinds=self.kinds,
            pixel_mm=self.pixel_mm,
            build=self.build,
        )
        write_study(folder, _SEED + self.shape[0], recipe)
        paths = sorted(folder.glob("*.dcm"))
        for path in paths:
            image = dcmread(path)
            rows, columns = (full - side for full, side in zip(self.shape, image.pixel_array.shape, strict=True))
            sideways = (columns, 0) if image.ImageLaterality == "R" else (0, columns)
            air = image.pixel_array[-1, 0 if image.ImageLaterality == "R" else -1]
            pixels = np.pad(image.pixel_array, ((0, rows), sideways), constant_values=air)
            image.set_pixel_data(pixels, image.PhotometricInterpretation, image.BitsStored, generate_instance_uid=False)
            if self.jpeg2000:
                image.PixelData = encapsulate(
                    [imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=image.BitsStored, numthreads=2)]
                )
                image["PixelData"].VR, image.file_meta.TransferSyntaxUID = "OB", uid.JPEG2000Lossless
            image.save_as(path)
        return paths


AVERAGE, LARGE = Build(105, 88, 55, 0.3), Build(140, 118, 65, 0.2)
USUAL = Exam((3062, 2394), 0.094, (Kind.PROCESSED,), AVERAGE)
EXAMS = (
    Exam((2294, 1914), 0.1, (Kind.PROCESSED,), AVERAGE),
    USUAL,
    Exam((3062, 2394), 0.094, (Kind.PROCESSED,), AVERAGE, bac=False),
    Exam((3062, 2394), 0.094, (Kind.PROCESSED,), AVERAGE, jpeg2000=True),
    Exam((4096, 3328), 0.07, (Kind.PROCESSED, Kind.RAW), LARGE),
    Exam((5355, 4915), 0.054, (Kind.RAW,), LARGE),
)
