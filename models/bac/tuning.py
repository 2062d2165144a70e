"""Set a trained BAC network's thresholds, on the validation patients alone."""

from collections.abc import Sequence
from itertools import count, product

import numpy as np
from rich.progress import track
from torch import nn

from models.bac.estimate import FITTED
from models.bac.model import BacSettings, logits_of
from models.bac.networks import PatchNet
from models.bac.vessels import Vessel, convincing, trace
from models.datasets.examples import Example
from models.datasets.variants import adding, view_of, views_of
from models.imaging import dilate, resample_mask
from models.preparation.breast import PIXEL_MM
from models.preparation.view import View
from models.runtime import Runtime
from models.simulation.blending import SUSPICIOUS_CALCIFICATIONS

VENDORS = 12
# Of BAC-free images. The margins over the aims of 92% and 1 mm² are for vendors that are stranger than ours.
CLEAN_SHARE = 0.96
FALSE_AREA_MM2 = 0.4
LEAST_PATIENTS = 25  # with fewer, one woman in 25 with false marks would often go unseen
# Of views with three suspicious calcification findings added. To mark one is to call a possible cancer benign.
SUSPICIOUS_CLEAN_SHARE = 0.99
LEAST_EVIDENCE = 12.0  # 3 mm of sure artery; a few dozen images cannot justify less
FAINT_LOGIT = 1.5  # a sure vessel is followed this far below even odds


def tune(network: nn.Module, validation: Sequence[Example], runtime: Runtime) -> BacSettings:
    frozen = runtime.freeze(network)
    # The paper's balanced sampling overstates BAC, so it cuts at a probability of 0.99.
    threshold, margin = (float(np.log(99)), 0.0) if isinstance(network, PatchNet) else (-FAINT_LOGIT, FAINT_LOGIT)

    def false_marks(example: Example, view: View) -> list[Vessel]:
        vessels = trace(logits_of(frozen, runtime, view.contrast), view.breast.tissue, threshold, margin)
        if not (labelled := example.arrays()[2]).any():
            return vessels
        near = resample_mask(dilate(labelled, 3 / PIXEL_MM), view.contrast.shape)
        return [vessel for vessel in vessels if not (near[vessel.box] & vessel.mask).any()]

    mistakes, on_suspicious = [], []
    for example in track(validation, "Setting thresholds"):
        mistakes += [false_marks(example, view) for view in views_of(example, VENDORS)]
        for finding, vendor in product(SUSPICIOUS_CALCIFICATIONS, (0, 1)):
            on_suspicious.append(false_marks(example, view_of(example, adding(finding, 3), vendor)))
    least = least_evidence(mistakes, on_suspicious)
    worst = max((vessel.evidence for vessels in mistakes for vessel in vessels), default=0)
    return BacSettings(
        threshold=round(threshold, 2),
        margin=margin,
        least_evidence=least,
        sure_evidence=round(max(2.5 * least, 2 * worst), 1),  # the worst of so few says little of the tail
        **FITTED,
    )


def least_evidence(mistakes: Sequence[Sequence[Vessel]], on_suspicious: Sequence[Sequence[Vessel]]) -> float:
    """Return the lowest evidence that keeps the views' false marks rare, small and off suspicious findings."""

    def enough(least: float) -> bool:
        areas = np.array([sum(each.mask.sum() for each in convincing(vessels, least)) for vessels in mistakes])
        return bool(
            (areas == 0).mean() >= CLEAN_SHARE
            and areas.mean() * PIXEL_MM**2 <= FALSE_AREA_MM2
            and np.mean([not convincing(vessels, least) for vessels in on_suspicious]) >= SUSPICIOUS_CLEAN_SHARE
        )

    return next(filter(enough, count(LEAST_EVIDENCE)))
