"""Settings for a process that analyses one study after another."""

import ctypes
import os


def tune_memory() -> None:
    """Call this before any network has run."""
    # glibc would give each large array back to the kernel, which then has to map and clear the next one's pages.
    trim_threshold, mmap_max, arena_max = -1, -4, -8
    for option, value in ((trim_threshold, 1 << 30), (mmap_max, 0), (arena_max, 1)):
        ctypes.CDLL(None).mallopt(option, value)
    # Breasts differ in size, so few of the kernels that oneDNN would keep for one are of use for the next.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")
