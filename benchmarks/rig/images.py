"""Simulated studies to send, and copies of them under new UIDs."""

from collections.abc import Iterable
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import generate_uid

from mammography.header import Kind
from mammography.reports.context import assign
from models.simulation.anatomy import Build
from models.simulation.studies import Recipe, write_study

SMALL_BREAST = Build(depth_mm=55, half_height_mm=45, thickness_mm=40, density=0.15)


def small_study(
    folder: Path, seed: int = 1, *, bac: bool = True, kinds: tuple[Kind, ...] = (Kind.PROCESSED,)
) -> list[Path]:
    write_study(folder, seed, Recipe(bac=bac, suspicious=0, benign=0, severity=0.6, kinds=kinds, build=SMALL_BREAST))
    return sorted(folder.glob("*.dcm"))


def copy_study(paths: Iterable[Path], folder: Path, **changes: object) -> tuple[str, list[Path]]:
    """The new Study Instance UID, and the files."""
    folder.mkdir(parents=True, exist_ok=True)
    study, copies = generate_uid(), []

    def renamed(uid: str) -> str:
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
