"""The findings in words, the same in every report, command and page."""

from mammography.findings import (
    UNSURE,
    Amount,
    BiradsReport,
    BreastFinding,
    Category,
    Difference,
    Findings,
    Region,
    TaskName,
)
from mammography.images.views import SIDES, Side

DISCLAIMER = "AI suggestion, research use"
NO_RECALL = "No recall suggested: this is not a negative result"
MASS_UNIT = "Mass is milligrams of calcium hydroxyapatite; elemental calcium is 0.399 of it."
NOT_EXCLUDED = "This does not exclude heart disease."
NOT_NEGATIVE = "This is not a negative result."
NO_THRESHOLDS = "the classifier has no thresholds yet"  # the reason of a breast that has a score and nothing more
SIDE_NAMES = {"L": "left", "R": "right"}
TASK_NAMES = {"bac": "BAC measurement", "birads": "recall assessment", "density": "density assessment"}
DENSITY_NAMES = {
    "a": "almost entirely fatty",
    "b": "scattered fibroglandular tissue",
    "c": "heterogeneously dense",
    "d": "extremely dense",
}


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 9.95 or value == 0 else f"{value:.1f}" if value >= 0.1 else f"{value:.2f}"


def mass(amount: Amount) -> str:
    if amount.calcium_mass_mg is None:
        return "not measured"
    if amount.calcium_mass_range_mg and amount.calcium_mass_mg:
        return "{} to {} mg (estimate)".format(*map(figure, amount.calcium_mass_range_mg))
    return f"{figure(amount.calcium_mass_mg)} mg"


def amount(measured: Amount | None) -> str:
    if measured is None or measured.bac_area_mm2 is None:
        return "not imaged" if measured is None else "not measured"
    return f"{figure(measured.bac_area_mm2)} mm2, {mass(measured)}" if measured.bac_area_mm2 else "none marked"


def verdict(findings: Findings) -> str:
    """A "not detected" that rests on fewer than four views says so, wherever it is shown."""
    if findings.bac == "not_detected" and (missing := len(findings.missing_views)):
        return f"not detected ({missing} of 4 views missing)"
    return (findings.bac or "not assessed").replace("_", " ")


def bac_caveats(findings: Findings) -> list[str]:
    caveats = [f"This site's band: {findings.bac_band}."] if findings.bac_band else []
    if findings.bac == "not_detected":
        caveats.append(NOT_EXCLUDED)
    doubted = [image.label for image in findings.used if image.doubted_area_mm2]
    if findings.bac == "indeterminate" and findings.bac_area_mm2:
        caveats.append("The marks are too slight to be sure of.")
    elif findings.bac == "indeterminate" and (findings.lost or not doubted):
        caveats.append("Part of the exam was not analysed.")
    if doubted:
        caveats.append(
            f"Marks in {', '.join(doubted)} lie among other calcifications, and were not counted as BAC: "
            "they may not be vascular."
        )
    if findings.bac:
        if findings.missing_views:
            caveats.append(f"Views that never arrived: {', '.join(findings.missing_views)}.")
        caveats += [f"The total lacks the {SIDE_NAMES[side]} breast." for side in findings.unmeasured_breasts]
    return caveats


def difference(measured: Difference, unit: str) -> str:
    """Write, say, "+31 mm2, beyond the 14 mm2". Rounding never makes the figures contradict the word between them."""
    size, limit = figure(abs(measured.value)), figure(measured.limit)
    within = measured.trend == "within_repeatability"
    if not within and float(size) <= float(limit):
        size, limit = f"{abs(measured.value):g}", f"{measured.limit:g}"
    sign = "-" if measured.value < 0 else "+"
    return f"{sign}{size} {unit}, {'within' if within else 'beyond'} the {limit} {unit}"


def change(findings: Findings) -> str:
    """Describe the change in BAC since her last exam, in whole sentences. It is empty if BAC was not measured."""
    if not (found := findings.change):
        return ""
    if not (found.earlier and found.area_mm2):
        return f"BAC was not compared with an earlier exam, as {found.reason}."
    earlier = found.earlier
    if not (earlier.bac_area_mm2 or findings.bac_area_mm2):
        return f"No BAC was marked in her exam of {earlier.study_date} either."
    said = (
        f"Change in BAC since {earlier.study_date} (then {amount(earlier)}): "
        f"area {difference(found.area_mm2, 'mm2')} by which two simulated exposures can differ"
    )
    if not found.mass_mg:
        return f"{said}; an estimated mass is not compared."
    return f"{said}; mass {difference(found.mass_mg, 'mg')}."


def recalled_sides(findings: Findings) -> list[Side]:
    return [side for side in SIDES if shown_category(findings.breasts.get(side), "recall") == 0]


def shown_category(breast: BreastFinding | None, report: BiradsReport) -> Category | None:
    """A breast is cleared in DICOM only at a site that has chosen so."""
    category = breast.birads.category if breast and breast.birads else None
    return category if report == "categories" or (report == "recall" and category == 0) else None


def recall_assessed(findings: Findings) -> bool:
    """Return False where no recall could have been suggested, whatever the images show."""
    return any(breast.birads and breast.birads.reason != NO_THRESHOLDS for breast in findings.breasts.values())


def recall(findings: Findings, report: BiradsReport) -> str:
    if report == "none":
        return "Recall suggestions are turned off: this is not a negative result"
    if sides := recalled_sides(findings):
        return f"Recall suggested: {'both breasts' if len(sides) > 1 else f'{SIDE_NAMES[sides[0]]} breast'} (BI-RADS 0)"
    if not recall_assessed(findings):
        return "Recall not assessed: this is not a negative result"
    if report == "categories" and findings.recall is False:
        return "Normal interval follow-up suggested"
    return NO_RECALL


def breast_suggestion(breast: BreastFinding | None, report: BiradsReport) -> str:
    if not breast or not breast.birads:
        return "not assessed" if breast else "not imaged"
    category, region = shown_category(breast, report), breast.birads.region
    if category == 0:
        return f"BI-RADS 0, for {region.kind}" if region else "BI-RADS 0"
    if category:
        return f"BI-RADS {category}"
    if breast.birads.reason == NO_THRESHOLDS:
        return f"a score only; {NO_THRESHOLDS}"
    # Naming the unsure breasts alone would clear the others by omission.
    reason = None if breast.birads.reason == UNSURE and report != "categories" else breast.birads.reason
    return f"no recall suggested; {reason}" if reason else "no recall suggested"


def suspicion(breast: BreastFinding | None) -> str:
    """Give the probability of category 0 as a score out of 100, as a percentage would read as a risk of cancer."""
    if not breast or not breast.birads:
        return ""
    score, threshold = 100 * breast.birads.probabilities[0], breast.birads.threshold
    if threshold is None:
        return f"suspicion {score:.0f} of 100"
    threshold *= 100
    digits = next((n for n in range(3) if round(score, n) != round(threshold, n)), None)
    where = "at" if digits is None else "above" if score > threshold else "below"
    return f"suspicion {score:.{digits or 0}f} of 100, {where} the recall threshold of {threshold:.{digits or 0}f}"


def place(region: Region) -> str:
    """Say where the finding behind a recall is, such as "MLO view, posterior third"."""
    parts = (region.view and f"{region.view} view", region.depth and f"{region.depth} third")
    return ", ".join(filter(None, parts))


def worth(findings: Findings) -> str:
    """Say what a recall suggestion, or the lack of one, is worth. It is empty where there could be none."""
    model = findings.model("birads")
    if not model or not recall_assessed(findings):
        return ""
    if not (measured := model.performance):
        return "How often this model finds a cancer, or recalls a normal woman, has not been measured."
    return (
        f"On screening exams this model suggested a recall for {measured.sensitivity:.0%} of {measured.cancers:,} "
        f"women with cancer, and for {measured.recall_rate:.0%} of {measured.normals:,} normal women."
    )


def density(findings: Findings) -> str:
    if findings.density:
        return f"{findings.density.category}, {DENSITY_NAMES[findings.density.category]}"
    return f"not assessed, as {findings.density_reason}" if findings.density_reason else "not assessed"


def failed_tasks(findings: Findings, report: BiradsReport) -> dict[TaskName, str]:
    """Return the failed tasks that reports may mention, with their reasons."""
    return {task: why for task, why in findings.failed_tasks.items() if task != "birads" or report != "none"}


def problems(findings: Findings, report: BiradsReport = "categories") -> list[str]:
    """Say what failed: the whole analysis, a task alone, or an image."""
    lines = [f"Analysis failed: {findings.failure}. {NOT_NEGATIVE}"] if findings.failure else []
    for task, why in failed_tasks(findings, report).items():
        lines.append(f"The {TASK_NAMES[task]} failed: {why}." + ("" if task == "density" else f" {NOT_NEGATIVE}"))
    unused = [image for image in findings.images if image.failed or findings.failure]
    reasons = (f"{image.label} not used: {image.reason}." for image in unused if image.reason != findings.failure)
    return lines + list(dict.fromkeys(reasons))


def models(findings: Findings) -> str:
    return ", ".join(f"{each.name} {each.version} ({each.sha256[:12]})" for each in findings.models) or "none ran"


def impression(findings: Findings, report: BiradsReport) -> str:
    total = f" ({amount(findings)})" if findings.bac_area_mm2 else ""
    return " ".join(
        [
            sentence(DISCLAIMER),
            *problems(findings, report),
            sentence(recall(findings, report)),
            f"Breast arterial calcification: {verdict(findings)}{total}.",
            *bac_caveats(findings),
            *([change(findings)] if findings.change else []),
            *([MASS_UNIT] if findings.bac_area_mm2 else []),
            f"Breast density: {density(findings)}.",
            f"Models: {models(findings)}.",
        ]
    )


def person(name: str) -> str:
    """Write a name with the family name first, in each script that it is given in."""
    groups = ([part for part in group.split("^") if part] for group in name.split("="))
    return (
        " / ".join(", ".join(filter(None, (parts[0], " ".join(parts[1:])))) for parts in groups if parts) or "(no name)"
    )


def suggestion(findings: Findings) -> str:
    """Give the suggestion in a few words, for a list."""
    if not recall_assessed(findings):
        return "not assessed"
    if sides := recalled_sides(findings):
        return f"recall: {'both breasts' if len(sides) > 1 else f'{SIDE_NAMES[sides[0]]} breast'}"
    categories = (
        (side, shown_category(findings.breasts[side], "categories")) for side in SIDES if side in findings.breasts
    )
    known = [f"{SIDE_NAMES[side]} BI-RADS {category}" for side, category in categories if category is not None]
    return f"no recall suggested ({', '.join(known)})" if known else "no recall suggested"
