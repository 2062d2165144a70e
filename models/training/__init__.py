"""The training loop of every network: seeded, in rounds, and resumable after any round."""

import csv
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.random import Generator
from rich.progress import MofNCompleteColumn, Progress
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from mammography.arrays import Array
from models.runtime import Runtime

# It draws one example: the network's inputs, then its targets. With a GPU it runs in other processes, which cannot use
# CUDA and from Python 3.14 get it pickled. So it must be no closure, and must hold no network.
Sampler = Callable[[Generator], Sequence[Array]]
Loss = Callable[[nn.Module, Sequence[Tensor]], Tensor]

VALIDATION_BATCHES = 12
_VALIDATION_STREAM = 102


@dataclass(frozen=True)
class Schedule:
    steps: int
    seed: int = 0
    batch_size: int = 8
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    round_steps: int = 400

    def rate_at(self, step: int) -> float:
        warm_up = min(1.0, (step + 1) / min(200, 1 + self.steps // 10))
        return self.learning_rate * warm_up * (0.505 + 0.495 * math.cos(math.pi * step / self.steps))


class _Batches(Dataset[list[Tensor]]):
    """Each batch depends on the seed and its step alone, whichever process makes it."""

    def __init__(self, sampler: Sampler, stream: Sequence[int], size: int) -> None:
        self.sampler, self.stream, self.size = sampler, stream, size

    def __getitem__(self, step: int) -> list[Tensor]:
        rng = np.random.default_rng([*self.stream, step])
        examples = [self.sampler(rng) for _ in range(self.size)]
        return [torch.from_numpy(np.stack(part).astype(np.float32))[:, None] for part in zip(*examples, strict=True)]


def fit(
    network: nn.Module,
    loss: Loss,
    sampler_for_round: Callable[[Generator], Sampler],
    validation: Sampler,
    schedule: Schedule,
    runtime: Runtime,
    folder: Path,
) -> None:
    """`sampler_for_round` may look at the network as it then is, to mine its mistakes."""
    folder.mkdir(parents=True, exist_ok=True)
    network.to(runtime.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=schedule.weight_decay, fused=True)
    checkpoint = folder / "checkpoint.safetensors"
    curve = _resume(checkpoint, network, optimiser) if checkpoint.exists() else []
    done = int(curve[-1][0]) if curve else 0
    held_out = _Batches(validation, [_VALIDATION_STREAM], schedule.batch_size)
    # float16 would need loss scaling; the cards that lack bfloat16 train in float32.
    mixed = runtime.dtype == torch.bfloat16
    # On a CPU the network needs every core, so the batches are made in this process.
    loaders = min(12, len(os.sched_getaffinity(0)) - 1) if runtime.device.type == "cuda" else 0

    def loss_on(batch: list[Tensor]) -> Tensor:
        with torch.autocast(runtime.device.type, torch.bfloat16, enabled=mixed):
            return loss(network, [part.to(runtime.device) for part in batch])

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress:
        bar = progress.add_task(folder.name, total=schedule.steps, completed=done)
        for start in range(done, schedule.steps, schedule.round_steps):
            steps = range(start, min(start + schedule.round_steps, schedule.steps))
            sampler = sampler_for_round(np.random.default_rng([schedule.seed, 0, start]))
            batches = _Batches(sampler, [schedule.seed, 1], schedule.batch_size)
            torch.manual_seed(schedule.seed + start)
            network.train()
            total = 0.0
            for step, batch in zip(steps, DataLoader(batches, None, sampler=steps, num_workers=loaders), strict=True):
                optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
                optimiser.zero_grad()
                value = loss_on(batch)
                value.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 2.0, error_if_nonfinite=True)
                optimiser.step()
                total += value.item()
                progress.advance(bar)
            network.eval()
            with torch.no_grad():
                unseen = np.mean(
                    [loss_on(held_out[index]).item() for index in range(min(VALIDATION_BATCHES, len(steps)))]
                )
            curve.append([steps.stop, total / len(steps), float(unseen)])
            progress.print(f"{folder.name}: step {steps.stop}, loss {curve[-1][1]:.4f}, validation {unseen:.4f}")
            _save(checkpoint, network, optimiser, curve)
            _plot(folder, curve)
    network.eval()


def _save(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, curve: list[list[float]]) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
    tensors["curve"] = torch.tensor(curve, dtype=torch.float64)
    save_file({name: value.contiguous() for name, value in tensors.items()}, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def _resume(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> list[list[float]]:
    tensors = load_file(path)
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    state: dict[int, dict[str, Tensor]] = {}
    parameters = list(network.parameters())
    for key, value in tensors.items():
        if key.startswith("optimiser/"):
            _, index, name = key.split("/")
            # The fused step needs each moment laid out in memory as its parameter is.
            like = torch.empty_like(parameters[int(index)]) if value.dim() else torch.empty(())
            state.setdefault(int(index), {})[name] = like.copy_(value)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return tensors["curve"].tolist()


def _plot(folder: Path, curve: list[list[float]]) -> None:
    with (folder / "curve.csv").open("w", newline="") as lines:
        csv.writer(lines).writerows([("step", "training_loss", "validation_loss"), *curve])
    steps, training, validation = zip(*curve, strict=True)
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Step", ylabel="Loss", yscale="log")
    axes.plot(steps, training, label="Training")
    axes.plot(steps, validation, label="Validation")
    axes.legend()
    figure.savefig(folder / "curve.png")
