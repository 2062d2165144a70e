"""The change since the last exam as coded values, the same in the measurement report and in messages."""

from mammography import codes
from mammography.codes import Code
from mammography.findings import Change


def coded_change(change: Change) -> tuple[list[tuple[Code, float, Code]], list[tuple[Code, Code]]]:
    """Return the numbers as (name, value, unit) and the trends as (name, value). Both are empty with no comparison."""
    numbers: list[tuple[Code, float, Code]] = []
    trends = []
    earlier, area, mass = change.earlier, change.area_mm2, change.mass_mg
    if earlier and area:
        numbers.append((codes.EARLIER_AREA, earlier.bac_area_mm2 or 0, codes.SQUARE_MILLIMETER))
        numbers.append((codes.AREA_CHANGE, area.value, codes.SQUARE_MILLIMETER))
        numbers.append((codes.AREA_LIMIT, area.limit, codes.SQUARE_MILLIMETER))
        trends.append((codes.AREA_TREND, codes.TRENDS[area.trend]))
    if earlier and mass:  # An estimated mass is given only in words, as a range.
        numbers.append((codes.EARLIER_MASS, earlier.calcium_mass_mg or 0, codes.MILLIGRAM))
        numbers.append((codes.MASS_CHANGE, mass.value, codes.MILLIGRAM))
        numbers.append((codes.MASS_LIMIT, mass.limit, codes.MILLIGRAM))
        trends.append((codes.MASS_TREND, codes.TRENDS[mass.trend]))
    return numbers, trends
