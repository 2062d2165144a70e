"""`train birads`: on the open data, or on a site's archive."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from rich import get_console

from mammography.arrays import Array, Image
from mammography.errors import UnusableImageError
from mammography.images.views import STANDARD_VIEWS
from models.birads.findingnet import FindingNet
from models.birads.head import Case, fit_head, summarise
from models.birads.losses import category_loss
from models.birads.model import BiradsModel
from models.birads.networks import ARCHITECTURES
from models.birads.open_training import train_open
from models.birads.paper import MultiViewNet, paper_inputs
from models.birads.recalibration import tune
from models.birads.screennet import ScreenNet
from models.birads.tuning import NO_THRESHOLDS_YET, Promises
from models.cards import load_network, read_card, save_model, write_card, write_seen
from models.datasets import cesm
from models.datasets.archive import Archive, LabelledBreast, LabelledExam, read_view
from models.datasets.examples import DatasetError, Split
from models.preparation.view import View
from models.simulation.canvas import one_of
from models.training import Sampler, Schedule, fit
from models.training.run import Run


def train_birads(run: Run) -> None:
    torch.manual_seed(run.seed)
    if run.labels:
        archive = Archive.read(run.data, run.labels)
        get_console().print(archive.summary, markup=False)
        train_on(run, archive.breasts)
        _set_thresholds(run, [exam for exam in archive.exams if exam.split == Split.VALIDATION])
    elif cesm.is_in(run.data) and run.architecture == "screennet":
        train_open(run)
    else:
        raise DatasetError(
            "Name the archive's table of assessments with --labels. Only screennet trains on the open images."
        )


def train_on(run: Run, breasts: Sequence[LabelledBreast], scale: float = 1.0) -> Path:
    """Write a model that has no thresholds yet."""
    training, validation = (
        [each for each in breasts if each.split == split] for split in (Split.TRAIN, Split.VALIDATION)
    )
    if any(len({each.category == 0 for each in part}) < 2 for part in (training, validation)):
        raise DatasetError("Training needs at least two patients who were recalled and two who were not.")
    data, credit = f"{len(training)} breasts of a site's archive.", ""
    if run.start:
        start = read_card(run.start, "birads")
        network, credit = load_network(run.start, start, ARCHITECTURES), start.credit
        data += f" Fine-tuned from {start.name} {start.version}."
    else:
        network = MultiViewNet(scale)

    if isinstance(network, ScreenNet):
        cases = [
            Case(" ".join(each.paths), each.device, each.category == 0 or bool(each.cancer), partial(_view, each))
            for each in training
        ]
        summarised = summarise(network, cases, run.runtime, run.folder("birads") / "summaries")
        fit_head(network.fusion, summarised, run.steps, run.seed)
    else:
        # These are the paper's batch and rate. FindingNet takes views at their own sizes, which cannot be stacked.
        schedule = Schedule(run.steps, run.seed, 4 if isinstance(network, MultiViewNet) else 1, 1e-5, 0)
        sampler, held_out = _balanced(network, training), _balanced(network, validation)
        fit(network, category_loss, lambda _: sampler, held_out, schedule, run.runtime, run.folder("birads"))
    limits = ["It has been checked on no exams but this site's.", NO_THRESHOLDS_YET]
    save_model(run.out, network, run.card("birads", {}, data, credit, limits))
    write_seen(run.out, (each.study for each in training), run.start)
    return run.out


def _set_thresholds(run: Run, exams: Sequence[LabelledExam]) -> None:
    """A sample that cannot keep the promises leaves the model without thresholds, and the training is not lost."""
    model = BiradsModel.load(run.out, run.runtime)
    try:
        tuning = tune(model, exams, run.runtime, Promises())
        settings = tuning.settings.model_dump(exclude_none=True)
    except DatasetError as error:
        get_console().print(f"The validation patients cannot set thresholds. {error} {NO_THRESHOLDS_YET}", markup=False)
        return
    limits = [*(limit for limit in model.card.limits if limit != NO_THRESHOLDS_YET), *tuning.limits]
    write_card(run.out, model.card.model_copy(update={"settings": settings, "limits": limits}))
    write_seen(run.out, (exam.study for exam in exams), run.out)


def _view(breast: LabelledBreast, name: str) -> View:
    return read_view(breast.paths[STANDARD_VIEWS.index(name)])


def _balanced(network: MultiViewNet | FindingNet, breasts: Sequence[LabelledBreast]) -> Sampler:
    """The sampler holds nothing of the network, which may be on a GPU that the loaders' processes cannot reach."""
    inputs = partial(paper_inputs, scale=float(network.scale)) if isinstance(network, MultiViewNet) else network.inputs
    by_category = [[each for each in breasts if each.category == category] for category in range(3)]
    return partial(_sample, inputs, [members for members in by_category if members])


def _sample(
    inputs: Callable[[View, str], list[Image]], by_category: Sequence[Sequence[LabelledBreast]], rng: Generator
) -> Sequence[Array]:
    """Draw a breast, with every category as likely as any other."""
    for _ in range(100):
        members = one_of(rng, by_category)
        breast = one_of(rng, members)
        try:
            arrays = [each for name, view in breast.views().items() for each in inputs(view, name)]
        except UnusableImageError as error:
            logging.warning("Study %s is left out: %s", breast.study, error)
        else:
            return [*arrays, np.array(breast.category)]
    raise DatasetError("Hardly any image in the archive can be used.")
