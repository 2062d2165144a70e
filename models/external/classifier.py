"""What a site's ONNX model and its Python class share: the Classifier interface, and the checks on their output."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import log_expit, logsumexp

from mammography.arrays import Array
from mammography.images.views import STANDARD_VIEWS
from models.birads.classifier import Attention, Encoding
from models.external.pictures import CELL_MM, Frame
from models.preparation.files import PreparedView
from models.preparation.view import View

Values = Literal["probabilities", "logits"]

_LEAST_PROBABILITY = 1e-12  # With this floor, a certain answer still has a finite logit.
_ROUNDING = 0.02  # At half precision, a sum of probabilities may be this far from 1.


class ClassifierOutputError(ValueError):
    """An answer that must not become a score: a NaN, for one, would compare as below every threshold."""


@dataclass(frozen=True)
class Inputs(Encoding):
    """A site's classifier runs once it has all of a breast's views, so this holds only what it will be given."""

    arrays: Sequence[Array] = ()
    frame: Frame | None = None
    heat: list[Array] = field(default_factory=list)  # It gets this view's map once the classifier has made one.


@dataclass(frozen=True)
class Prediction:
    log_probabilities: Array  # Of categories 0, 1 and 2.
    maps: Mapping[str, object]  # Under the names of their views.


class ExternalClassifier(ABC):
    needs_both_views: bool

    @abstractmethod
    def inputs(self, prepared: PreparedView) -> tuple[Sequence[Array], Frame | None]: ...

    @abstractmethod
    def predict(self, views: Mapping[str, Sequence[Array]]) -> Prediction:
        """Score one breast. This is called from one thread at a time."""

    def encode(self, prepared: PreparedView) -> Encoding:
        arrays, frame = self.inputs(prepared)
        return Inputs(np.empty(0), arrays=arrays, frame=frame)

    def logits(self, encodings: Mapping[str, Encoding]) -> tuple[float, float] | None:
        views = {name: each for name in STANDARD_VIEWS if isinstance(each := encodings.get(name), Inputs)}
        if self.needs_both_views and len(views) < len(STANDARD_VIEWS):
            return None
        prediction = self.predict({name: each.arrays for name, each in views.items()})
        for name, heat in prediction.maps.items():
            if name not in views:
                raise ClassifierOutputError(f"it gave a map of {name!r}, but its views were {list(views)}")
            views[name].heat[:] = [_checked_map(heat)]
        recall, negative, benign = prediction.log_probabilities
        return float(recall - np.logaddexp(negative, benign)), float(np.clip(benign - negative, -30, 30))

    def attention(self, view: View, name: str, encoding: Encoding) -> Attention | None:
        if not (isinstance(encoding, Inputs) and encoding.frame and encoding.heat):
            return None
        cells = encoding.frame.cells(encoding.heat[0], view.breast.image.shape)
        # A map that is level over the breast points nowhere.
        return Attention("an area of interest", cells, CELL_MM) if np.ptp(cells) > 1e-6 else None


def log_probabilities(output: object, values: Values, categories: Sequence[int | None]) -> Array:
    """Gather an output into categories 0, 1 and 2. A lone value is that of a recall, and the rest is category 1."""
    numbers = finite(output, "score").ravel()
    if len(numbers) != len(categories):
        raise ClassifierOutputError(f"its score holds {len(numbers)} numbers, and {len(categories)} were expected")
    numbers = numbers[[category is not None for category in categories]]
    ours = np.array([category if category < 3 else 0 for category in categories if category is not None])
    if values == "probabilities" and not 0 <= numbers.min() <= numbers.max() <= 1:
        raise ClassifierOutputError(f"its score {numbers.tolist()} is not a probability from 0 to 1; is it a logit?")
    if len(numbers) == 1:
        ours = np.array([0, 1])
        numbers = np.r_[numbers, 1 - numbers] if values == "probabilities" else log_expit(np.r_[numbers, -numbers])
    if values == "probabilities":
        if abs(numbers.sum() - 1) > _ROUNDING:
            raise ClassifierOutputError(f"its probabilities {numbers.tolist()} do not add up to 1")
        numbers = np.log(np.maximum(numbers, _LEAST_PROBABILITY))
    return np.array([np.logaddexp.reduce(numbers[ours == category]) for category in range(3)]) - logsumexp(numbers)


def finite(output: object, what: str) -> Array:
    try:
        numbers = np.asarray(output, float)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ClassifierOutputError(f"its {what} is a {type(output).__name__}, not numbers on the CPU") from error
    if not np.isfinite(numbers).all():
        raise ClassifierOutputError(f"its {what} is missing or not finite")
    return numbers


def _checked_map(output: object) -> Array:
    heat = finite(output, "map").squeeze()
    if heat.ndim != 2:
        raise ClassifierOutputError(f"its map has the shape {heat.shape}, and should have rows and columns only")
    if not 0 <= heat.min() <= heat.max() <= 1:
        raise ClassifierOutputError("its map has values outside 0 to 1")
    return heat
