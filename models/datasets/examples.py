"""A labelled image, prepared once and then mapped from disk, so that memory does not grow with the data set."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from mammography.arrays import Array, Mask
from models.preparation.breast import Breast


class DatasetError(ValueError):
    """Training data that cannot be used as it stands."""


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


def shuffled(patients: Iterable[str]) -> list[str]:
    return sorted(set(patients), key=lambda patient: hashlib.sha256(patient.encode()).digest())


def split_patients(patients: Iterable[str]) -> dict[str, Split]:
    """Three of five patients train, one validates and one tests."""
    cycle = (Split.TRAIN, Split.VALIDATION, Split.TEST, Split.TRAIN, Split.TRAIN)
    return {patient: cycle[index % 5] for index, patient in enumerate(shuffled(patients))}


@dataclass(frozen=True)
class Example:
    name: str
    patient: str
    split: Split
    laterality: str
    view: str
    label: str
    prepare: Callable[[], tuple[Breast, Mask | None]]
    cache: Path
    study: str = ""  # its Study Instance UID, where it has one

    def arrays(self) -> tuple[Array, Mask, Mask]:
        """Return the image, its tissue and its labelled mask, on the models' grid."""
        stem = self.cache / hashlib.sha256(self.name.encode()).hexdigest()[:24]
        paths = [stem.with_suffix(f".{part}.npy") for part in ("image", "tissue", "mask")]
        if not paths[-1].exists():
            self.cache.mkdir(parents=True, exist_ok=True, mode=0o700)
            breast, mask = self.prepare()
            mask = np.zeros_like(breast.tissue) if mask is None else mask
            for path, array in zip(paths, (breast.image.astype(np.float16), breast.tissue, mask), strict=True):
                np.save(stem.with_suffix(".part.npy"), array)
                stem.with_suffix(".part.npy").replace(path)
        image, tissue, mask = (np.load(path, mmap_mode="r") for path in paths)
        return image, tissue, mask


def of_split(examples: Iterable[Example], split: Split) -> list[Example]:
    return [example for example in examples if example.split == split]
