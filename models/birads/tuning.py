"""Calibrate any classifier's logits, and set thresholds that keep their promises on women it has not seen."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

from mammography.arrays import Array
from models.birads.model import BiradsSettings
from models.datasets.examples import DatasetError

NO_THRESHOLDS_YET = "It has no thresholds, so it gives scores and no suggestion until `recalibrate` has set them."
LEAST_POSITIVES = 10  # for a calibration
LEAST_RECALLS = 10  # normal women expected above the upper threshold; with fewer it swings from sample to sample


@dataclass(frozen=True)
class Promises:
    """The operating point. Each share holds on new exams like the sample's, with this confidence."""

    recalled: float = 0.10  # at most, of normal women
    cleared: float = 0.03  # at most, of cancers, or of recalled breasts where there are no outcomes
    confidence: float = 0.95

    def allowed(self, share: float, count: int) -> int:
        """Return how many of so many scores may lie beyond a threshold, or -1 if even none would be too many."""
        return int((binom.cdf(np.arange(count), count, share) <= 1 - self.confidence).sum()) - 1

    def _least(self, share: float) -> int:
        return math.ceil(math.log(1 - self.confidence) / math.log(1 - share))

    @property
    def normals_needed(self) -> int:
        return max(self._least(self.recalled), math.ceil(round(LEAST_RECALLS / self.recalled, 9)))

    @property
    def positives_needed(self) -> int | None:
        """Return how many positives it takes to clear anybody, or None if nobody is to be cleared."""
        return self._least(self.cleared) if self.cleared else None

    def check_sample(self, *, normals: int, positives: int) -> None:
        """Refuse a sample that is too small for a calibration or for the upper threshold."""
        if normals < self.normals_needed or positives < LEAST_POSITIVES:
            raise DatasetError(
                f"The sample is too small. To promise that at most {100 * self.recalled:g}% of normal women are "
                f"recalled it needs {self.normals_needed} of them, and has {normals}. It also needs "
                f"{LEAST_POSITIVES} women who were recalled or had cancer, and has {positives}."
            )

    def why_nobody_is_cleared(self, positives: int, what: str = "cancers") -> str | None:
        if self.positives_needed is None or positives >= self.positives_needed:
            return None
        return (
            f"It clears nobody: to promise that at most {100 * self.cleared:g}% of {what} are cleared takes "
            f"{self.positives_needed} of them, and the sample had {positives}."
        )


def fit_calibration(logits: Array, positive: Array, weights: Array | None = None) -> BiradsSettings:
    """Fit the slope and intercept, leaving the thresholds unset. `weights` can stand for another prevalence."""
    if min(positive.sum(), (~positive).sum()) < LEAST_POSITIVES:
        raise DatasetError(
            f"A calibration needs {LEAST_POSITIVES} positives and {LEAST_POSITIVES} negatives, "
            f"and there are {positive.sum()} and {(~positive).sum()}."
        )
    # The fit is in standard units, so that its slight penalty is the same for every classifier's scale.
    mean, spread = float(logits.mean()), float(logits.std()) or 1.0
    weights = None if weights is None else weights / weights.mean()
    fit = LogisticRegression(C=3).fit((logits[:, None] - mean) / spread, positive, sample_weight=weights)
    if fit.coef_[0, 0] < 0.01:
        raise DatasetError(
            "The classifier scores the positives no higher than the negatives, so no threshold would be of use. "
            "Check the labels, and what the classifier is given."
        )
    slope = float(fit.coef_[0, 0]) / spread
    return BiradsSettings(slope=float(f"{slope:.5g}"), intercept=round(float(fit.intercept_[0]) - slope * mean, 4))


def set_thresholds(
    calibration: BiradsSettings, *, normal_women: Array, positives: Array, promises: Promises
) -> BiradsSettings:
    """Add both thresholds, from the logits of category 0. A normal woman's is her higher breast's.

    With too few positives for their promise, the lower threshold is 0: `why_nobody_is_cleared` words that.
    """
    promises.check_sample(normals=len(normal_women), positives=len(positives))
    # These are the rounded scores that `suggest` compares, and it acts only strictly beyond a threshold.
    normal, positive = (
        sorted(calibration.probabilities((float(logit), 0))[0] for logit in logits)
        for logits in (normal_women, positives)
    )
    upper = normal[-1 - promises.allowed(promises.recalled, len(normal))]
    cleared = promises.allowed(promises.cleared, len(positive))
    return calibration.model_copy(
        update={"upper": upper, "lower": min(positive[cleared], upper) if cleared >= 0 else 0}
    )
