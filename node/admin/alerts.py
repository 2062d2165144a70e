"""When a device's results call for a look: they have left its baseline or the site's target, or its studies fail.

A device is tested again after every study, so an ordinary 5% test would soon cry wolf. The tests here are at one in
100,000, on windows of a fixed size, which also keeps a trifling change from becoming significant as the years pass.
"""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Literal

from pydantic import BaseModel

from mammography.rates import Rate
from node.config import Quality
from node.ledger.summaries import Summary

WINDOWS = (100, 500)  # of the latest exams: the short one finds a large change soon, and the long one a small change
TARGET_WINDOWS = (*WINDOWS, 2000)
LEAST_FOR_TARGET = 30
LEAST_BASELINE, MOST_BASELINE = 300, 1000
LEAST_DEVIANCE = 19.5  # chi-squared with one degree of freedom passes this once in 100,000 times

Measure = Literal["bac", "recall", "score"]

NAMES: dict[Measure, str] = {"bac": "BAC rate", "recall": "recall rate", "score": "share of high scores"}


class Alert(BaseModel):
    device: str  # empty for the whole site
    measure: Measure | Literal["failures"]
    reason: Literal["baseline", "target", "run"]
    text: str


class Watched(BaseModel):
    """One measure of one device, under the model that it last had."""

    device: str
    measure: Measure
    exams: int
    baseline: Rate | None  # None until there are enough exams
    recent: Rate | None
    alerts: list[Alert]


def _deviance(seen: Rate, expected: float) -> float:
    """Return the likelihood-ratio statistic of a count against a share."""
    cells = (seen.count, seen.total * expected), (seen.total - seen.count, seen.total * (1 - expected))
    return 2 * sum(count * math.log(count / mean) for count, mean in cells if count)


def _differ(first: Rate, second: Rate) -> bool:
    pooled = (first.count + second.count) / (first.total + second.total)
    return _deviance(first, pooled) + _deviance(second, pooled) > LEAST_DEVIANCE


def _comparisons(values: Sequence[float], measure: Measure) -> Iterator[tuple[Rate, Rate]]:
    """Yield the baseline and the latest exams, for each window that there are enough exams for."""
    for window in WINDOWS:
        baseline = values[: max(0, min(MOST_BASELINE, len(values) - window))]
        if len(baseline) >= LEAST_BASELINE:
            # A score is high if it is above the baseline's median. The other measures are already 0 or 1.
            cut = statistics.median(baseline) if measure == "score" else 0
            yield Rate.of([each > cut for each in baseline]), Rate.of([each > cut for each in values[-window:]])


def _off_target(values: Sequence[float], percent: tuple[float, float]) -> Rate | None:
    """Return the rate of the shortest window that is surely outside the target."""
    if len(values) < LEAST_FOR_TARGET:
        return None
    for window in TARGET_WINDOWS:
        recent = Rate.of([each > 0 for each in values[-window:]])
        nearest = min(max(recent.rate, percent[0] / 100), percent[1] / 100)
        if _deviance(recent, nearest) > LEAST_DEVIANCE:
            return recent
    return None


def watch(device: str, measure: Measure, values: Sequence[float], target: tuple[float, float] | None) -> Watched:
    """Judge one measure from its value in each exam, the oldest first."""

    def alert(reason: Literal["baseline", "target"], recent: Rate, against: str) -> Alert:
        text = f"The {NAMES[measure]} is {recent} in the last {recent.total:,} exams, against {against}."
        return Alert(device=device, measure=measure, reason=reason, text=text)

    comparisons, alerts = list(_comparisons(values, measure)), []
    changed = next((pair for pair in comparisons if _differ(*pair)), None)
    if changed:
        alerts.append(alert("baseline", changed[1], f"{changed[0].rate:.1%} in its first {changed[0].total:,}"))
    if target and (outside := _off_target(values, target)):
        alerts.append(alert("target", outside, f"a target of {target[0]:g}% to {target[1]:g}%"))
    baseline, recent = changed or (comparisons[-1] if comparisons else (None, None))
    return Watched(device=device, measure=measure, exams=len(values), baseline=baseline, recent=recent, alerts=alerts)


def _under_latest_model(
    exams: Sequence[Summary], value_of: Callable[[Summary], float | None], model_of: Callable[[Summary], object]
) -> list[float]:
    """Another model, or another threshold, gives other rates. So each has a baseline of its own."""
    assessed = [(each, value) for each in exams if (value := value_of(each)) is not None]
    if not assessed:
        return []
    model = model_of(max((each for each, _ in assessed), key=lambda each: each.finished_at))
    return [value for each, value in assessed if model_of(each) == model]


def watch_device(device: str, exams: Sequence[Summary], settings: Quality) -> list[Watched]:
    """Judge a device from its exams, the oldest first."""
    bac = _under_latest_model(exams, lambda each: each.bac, lambda each: each.bac_model)
    recall = _under_latest_model(exams, lambda each: each.recall, lambda each: (each.birads_model, each.threshold))
    scores = _under_latest_model(exams, lambda each: each.score, lambda each: each.birads_model)
    return [
        watch(device, "bac", bac, settings.bac_percent),
        watch(device, "recall", recall, settings.recall_percent),
        watch(device, "score", scores, target=None),
    ]


def latest_failures(studies: Sequence[Summary]) -> list[Summary]:
    """Return the studies that have failed since the last one that did not."""
    return list(takewhile(lambda each: each.failed, sorted(studies, key=lambda each: each.finished_at, reverse=True)))


def run_of_failures(device: str, failures: Sequence[Summary], settings: Quality) -> list[Alert]:
    if len(failures) < settings.failures_in_a_row:
        return []
    text = f"The last {len(failures):,} studies have failed, wholly or in one task."
    return [Alert(device=device, measure="failures", reason="run", text=text)]
