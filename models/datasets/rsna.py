"""Real screening exams with their outcomes, and the fifth of the women that is kept for the test."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mammography.arrays import Image
from mammography.images.views import Side
from models.datasets.examples import Split, shuffled
from models.preparation.breast import Breast, find_breast

CREDIT = (
    "RSNA Screening Mammography Breast Cancer Detection data set, copyright RSNA (Emory University and BreastScreen "
    "Victoria; rsna.org). Its terms allow non-commercial research only, with citation, "
    "and no attempt to identify anyone"
)
FOLDER = "rsna-screening"


@dataclass(frozen=True)
class ScreeningImage:
    path: Path
    patient: str
    side: Side
    view: str
    outcome: str  # of this breast: cancer, recalled or normal
    density: str  # a to d, or empty
    implant: bool
    machine: str
    inverted: bool
    size_mm: tuple[float, float]
    split: Split

    def stored(self) -> tuple[Image, tuple[float, float]]:
        """Return the brightness and the pixel spacing, which differs by axis as the images were squashed."""
        pixels = cv2.imread(str(self.path), cv2.IMREAD_GRAYSCALE).astype(np.float32)
        spacing = self.size_mm[0] / pixels.shape[0], self.size_mm[1] / pixels.shape[1]
        return 255 - pixels if self.inverted else pixels, spacing

    def breast(self) -> Breast:
        return find_breast(*self.stored())


def is_in(data: Path) -> bool:
    return (data / FOLDER / "labels.csv").is_file()


def read_screening(data: Path) -> list[ScreeningImage]:
    with (data / FOLDER / "labels.csv").open(newline="") as lines:
        rows = list(csv.DictReader(lines))
    tested = _test_patients(rows)
    return [
        ScreeningImage(
            path=data / FOLDER / "images" / row["image"],
            patient=row["patient"],
            side="L" if row["side"] == "L" else "R",
            view=row["view"],
            outcome=row["outcome"],
            density=row["density"].lower(),
            implant=row["implant"] == "1",
            machine=row["machine"],
            inverted=row["inverted"] == "1",
            size_mm=(float(row["height_mm"]), float(row["width_mm"])),
            split=Split.TEST if row["patient"] in tested else Split.TRAIN,
        )
        for row in rows
    ]


def _test_patients(rows: list[dict[str, str]]) -> set[str]:
    """Pick every fifth woman of each outcome and machine."""
    women = defaultdict(list)
    for row in rows:
        women[row["patient"]].append(row)
    strata = {patient: (sorted({row["outcome"] for row in own}), own[0]["machine"]) for patient, own in women.items()}
    return set(sorted(shuffled(women), key=strata.__getitem__)[2::5])
