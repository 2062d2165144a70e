"""A site's own Python class, named as FILE.py:CLASS or MODULE:CLASS."""

import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from mammography.arrays import Array
from models.external.classifier import ExternalClassifier, Prediction, finite, log_probabilities
from models.external.pictures import Frame, Picture
from models.preparation.files import PreparedView
from models.runtime import Runtime

_REFERENCE = re.compile(r"(.+\.py|[\w.]+):(\w+)")
_PICTURES = {
    "windowed": Picture(image="windowed", chest_wall="as_stored", crop="none"),
    "prepared": Picture(image="prepared", chest_wall="left"),
}


class Attributes(BaseModel):
    """What the class says of itself."""

    model_config = ConfigDict(from_attributes=True)

    name: str
    version: str | int
    image: Literal["windowed", "prepared"]
    needs_both_views: bool = False
    files: list[Path] = []  # Its weights, which its hash should cover.
    credit: str = ""


def is_class(source: str | Path) -> bool:
    return bool(_REFERENCE.fullmatch(str(source)))


def absolute_reference(reference: str, folder: Path) -> str:
    """Make a reference to a file good from any working directory."""
    place, _, name = reference.rpartition(":")
    return f"{(folder / place).resolve()}:{name}" if place.endswith(".py") else reference


def _import(reference: str) -> Any:
    if not (match := _REFERENCE.fullmatch(reference)):
        raise ValueError("name a class as FILE.py:CLASS or MODULE:CLASS")
    place, name = match.groups()
    if not place.endswith(".py"):
        return getattr(importlib.import_module(place), name)
    # The prefix keeps a file that is named after the package it wraps from hiding that package.
    spec = importlib.util.spec_from_file_location(f"_external_{Path(place).stem}", place)
    assert spec
    assert spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


class ClassClassifier(ExternalClassifier):
    def __init__(self, reference: str, runtime: Runtime) -> None:
        kind = _import(reference)
        self._instance = kind(device=str(runtime.device))
        self.attributes = Attributes.model_validate(self._instance)
        self.needs_both_views = self.attributes.needs_both_views
        source = Path(inspect.getfile(kind))
        self.files = [source, *(source.parent / each for each in self.attributes.files)]

    def inputs(self, prepared: PreparedView) -> tuple[Sequence[Array], Frame | None]:
        picture, frame = _PICTURES[self.attributes.image].of(prepared)
        return [np.rint(255 * picture).astype(np.uint8) if self.attributes.image == "windowed" else picture], frame

    def predict(self, views: Mapping[str, Sequence[Array]]) -> Prediction:
        score = self._instance.score({name: arrays[0] for name, arrays in views.items()})
        maps: Mapping[str, object] = {}
        if isinstance(score, tuple) and len(score) == 2 and isinstance(score[1], Mapping):
            score, maps = score
        categories = [0, 1, 2] if finite(score, "score").size == 3 else [0]
        return Prediction(log_probabilities(score, "probabilities", categories), maps)
