"""The BAC network in int8, with whatever it marks redone in floating point.

int8 alone moves the edge of a faint artery enough to change a view's mass by 4%. Most views have little to redo.
"""

import numpy as np
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

_CELL = 32  # pixels; the network's coarsest stride, so that a crop keeps the grid of the whole window
_CONTEXT = 3  # cells around the marks that the float network reads; with fewer, its answer can change
_ALLOWANCE = 0.5  # logits below the threshold, for what int8 may underrate


class ExactAtMarks(nn.Module):
    def __init__(self, quantised: nn.Module, exact: nn.Module, threshold: float) -> None:
        super().__init__()
        self.quantised, self.exact, self.threshold = quantised, exact, threshold

    def forward(self, contrast: Tensor) -> Tensor:
        logits = self.quantised(contrast)
        marked = (functional.max_pool2d(logits, _CELL)[0, 0] > self.threshold - _ALLOWANCE).numpy()
        groups, _ = ndimage.label(marked, np.ones((3, 3)))
        boxes = ndimage.find_objects(groups)
        if sum(contrast[_pixels(box, _CONTEXT)].numel() for box in boxes) >= contrast.numel():
            return self._exact(contrast)
        redone = logits.clone()
        for box in boxes:
            redone[_pixels(box, _CONTEXT)] = self._exact(contrast[_pixels(box, _CONTEXT)])
            logits[_pixels(box, 0)] = redone[_pixels(box, 0)]
        return logits

    def _exact(self, contrast: Tensor) -> Tensor:
        return self.exact(contrast.to(next(self.exact.parameters()).dtype)).float()


def _pixels(box: tuple[slice, slice], margin: int) -> tuple[slice, ...]:
    """Return the index of a box of cells, widened by a margin of cells, in a batch of pictures."""
    spans = (slice(_CELL * max(0, span.start - margin), _CELL * (span.stop + margin)) for span in box)
    return slice(None), slice(None), *spans
