"""An ONNX file, run as its card describes it."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import onnxruntime
from pydantic import BaseModel, ConfigDict, Field, model_validator
from scipy.special import logsumexp

from mammography.arrays import Array
from mammography.images.views import STANDARD_VIEWS
from models.birads.networks import ARCHITECTURES
from models.external.classifier import ExternalClassifier, Prediction, Values, log_probabilities
from models.external.pictures import Frame, Input
from models.preparation.files import PreparedView
from models.runtime import Runtime

_TYPES = {"float": np.float32, "float16": np.float16, "double": np.float64, "uint8": np.uint8}
# The entry by which a graph names a file that holds its weights: the key, and the length of the name that follows.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")

log = logging.getLogger("mammonode")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Output(_Section):
    values: Values
    categories: list[Annotated[int, Field(ge=0, le=6)] | None] = [0]  # The category of each value.
    name: str | None = None  # This is needed if the model has other outputs.
    maps: list[str] = []  # The outputs that hold maps, one for each view that the model takes.

    @model_validator(mode="after")
    def _check_categories(self) -> Self:
        recalls = [category not in (1, 2) for category in self.categories if category is not None]
        if not any(recalls) or (len(recalls) > 1 and all(recalls)):
            raise ValueError("categories should be [0] for a single score, or hold both 0 and 1 or 2, such as [1, 0]")
        return self


class OnnxDescription(_Section):
    file: str = "model.onnx"
    views: Literal["one", "two"]
    combine: Literal["mean", "max"] = "mean"  # How to join the two answers of a model that takes one view.
    lone_view: Literal["repeat", "no_result"] = "no_result"  # What to do if a model takes two views and has one.
    input: Input | None = None
    input_of: str | None = None  # In place of `input`: one of our own architectures, whose inputs it takes.
    output: Output

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if bool(self.input) == bool(self.input_of):
            raise ValueError("describe what the model is given under input")
        if self.input_of and self.input_of not in ARCHITECTURES:
            raise ValueError(f"input_of is not one of {list(ARCHITECTURES)}")
        if len(self.output.maps) not in (0, self.view_count):
            raise ValueError("output.maps should name one output for each view that the model takes")
        return self

    @property
    def view_count(self) -> int:
        return 1 if self.views == "one" else 2

    def files(self, folder: Path) -> list[Path]:
        """Return the graph's file, and those in which it keeps its weights."""
        graph = folder / self.file
        content = graph.read_bytes()
        names = {content[found.end() : found.end() + ord(found[1])] for found in _EXTERNAL_DATA.finditer(content)}
        return [graph, *(graph.parent / name.decode() for name in sorted(names))]


class OnnxClassifier(ExternalClassifier):
    def __init__(self, folder: Path, description: OnnxDescription, runtime: Runtime) -> None:
        self.description = description
        self.needs_both_views = description.views == "two" and description.lone_view == "no_result"
        # Only its preparation of a view is used, and not its weights.
        self._network = ARCHITECTURES[description.input_of]() if description.input_of else None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Other tasks need the cores.
        self._session = onnxruntime.InferenceSession(folder / description.file, options, providers(runtime))
        if runtime.device.type == "cuda" and "CUDAExecutionProvider" not in self._session.get_providers():
            log.warning("The ONNX classifier runs on the CPU. For the GPU, replace onnxruntime with onnxruntime-gpu.")

        names, output = [each.name for each in self._session.get_outputs()], description.output
        scores = [output.name] if output.name else [name for name in names if name not in output.maps]
        self._outputs = [*scores, *output.maps]
        if len(scores) != 1 or not set(self._outputs) <= set(names):
            raise ValueError(f"the model's outputs are {names}: choose among them in output.name and output.maps")

    def inputs(self, prepared: PreparedView) -> tuple[Sequence[Array], Frame | None]:
        if self._network is not None:
            assert prepared.header.view
            return [each[None, None] for each in self._network.inputs(prepared.view, prepared.header.view)], None
        assert self.description.input
        picture, frame = self.description.input.of(prepared)
        return [self.description.input.tensor(picture)], frame

    def predict(self, views: Mapping[str, Sequence[Array]]) -> Prediction:
        if self.description.views == "two":
            return self._run(views, [name if name in views else next(iter(views)) for name in STANDARD_VIEWS])
        predictions = [self._run(views, [name]) for name in views]
        each = np.array([prediction.log_probabilities for prediction in predictions])
        mean = logsumexp(each, axis=0) - np.log(len(each))
        maps = {name: heat for prediction in predictions for name, heat in prediction.maps.items()}
        return Prediction(mean if self.description.combine == "mean" else each[each[:, 0].argmax()], maps)

    def _run(self, views: Mapping[str, Sequence[Array]], names: Sequence[str]) -> Prediction:
        feed = self._feed([array for name in names for array in views[name]])
        try:
            score, *maps = self._session.run(self._outputs, feed)
        except Exception as error:  # Its errors share no class, and the pipeline knows a machine's fault by these two.
            raise (MemoryError if "Failed to allocate" in str(error) else RuntimeError)(str(error)) from error
        output = self.description.output
        return Prediction(
            log_probabilities(score, output.values, output.categories), dict(zip(names, maps, strict=False))
        )

    def _feed(self, arrays: Sequence[Array]) -> dict[str, Array]:
        wanted = self._session.get_inputs()
        if len(wanted) != len(arrays):
            raise ValueError(
                f"the model's inputs are {[each.name for each in wanted]}, and its card gives it {len(arrays)}: "
                "check views"
            )
        feed = {}
        for each, array in zip(wanted, arrays, strict=True):
            sides = zip(each.shape, array.shape, strict=False)
            if len(each.shape) != array.ndim or any(isinstance(side, int) and side != ours for side, ours in sides):
                raise ValueError(
                    f"the model's input {each.name!r} has the shape {each.shape}, and its card gives it "
                    f"{list(array.shape)}: check size, channels and layout"
                )
            kind = _TYPES.get(each.type.removeprefix("tensor(").removesuffix(")"))
            if kind is None:
                raise ValueError(f"the model's input {each.name!r} is a {each.type}, not one of {list(_TYPES)}")
            if kind is np.uint8 and (array.min() < 0 or not 1 < array.max() <= 255):
                raise ValueError(f"the model's input {each.name!r} takes 8 bits: give it the range [0, 255] alone")
            feed[each.name] = np.ascontiguousarray(np.rint(array) if kind is np.uint8 else array, kind)
        return feed


def providers(runtime: Runtime) -> list[str | tuple[str, dict[str, object]]]:
    if runtime.device.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        # Breasts differ in size, and the default would search for the best convolution afresh for each.
        options = {"device_id": runtime.device.index or 0, "cudnn_conv_algo_search": "HEURISTIC"}
        return [("CUDAExecutionProvider", options), "CPUExecutionProvider"]
    return ["CPUExecutionProvider"]
