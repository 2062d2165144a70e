"""Export one of our own networks as an ONNX folder, and check it against the original."""

import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from models.birads.classifier import Classifier
from models.birads.model import NetworkClassifier
from models.birads.networks import ARCHITECTURES
from models.cards import CARD, RECALIBRATED, SEEN, ModelError, load_network, read_card, write_card
from models.external.loading import load_folder
from models.external.trial import simulated_breast
from models.preparation.files import PreparedView
from models.runtime import Runtime

GRAPH = "model.onnx"
LOGIT_TOLERANCE = 0.002


class _PoolingByMatrices(TorchFunctionMode):
    """ONNX has no adaptive pooling to a size that varies, so this writes it as two matrix products."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.adaptive_avg_pool2d and not isinstance(args[1], int):
            image, (rows, columns) = args
            return _averaging(image.shape[2], rows) @ image @ _averaging(image.shape[3], columns).T
        return func(*args, **(kwargs or {}))


def _averaging(size: int, wanted: int) -> Tensor:
    source, target = torch.arange(size), torch.arange(wanted)[:, None]
    overlaps = ((source + 1) * wanted > target * size) & (source * wanted < (target + 1) * size)
    return overlaps / overlaps.sum(dim=1, keepdim=True)


class _CategoryLogits(nn.Module):
    """Gives a logit for each of categories 0, 1 and 2, as a site's classifier does."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: list[Tensor]) -> Tensor:
        with _PoolingByMatrices():
            recall, benign = self.network(*inputs).unbind(dim=-1)
        return torch.stack([recall, -functional.softplus(benign), -functional.softplus(-benign)], dim=-1)


def export(folder: Path, out: Path) -> None:
    card, runtime = read_card(folder, "birads"), Runtime.choose("cpu", "float32")
    if (out / CARD).exists():
        raise ModelError(f"{out} already holds a model: name a new folder")
    network = load_network(folder, card, ARCHITECTURES)
    example = [
        runtime.batch(each) for name, view in simulated_breast().items() for each in network.inputs(view.view, name)
    ]
    original, breast = NetworkClassifier(network, runtime), simulated_breast(depth_mm=53)
    description = {
        "views": "two",
        "lone_view": "repeat",
        "input_of": card.architecture,
        "output": {"values": "logits", "categories": [0, 1, 2]},
    }
    with tempfile.TemporaryDirectory() as scratch:  # Nothing is written to `out` until it has passed.
        torch.onnx.export(
            _CategoryLogits(network).eval(),
            (example,),
            Path(scratch, GRAPH),
            dynamo=True,
            external_data=False,
            dynamic_shapes=([dict.fromkeys((2, 3), torch.export.Dim.AUTO)] * len(example),),
            verbose=False,
        )
        changes = {"architecture": "onnx", "onnx": description, "name": f"{card.name[:27]}-onnx", "sha256": ""}
        card, exported = load_folder(Path(scratch), card.model_copy(update=changes), runtime)
        if not _agree(original, exported, breast):
            raise ModelError(f"{folder}: the exported network does not give the scores of the original")
        if not _agree(original, exported, {"CC": breast["CC"]}):
            card = card.model_copy(update={"onnx": description | {"lone_view": "no_result"}})
        out.mkdir(parents=True, exist_ok=True)
        shutil.move(Path(scratch, GRAPH), out / GRAPH)
    for name in (SEEN, RECALIBRATED):
        if (folder / name).exists():
            shutil.copyfile(folder / name, out / name)
    write_card(out, card)


def _agree(first: Classifier, second: Classifier, views: Mapping[str, PreparedView]) -> bool:
    ours, theirs = (each.logits({name: each.encode(view) for name, view in views.items()}) for each in (first, second))
    return ours is not None and theirs is not None and np.allclose(ours, theirs, rtol=0, atol=LOGIT_TOLERANCE)
