"""What our BI-RADS networks have in common.

Each encodes a view into features, and fuses a CC's and an MLO's features into two logits: category 0 against the
rest, and category 2 against 1.
"""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from mammography.arrays import Image
from models.birads.classifier import Attention, Encoding
from models.preparation.view import View
from models.runtime import Runtime


class TwoViewNet(nn.Module, ABC):
    fusion: nn.Module  # stays on the CPU at full precision: it is tiny, and thresholds act on its output

    @abstractmethod
    def inputs(self, view: View, name: str) -> list[Image]:
        """`name` is CC or MLO. `forward` takes the inputs of the CC and then those of the MLO."""

    @abstractmethod
    def encode(self, view: View, name: str, runtime: Runtime) -> Encoding: ...

    @abstractmethod
    def attention(self, view: View, name: str, encoding: Encoding, runtime: Runtime) -> Attention: ...

    @abstractmethod
    def fuse(self, cc: Tensor | None, mlo: Tensor | None) -> Tensor | None:
        """Return the breast's two logits, or None if a view that the network needs is missing."""
