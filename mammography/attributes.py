"""Read attributes that may be absent, empty or malformed. A malformed one counts as absent."""

import math
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.sequence import Sequence


def values(dataset: Dataset, keyword: str) -> list[Any]:
    try:
        value = dataset.get(keyword)
    except Exception:  # pydicom converts on first access, and raises whatever the bytes provoke
        return []
    if value is None:
        return []
    return list(value) if isinstance(value, MultiValue | Sequence | list) else [value]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(str(value) for value in values(dataset, keyword)).replace("\0", "").strip()


def term(dataset: Dataset, keyword: str) -> str:
    return text(dataset, keyword).upper()


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    try:
        found = [float(value) for value in values(dataset, keyword)]
    except (TypeError, ValueError):
        return []
    return found if all(map(math.isfinite, found)) else []


def number(dataset: Dataset, keyword: str) -> float | None:
    return next(iter(numbers(dataset, keyword)), None)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [item for item in values(dataset, keyword) if isinstance(item, Dataset)]


def first(dataset: Dataset, *path: str) -> Dataset:
    """Follow a path of sequences by their first items. The result is empty if one is missing."""
    for keyword in path:
        dataset = next(iter(items(dataset, keyword)), Dataset())
    return dataset


def frame_group(dataset: Dataset, keyword: str) -> Dataset:
    """Read a functional group of a multi-frame object, shared or from its first frame."""
    shared = first(dataset, "SharedFunctionalGroupsSequence", keyword)
    return shared or first(dataset, "PerFrameFunctionalGroupsSequence", keyword)
