"""Read many images side by side, which keeps the cores busier than sharing out each operation does."""

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

import torch
from rich.progress import track

from mammography.errors import UnusableImageError

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH = 256  # Only this many items wait in the pool, so that an interruption is prompt.


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """An item with an unusable image is left out, with a warning."""

    def attempt(item: Item) -> list[Result]:
        try:
            return [work(item)]
        except UnusableImageError as error:
            logging.warning("An image is left out: %s", error)
            return []

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(min(16, len(os.sched_getaffinity(0)))) as pool:
            batches = (pool.map(attempt, items[start : start + _BATCH]) for start in range(0, len(items), _BATCH))
            return list(chain.from_iterable(track(chain.from_iterable(batches), "Reading", len(items))))
    finally:
        torch.set_num_threads(threads)
