"""The open images that the shipped models learn from, and their one split by patient."""

import csv
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mammography.arrays import Image, Mask
from models.datasets.examples import DatasetError, Example, Split, split_patients
from models.imaging import resample_mask
from models.preparation.breast import Breast, find_breast

CREDIT = "CDD-CESM: Khaled et al., The Cancer Imaging Archive, doi:10.7937/29kw-ae92, CC BY 4.0"
PIXEL_MM = 0.0941  # not recorded; that of the machine which took most of the images
LESION_PIXEL_MM = 0.42  # a typical image's height over 512 pixels
NOT_SUSPICIOUS = ("normal", "benign")
CLEAR_BAC = ("IM0035", "IM0063")
CLUSTERS = ("IM0119", "IM0135", "IM0141", "IM0156")  # microcalcifications that look like BAC


def is_in(data: Path) -> bool:
    return (data / "cdd-cesm" / "full.csv").is_file()


def category(finding: str) -> int:
    return 1 if finding == "normal" else 2 if finding == "benign" else 0


class Cesm:
    def __init__(self, data: Path, cache: Path) -> None:
        self.folder, self.cache = data / "cdd-cesm", cache
        if not is_in(data):
            raise DatasetError(f"{self.folder / 'full.csv'} is missing: --data names the folder that holds cdd-cesm")
        self.full, self.lesions = (self._rows(name) for name in ("full", "lesions"))
        self.splits: dict[str, Split] = {}
        for findings in (("normal",), ("malignant", "mixed", "suspicious"), ("benign",)):
            patients = {row["patient"] for row in self.full if row["finding"] in findings}
            self.splits |= split_patients(patients - self.splits.keys())
        # Only full-size images are tested on, so patients who have none train or validate.
        small_only = split_patients(row["patient"] for row in self.lesions if row["patient"] not in self.splits)
        self.splits |= {patient: Split.TRAIN if split == Split.TEST else split for patient, split in small_only.items()}
        self.splits |= {row["patient"]: Split.TEST for row in self.full if row["name"] in CLEAR_BAC + CLUSTERS}

    def native(self) -> list[Example]:
        """Return every full-size image, labelled with its finding."""
        return [self._example(row, row["finding"], partial(self._native, row)) for row in self.full]

    def bac_free(self) -> list[Example]:
        doubtful = {row["patient"] for row in self.full if row["bac"]}
        doubtful |= {row["patient"] for row in self.lesions if "vascular" in row["tags"]}
        return [example for example in self.native() if example.patient not in doubtful]

    def outlined(self) -> list[Example]:
        """Return the small images of visibly suspicious breasts, with masks of their findings."""
        return [self._example(row, "malignant", partial(self._outlined, row)) for row in self._visible().values()]

    def outlined_native(self) -> list[Example]:
        """Those of them that are also here at full size."""
        visible = self._visible()
        return [
            self._example(row | {"name": f"outlined/{row['name']}"}, "malignant", partial(self._native, row, small))
            for row in self.full
            if row["finding"] != "benign" and (small := visible.get((row["patient"], row["side"], row["view"])))
        ]

    def with_density(self) -> list[tuple[Example, str]]:
        """Return the small images that have a density category, each with its own."""
        return [
            (self._example(row, "malignant", partial(self._outlined, row)), row["density"].lower())
            for row in self.lesions
            if row.get("density") in ("A", "B", "C", "D")
        ]

    def _visible(self) -> dict[tuple[str, str, str], dict[str, str]]:
        rows = (row for row in self.lesions if max(row["birads"].split(";")) >= "4")
        return {(row["patient"], row["side"], row["view"]): row for row in rows}

    def _mask(self, row: dict[str, str]) -> Mask:
        return (
            cv2.imread(str((self.folder / "lesions/masks" / row["image"]).with_suffix(".png")), cv2.IMREAD_GRAYSCALE)
            > 127
        )

    def pixels(self, name: str) -> Image:
        return cv2.imread(str(self.folder / "full" / f"{name}.jpg"), cv2.IMREAD_GRAYSCALE).astype(np.float32)

    def _rows(self, table: str) -> list[dict[str, str]]:
        with (self.folder / f"{table}.csv").open(newline="") as lines:
            rows = list(csv.DictReader(lines))
        for row in rows:
            stem = Path(row["image"]).stem
            row.update(name=stem if table == "full" else f"lesions/{stem}", patient=row["patient"] or stem)
        return rows

    def _example(self, row: dict[str, str], label: str, prepare: partial[tuple[Breast, Mask | None]]) -> Example:
        patient = row["patient"]
        return Example(row["name"], patient, self.splits[patient], row["side"], row["view"], label, prepare, self.cache)

    def _native(self, row: dict[str, str], small: dict[str, str] | None = None) -> tuple[Breast, Mask | None]:
        image = self.pixels(row["name"])
        breast = find_breast(image, (PIXEL_MM, PIXEL_MM))
        if small is None:
            return breast, None
        side = max(image.shape)
        top, left = ((side - length) // 2 for length in image.shape)
        mask = resample_mask(self._mask(small), (side, side))[top : top + image.shape[0], left : left + image.shape[1]]
        return breast, breast.place(mask)

    def _outlined(self, row: dict[str, str]) -> tuple[Breast, Mask | None]:
        image = cv2.imread(str(self.folder / "lesions/images" / row["image"]), cv2.IMREAD_GRAYSCALE)
        filled = np.flatnonzero(np.percentile(image, 90, axis=0) > 8)  # the images are centred between black bars
        columns = (
            slice(max(0, filled[0] - 12), filled[-1] - 1)
            if row["side"] == "R"
            else slice(filled[0] + 2, filled[-1] + 12)
        )
        breast = find_breast(image[:, columns].astype(np.float32), (LESION_PIXEL_MM, LESION_PIXEL_MM))
        return breast, breast.place(self._mask(row)[:, columns])
