"""Train a BAC network on patches of real tissue with simulated findings."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from numpy.random import Generator
from torch import nn

from mammography.arrays import Array
from models.bac.losses import patch_loss, segmentation_loss
from models.bac.model import logits_of
from models.bac.networks import PatchNet
from models.datasets.examples import Example
from models.datasets.mining import mine
from models.datasets.scenes import Scenes
from models.runtime import Runtime
from models.training import Sampler, Schedule, fit


def _sample(scenes: Scenes, rng: Generator) -> Sequence[Array]:
    contrast, truth = scenes.draw(rng, arteries=0.53, suspicious=0.22, benign=0.25)
    return contrast, truth.bac, truth.suspicious


def train_network(
    network: nn.Module,
    training: Sequence[Example],
    validation: Sequence[Example],
    schedule: Schedule,
    runtime: Runtime,
    folder: Path,
) -> None:
    def with_hard_negatives(rng: Generator) -> Sampler:
        hard = mine(partial(logits_of, runtime.freeze(network), runtime), training, rng)
        return partial(_sample, Scenes(training, hard))

    held_out = partial(_sample, Scenes(validation))
    if isinstance(network, PatchNet):  # the paper mines nothing
        fit(network, patch_loss, lambda _: partial(_sample, Scenes(training)), held_out, schedule, runtime, folder)
    else:
        fit(network, segmentation_loss, with_hard_negatives, held_out, schedule, runtime, folder)
