"""A network's 8-bit copy, which is used only if it agrees with the float one."""

import logging
import os

import onnxruntime
import torch
from torch import Tensor, nn

from models.runtime import REFERENCE
from models.runtime.int8.graph import INPUT, translate
from models.runtime.int8.pictures import crowded_picture

# The root mean square of the error in logits, where a finding is in question.
LARGEST_ERROR = 0.3
_DECISIVE_LOGITS = 4.0  # either side of zero

log = logging.getLogger("mammonode")


class Int8Network(nn.Module):
    def __init__(self, frozen: nn.Module) -> None:
        super().__init__()
        options = onnxruntime.SessionOptions()
        # The views that are read side by side share these threads. With few cores, each view has only its own.
        options.intra_op_num_threads = len(os.sched_getaffinity(0)) if torch.get_num_threads() > 1 else 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # No two breasts have the same size, and memory that ONNX Runtime kept would be lost to the other steps.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        model = translate(frozen, crowded_picture(seed=0, side=512))
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def forward(self, contrast: Tensor) -> Tensor:
        """An odd last row or column is left out, as the first layer reads pixels in pairs."""
        if not contrast.sum().isfinite():  # Rounding would turn a NaN into a number.
            raise FloatingPointError("the network's input is not finite")
        rows, columns = (side - side % 2 for side in contrast.shape[2:])
        feed = {INPUT: contrast[..., :rows, :columns].float().contiguous().numpy()}
        try:
            return torch.from_numpy(self._session.run(None, feed)[0])
        except Exception as error:  # Its errors share no class, and lack of memory is not the study's fault.
            if "alloc" in str(error):
                raise MemoryError(str(error)) from error
            raise


@torch.no_grad()
def quantise(network: nn.Module) -> Int8Network | None:
    """Return None if 8 bits are too few for these weights."""
    frozen, trial = REFERENCE.freeze(network), crowded_picture(seed=1, side=384)
    exact = frozen(trial)
    if not exact.isfinite().all():
        return None
    quantised = Int8Network(frozen)
    rounded = quantised(trial)
    in_question = torch.minimum(exact.abs(), rounded.abs()) < _DECISIVE_LOGITS
    error = float((rounded - exact)[in_question].square().mean().sqrt()) if in_question.any() else 0.0
    if error > LARGEST_ERROR:
        log.warning("%s is not run in int8, which would change its logits by %.2f", type(network).__name__, error)
        return None
    return quantised
