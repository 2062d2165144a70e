"""Fit the fusion, calibrate the probabilities and set the two thresholds, on validation cases alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mammography.arrays import Array
from models.birads.losses import category_entropy
from models.birads.model import BiradsSettings
from models.birads.networks import PeakFusion, TwoViewNet
from models.datasets.examples import DatasetError

MOST_CLEARED = 0.06  # of the breasts that needed a recall
MOST_RECALLED = 0.15  # of the others
SCREENING_SHARES = (0.14, 0.49, 0.37)  # of categories 0, 1 and 2 in the paper's screening archive


@dataclass(frozen=True)
class Case:
    patient: str
    category: int
    cc: Array  # features
    mlo: Array
    real: bool = True  # False if its finding is simulated


def _tensors(cases: Sequence[Case]) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(np.array([getattr(case, name) for case in cases])) for name in ("cc", "mlo", "category"))


def _weights(cases: Sequence[Case], shares: Sequence[float] | None) -> Array:
    """Summing to the number of patients: copies of an image are not new evidence."""
    counts = Counter(case.category for case in cases)
    weights = np.array([shares[case.category] / counts[case.category] if shares else 1 for case in cases])
    return weights * len({case.patient for case in cases}) / weights.sum()


def fit_fusion(fusion: PeakFusion, cases: Sequence[Case]) -> None:
    """Each parameter is drawn towards the value that it has, so few cases move it little."""
    cc, mlo, categories = _tensors(cases)
    weights = torch.tensor(_weights(cases, (1, 1, 1)))
    start = [parameter.detach().clone() for parameter in fusion.parameters()]
    optimiser = torch.optim.LBFGS(fusion.cpu().parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> torch.Tensor:
        optimiser.zero_grad()
        moved = zip((2.0, 0.05, 20.0), fusion.parameters(), start, strict=True)
        drift = sum(stiffness * ((now - before.cpu()) ** 2).sum() for stiffness, now, before in moved)
        loss = (category_entropy(fusion(cc, mlo), categories) * weights).sum() + drift
        loss.backward()
        return loss

    optimiser.step(objective)
    with torch.no_grad():
        fusion.stronger_share.clamp_(0, 1)
        fusion.gain.clamp_(min=0.1)


def _with_margin(share: float, cases: Sequence[Case]) -> float:
    """Less one standard error, for so many patients."""
    return max(0.0, share - float(np.sqrt(share * (1 - share) / len({case.patient for case in cases}))))


def calibrate(network: TwoViewNet, cases: Sequence[Case], shares: Sequence[float] | None = None) -> BiradsSettings:
    """`shares` is the mix of categories that the probabilities are for; by default, that of the cases."""
    cases = [case for case in cases if case.real]
    recalled = np.array([case.category == 0 for case in cases])
    if recalled.all() or not recalled.any():
        raise DatasetError("The validation patients must include recalled breasts and others: add more exams.")
    with torch.no_grad():
        fused = network.cpu().fuse(*_tensors(cases)[:2])
    assert fused is not None
    logits, weights = fused[:, 0].numpy().astype(float), _weights(cases, shares)
    fit = LogisticRegression(C=3).fit(logits[:, None], recalled, sample_weight=weights)
    slope, intercept = float(fit.coef_[0, 0]), float(fit.intercept_[0])
    if slope < 0.01:  # no better than chance: say the base rate, and suggest nothing
        rate = np.average(recalled, weights=weights)
        return BiradsSettings(slope=1e-6, intercept=round(float(np.log(rate / (1 - rate))), 4), lower=0, upper=1)
    scores = expit(slope * logits + intercept)
    positives, negatives = ([case for case in cases if (case.category == 0) == wanted] for wanted in (True, False))
    upper = np.quantile(scores[~recalled], 1 - _with_margin(MOST_RECALLED, negatives))
    lower = np.quantile(scores[recalled], _with_margin(MOST_CLEARED, positives))
    values = {"slope": slope, "intercept": intercept, "lower": min(lower, upper), "upper": upper}
    return BiradsSettings(**{name: round(float(value), 4) for name, value in values.items()})
