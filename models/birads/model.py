"""A BI-RADS model: a classifier, its card, and the settings that turn its logits into suggestions."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator
from scipy.special import expit

from mammography.findings import UNSURE, Birads, Category
from mammography.wording import NO_THRESHOLDS
from models.birads.classifier import Attention, Classifier, Encoding
from models.birads.networks import ARCHITECTURES
from models.birads.two_view import TwoViewNet
from models.cards import CARD, SHIPPED, Card, ModelError, complaints, load_network, read_card
from models.external.python_class import is_class
from models.preparation.files import PreparedView
from models.preparation.view import View
from models.runtime import Runtime, checked
from models.runtime.int8.calcifications import quantise_calcifications


class BiradsSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    slope: PositiveFloat = 1  # with the intercept, calibrates the logit of category 0
    intercept: float = 0
    lower: float = Field(default=0, ge=0, le=1)  # probabilities of category 0; a lower threshold of 0 clears nobody
    upper: float | None = Field(default=None, ge=0, le=1)  # None until it has been set: scores, and no suggestion

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.lower > (self.upper or 0):
            raise ValueError("the lower threshold needs an upper one that is no lower")
        return self

    def probabilities(self, logits: tuple[float, float]) -> tuple[float, float, float]:
        recall, benign = float(expit(self.slope * logits[0] + self.intercept)), float(expit(logits[1]))
        p0, p2 = round(recall, 4), round((1 - recall) * benign, 4)
        return p0, max(0.0, round(1 - p0 - p2, 4)), p2


def suggest(
    probabilities: tuple[float, float, float], settings: BiradsSettings, *, bac: bool, why_not_clearable: str | None
) -> Birads:
    """BAC is benign: it can only turn a 1 into a 2."""
    category: Category | None = None
    reason = None
    if settings.upper is None:
        reason = NO_THRESHOLDS
    elif probabilities[0] > settings.upper:
        category = 0
    elif why_not_clearable:
        reason = why_not_clearable
    elif probabilities[0] < settings.lower:
        category = 2 if bac or probabilities[2] > probabilities[1] else 1
    else:
        reason = UNSURE
    return Birads(probabilities=probabilities, category=category, reason=reason, threshold=settings.upper)


class NetworkClassifier:
    """One of our own networks, frozen for inference."""

    def __init__(self, trained: TwoViewNet, runtime: Runtime) -> None:
        self.network, self.runtime = runtime.freeze(trained), runtime
        self.network.fusion = copy.deepcopy(trained.fusion).cpu().requires_grad_(False)
        calcifications = getattr(trained, "calcifications", None)
        if runtime.int8 and calcifications and (quantised := quantise_calcifications(calcifications)):
            self.network.calcifications = quantised

    def encode(self, prepared: PreparedView) -> Encoding:
        assert prepared.header.view
        return self.network.encode(prepared.view, prepared.header.view, self.runtime)

    def logits(self, encodings: Mapping[str, Encoding]) -> tuple[float, float] | None:
        cc, mlo = (torch.from_numpy(encodings[name].features) if name in encodings else None for name in ("CC", "MLO"))
        fused = self.network.fuse(cc, mlo)
        if fused is None:
            return None
        recall, benign = checked(fused).tolist()
        return recall, benign

    def attention(self, view: View, name: str, encoding: Encoding) -> Attention:
        return self.network.attention(view, name, encoding, self.runtime)


@dataclass(frozen=True)
class BiradsModel:
    card: Card
    settings: BiradsSettings
    classifier: Classifier
    folder: Path | None = None  # None for a class that is named without a card

    @classmethod
    def load(cls, source: str | Path | None, runtime: Runtime) -> Self:
        """`source` is a model's folder or a Python class. None is the shipped model."""
        if source and is_class(source) and not Path(source).is_dir():
            from models.external.loading import load_class

            card, brought = load_class(str(source), runtime)
            return cls(card, BiradsSettings(), brought)
        folder = Path(source or SHIPPED / "birads")
        card = read_card(folder, "birads")
        try:
            settings = BiradsSettings(**card.settings)
        except ValidationError as error:
            raise ModelError(f"{folder / CARD}: {complaints(error, 'settings')}") from error
        if card.brought:
            from models.external.loading import load_folder  # Other sites need not import ONNX Runtime.

            card, brought = load_folder(folder, card, runtime)
            return cls(card, settings, brought, folder)
        return cls(card, settings, NetworkClassifier(load_network(folder, card, ARCHITECTURES), runtime), folder)
