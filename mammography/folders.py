"""Find the studies among files and folders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from mammography.attributes import term
from mammography.errors import UnreadableObjectError
from mammography.files import read_attributes
from mammography.images.header import Header, read_header
from mammography.ownership import after_rejections

Study = dict[Header, Path]


def _files(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Yield each file, and whether it is clearly meant to be DICOM."""
    for path in paths:
        if path.is_dir():
            inside = (each for each in sorted(path.rglob("*")) if each.is_file() and not each.name.startswith("._"))
            yield from ((each, each.suffix.lower() == ".dcm") for each in inside if each.name.upper() != "DICOMDIR")
        else:
            yield path, True


def find_studies(paths: Iterable[Path], *, by_patient: bool = False) -> tuple[dict[str, list[str]], dict[Path, str]]:
    """Return each study's files, and why others are unreadable. Only names are kept, as an archive may be large.

    The studies come in the order of their files, or `by_patient`, each one's oldest first.
    """
    studies, unreadable = defaultdict(list), {}
    places: dict[str, tuple[str, str, str]] = {}
    for path, expected in _files(paths):
        try:
            header = read_header(path)
        except OSError as error:
            unreadable[path] = str(error.strerror)
        except UnreadableObjectError as error:
            with path.open("rb") as file:
                if expected or file.read(132)[128:] == b"DICM":
                    unreadable[path] = str(error)
        else:
            if not header.own_output:
                uid, identity = header.study_instance_uid, header.identity
                studies[uid].append(str(path))
                if by_patient and (header.mammogram or uid not in places):
                    places[uid] = identity.patient_id, identity.study_date, identity.study_time
    order = sorted(studies, key=places.__getitem__) if by_patient else studies
    return {uid: studies[uid] for uid in order}, unreadable


def open_study(files: Iterable[str | Path]) -> Study:
    """Of two files with one UID, the newer counts."""
    paths = sorted(map(Path, files), key=lambda path: path.stat().st_mtime)
    latest = {header.sop_instance_uid: (header, path) for path in paths for header in [read_header(path)]}
    headers, kept = zip(*sorted(latest.values(), key=lambda pair: pair[1]), strict=True)
    return dict(zip(after_rejections(headers), kept, strict=True))


def stated_age(path: Path) -> int | None:
    """Read Patient's Age in years. De-identified files often keep it in the place of the birth date."""
    match = re.fullmatch(r"(\d{1,3})Y?", term(read_attributes(path), "PatientAge"))
    return int(match[1]) or None if match else None
