"""MONAI's sliding window, kept to the tissue."""

import contextlib
import math
from collections.abc import Callable

import torch
from monai.inferers.utils import sliding_window_inference
from torch import Tensor
from torch.nn import functional

from models.runtime import release_gpu_memory

WINDOW_ROWS = 768
OVERLAP_ROWS = 96
COLUMN_STEP = 64  # few distinct shapes, as each new one makes the back end plan its kernels again
AIR_LOGIT = -20.0


def _up_to(value: float, multiple: int) -> int:
    return math.ceil(value / multiple) * multiple


@torch.inference_mode()
def slide(network: Callable[[Tensor], Tensor], contrast: Tensor) -> Tensor:
    """Return a logit for each pixel. If the GPU runs out of memory, the windows are halved, twice at most."""
    for window_rows in (WINDOW_ROWS, WINDOW_ROWS // 2):
        with contextlib.suppress(torch.OutOfMemoryError):
            return _slide(network, contrast, window_rows)
        release_gpu_memory()
    return _slide(network, contrast, WINDOW_ROWS // 4)


def _slide(network: Callable[[Tensor], Tensor], contrast: Tensor, window_rows: int) -> Tensor:
    """Windows are strips from the chest wall outwards, sized to share the height evenly; each stops at the skin."""
    rows, columns = contrast.shape[2:]
    count = max(1, math.ceil((rows - OVERLAP_ROWS) / (window_rows - OVERLAP_ROWS)))
    height = _up_to(max(2 * OVERLAP_ROWS, (rows + (count - 1) * (OVERLAP_ROWS + 2)) / count), 32)
    padded = functional.pad(contrast, (0, -columns % COLUMN_STEP, 0, max(0, height - rows)))

    def predict(strip: Tensor) -> Tensor:
        logits = torch.full(strip.shape, AIR_LOGIT, device=strip.device)
        filled = strip[0, 0, ::4].ne(0).any(dim=0).nonzero()
        if len(filled):
            reach = _up_to(int(filled[-1]) + 1, COLUMN_STEP)
            logits[..., :reach] = network(strip[..., :reach].to(contrast.dtype))
        return logits

    # The blend weights take the input's type, and their tails are too small for half precision.
    logits = sliding_window_inference(
        padded.float(), (height, -1), 1, predict, (OVERLAP_ROWS / height, 0.0), "gaussian", (0.14, 1e3)
    )
    assert isinstance(logits, Tensor)
    return logits[0, 0, :rows, :columns]
