"""The BI-RADS test on a site's archive, and the paper's experiments on training size and resolution."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace

from rich.progress import track

from mammography.errors import UnusableImageError
from models.birads.model import BiradsModel
from models.birads.recipes import train_on
from models.cards import study_token
from models.datasets.archive import LabelledBreast
from models.datasets.examples import DatasetError, Split, shuffled
from models.evaluation.birads_analyses import Assessed, analysed, assess, compared
from models.evaluation.report import Section
from models.run import Run

FRACTIONS = (0.5, 0.25)


def _assessed(model: BiradsModel, breasts: Sequence[LabelledBreast]) -> list[Assessed]:
    cases = []
    for breast in track(breasts, model.card.name):
        with contextlib.suppress(UnusableImageError):
            cases.append(Assessed(breast.category, assess(model, breast.views())))
    if not cases:
        raise DatasetError("There is no usable breast to test on, of a patient that the model has not seen.")
    return cases


def evaluate_site(
    model: BiradsModel, breasts: Sequence[LabelledBreast], seen: Collection[str], other: BiradsModel | None
) -> Section:
    known = {breast.patient for breast in breasts if study_token(breast.study) in seen}
    unseen = [breast for breast in breasts if breast.patient not in known]
    cases = _assessed(model, unseen)
    about = (
        f"{len(cases)} breasts; {len(breasts) - len(unseen)} are left out as already seen, "
        f"and {len(unseen) - len(cases)} as unusable."
    )
    section = analysed("The archive", about, cases)
    if other:
        section.details[f"the other model, {other.card.name}"] = compared(_assessed(other, unseen), cases)
    return section


def experiments(run: Run, breasts: Sequence[LabelledBreast]) -> Section:
    test = [breast for breast in breasts if breast.split == Split.TEST]

    def trained(name: str, fraction: float = 1, scale: float = 1) -> list[Assessed]:
        kept: set[str] = set()
        for recalled in (True, False):
            patients = shuffled(
                each.patient for each in breasts if each.split == Split.TRAIN and (each.category == 0) == recalled
            )
            kept.update(patients[: max(1, round(fraction * len(patients)))])
        subset = [each for each in breasts if each.split != Split.TRAIN or each.patient in kept]
        folder = train_on(replace(run, work=run.work / name, out=run.work / name / "model"), subset, scale)
        return _assessed(BiradsModel.load(folder, run.runtime), test)

    section = Section(
        "Training size and resolution", f"The paper's network, {run.steps} steps each; p is against the first row."
    )
    whole = trained("whole")
    section.figures["all patients, full resolution"] = compared(whole, whole)
    for fraction in FRACTIONS:
        section.figures[f"{fraction:.0%} of the patients"] = compared(
            trained(f"size-{fraction}", fraction=fraction), whole
        )
        section.figures[f"{fraction:.0%} of the resolution"] = compared(
            trained(f"scale-{fraction}", scale=fraction), whole
        )
    return section
