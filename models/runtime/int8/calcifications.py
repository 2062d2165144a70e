"""The calcification network in int8, with its peaks in float32.

Only the peaks reach a breast's score, and they are multiplied there, so int8 alone could move a probability by 0.06.
"""

import numpy as np
from torch import Tensor, nn

from models.birads.detectors import STRIDE, CalcificationNet, smoothed
from models.runtime import REFERENCE
from models.runtime.int8.network import quantise

_REACH = 5  # cells; nothing farther from a cell changes its logits
_MOST_PEAKS = 4  # of each channel


class ExactAtPeaks(nn.Module):
    def __init__(self, quantised: nn.Module, exact: nn.Module) -> None:
        super().__init__()
        self.quantised, self.exact = quantised, exact

    def forward(self, contrast: Tensor) -> Tensor:
        logits, redone = self.quantised(contrast), set()
        for channel in range(logits.shape[1]):
            # A peak that int8 overrated may fall below another, which is then redone in its turn.
            for _ in range(_MOST_PEAKS):
                cells = smoothed(logits)[0, channel]
                row, column = map(int, np.unravel_index(int(cells.argmax()), cells.shape))
                if (row, column) in redone:
                    break
                self._redo(logits, contrast, row, column)
                redone.add((row, column))
        return logits

    def _redo(self, logits: Tensor, contrast: Tensor, row: int, column: int) -> None:
        """Replace a cell, and the eight neighbours that smoothing mixes into it."""
        top, left = max(0, row - 1 - _REACH), max(0, column - 1 - _REACH)
        bottom, right = row + 1 + _REACH, column + 1 + _REACH
        exact = self.exact(contrast[..., STRIDE * top : STRIDE * bottom, STRIDE * left : STRIDE * right].float())
        rows, columns = slice(max(0, row - 1) - top, row + 2 - top), slice(max(0, column - 1) - left, column + 2 - left)
        logits[..., top:, left:][..., rows, columns] = exact[..., rows, columns]


def quantise_calcifications(network: CalcificationNet) -> ExactAtPeaks | None:
    quantised = quantise(network)
    return ExactAtPeaks(quantised, REFERENCE.freeze(network)) if quantised else None
