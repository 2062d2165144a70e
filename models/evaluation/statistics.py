"""Figures with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import stats

from mammography.arrays import Array


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @classmethod
    def of(cls, answers: Sequence[bool]) -> Self:
        return cls(sum(answers), len(answers))

    @property
    def value(self) -> float:
        return self.count / self.total if self.total else np.nan

    @property
    def interval(self) -> tuple[float, float]:
        """The interval is Clopper and Pearson's, at 95%."""
        low, high = stats.binomtest(self.count, self.total).proportion_ci() if self.total else (np.nan, np.nan)
        return low, high

    def figures(self) -> dict[str, object]:
        return {"share": self.value, "95% interval": self.interval, "count": self.count, "of": self.total}

    def __str__(self) -> str:
        return "{:.1%} ({:.1%} to {:.1%}) of {}".format(self.value, *self.interval, self.total)


@dataclass(frozen=True)
class Coverage:
    """The share that has a label, of the exams that the model flagged and of the others."""

    flagged: Share
    others: Share

    @classmethod
    def of(cls, exams: Sequence[tuple[bool, bool]]) -> Self:
        """Each pair says whether an exam was flagged, and whether it has a label."""
        return cls(
            flagged=Share.of([labelled for flagged, labelled in exams if flagged]),
            others=Share.of([labelled for flagged, labelled in exams if not flagged]),
        )

    @property
    def selective(self) -> bool:
        """Whether one share is over a quarter more than the other, and beyond chance."""
        table = [[each.count, each.total - each.count] for each in (self.flagged, self.others)]
        low, high = sorted((self.flagged.value, self.others.value))
        return bool(high > 1.25 * low and stats.fisher_exact(table).pvalue < 0.01)


def _placements(positive: Array, scores: Array) -> tuple[Array, Array]:
    """Return DeLong's components: for each case, the share of the other class that it is rightly ordered against."""
    ranks = stats.rankdata(scores)
    of_positives = (ranks[positive] - stats.rankdata(scores[positive])) / (~positive).sum()
    of_negatives = 1 - (ranks[~positive] - stats.rankdata(scores[~positive])) / positive.sum()
    return of_positives, of_negatives


def _standard_error(components: Sequence[Array]) -> float:
    return float(np.sqrt(sum(each.var(ddof=1) / len(each) for each in components)))


def auc(positive: Array, scores: Array) -> dict[str, float | list[float]]:
    """Return the AUC with DeLong's 95% interval. It needs two cases of each class."""
    if min(positive.sum(), (~positive).sum()) < 2:
        return {"AUC": np.nan}
    components = _placements(positive, scores)
    area, reach = float(components[0].mean()), 1.96 * _standard_error(components)
    return {"AUC": area, "95% interval": [max(0.0, area - reach), min(1.0, area + reach)]}


def delong_p(positive: Array, first: Array, second: Array) -> float:
    """Return the two-sided p of the difference between two models' AUCs on the same cases."""
    if min(positive.sum(), (~positive).sum()) < 2:
        return np.nan
    differences = [a - b for a, b in zip(_placements(positive, first), _placements(positive, second), strict=True)]
    gap, error = abs(differences[0].mean()), _standard_error(differences)
    return float(2 * stats.norm.sf(gap / error)) if error else float(gap == 0)


def correlation(x: Sequence[float] | Array, y: Sequence[float] | Array) -> float:
    return float(stats.pearsonr(x, y).statistic) if len(x) > 2 and np.ptp(x) and np.ptp(y) else np.nan


def regression(x: Array, y: Array) -> dict[str, float]:
    if np.isnan(r := correlation(x, y)):
        return {"slope": np.nan}
    slope, intercept = np.polyfit(x, y, 1)
    return {"slope": float(slope), "intercept": float(intercept), "R²": r**2}


def counts(values: Sequence[float], edges: Sequence[float]) -> dict[str, int]:
    """Count the values as the BAC paper's tables do: those of exactly 0, then each interval with its upper end."""
    names = ["0", *(f"up to {edge:g}" for edge in edges), f"over {edges[-1]:g}"]
    return dict(
        zip(names, np.bincount(np.searchsorted([0, *edges], values), minlength=len(names)).tolist(), strict=True)
    )
