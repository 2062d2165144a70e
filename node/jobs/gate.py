"""Decide whether a study is analysed at all. The node and `workers analyse` both ask here."""

from dataclasses import dataclass
from fnmatch import fnmatch

from mammography.ownership import Ownership
from node.config import Exclude


@dataclass(frozen=True)
class Obstacle:
    reason: str
    needs_a_person: bool  # otherwise the study is simply not wanted


def obstacle(ownership: Ownership, exclude: Exclude) -> Obstacle | None:
    if ownership.conflict:
        return Obstacle(ownership.conflict, needs_a_person=True)
    mammograms = [each for each in ownership.headers if each.mammogram]
    for key, patterns, names in (
        ("stations", exclude.stations, [each.station for each in mammograms]),
        ("procedures", exclude.procedures, [name for each in mammograms for name in each.procedure.split(" | ")]),
    ):
        if any(fnmatch(name.casefold(), pattern.casefold()) for name in names for pattern in patterns):
            return Obstacle(f"kept out by exclude.{key}", needs_a_person=False)
    return None
