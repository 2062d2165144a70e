"""The columns of a cohort's CSV file, the same in `export`, the console's download and `workers analyse`."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from mammography import wording
from mammography.findings import Amount, Change, Difference, Findings
from mammography.identity import Identity
from mammography.ownership import known_birth_date
from node.admin import verdicts

_OLDEST = 90  # Greater ages are rare enough to identify a woman.
_DAYS_A_MONTH = 30.44
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")

_IDENTIFYING = ("patient_name", "patient_id", "issuer", "birth_date", "accession_number", "study_date")
_AMOUNTS = ("bac_area_mm2", "calcium_mass_mg", "mass_method", "mass_low_mg", "mass_high_mg")
_BREAST = (*_AMOUNTS, "p0", "p1", "p2", "category")
_CHANGE = ("earlier_study", "months_since", "area_change_mm2", "area_trend", "mass_change_mg", "mass_trend")
_FINDINGS = (
    "bac",
    "recall",
    "unmeasured_breasts",
    *_AMOUNTS,
    *(f"{side}_{name}" for side in ("right", "left") for name in _BREAST),
    "models",
    "bac_band",
    "density",
    *(f"density_p{category}" for category in "abcd"),
    "failed_tasks",
    *_CHANGE,
    "not_compared",
)


@dataclass(frozen=True)
class Entry:
    """One study, in any state."""

    uid: str
    identity: Identity
    state: str
    note: str
    revision: int
    device: str
    findings: Findings | None
    stated_age: int | None = None  # in years; it serves where there is no birth date
    verdicts: Mapping[str, object] = field(default_factory=dict)


def columns(*, identified: bool) -> list[str]:
    who = [*_IDENTIFYING, "study_instance_uid"] if identified else ["patient", "study", "study_month"]
    return [*who, "age", "state", "revision", *_FINDINGS, "device", "note", *verdicts.COLUMNS]


def row(entry: Entry, pseudonym_key: bytes | None) -> list[object]:
    """Return the cells under `columns`. With no key, they identify the woman."""
    identity = entry.identity
    if pseudonym_key:
        month = identity.study_date and f"{identity.study_date[:4]}-{identity.study_date[4:6]}"
        patient = pseudonym(pseudonym_key, identity.issuer, identity.patient_id or entry.uid)
        who = [patient, pseudonym(pseudonym_key, entry.uid), month]
    else:
        who = [*(getattr(identity, name) for name in _IDENTIFYING), entry.uid]
    figures: list[object] = [None] * len(_FINDINGS)
    if entry.findings:
        figures = _figures(entry.findings) + _change(entry.findings.change or Change(), identity, pseudonym_key)
    said = (entry.verdicts.get(name) for name in verdicts.COLUMNS)
    cells = (*who, _age(entry), entry.state, entry.revision, *figures, entry.device, entry.note, *said)
    return [cell and safe_cell(cell) for cell in cells]


def device(by_image: Mapping[str, str], findings: Findings | None) -> str:
    """Name the devices of the images that were used, or of all if none was. The keys are SOP Instance UIDs."""
    used = [image.sop_instance_uid for image in findings.used] if findings else []
    return " and ".join(sorted({by_image.get(uid, "") for uid in used or by_image} - {""}))


def pseudonym(key: bytes, *parts: str) -> str:
    """It is stable under one key, and means nothing without it."""
    return "x" + hmac.digest(key, repr(parts).encode(), "sha256").hex()[:16]


def safe_cell(value: object) -> object:
    """A spreadsheet runs what starts as a formula does, after a semicolon or a tab too. An apostrophe prevents that."""
    return _FORMULA.sub(r"\1'", value) if isinstance(value, str) and _FORMULA.search(value) else value


def _age(entry: Entry) -> int | None:
    born, examined = known_birth_date(entry.identity), entry.identity.study_date
    age = (int(examined) - int(born)) // 10000 if examined and born else entry.stated_age
    return None if age is None else min(age, _OLDEST)


def _amount(amount: Amount) -> list[object]:
    low, high = amount.calcium_mass_range_mg or (None, None)
    return [amount.bac_area_mm2, amount.calcium_mass_mg, amount.mass_method, low, high]


def _figures(findings: Findings) -> list[object]:
    cells = [findings.bac, findings.recall, " ".join(findings.unmeasured_breasts), *_amount(findings)]
    for breast in (findings.breasts.get("R"), findings.breasts.get("L")):
        cells += _amount(breast) if breast else [None] * len(_AMOUNTS)
        cells += [*breast.birads.probabilities, breast.birads.category] if breast and breast.birads else [None] * 4
    density = [findings.density.category, *findings.density.probabilities] if findings.density else [None] * 5
    return [*cells, wording.models(findings), findings.bac_band, *density, " ".join(findings.failed_tasks)]


def _change(change: Change, identity: Identity, pseudonym_key: bytes | None) -> list[object]:
    def cells(difference: Difference | None) -> tuple[object, object]:
        return (difference.value, difference.trend) if difference else (None, None)

    if not change.earlier:
        return [*[None] * len(_CHANGE), change.reason]
    uid, months = change.earlier.study_instance_uid, None
    if identity.study_date:
        months = round((date.fromisoformat(identity.study_date) - change.earlier.study_date).days / _DAYS_A_MONTH)
    earlier = pseudonym(pseudonym_key, uid) if pseudonym_key else uid
    return [earlier, months, *cells(change.area_mm2), *cells(change.mass_mg), None]
