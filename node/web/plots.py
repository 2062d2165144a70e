"""The quality page's plots, as coordinates that templates/quality.html draws in SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from mammography.rates import Rate
from node.admin.figures import Figures, Spread
from node.config import Quality

WIDTH, HEIGHT = 420, 190
LEFT, RIGHT, TOP, BOTTOM = 48, 408, 10, 166  # the edges of the area that holds the marks
_MOST_MONTH_LABELS = 6
_FEW_EXAMS = 30

Value = int | Rate | Spread


@dataclass(frozen=True)
class Mark:
    """A bar, a rate with its interval, or a box with whiskers. Heights count down from the top, as in SVG."""

    x: float
    width: float
    series: int | None  # which models it is of
    tip: str
    middle: float | None = None
    whiskers: tuple[float, float] | None = None
    box: tuple[float, float] | None = None


@dataclass(frozen=True)
class Plot:
    title: str
    about: str
    marks: list[Mark] = field(default_factory=list)
    months: list[tuple[float, str]] = field(default_factory=list)
    ticks: list[tuple[float, str]] = field(default_factory=list)
    target: tuple[float, float] | None = None


@dataclass(frozen=True)
class _Point:
    month: str
    value: Value
    series: int | None = None
    place: int = 0  # within its month, which it may share with other models' points
    places: int = 1


def _highest(value: Value) -> float:
    """The wide interval of a month that has just begun may run off the plot, or it would flatten all the others."""
    if isinstance(value, Rate):
        return value.high if value.total >= _FEW_EXAMS else min(value.high, value.rate + 0.05)
    return value.p95 if isinstance(value, Spread) else value


def _ticks(highest: float, least_step: float) -> list[float]:
    """Return at most five round steps from 0 that reach the highest value."""
    rough = max(highest / 5, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
    return [step * index for index in range(max(1, math.ceil(round(highest / step, 9))) + 1)]


def _mark(point: _Point, x: float, width: float, y: Callable[[float], float]) -> Mark:
    value, month = point.value, point.month
    if isinstance(value, Rate):
        tip = f"{month}: {value}, {value.count:,} of {value.total:,}"
        return Mark(x, width, point.series, tip, middle=y(value.rate), whiskers=(y(value.high), y(value.low)))
    if isinstance(value, Spread):
        tip = f"{month}: median {value.median:.3g}, 5th to 95th percentile {value.p5:.3g} to {value.p95:.3g}"
        whiskers, box = (y(value.p95), y(value.p5)), (y(value.p75), y(value.p25))
        return Mark(x, width, point.series, tip, middle=y(value.median), whiskers=whiskers, box=box)
    return Mark(x, width, point.series, f"{month}: {value:,}", box=(y(value), y(0)))


def _plot(
    title: str, about: str, months: Sequence[str], points: Sequence[_Point], percent: tuple[float, float] | None = None
) -> Plot:
    if not points:
        return Plot(title, about)
    highest = max(*(_highest(each.value) for each in points), percent[1] / 100 if percent else 0)
    ticks = _ticks(highest, least_step=1 if isinstance(points[0].value, int) else 0.001)
    scale, unit = (100, "%") if isinstance(points[0].value, Rate) else (1, "")
    slot = (RIGHT - LEFT) / len(months)

    def x(month: str, place: float = 0.5) -> float:
        return round(LEFT + slot * (months.index(month) + place), 1)

    def y(value: float) -> float:
        return round(max(0, BOTTOM - (BOTTOM - TOP) * value / ticks[-1]), 1)

    def mark(point: _Point) -> Mark:
        width = round(min(0.55 * slot / point.places, 24), 1)
        return _mark(point, x(point.month, (point.place + 0.5) / point.places), width, y)

    labelled = months[:: -math.ceil(len(months) / _MOST_MONTH_LABELS)]
    return Plot(
        title=title,
        about=about,
        marks=[mark(each) for each in points],
        months=[(x(month), month) for month in labelled],
        ticks=[(y(tick), f"{scale * tick:,.10g}{unit}") for tick in ticks],
        target=(y(percent[1] / 100), y(percent[0] / 100)) if percent else None,
    )


def plots(months: Sequence[str], counted: Mapping[str, Figures], models: Sequence[str], targets: Quality) -> list[Plot]:
    """`models` gives each set of models its number, and so its colour."""

    def of_studies(name: str) -> list[_Point]:
        return [_Point(month, value) for month, each in counted.items() if (value := getattr(each, name))]

    def of_results(name: str) -> list[_Point]:
        return [
            _Point(month, value, models.index(results.models), place=index, places=len(each.results))
            for month, each in counted.items()
            for index, results in enumerate(each.results)
            if (value := attrgetter(name)(results))
        ]

    return [
        _plot("Studies", "Analysed or failed", months, of_studies("studies")),
        _plot("Failures", "Of the whole analysis, or of one task", months, of_studies("failures")),
        _plot("Turnaround", "Seconds from the last image to delivery", months, of_studies("turnaround_seconds")),
        _plot("BAC rate", "Women with BAC present", months, of_results("bac"), targets.bac_percent),
        _plot("Recall rate", "Of screening exams", months, of_results("recall"), targets.recall_percent),
        _plot("Recall score", "The higher breast's probability of BI-RADS 0", months, of_results("score")),
        _plot("Agreement on BAC", "With readers: present or not", months, of_results("bac_agreement.overall")),
        _plot("Agreement on recall", "With readers: recall or not", months, of_results("recall_agreement.overall")),
        _plot("Agreement on density", "With readers: the same category", months, of_results("density_agreement")),
        _plot("BAC area", "In mm², where BAC is present", months, of_results("bac_area_mm2")),
        _plot("BAC referred", "Of the women with BAC", months, of_results("referred")),
    ]
