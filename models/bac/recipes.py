"""`train bac`: from the open images and the simulator, or from a site's outlined images."""

from collections.abc import Sequence
from pathlib import Path

import torch
from rich import get_console

from models.bac.networks import ARCHITECTURES
from models.bac.train import train_network
from models.bac.tuning import LEAST_PATIENTS, tune
from models.cards import load_network, read_card, save_model, write_seen
from models.datasets import cesm, procedural
from models.datasets.examples import DatasetError, Example, Split, of_split
from models.datasets.masks import masked_examples
from models.training import Schedule
from models.training.run import Run

PROCEDURAL_BREASTS = 12

_MASS_LIMITS = [
    "Mass has not been validated on a physical phantom.",
    "On processed images mass is an estimate from the marks' area and contrast, which was fitted on simulation alone.",
    "Area and mass have no validated risk bands, and 'not detected' does not exclude heart disease.",
]
_OPEN_LIMITS = [
    (
        "It has never been trained on real BAC. Its sensitivity on real arteries rests on two images, "
        "which have no outlines."
    ),
    "Thick, saturated skin and fine linear suspicious calcifications can be marked as BAC.",
    "The BAC-free labels are model-labelled, and may miss faint cases.",
    (
        "The real images are 8-bit, nearly all CC, and mostly from one machine. Other vendors, "
        "raw images and synthetic 2D are simulated."
    ),
]


def train_bac(run: Run) -> None:
    if cesm.is_in(run.data):
        examples = cesm.Cesm(run.data, run.cache).bac_free()
        real, extra = len(of_split(examples, Split.TRAIN)), procedural.backgrounds(PROCEDURAL_BREASTS, run.cache)
        data = f"Simulated arteries and lookalikes in {real} real BAC-free images and {len(extra)} procedural breasts"
        train_on(run, examples + extra, data, cesm.CREDIT, _OPEN_LIMITS)
    else:
        examples, skipped = masked_examples(run.data, run.cache)
        for line in skipped:
            get_console().print(f"Left out {line}", markup=False)
        train_on(
            run,
            examples,
            f"{len(of_split(examples, Split.TRAIN))} of a site's outlined images, with simulated findings added",
        )


def train_on(
    run: Run,
    examples: Sequence[Example],
    data: str,
    credit: str = "",
    limits: Sequence[str] = (),
    *,
    experiment: bool = False,
) -> Path:
    """The model of an `experiment` is never served, so its thresholds may be set on any number of patients."""
    training, validation = of_split(examples, Split.TRAIN), of_split(examples, Split.VALIDATION)
    if not training or not validation:
        raise DatasetError("Training needs the images of two patients at least, as some must be kept for validation.")
    patients = len({example.patient for example in validation})
    too_few = patients < LEAST_PATIENTS and not experiment
    shortage = (
        f"setting thresholds takes {LEAST_PATIENTS} validation patients (a fifth of all), and there are {patients}"
    )
    if too_few and not run.start:
        raise DatasetError(f"Too few patients: {shortage}. Outline more, or fine-tune a model with --start.")
    torch.manual_seed(run.seed)
    if run.start:
        start = read_card(run.start, "bac")
        network, credit = load_network(run.start, start, ARCHITECTURES), start.credit
        data += f"; fine-tuned from {start.name} {start.version}"
    else:
        network = ARCHITECTURES[run.architecture]()
    # A site's few images would undo too much of what the model knows, at the rate that the open data bears.
    rate = 2e-3 if not run.start else 1e-3 if cesm.is_in(run.data) else 3e-4
    schedule = Schedule(run.steps, run.seed, learning_rate=rate)
    train_network(network, training, validation, schedule, run.runtime, run.folder("bac"))
    if too_few:
        settings = start.settings
        kept = f"The thresholds are those of {start.name} {start.version}, untested on these weights: {shortage}."
        get_console().print(f"{kept} Run `evaluate` before you use the model.", markup=False)
        limits = [kept, *limits]
    else:
        settings = tune(network, validation, run.runtime).model_dump()
        data += f". Thresholds were set on {len(validation)} images of {patients} other patients."
    save_model(run.out, network, run.card("bac", settings, data, credit, [*limits, *_MASS_LIMITS]))
    if studies := {example.study for example in (*training, *validation)} - {""}:
        write_seen(run.out, studies, run.start)
    return run.out
