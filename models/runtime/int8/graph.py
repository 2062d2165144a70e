"""Translate a frozen convolutional network into an ONNX graph of 8-bit operators.

ONNX Runtime's own tool needs an exported file, which takes seconds to make, and gives all of a layer's channels one
range. This takes a fraction of a second, and knows only the layers that VesselNet and CalcificationNet use.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn
from torch.nn import functional

INPUT = "contrast"

_CONTRAST_LIMIT = 4.0  # Fine contrast stays within this, in both directions.
_LARGEST_WEIGHT = 63  # Without VNNI, sums of products overflow if weights use all 8 bits.
_RUNTIME_DOMAIN = "com.microsoft"
_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class _Levels:
    """A tensor of bytes in the graph, with the channels last. A byte stands for (byte - zero) * step."""

    name: str
    steps: Tensor  # one for each channel
    zero: int


def translate(network: nn.Module, calibration: Tensor) -> bytes:
    """Return the ONNX model. The network's values on the calibration picture set each layer's range."""
    return _Translator(fx.symbolic_trace(network)).translate(calibration)


class _Translator(fx.Interpreter):
    """Runs the float network step by step, and writes each step's integer counterpart."""

    def __init__(self, traced: fx.GraphModule) -> None:
        super().__init__(traced)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._levels: dict[Any, _Levels] = {}
        self._logits = ""
        self._head = [node for node in traced.graph.nodes if isinstance(self._layer(node), nn.Conv2d)][-1]

    def translate(self, calibration: Tensor) -> bytes:
        self.run(calibration)
        inputs = [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 1, "rows", "columns"])]
        outputs = [helper.make_tensor_value_info(self._logits, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "network", inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString()

    def run_node(self, n: fx.Node) -> Any:
        values, layer = super().run_node(n), self._layer(n)
        if n.op == "placeholder":
            self._levels[n] = self._input()
        elif isinstance(layer, nn.Conv2d) and n is self._head:
            self._logits = self._float_head(n, layer)
        elif isinstance(layer, nn.Conv2d):
            self._levels[n] = self._convolution(n, layer, values)
        elif isinstance(layer, nn.Identity | nn.ReLU):  # The convolution before a ReLU has no level below zero.
            self._levels[n] = self._levels[n.args[0]]
        elif n.target is functional.interpolate:
            self._levels[n] = self._doubled(self._levels[n.args[0]])
        elif n.target == "add_":
            self._levels[n] = self._sum([self._levels[each] for each in n.args], values)
        elif n.target is functional.pixel_shuffle:
            self._logits = self._operator("DepthToSpace", self._logits, blocksize=n.args[1], mode="CRD")
        elif n.target not in ("contiguous", "output"):
            raise NotImplementedError(f"{n.format_node()} has no 8-bit counterpart")
        return values

    def _input(self) -> _Levels:
        step, zero = _CONTRAST_LIMIT / 128, 128
        name = self._operator("QuantizeLinear", INPUT, *self._step_and_zero(step, zero))
        return _Levels(name, torch.tensor([step]), zero)

    def _convolution(self, node: fx.Node, layer: nn.Conv2d, values: Tensor) -> _Levels:
        source = self._levels[node.args[0]]
        weights, weight_steps, bias = self._integer_weights(node, layer)
        steps, zero = self._output_range(node, values)
        name, strides, pads = source.name, layer.stride, (*layer.padding, *layer.padding)
        if layer.in_channels == 1:
            # The fast kernel takes four channels at a time. The first layer is 6 x 6 with a stride of 2, which is
            # the same as 3 x 3 on the four interleaved quarters of the picture.
            quarters = self._operator("SpaceToDepth", name, blocksize=2)
            name = self._operator("Transpose", quarters, perm=_TO_CHANNELS_LAST)
            weights, strides, pads = functional.pixel_unshuffle(weights, 2), (1, 1), (1, 1, 1, 1)
        # The operator allows a step for each channel only in its weights, so all the steps are gathered there.
        name = self._operator(
            "QLinearConv",
            name,
            *self._step_and_zero(1, source.zero),
            self._constant(weights, np.int8),
            self._constant(weight_steps / steps, np.float32),
            self._constant(0, np.int8),
            *self._step_and_zero(1, zero),
            self._constant((bias / weight_steps).round().clamp(-(2**30), 2**30), np.int32),
            strides=strides,
            pads=pads,
            dilations=layer.dilation,
            channels_last=1,
            domain=_RUNTIME_DOMAIN,
        )
        return _Levels(name, steps, zero)

    def _float_head(self, node: fx.Node, layer: nn.Conv2d) -> str:
        """The last convolution is 1 x 1. Its logits are not rounded, as thresholds act on them."""
        source = self._levels[node.args[0]]
        weights, weight_steps, bias = self._integer_weights(node, layer)
        logits = self._operator(
            "MatMulIntegerToFloat",
            source.name,
            self._constant(weights.flatten(1).T, np.int8),
            self._constant(1, np.float32),
            self._constant(weight_steps, np.float32),
            self._constant(source.zero, np.uint8),
            "",
            self._constant(bias, np.float32),
            domain=_RUNTIME_DOMAIN,
        )
        return self._operator("Transpose", logits, perm=_TO_CHANNELS_FIRST)

    def _integer_weights(self, node: fx.Node, layer: nn.Conv2d) -> tuple[Tensor, Tensor, Tensor]:
        """Return whole weights for the input's bytes, each output channel's step, and the bias."""
        source = node.args[0]
        assert isinstance(source, fx.Node)
        input_steps = self._levels[source].steps
        exact = layer.weight * input_steps[:, None, None]
        steps = exact.abs().amax(dim=(1, 2, 3)).clamp(min=1e-9) / _LARGEST_WEIGHT
        scaled = exact / steps[:, None, None, None]
        weights = _rounded_keeping_sums(scaled) if layer.in_channels == 1 else scaled.round()
        # Rounding the weights shifts each channel's mean, which the bias takes back.
        lost = (exact - weights * steps[:, None, None, None]).sum(dim=(2, 3))
        return weights, steps, layer.bias + lost @ (self.env[source].mean(dim=(0, 2, 3)) / input_steps)

    def _output_range(self, node: fx.Node, values: Tensor) -> tuple[Tensor, int]:
        """Return the steps and the zero of a convolution's output."""
        last = node
        while isinstance(self._layer(following := next(iter(last.users))), nn.Identity | nn.ReLU):
            last = following
        if not isinstance(self._layer(last), nn.ReLU):
            return _signed_range(values)
        peaks = values.amax(dim=(0, 2, 3)).clamp(min=1e-3) * _headroom(values)
        if len(last.users) > 1:  # It is added later, and a sum takes one step for all channels.
            return torch.full_like(peaks, float(peaks.max()) / 255), 0
        # A channel that is quiet on the calibration picture may not be so elsewhere, so its range is set between its
        # own peak and the layer's.
        return (peaks * peaks.max()).sqrt() / 255, 0

    def _doubled(self, source: _Levels) -> _Levels:
        """Repeat each pixel and then each row, which is several times faster than the Resize operator."""
        shape = self._operator("Mul", self._operator("Shape", source.name), self._constant([1, 2, 2, 1], np.int64))
        wide = self._operator("Concat", source.name, source.name, axis=3)
        return replace(source, name=self._operator("Reshape", self._operator("Concat", wide, wide, axis=2), shape))

    def _sum(self, terms: list[_Levels], values: Tensor) -> _Levels:
        steps, zero = _signed_range(values)
        inputs = [name for each in terms for name in (each.name, *self._step_and_zero(each.steps[0], each.zero))]
        name = self._operator("QLinearAdd", *inputs, *self._step_and_zero(steps[0], zero), domain=_RUNTIME_DOMAIN)
        return _Levels(name, steps, zero)

    def _layer(self, node: fx.Node) -> nn.Module | None:
        return self.submodules[str(node.target)] if node.op == "call_module" else None

    def _step_and_zero(self, step: float | Tensor, zero: int) -> tuple[str, str]:
        return self._constant(step, np.float32), self._constant(zero, np.uint8)

    def _constant(self, values: Any, dtype: type[np.generic]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values).astype(dtype), name))
        return name

    def _operator(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name


def _rounded_keeping_sums(kernels: Tensor) -> Tensor:
    """Carry each weight's rounding error to the next. The first layer's errors would otherwise shift whole arteries."""
    totals = functional.pad(kernels.flatten(1).cumsum(dim=1).round(), (1, 0))
    return totals.diff().view_as(kernels).clamp(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)


def _headroom(values: Tensor) -> float:
    """A deep layer has few values on the calibration picture, so other pictures go farther beyond their range."""
    side = values.shape[-1]
    return 1.0 if side > 64 else 1.5 if side > 32 else 2.0


def _signed_range(values: Tensor) -> tuple[Tensor, int]:
    headroom = _headroom(values)
    low, high = min(float(values.min()), -1e-3) * headroom, max(float(values.max()), 1e-3) * headroom
    step = (high - low) / 255
    return torch.full((values.shape[1],), step), round(-low / step)
