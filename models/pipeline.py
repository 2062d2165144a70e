"""A study's files in, its findings out. Serving, `analyse` and evaluation all come through here."""

import logging
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from mammography.bands import Bands
from mammography.calibration import Calibration
from mammography.errors import UnusableImageError
from mammography.findings import Analysis, BreastFinding, Findings, ImageFinding, Model, Picture, TaskName
from mammography.images.header import Header
from mammography.images.selection import Candidate, Position, candidates, why_passed_over
from mammography.images.views import SIDES
from mammography.stopwatch import Stopwatch
from mammography.thresholds import DeviceThreshold
from models.bac.model import BacModel
from models.bac.task import BacTask
from models.birads.model import BiradsModel
from models.birads.task import BiradsTask
from models.density.model import DensityModel
from models.density.task import DensityTask
from models.preparation.breast import PIXEL_MM, Breast
from models.preparation.files import prepare
from models.runtime import Runtime, is_machine_fault, release_gpu_memory
from models.task import Study, Task

SIDE_BY_SIDE_PIXELS = 30_000_000  # Four larger views at once would take several gigabytes.

log = logging.getLogger("mammonode")


def views_at_once(runtime: Runtime) -> int:
    """A view takes one core. A GPU is kept busy only if the views of several studies are being prepared for it."""
    return min(16 if runtime.device.type == "cuda" else 4, len(os.sched_getaffinity(0)))


@dataclass
class _Progress:
    """What the threads have made of one study so far."""

    files: Mapping[Header, Path]
    watch: Stopwatch
    images: dict[str, ImageFinding]
    errors: dict[TaskName, Exception] = field(default_factory=dict)

    @contextmanager
    def failing_alone(self, task: TaskName) -> Iterator[None]:
        """Keep a task's own error from the other tasks. A fault of the machine stops all, to be tried again."""
        try:
            yield
        except Exception as error:
            if is_machine_fault(error):
                raise
            log.exception("Study %s: the %s task raised an error", next(iter(self.files)).study_instance_uid, task)
            self.errors[task] = error


@dataclass(frozen=True)
class _ReadView:
    header: Header
    picture: Picture
    readings: Mapping[TaskName, Any]


@dataclass(frozen=True)
class Pipeline:
    tasks: Sequence[Task[Any]]
    runtime: Runtime
    _taking_turns: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def load(
        cls,
        runtime: Runtime,
        bac: Path | None = None,
        birads: Path | BiradsModel | None = None,
        calibrations: Sequence[Calibration] = (),
        bands: Bands | None = None,
        thresholds: Sequence[DeviceThreshold] = (),
        density: Path | None = None,
    ) -> "Pipeline":
        """Load every task, with the shipped model where no other is named."""
        density_model = DensityModel.load(density)
        density_model.network.backbone.to(runtime.device)
        tasks: list[Task[Any]] = [
            BacTask(BacModel.load(bac, runtime), calibrations, bands),
            BiradsTask(birads if isinstance(birads, BiradsModel) else BiradsModel.load(birads, runtime), thresholds),
            DensityTask(density_model),
        ]
        return cls(tasks, runtime)

    @property
    def models(self) -> list[Model]:
        return [task.identity for task in self.tasks]

    @property
    def studies_at_once(self) -> int:
        """With a GPU there is one for every four cores, and one more, whose reports are being built."""
        return math.ceil(views_at_once(self.runtime) / 4) + 1 if self.runtime.device.type == "cuda" else 1

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(views_at_once(self.runtime))

    def task(self, name: TaskName) -> Any:
        return next(task for task in self.tasks if task.identity.task == name)

    def analyse(
        self, files: Mapping[Header, Path], *, with_saliency: bool = False, watch: Stopwatch | None = None
    ) -> Analysis:
        """A task that raises is named in `failed_tasks`. If every task does, there is no result, and this raises."""
        headers = list(files)
        unused = (ImageFinding.unused(each, each.reason or "", failed=each.defective) for each in headers)
        progress = _Progress(files, watch or Stopwatch(), {image.sop_instance_uid: image for image in unused})
        views = self._read_views(candidates(headers), progress)
        findings = Findings(
            study_instance_uid=headers[0].study_instance_uid, images=list(progress.images.values()), models=self.models
        )
        if not views:
            has_mammogram = any(each.mammogram for each in headers)
            failure = "no view could be analysed" if has_mammogram else "the study has no mammogram"
            return Analysis(findings).with_findings(failure=failure)

        pictures = {view.header.sop_instance_uid: view.picture for view in views.values()}
        analysis = Analysis(findings, pictures=pictures).with_findings(
            breasts={side: BreastFinding() for side in SIDES if any(each.laterality == side for each in headers)}
        )
        study = Study(headers, {position: view.header for position, view in views.items()}, with_saliency)
        for task, name in self._working(progress):
            with progress.failing_alone(name):
                analysis = task.conclude({at: view.readings[name] for at, view in views.items()}, study, analysis)
        if len(progress.errors) == len(self.tasks):
            raise next(iter(progress.errors.values()))
        # An error's message could quote a header, so only its kind is kept.
        reasons = {name: f"an internal error ({type(error).__name__})" for name, error in progress.errors.items()}
        return analysis.with_findings(failed_tasks=reasons)

    def _working(self, progress: _Progress) -> list[tuple[Task[Any], TaskName]]:
        return [(task, name) for task in self.tasks if (name := task.identity.task) not in progress.errors]

    def _read_views(
        self, ranked: Mapping[Position, Sequence[Candidate]], progress: _Progress
    ) -> dict[Position, _ReadView]:
        pixels = (math.prod(choice.image.shape) for choices in ranked.values() for choice in choices)
        found = None
        if max(pixels, default=0) <= SIDE_BY_SIDE_PIXELS:
            with suppress(torch.OutOfMemoryError):
                found = self._read_side_by_side(ranked, progress)
            if found is None:  # Smaller windows did not help, so the views take turns.
                release_gpu_memory()
        if found is None:
            with self._taking_turns:
                found = {position: self._read_first_usable(choices, progress) for position, choices in ranked.items()}
        return {position: view for position in ranked if (view := found[position])}

    def _read_side_by_side(
        self, ranked: Mapping[Position, Sequence[Candidate]], progress: _Progress
    ) -> dict[Position, _ReadView | None]:
        # The larger views go first, so that the threads end together.
        order = sorted(ranked, key=lambda position: position[1] != "MLO")
        futures = {
            position: self._pool.submit(self._read_first_usable, ranked[position], progress) for position in order
        }
        wait(futures.values())  # One view's error must not leave the others running.
        return {position: future.result() for position, future in futures.items()}

    def _read_first_usable(self, choices: Sequence[Candidate], progress: _Progress) -> _ReadView | None:
        """Read the first usable image of one view, and record what became of each candidate."""
        best, partner = None, None
        for choice in choices:
            header = choice.image
            if best:
                paired = "the raw image of a pair, which is listed under its processed image"
                reason = paired if header == partner else why_passed_over(header, best.header)
                finding = ImageFinding.unused(header, reason)
            else:
                try:
                    best, partner = self._read(choice, progress), choice.raw
                    finding = ImageFinding.of(header)
                except UnusableImageError as error:
                    finding = ImageFinding.unused(header, str(error), failed=True)
            progress.images[header.sop_instance_uid] = finding
        return best

    def _read(self, choice: Candidate, progress: _Progress) -> _ReadView:
        prepared, readings = prepare(choice, progress.files, progress.watch), {}
        for task, name in self._working(progress):
            with progress.failing_alone(name):
                readings[name] = task.read(prepared, progress.watch)
        return _ReadView(choice.image, _picture(prepared.view.breast), readings)


def _picture(breast: Breast) -> Picture:
    pixels = cv2.convertScaleAbs(cv2.max(breast.image, 0), alpha=255 / 1.1) * breast.tissue
    return Picture(pixels, np.zeros(pixels.shape, bool), PIXEL_MM)
