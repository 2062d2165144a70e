"""Teach the calcification network, with simulated calcifications in the open images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from numpy.random import Generator

from mammography.arrays import Array, Image
from models.birads.detectors import CalcificationNet
from models.birads.losses import calcification_loss
from models.datasets import procedural
from models.datasets.cesm import NOT_SUSPICIOUS, Cesm
from models.datasets.examples import Split, of_split
from models.datasets.mining import mine
from models.datasets.scenes import Scenes
from models.runtime import Runtime, checked
from models.training import Sampler, Schedule, fit

STEPS = 3  # for each step of the soft-tissue network


def _sample(scenes: Scenes, arteries: float, rng: Generator) -> Sequence[Array]:
    contrast, truth = scenes.draw(rng, arteries=arteries, suspicious=0.4, benign=0.35)
    return contrast, truth.suspicious, truth.benign | truth.bac


def train_calcifications(
    network: CalcificationNet, data: Cesm, schedule: Schedule, runtime: Runtime, folder: Path
) -> None:
    negatives = [example for example in data.native() if example.label in NOT_SUSPICIOUS]
    training = of_split(negatives, Split.TRAIN) + procedural.backgrounds(6, data.cache)
    validation = of_split(negatives, Split.VALIDATION)
    first = replace(schedule, steps=STEPS * schedule.steps, round_steps=2 * schedule.round_steps)
    # The second stage is short and gentle, with more of the arteries that still raise the score after the first.
    second = replace(
        first, steps=max(1, first.steps // 5), seed=first.seed + 100, learning_rate=first.learning_rate / 4
    )

    def with_hard_negatives(arteries: float, rng: Generator) -> Sampler:
        frozen = runtime.freeze(network)

        @torch.inference_mode()
        def suspicion(contrast: Image) -> Array:
            return checked(frozen(runtime.batch(contrast)))[0, 0]

        return partial(_sample, Scenes(training, mine(suspicion, training, rng)), arteries)

    for stage, arteries, plan in (("", 0.15, first), ("-benign", 0.6, second)):
        samplers = partial(with_hard_negatives, arteries), partial(_sample, Scenes(validation), arteries)
        fit(network, calcification_loss, *samplers, plan, runtime, folder.with_name(folder.name + stage))
