"""Find the normal tissue in the training images that the soft-tissue network takes for masses."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.progress import track
from safetensors.numpy import load_file

from mammography.arrays import Array
from models.birads.detectors import STRIDE, SoftTissueNet, in_whole_cells, share_of_cells, smoothed
from models.birads.mosaics import Mistake, Outlined
from models.datasets.cache import cached
from models.preparation.coarse import AIR
from models.runtime import Runtime, checked

_FOR_EACH_VIEW = 3
_DOUBTED_SHARE = 0.01  # The very highest are left out, as some are real masses that nobody outlined.


def find_mistakes(network: SoftTissueNet, views: Sequence[Outlined], runtime: Runtime, folder: Path) -> list[Mistake]:
    """Return the worst first. They are kept in `folder`, so that a resumed run has the same ones."""
    frozen = runtime.freeze(network)

    def search() -> dict[str, Array]:
        found = [
            (*peak, index)
            for index, view in enumerate(track(views, "Finding mistakes"))
            for peak in _false_peaks(frozen, view, runtime)
        ]
        return {"found": np.array(sorted(found, reverse=True))}

    found = load_file(cached(folder, "mistakes", search))["found"]
    return [Mistake(views[int(at)], np.array([x, y])) for _, x, y, at in found[int(_DOUBTED_SHARE * len(found)) :]]


@torch.inference_mode()
def _false_peaks(network: SoftTissueNet, view: Outlined, runtime: Runtime) -> list[tuple[float, float, float]]:
    """Return the logit, x and y of the highest peaks away from any mass."""
    picture = in_whole_cells(view.picture.astype(np.float32), AIR)
    logits = checked(smoothed(network(runtime.batch(picture)).float()))[0, 0]
    peaks = logits == cv2.dilate(logits, np.ones((3, 3)))
    peaks &= (share_of_cells(view.tissue) > 0.5) & (share_of_cells(view.unsure) == 0)
    found = [(logits[row, column], (column + 0.5) * STRIDE, (row + 0.5) * STRIDE) for row, column in np.argwhere(peaks)]
    return sorted(found, reverse=True)[:_FOR_EACH_VIEW]
