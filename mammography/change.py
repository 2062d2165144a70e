"""Compare a woman's BAC with that of her last exam."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from mammography.findings import Amount, Change, Difference, EarlierExam, Findings, Trend
from mammography.identity import Identity


@dataclass(frozen=True)
class Repeatability:
    """Two exposures of unchanged breasts differ by less than `factor` times the root of their mean, 95 times in 100."""

    factor: float
    least: float  # A smaller mean counts as this, since too few such breasts were measured.

    def difference(self, then: float, now: float) -> Difference:
        value, limit = round(now - then, 3), round(self.factor * math.sqrt(max((then + now) / 2, self.least)), 3)
        trend: Trend = "increased" if value > limit else "decreased" if value < -limit else "within_repeatability"
        return Difference(value=value, limit=limit, trend=trend)


# `python -m models.evaluation.bac_repeatability` measures these on simulated exams, with the shipped BAC model.
AREA = Repeatability(factor=1.46, least=29.8)  # in mm2
MASS = Repeatability(factor=0.7, least=1.6)  # in mg


@dataclass(frozen=True)
class Prior:
    """An earlier exam of the same woman."""

    study_date: str
    revision: int
    findings: Findings | None  # None if it has no result that holds


def compare(findings: Findings, identity: Identity, priors: Sequence[Prior], why_none: str = "") -> Change | None:
    """Compare with the first of `priors` that allows it. They are the latest first; `why_none` explains having none."""
    if findings.bac is None:
        return None
    if not identity.patient_id or not identity.study_date:
        return Change(reason=f"the images give no {'study date' if identity.patient_id else 'patient ID'}")
    reasons = [_why_not_comparable(findings, prior.findings) for prior in priors]
    if None in reasons:
        return _change(findings, priors[reasons.index(None)])
    return Change(reason=reasons[0] if reasons else why_none or "no earlier exam of hers is known")


def _why_not_comparable(now: Findings, then: Findings | None) -> str | None:
    if not then or then.bac is None:
        return "her last exam has no BAC result"
    if now.unmeasured_breasts != then.unmeasured_breasts:
        return "her last exam is not of the same breasts"
    if _views(now) != _views(then):  # A breast's figure is the mean of its views.
        return "her last exam does not have the same views"
    if _model_hash(now) != _model_hash(then):
        return "her last exam was measured by another BAC model"
    return None


def _views(findings: Findings) -> set[str]:
    return {image.label for image in findings.used}


def _model_hash(findings: Findings) -> str | None:
    model = findings.model("bac")
    return model.sha256 if model else None


def _change(now: Findings, prior: Prior) -> Change:
    then = prior.findings
    assert then and then.bac
    earlier = EarlierExam(
        **{name: getattr(then, name) for name in Amount.model_fields},
        study_instance_uid=then.study_instance_uid,
        revision=prior.revision,
        study_date=date.fromisoformat(prior.study_date),
        bac=then.bac,
    )
    area, mass = AREA.difference(then.bac_area_mm2 or 0, now.bac_area_mm2 or 0), None
    if now.mass_method == then.mass_method == "densitometry":
        mass = MASS.difference(then.calcium_mass_mg or 0, now.calcium_mass_mg or 0)
    return Change(earlier=earlier, area_mm2=area, mass_mg=mass)
