import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

from models.birads.model import BiradsSettings
from models.birads.tuning import Promises, fit_calibration, set_thresholds
from models.datasets.examples import DatasetError


def thresholds(rng, *, normals, positives, promises=None):
    return set_thresholds(
        BiradsSettings(),
        normal_women=rng.normal(size=normals),
        positives=rng.normal(2, size=positives),
        promises=promises or Promises(),
    )


@pytest.mark.parametrize("promises", [Promises(), Promises(recalled=0.05, cleared=0.06)])
def test_the_promises_hold_in_the_population_for_nineteen_samples_in_twenty(promises):
    rng = np.random.default_rng(0)
    drawn = [thresholds(rng, normals=300, positives=160, promises=promises) for _ in range(300)]
    recalled = np.array([norm.sf(logit(each.upper)) for each in drawn])
    cleared = np.array([norm.cdf(logit(each.lower) - 2) for each in drawn])
    assert np.mean(recalled > promises.recalled) < 0.08
    assert np.mean(cleared > promises.cleared) < 0.08
    assert np.median(recalled) > 0.55 * promises.recalled, "the margin is no wider than it needs to be"
    assert np.median(cleared) > 0.25 * promises.cleared


@pytest.mark.parametrize(
    ("normals", "positives", "complaint"),
    [(99, 50, "needs 100 of them, and has 99"), (500, 9, "needs 10 women.*has 9")],
)
def test_a_small_sample_is_refused_with_the_number_needed(normals, positives, complaint):
    with pytest.raises(DatasetError, match=complaint):
        thresholds(np.random.default_rng(0), normals=normals, positives=positives)


def test_too_few_cancers_clear_nobody():
    rng = np.random.default_rng(0)
    assert thresholds(rng, normals=100, positives=98).lower == 0
    assert "takes 99 of them" in Promises().why_nobody_is_cleared(98)
    assert thresholds(rng, normals=100, positives=99).lower > 0
    assert Promises().why_nobody_is_cleared(99) is None


def test_tied_scores_break_no_promise():
    tied = set_thresholds(BiradsSettings(), normal_women=np.zeros(200), positives=np.zeros(200), promises=Promises())
    assert tied.lower == 0.5
    assert tied.upper == 0.5


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_calibration_finds_the_true_line_at_any_scale(scale):
    rng = np.random.default_rng(0)
    logits = rng.normal(3, size=5000)
    found = fit_calibration(logits * scale, rng.random(5000) < expit(1.5 * logits - 6))
    assert found.slope * scale == pytest.approx(1.5, rel=0.1)
    assert found.intercept == pytest.approx(-6, rel=0.1)


def test_a_classifier_that_is_upside_down_is_refused():
    logits = np.linspace(-1, 1, 100)
    with pytest.raises(DatasetError, match="no higher"):
        fit_calibration(logits, logits < 0)
