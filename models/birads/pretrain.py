"""Teach the shipped architecture's detectors where findings are, from the open images and the simulator."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from numpy.random import Generator

from mammography.arrays import Array, Image
from models.birads.detectors import CalcificationNet, MassNet
from models.birads.losses import calcification_loss, mass_loss
from models.birads.mass_samples import Coarse, Crops
from models.birads.networks import FindingNet
from models.datasets import procedural
from models.datasets.cesm import NOT_SUSPICIOUS, Cesm
from models.datasets.examples import Example, Split, of_split
from models.datasets.mining import mine
from models.datasets.scenes import Scenes
from models.runtime import Runtime, checked
from models.training import Sampler, Schedule, fit

CALCIFICATION_STEPS = 3  # for each step of a mass network, which costs about as much


def train_detectors(network: FindingNet, data: Cesm, schedule: Schedule, runtime: Runtime, folder: Path) -> None:
    negatives = [example for example in data.native() if example.label in NOT_SUSPICIOUS]
    training, validation = of_split(negatives, Split.TRAIN), of_split(negatives, Split.VALIDATION)
    longer = replace(schedule, steps=CALCIFICATION_STEPS * schedule.steps, round_steps=2 * schedule.round_steps)
    backgrounds = training + procedural.backgrounds(6, data.cache)
    _train_calcifications(network.calcifications, backgrounds, validation, longer, runtime, folder / "calcifications")

    # The full-size copies count twice: they alone show a cancer as sharply as a new exam will.
    positives = data.outlined() + 2 * data.outlined_native()
    coarse = {
        split: [[Coarse.of(example) for example in of_split(examples, split)] for examples in (negatives, positives)]
        for split in (Split.TRAIN, Split.VALIDATION)
    }
    made_up = [Coarse.of(example) for example in procedural.backgrounds(12, data.cache)]
    for index, (name, masses) in enumerate(network.masses.items()):
        assert isinstance(masses, MassNet)
        masses.start_from_imagenet()
        own = replace(schedule, seed=schedule.seed + index + 1, learning_rate=6e-4)
        (normal, outlined), held_out = coarse.values()
        for stage, lookalikes, more, plan in (("", 0.0, [], own), ("-benign", 0.5, made_up, _second_stage(own))):
            samplers = (
                _always(Crops(normal + more, outlined, name, lookalikes)),
                Crops(held_out[0], held_out[1], name, lookalikes),
            )
            fit(masses, mass_loss, *samplers, plan, runtime, folder / f"masses-{name}{stage}")


def _second_stage(schedule: Schedule) -> Schedule:
    """Short and gentle, with the benign things that still raise the score after the first stage."""
    return replace(
        schedule, steps=max(1, schedule.steps // 5), seed=schedule.seed + 100, learning_rate=schedule.learning_rate / 4
    )


def _always(sampler: Sampler) -> Callable[[Generator], Sampler]:
    return lambda _: sampler


def _sampler(scenes: Scenes, arteries: float) -> Sampler:
    def sample(rng: Generator) -> Sequence[Array]:
        contrast, truth = scenes.draw(rng, arteries=arteries, suspicious=0.4, benign=0.35)
        return contrast, truth.suspicious, truth.benign | truth.bac

    return sample


def _train_calcifications(
    network: CalcificationNet,
    training: Sequence[Example],
    validation: Sequence[Example],
    schedule: Schedule,
    runtime: Runtime,
    folder: Path,
) -> None:
    def with_hard_negatives(arteries: float, rng: Generator) -> Sampler:
        frozen = runtime.freeze(network)

        @torch.inference_mode()
        def suspicion(contrast: Image) -> Array:
            return checked(frozen(runtime.batch(contrast)))[0, 0]

        return _sampler(Scenes(training, mine(suspicion, training, rng)), arteries)

    for stage, arteries, plan in (("", 0.15, schedule), ("-benign", 0.6, _second_stage(schedule))):
        samplers = partial(with_hard_negatives, arteries), _sampler(Scenes(validation), arteries)
        fit(network, calcification_loss, *samplers, plan, runtime, folder.with_name(folder.name + stage))
