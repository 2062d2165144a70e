"""Train a BAC network, then set its thresholds on the validation patients."""

from collections.abc import Sequence
from pathlib import Path

from numpy.random import Generator
from torch import nn

from mammography.arrays import Array
from models.bac.losses import patch_loss, segmentation_loss
from models.bac.model import logits_of
from models.bac.networks import PatchNet
from models.contrast import fine_contrast
from models.datasets.examples import Example
from models.datasets.mining import mine
from models.datasets.scenes import Scenes
from models.runtime import Runtime
from models.training import Sampler, Schedule, fit

MINED_IMAGES = 30  # each round


def _sampler(scenes: Scenes) -> Sampler:
    def sample(rng: Generator) -> Sequence[Array]:
        contrast, truth = scenes.draw(rng, arteries=0.45, suspicious=0.22, benign=0.25)
        return contrast, truth.bac, truth.suspicious

    return sample


def train_network(
    network: nn.Module,
    training: Sequence[Example],
    validation: Sequence[Example],
    schedule: Schedule,
    runtime: Runtime,
    folder: Path,
) -> None:
    def with_hard_negatives(rng: Generator) -> Sampler:
        frozen = runtime.freeze(network)
        hard = mine(
            lambda image, tissue: logits_of(frozen, runtime, fine_contrast(image, tissue)), training, MINED_IMAGES, rng
        )
        return _sampler(Scenes(training, hard))

    if isinstance(network, PatchNet):  # the paper mines nothing
        fit(
            network,
            patch_loss,
            lambda _: _sampler(Scenes(training)),
            _sampler(Scenes(validation)),
            schedule,
            runtime,
            folder,
        )
    else:
        fit(network, segmentation_loss, with_hard_negatives, _sampler(Scenes(validation)), schedule, runtime, folder)
