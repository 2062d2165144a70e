"""Teach the soft-tissue network where masses are, from the outlined clinic images and films."""

import copy
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from rich.progress import track
from safetensors.numpy import load_file

from models.birads.detectors import SoftTissueNet
from models.birads.losses import mosaic_loss
from models.birads.mistakes import find_mistakes
from models.birads.mosaics import Mosaics, Outlined
from models.datasets import cbis, cesm
from models.datasets.cache import cached
from models.datasets.examples import Example, Split, of_split
from models.runtime import Runtime
from models.training import Schedule, fit


def train_soft_tissue(
    network: SoftTissueNet, data: Path, cache: Path, schedule: Schedule, runtime: Runtime, folder: Path
) -> None:
    training, validation = (_mosaics(data, cache, split) for split in (Split.TRAIN, Split.VALIDATION))
    network.backbone.start_from_imagenet()
    # The head learns first, as the errors of a random one would undo what the backbone knows.
    network.backbone.requires_grad_(False)
    first = replace(schedule, steps=max(1, schedule.steps // 16), batch_size=1, learning_rate=2e-3)
    fit(network, mosaic_loss, lambda _: training, validation, first, runtime, folder / "head")
    _tune(network, training, validation, schedule, runtime, folder / "whole")


def retrain_soft_tissue(
    network: SoftTissueNet, data: Path, cache: Path, schedule: Schedule, runtime: Runtime, folder: Path
) -> None:
    """Go on training a network that has learned, with the normal tissue that it takes for masses."""
    training, validation = (_mosaics(data, cache, split) for split in (Split.TRAIN, Split.VALIDATION))
    training.mistakes = find_mistakes(network, training.all, runtime, folder)
    before = copy.deepcopy(network).to(runtime.device).state_dict()
    _tune(network, training, validation, replace(schedule, seed=schedule.seed + 1), runtime, folder / "again")
    # Weights halfway between the two networks do better on screening exams than either network does.
    for name, tuned in network.state_dict().items():
        if tuned.is_floating_point():
            tuned.lerp_(before[name], 0.5)


def _tune(
    network: SoftTissueNet, training: Mosaics, validation: Mosaics, schedule: Schedule, runtime: Runtime, folder: Path
) -> None:
    # The first stage finds edges and spots, which need no teaching, and it costs the most to train.
    network.backbone.requires_grad_(False)
    network.backbone.stages[1:].requires_grad_(True)
    schedule = replace(schedule, seed=schedule.seed + 1, batch_size=1, round_steps=150, learning_rate=1.2e-4)
    fit(network, mosaic_loss, lambda _: training, validation, schedule, runtime, folder)


def _mosaics(data: Path, cache: Path, split: Split) -> Mosaics:
    def outlined(name: str, make: Callable[[], Outlined]) -> Outlined:
        return Outlined(**load_file(cached(cache / "outlined", name, lambda: asdict(make()))))

    def of_examples(examples: list[Example]) -> list[Outlined]:
        return [outlined(each.name, partial(_of_example, each)) for each in track(of_split(examples, split), "Reading")]

    clinic = cesm.Cesm(data, cache)
    # The full-size copies are added because they alone show a cancer as sharply as a new exam will.
    malignant = of_examples(clinic.outlined() + clinic.outlined_native())
    normal = of_examples([each for each in clinic.native() if each.label == "normal"])
    benign: list[Outlined] = []
    if split == Split.TRAIN and cbis.is_in(data):
        for film in track(cbis.read_films(data), "Reading films"):
            (malignant if film.malignant else benign).append(outlined(film.path.name, partial(_of_film, film)))
    return Mosaics(malignant, benign, normal)


def _of_example(example: Example) -> Outlined:
    return Outlined.of(*example.arrays(), with_skin=True)


def _of_film(film: cbis.Film) -> Outlined:
    breast, masses = film.outlined()
    return Outlined.of(breast.image, breast.tissue, masses)
