"""Train the head of a ScreenNet on labelled breasts. Their summaries wait on disk, so memory stays flat."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from mammography.arrays import Array
from mammography.images.views import STANDARD_VIEWS
from models.birads.screennet import Head, ScreenNet, Summary
from models.datasets.cache import cached
from models.datasets.examples import DatasetError
from models.preparation.view import View
from models.runtime import Runtime
from models.runtime.threads import side_by_side

PAIRS = 32  # of a positive and a negative breast, in each step
LEARNING_RATE = 6e-4
DROPOUT = 0.3
# The correction is held small, the more so the fewer cancers there are to learn from.
RESTRAINT = 8.0
EVENNESS = 2.0  # the weight of differences between devices in the scores of their negative breasts


@dataclass(frozen=True, slots=True)
class Case:
    """One breast."""

    name: str  # unique to its images
    device: str
    positive: bool
    read: Callable[[str], View]  # gives its CC or its MLO


@dataclass(frozen=True, slots=True)
class SummarisedCase:
    case: Case
    file: Path

    def views(self) -> Tensor:
        return load_file(self.file)["summaries"].float()


def summarise(network: ScreenNet, cases: Sequence[Case], runtime: Runtime, cache: Path) -> list[SummarisedCase]:
    """`cache` must be this network's alone. A breast with an unusable image is left out."""
    frozen = runtime.freeze(network)

    def summaries(case: Case) -> dict[str, Array]:
        views = [frozen.encode(case.read(name), name, runtime).features for name in STANDARD_VIEWS]
        return {"summaries": np.array(views, np.float16)}

    return side_by_side(lambda case: SummarisedCase(case, cached(cache, case.name, partial(summaries, case))), cases)


def fit_head(head: Head, cases: Sequence[SummarisedCase], steps: int, seed: int) -> None:
    """Rank each positive breast above negative ones of its own device, so that the device cannot predict the label."""
    positives, negatives = [each for each in cases if each.case.positive], defaultdict(list)
    for each in cases:
        if not each.case.positive:
            negatives[each.case.device].append(each)
    positives = [each for each in positives if each.case.device in negatives]
    if not positives:
        raise DatasetError("Training needs a device with both recalled breasts and others.")

    rng, start = np.random.default_rng(seed), head.correction.detach().clone()
    generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.Adam(head.parameters(), LEARNING_RATE)
    rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        drawn = [positives[index] for index in rng.integers(len(positives), size=PAIRS)]
        devices = np.array([each.case.device for each in drawn])
        drawn += [negatives[device][rng.integers(len(negatives[device]))] for device in devices]
        cc, mlo = map(Summary.of, torch.stack([each.views() for each in drawn]).unbind(dim=1))
        kept = (torch.rand(2 * PAIRS, 1, len(start), generator=generator) > DROPOUT) / (1 - DROPOUT)
        cc, mlo = (view._replace(features=view.features * kept) for view in (cc, mlo))
        positive, negative = head.soft_tissue(cc, mlo).chunk(2)

        ranking = functional.softplus(negative[None] - positive[:, None]).mean()
        moved = (torch.cat([cc.features, mlo.features]) @ (head.correction - start)).square().mean()
        unevenness = sum(
            (negative[devices == device].mean() - negative.mean()) ** 2 * np.mean(devices == device)
            for device in sorted(set(devices))
        )
        optimiser.zero_grad()
        (ranking + RESTRAINT / max(len(positives), 20) * moved + EVENNESS * unevenness).backward()
        optimiser.step()
        rates.step()


@torch.no_grad()
def logits_of(head: Head, cases: Sequence[SummarisedCase]) -> Array:
    """Return each breast's logit of category 0."""
    return np.array([float(head(*each.views())[0]) for each in cases])
