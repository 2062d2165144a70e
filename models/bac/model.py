"""A BAC model: a network, its card, and the settings that turn its logits into arteries."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, NonNegativeFloat, PositiveFloat
from torch import nn

from mammography.arrays import Array, Image, Mask
from models.bac.doubt import undoubted
from models.bac.networks import ARCHITECTURES, VesselNet
from models.bac.vessels import Vessel, convincing, trace
from models.cards import SHIPPED, Card, load_network, read_card
from models.preparation.view import View
from models.runtime import REFERENCE, Runtime, checked
from models.runtime.int8.arteries import ExactAtMarks
from models.runtime.int8.network import quantise
from models.runtime.windows import slide


class BacSettings(BaseModel):
    threshold: float  # a pixel's logit
    margin: float  # above the threshold, for a pixel to count as evidence
    least_evidence: PositiveFloat  # for a vessel to be marked
    sure_evidence: PositiveFloat  # for one view alone to make BAC present
    estimate_mg_cm2: PositiveFloat  # of mask at a contrast of 1, on images that cannot be calibrated
    estimate_exponent: NonNegativeFloat = 0.0  # of the marks' contrast; at 0 the estimate is from area alone
    estimate_low: PositiveFloat  # the range of an estimate, as multiples of it
    estimate_high: PositiveFloat


def logits_of(network: nn.Module, runtime: Runtime, contrast: Image) -> Array:
    return checked(slide(network, runtime.batch(contrast)))


@dataclass(frozen=True)
class BacModel:
    card: Card
    settings: BacSettings
    network: nn.Module
    runtime: Runtime
    quantised: ExactAtMarks | None = None  # runs in place of the network

    @classmethod
    def load(cls, folder: Path | None, runtime: Runtime) -> "BacModel":
        folder = folder or SHIPPED / "bac"
        card = read_card(folder, "bac")
        network, settings = load_network(folder, card, ARCHITECTURES), BacSettings(**card.settings)
        frozen = runtime.freeze(network)
        if runtime.int8 and isinstance(network, VesselNet) and (quantised := quantise(network)):
            return cls(card, settings, frozen, runtime, ExactAtMarks(quantised, frozen, settings.threshold))
        return cls(card, settings, frozen, runtime)

    def logits(self, contrast: Image) -> Array:
        if self.quantised:
            return logits_of(self.quantised, REFERENCE, contrast)
        return logits_of(self.network, self.runtime, contrast)

    def vessels(self, logits: Array, tissue: Mask, shift: float = 0.0) -> list[Vessel]:
        settings = self.settings
        return convincing(trace(logits, tissue, settings.threshold + shift, settings.margin), settings.least_evidence)

    def arteries(self, logits: Array, view: View, shift: float = 0.0) -> tuple[list[Vessel], list[Vessel]]:
        """Return the vessels that count as BAC, and those that are withheld as they lie among other calcifications."""
        vessels = self.vessels(logits, view.breast.tissue, shift)
        trusted = undoubted(vessels, view.contrast, view.breast.tissue, self.settings.sure_evidence)
        kept = convincing(trusted, self.settings.least_evidence)
        return kept, [vessel for vessel in vessels if vessel not in kept]
