"""Simulated studies to send, and copies of them under new UIDs."""

import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydicom import dcmread
from pydicom.uid import UID, generate_uid

from mammography.images.header import Kind
from mammography.images.views import TOMOSYNTHESIS
from mammography.reports.context import assign
from models.simulation.anatomy import Build
from models.simulation.dicom import Exam
from models.simulation.studies import Recipe, write_study

SMALL_BREAST = Build(depth_mm=55, half_height_mm=45, thickness_mm=40, density=0.15)


def small_study(
    folder: Path, seed: int = 1, *, bac: bool = True, kinds: tuple[Kind, ...] = (Kind.PROCESSED,)
) -> list[Path]:
    write_study(folder, seed, Recipe(bac=bac, suspicious=0, benign=0, severity=0.6, kinds=kinds, build=SMALL_BREAST))
    return sorted(folder.glob("*.dcm"))


def copy_study(paths: Iterable[Path], folder: Path, **changes: object) -> tuple[str, list[Path]]:
    """Copy a study under new UIDs, and return its Study Instance UID and its files."""
    folder.mkdir(parents=True, exist_ok=True)
    study, copies = generate_uid(), []

    def renamed(uid: str) -> UID:
        return generate_uid(entropy_srcs=[study, uid])

    for path in paths:
        image = dcmread(path)
        image.StudyInstanceUID, image.SeriesInstanceUID = study, renamed(image.SeriesInstanceUID)
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = renamed(image.SOPInstanceUID)
        for source in image.get("SourceImageSequence", []):
            source.ReferencedSOPInstanceUID = renamed(source.ReferencedSOPInstanceUID)
        assign(image, **changes)
        image.save_as(folder / path.name)
        copies.append(folder / path.name)
    return study, copies


def write_volume(path: Path, megabytes: int) -> Path:
    """Write a tomosynthesis object of empty frames, as a sparse file."""
    volume = Exam(generate_uid()[-12:], 0.1).image("L", "CC", Kind.PROCESSED, np.zeros((2, 2), np.uint16), 12)
    del volume.PixelData
    assign(volume, SOPClassUID=TOMOSYNTHESIS, Rows=1000, Columns=500, NumberOfFrames=megabytes)
    volume.save_as(path, enforce_file_format=True)
    with path.open("ab") as file:
        file.write(struct.pack("<HH2sHI", 0x7FE0, 0x0010, b"OW", 0, megabytes * 10**6))
        file.truncate(file.tell() + megabytes * 10**6)
    return path
