"""Set a trained BAC network's thresholds, on the validation patients alone."""

from collections.abc import Sequence

import numpy as np
from rich.progress import track
from torch import nn

from models.bac.model import BacSettings, logits_of
from models.bac.networks import PatchNet
from models.bac.vessels import trace
from models.breast import PIXEL_MM
from models.datasets.examples import Example
from models.datasets.variants import views_of
from models.imaging import dilate, resample_mask
from models.runtime import Runtime
from models.simulation.canvas import Canvas
from models.simulation.vessels import Disease, artery

VENDORS = 4
CLEAN_SHARE = 0.96  # of BAC-free images; the margin over 92% is for vendors that are stranger than ours
LEAST_EVIDENCE = 12.0  # 3 mm of sure artery; a few dozen images cannot justify less
FAINT_LOGIT = 1.5  # a sure vessel is followed this far below even odds
PAPER_MG_CM2 = 7.0  # the mean over the mask in the paper's real cases


def tune(network: nn.Module, validation: Sequence[Example], runtime: Runtime) -> BacSettings:
    frozen = runtime.freeze(network)
    # The paper's balanced sampling overstates BAC, so it cuts at a probability of 0.99.
    threshold, margin = (float(np.log(99)), 0.0) if isinstance(network, PatchNet) else (-FAINT_LOGIT, FAINT_LOGIT)
    worst = []
    for example in track(validation, "Setting thresholds"):
        labelled = example.arrays()[2]
        for view in views_of(example, VENDORS):
            vessels = trace(logits_of(frozen, runtime, view.contrast), view.breast.tissue, threshold, margin)
            if labelled.any():
                near = resample_mask(dilate(labelled, 3 / PIXEL_MM), view.contrast.shape)
                vessels = [vessel for vessel in vessels if not (near[vessel.box] & vessel.mask).any()]
            worst.append(max((vessel.evidence for vessel in vessels), default=0))
    least = max(LEAST_EVIDENCE, float(np.quantile(worst, CLEAN_SHARE)))
    low, high = _estimate_range()
    return BacSettings(
        threshold=round(threshold, 2),
        margin=margin,
        least_evidence=round(least, 1),
        sure_evidence=round(max(2.5 * least, 1.1 * max(worst)), 1),
        estimate_mg_cm2=PAPER_MG_CM2,
        estimate_low=round(low, 2),
        estimate_high=round(high, 2),
    )


def _estimate_range() -> tuple[float, float]:
    """Holds nine simulated women in ten, whether the typical density is the paper's or the simulator's own."""
    rng, densities = np.random.default_rng(0), []
    for _ in range(300):
        canvas = Canvas((600, 600), PIXEL_MM)
        artery(canvas, rng, np.array([30, 30]), 0, 60, Disease.draw(rng))
        if canvas.bac.sum() * PIXEL_MM**2 > 5:
            densities.append(canvas.arterial_mg / (canvas.bac.sum() * (PIXEL_MM / 10) ** 2))
    low, middle, high = np.percentile(densities, [5, 50, 95])
    return float(low / max(middle, PAPER_MG_CM2)), float(high / min(middle, PAPER_MG_CM2))
