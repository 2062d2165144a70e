"""The findings as a flat list of coded and numeric observations, with the codes of the measurement report."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from mammography import codes, wording
from mammography.codes import Code
from mammography.findings import Amount, BiradsReport, BreastFinding, Change, Findings
from mammography.images.views import SIDES, Side
from mammography.reports.coded_change import coded_change

Scope = Literal["total", "left", "right"]  # the total is the woman's
_SCOPES: dict[Side, Scope] = {"L": "left", "R": "right"}
_BAND = Code("BAC_BAND", codes.PRIVATE_SCHEME, "BAC band of this site")


class Topic(NamedTuple):
    """What an observation is about. A correction replaces the earlier observation with the same key."""

    name: Code
    scope: Scope

    @property
    def key(self) -> str:
        return f"{self.name.value}-{self.scope}"


class Quantity(NamedTuple):
    value: float
    unit: Code


@dataclass(frozen=True)
class Observation:
    topic: Topic
    value: Code | Quantity | date | str
    method: Code | None = None
    abnormal: bool = False  # nothing is ever flagged as normal
    note: str = ""


def observations(findings: Findings, report: BiradsReport) -> list[Observation]:
    """The BAC verdict always comes first, even after a failure. What was not measured is left out."""
    caveats = " ".join([*wording.problems(findings, report), *wording.bac_caveats(findings)])
    verdict = Topic(codes.BAC_VERDICT, "total")
    found = [Observation(verdict, codes.VERDICTS[findings.bac], abnormal=findings.bac == "present", note=caveats)]
    found += _amounts(findings, "total")
    if findings.bac_band:
        found.append(Observation(Topic(_BAND, "total"), findings.bac_band))
    if findings.change:
        found += _change(findings.change)
    if findings.density:
        composition = codes.COMPOSITIONS[findings.density.category]
        found.append(Observation(Topic(codes.BREAST_COMPOSITION, "total"), composition))
    for side in SIDES:
        if breast := findings.breasts.get(side):
            found += _amounts(breast, _SCOPES[side])
            found += _assessment(breast, _SCOPES[side], report)
    return [*found, Observation(Topic(codes.IMPRESSION_DESCRIPTION, "total"), _bac_sentence(findings))]


def _amounts(amount: Amount, scope: Scope) -> Iterator[Observation]:
    if amount.bac_area_mm2 is None or amount.calcium_mass_mg is None:
        return
    yield Observation(Topic(codes.CALCIFICATION_AREA, scope), Quantity(amount.bac_area_mm2, codes.SQUARE_MILLIMETER))
    mass, spread = Quantity(amount.calcium_mass_mg, codes.MILLIGRAM), amount.calcium_mass_range_mg
    method = codes.ESTIMATED if amount.mass_method == "estimated" else codes.TWO_DIMENSIONAL
    if not (spread and mass.value):
        yield Observation(Topic(codes.CALCIFICATION_MASS, scope), mass, method)
        return
    # Few receivers show the method, so the note keeps an estimate from reading as a measurement.
    yield Observation(Topic(codes.CALCIFICATION_MASS, scope), mass, method, note=f"Mass: {wording.mass(amount)}.")
    for name, end in zip(codes.MASS_RANGE, spread, strict=True):
        yield Observation(Topic(name, scope), Quantity(end, codes.MILLIGRAM))


def _change(change: Change) -> Iterator[Observation]:
    if change.earlier:
        yield Observation(Topic(codes.EARLIER_DATE, "total"), change.earlier.study_date)
    numbers, trends = coded_change(change)
    for name, value, unit in numbers:
        yield Observation(Topic(name, "total"), Quantity(value, unit))
    for name, trend in trends:
        yield Observation(Topic(name, "total"), trend)


def _assessment(breast: BreastFinding, scope: Scope, report: BiradsReport) -> Iterator[Observation]:
    if report == "none" or not breast.birads:
        return
    for name, probability in zip(codes.PROBABILITIES, breast.birads.probabilities, strict=True):
        yield Observation(Topic(name, scope), Quantity(probability, codes.NO_UNITS))
    category = wording.shown_category(breast, report)
    said = [wording.sentence(each) for each in (wording.breast_suggestion(breast, report), wording.suspicion(breast))]
    if category is None:  # or the probabilities could be read as clearing the breast
        said.append(wording.NOT_NEGATIVE)
    yield Observation(Topic(codes.COMMENT, scope), " ".join(said))
    if category is not None:
        follow_up = codes.NORMAL_INTERVAL if category else codes.ADDITIONAL_PROJECTIONS
        yield Observation(Topic(codes.ASSESSMENT_CATEGORY, scope), codes.CATEGORIES[category], abnormal=category == 0)
        yield Observation(Topic(codes.FOLLOW_UP, scope), follow_up)


def _bac_sentence(findings: Findings) -> str:
    """Return one sentence that is ready to paste into a report."""
    if findings.bac is None:
        said = "could not be assessed, which is not a negative result"
    elif findings.bac == "not_detected":
        said = f"was {wording.verdict(findings)}, which does not exclude heart disease"
    else:
        said = f"is {wording.verdict(findings)}"
    if findings.bac_area_mm2:
        said += f", with an area of {wording.figure(findings.bac_area_mm2)} mm2 and a mass of {wording.mass(findings)}"
    if findings.bac:
        for side in findings.unmeasured_breasts:
            said += f"; the {wording.SIDE_NAMES[side]} breast was not measured"
    return f"Breast arterial calcification {said} [{wording.DISCLAIMER}]."
