"""The BAC paper's analyses. Each adds its figures and plots to a section."""

from collections.abc import Sequence

import numpy as np

from mammography.arrays import Array
from mammography.images.selection import Position
from mammography.images.views import SIDES, STANDARD_VIEWS
from models.evaluation import statistics
from models.evaluation.bac_scores import SWEEP, StudyScore, ViewScore
from models.evaluation.report import Section

Studies = Sequence[StudyScore]


def _views(studies: Studies) -> list[ViewScore]:
    return [view for study in studies for view in study.views]


def _scatter(section: Section, caption: str, x_name: str, y_name: str, pairs: Array) -> None:
    with section.plot(caption, x_name, y_name) as axes:
        axes.scatter(pairs[:, 0], pairs[:, 1], s=10)
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.7)


def detection(section: Section, studies: Studies) -> None:
    """Add the FROC. The rate is a mean over the images with BAC, and the false area a mean over all images."""
    views = _views(studies)
    if not any(view.true_area_mm2 for view in views):
        return
    sweeps = np.array([view.sweep for view in views])
    rate, (false, detached) = np.nanmean(sweeps[..., 0], axis=0), sweeps[..., 1:].mean(axis=0).T / 100
    own = SWEEP.index(0)
    areas = np.array([(view.true_area_mm2, view.finding.bac_area_mm2) for view in views])
    section.figures |= {
        "images": len(views),
        "true-positive rate": rate[own],
        "false area an image, cm²": false[own],
        "alternative false area an image, cm²": detached[own],
        "area correlation": statistics.correlation(*areas.T),
    }
    section.details |= {
        "image AUC from area": statistics.auc(areas[:, 0] > 0, areas[:, 1]),
        "FROC": {"true-positive rate": rate, "false area, cm²": false, "alternative false area, cm²": detached},
    }
    with section.plot(
        "FROC. The dots are the model's own threshold.", "False area an image (cm²)", "True-positive rate"
    ) as axes:
        for name, area in (("FROC", false), ("Alternative FROC", detached)):
            axes.plot(area, rate, marker="o", markevery=[own], label=name)
        axes.set(ylim=(0, 1), xlim=(0, None))
    _scatter(section, "Area of each image", "Outlined (mm²)", "Marked (mm²)", areas)


def bac_free(section: Section, studies: Studies) -> None:
    areas = [view.finding.bac_area_mm2 or 0 for view in _views(studies) if not view.true_area_mm2]
    if areas:
        section.figures |= {
            "BAC-free images": len(areas),
            "mean false area, mm²": np.mean(areas),
            "share with nothing marked": np.mean(np.equal(areas, 0)),
        }
        section.details["images by false area, mm²"] = statistics.counts(areas, (10, 20, 30, 40, 50))
    if free := [study for study in studies if not any(view.true_area_mm2 for view in study.views)]:
        masses, verdicts = [study.total(true=False) or 0 for study in free], [study.verdict for study in free]
        section.figures["BAC-free cases by verdict"] = {
            name: verdicts.count(name) for name in ("not_detected", "indeterminate", "present")
        }
        section.details |= {
            "mean false mass of a case, mg": np.mean(masses),
            "cases by false mass, mg": statistics.counts(masses, (0.5, 1, 1.5)),
        }


def mass(section: Section, studies: Studies) -> None:
    """Compare the mass found with the true mass, dropping no outlier."""
    known = [study for study in studies if study.total(true=True) is not None]
    if len(known) < 3:
        section.details["mass"] = "not compared: it needs raw images, or simulated truth, of three cases at least"
        return
    pairs = np.array([(study.total(true=True), study.total(true=False)) for study in known], float)
    true, found = pairs.T
    error, ratios = found - true, found[true > 0] / true[true > 0]
    limits = error.mean() + np.array([-1.96, 1.96]) * error.std(ddof=1)
    section.figures |= {
        "cases": len(known),
        "true mass from and to, mg": [true.min(), true.max()],
        "found on true mass": statistics.regression(true, found),
        "found over true mass, 5th, 50th and 95th percentile": np.percentile(ratios, [5, 50, 95])
        if len(ratios)
        else None,
    }
    section.details["Bland-Altman, mg"] = {"bias": error.mean(), "limits of agreement": limits}
    if estimates := [view for view in _views(known) if view.finding.calcium_mass_range_mg and view.true_area_mm2]:
        ranges = [(view.true_mass_mg or 0, *(view.finding.calcium_mass_range_mg or ())) for view in estimates]
        section.figures["share of images whose range holds the truth"] = np.mean(
            [low <= mg <= high for mg, low, high in ranges]
        )
    _scatter(section, "Mass of each case", "True (mg)", "Found (mg)", pairs)
    with section.plot("Bland-Altman", "Mean of found and true (mg)", "Found less true (mg)") as axes:
        axes.scatter(pairs.mean(axis=1), error, s=10)
        for level in (error.mean(), *limits):
            axes.axhline(level, color="grey", linewidth=0.7)
    by_density = np.array(
        [(view.density, (view.finding.calcium_mass_mg or 0) - (view.true_mass_mg or 0)) for view in _views(known)]
    )
    section.details["correlation of mass error with density"] = statistics.correlation(*by_density.T)
    with section.plot("Mass error against breast density", "Density", "Found less true, an image (mg)") as axes:
        axes.scatter(by_density[:, 0], by_density[:, 1], s=10)


def agreement(section: Section, studies: Studies) -> None:
    """Correlate the areas of the two views, and of the two breasts."""
    comparisons: dict[tuple[str, str], list[tuple[Position, Position]]] = {
        ("CC", "MLO"): [((side, "CC"), (side, "MLO")) for side in SIDES],
        ("Left", "Right"): [(("L", view), ("R", view)) for view in STANDARD_VIEWS],
    }
    by_position = [{view.position: view for view in study.views} for study in studies]
    for (one, other), positions in comparisons.items():
        pairs = [(views[a], views[b]) for views in by_position for a, b in positions if a in views and b in views]
        if pairs:
            marked = np.array([[view.finding.bac_area_mm2 for view in pair] for pair in pairs])
            outlined = np.array([[view.true_area_mm2 for view in pair] for pair in pairs])
            correlations = {
                "marked": statistics.correlation(*marked.T),
                "outlined": statistics.correlation(*outlined.T),
            }
            section.details[f"area correlation, {one} against {other}"] = correlations
            _scatter(section, f"Marked area, {one} against {other}", f"{one} (mm²)", f"{other} (mm²)", marked)


def worst_errors(section: Section, studies: Studies, count: int = 8) -> None:
    for view in sorted(_views(studies), key=lambda each: -each.error_mm2)[:count]:
        if view.error_mm2:
            section.show(f"{view.error_mm2:.0f} mm² wrong (marks yellow, outline blue): {view.name}", view.tile)
