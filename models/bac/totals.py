"""Combine the views' BAC into each breast's, and the breasts' into the woman's."""

from collections.abc import Mapping, Sequence

from mammography.findings import Amount, Verdict
from mammography.images.selection import Position
from models.bac.model import BacSettings


def rounded(value: float) -> float:
    return round(value, 3)


def amount(area_mm2: float, mass_mg: float, range_mg: tuple[float, float] | None = None) -> Amount:
    """A mass with a range is an estimate."""
    return Amount(
        bac_area_mm2=rounded(area_mm2),
        calcium_mass_mg=rounded(mass_mg),
        mass_method="estimated" if range_mg else "densitometry",
        calcium_mass_range_mg=range_mg and (rounded(range_mg[0]), rounded(range_mg[1])),
    )


def combined(parts: Sequence[Amount], *, mean: bool) -> Amount:
    """One estimate among the parts makes the whole an estimate."""
    measured = [(part, part.bac_area_mm2 or 0, part.calcium_mass_mg or 0) for part in parts if part.mass_method]
    if not measured:
        return Amount()
    rows = [(area, mass, *(part.calcium_mass_range_mg or (mass, mass))) for part, area, mass in measured]
    area, mass, low, high = (sum(column) / (len(rows) if mean else 1) for column in zip(*rows, strict=True))
    return amount(area, mass, (low, high) if any(part.mass_method == "estimated" for part in parts) else None)


def verdict(evidence: Mapping[Position, float], settings: BacSettings, *, in_doubt: bool) -> Verdict:
    """Judge the evidence of each view's marks. An artery shows in both views of its breast; a false mark does not.

    `in_doubt` is for an exam that cannot be called free of BAC even so: a view was lost, or marks were withheld.
    """
    marked = {position for position, value in evidence.items() if value > 0}
    confirmed = any({(side, "CC"), (side, "MLO")} <= marked for side, _ in marked)
    if confirmed or max(evidence.values()) >= settings.sure_evidence:
        return "present"
    return "indeterminate" if marked or in_doubt else "not_detected"
