"""The BAC test on a site's outlined images, and the paper's experiments that need training."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.progress import track

from mammography.arrays import Array
from mammography.images.views import STANDARD_VIEWS
from models.bac.model import BacModel
from models.bac.recipes import train_on
from models.cards import study_token
from models.datasets.examples import DatasetError, Split, shuffled
from models.datasets.masks import MaskedStudy, masked_examples, masked_studies, patient_of
from models.evaluation import bac_analyses as analyses
from models.evaluation.bac_scores import SWEEP, StudyScore, score_studies
from models.evaluation.report import Section
from models.preparation.view import View
from models.training.run import Run

FOLDS = 3


def _section(title: str, about: str, scores: Sequence[StudyScore]) -> Section:
    section = Section(title, about)
    for analysis in (analyses.detection, analyses.bac_free, analyses.mass, analyses.agreement, analyses.worst_errors):
        analysis(section, scores)
    return section


def evaluate_site(model: BacModel, folder: Path, seen: Collection[str]) -> Section:
    studies = list(masked_studies(folder))
    known = {patient_of(study.header) for study in studies if study_token(study.header.study_instance_uid) in seen}
    unseen = [study for study in studies if patient_of(study.header) not in known]
    if not unseen:
        raise DatasetError(
            f"The model was trained or tuned on every patient in {folder}: there is nothing to test it on."
        )
    about = (
        f"{len(unseen)} studies; {len(studies) - len(unseen)} more are left out, as the model has seen their patients."
    )
    return _section("Outlined images", about, list(score_studies(model, track(unseen, "Studies"))))


def _train(run: Run, name: str, test: Collection[str], views: Collection[str] = STANDARD_VIEWS) -> BacModel:
    """Train on the patients who are not in `test`. A quarter of them validate."""
    examples = [
        each for each in masked_examples(run.data, run.cache)[0] if each.patient not in test and each.view in views
    ]
    validation = shuffled(each.patient for each in examples)[::4]
    examples = [
        replace(each, split=Split.VALIDATION if each.patient in validation else Split.TRAIN) for each in examples
    ]
    folder = train_on(
        replace(run, work=run.work / name, out=run.work / name / "model"), examples, name, experiment=True
    )
    return BacModel.load(folder, run.runtime)


def _folds(run: Run) -> list[tuple[list[str], list[MaskedStudy]]]:
    studies = list(masked_studies(run.data))
    patients = shuffled(patient_of(study.header) for study in studies)
    return [
        (fold, [each for each in studies if patient_of(each.header) in fold])
        for fold in (patients[start::FOLDS] for start in range(FOLDS))
    ]


def cross_validate(run: Run) -> Section:
    scores: list[StudyScore] = []
    for index, (patients, studies) in enumerate(_folds(run)):
        scores += score_studies(_train(run, f"fold-{index}", patients), studies)
    return _section("Cross-validation", f"{FOLDS} folds by patient, each trained for {run.steps} steps.", scores)


def across_views(run: Run) -> Section:
    section = Section(
        "Training on one view, testing on the other", f"A third of the patients test. {run.steps} steps each."
    )
    patients, studies = _folds(run)[0]
    for views in (("CC",), ("MLO",), STANDARD_VIEWS):
        name = "+".join(views)
        scored = [view for study in score_studies(_train(run, name, patients, views), studies) for view in study.views]
        for tested in STANDARD_VIEWS:
            rate, false, _ = np.nanmean(
                [each.sweep[SWEEP.index(0)] for each in scored if each.position[1] == tested], axis=0
            )
            section.figures[f"trained on {name}, tested on {tested}"] = {
                "true-positive rate": rate,
                "false area an image, mm²": false,
            }
    return section


@torch.inference_mode()
def feature_maps(model: BacModel, view: View) -> Section:
    section = Section(
        "Feature maps", "The first 16 channels after each stage's first convolution, where BAC is surest."
    )
    logits = model.logits(view.contrast)
    top, left = (max(0, int(at) - 128) for at in np.unravel_index(logits.argmax(), logits.shape))
    patch = np.pad(view.contrast, (0, 256))[top : top + 256, left : left + 256]
    outputs: dict[int, Array] = {}

    def keep(_layer: object, _inputs: object, output: torch.Tensor) -> None:
        outputs.setdefault(output.shape[-1], output[0, :16].float().cpu().numpy())

    # Folded batch norms are left behind as identities, so these are the outputs of the convolutions.
    hooks = [
        layer.register_forward_hook(keep) for layer in model.network.modules() if isinstance(layer, torch.nn.Identity)
    ]
    model.network(model.runtime.batch(np.ascontiguousarray(patch)))
    for hook in hooks:
        hook.remove()

    def grey(values: Array) -> Array:
        return cv2.resize(
            cv2.normalize(values, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U), (128, 128), interpolation=cv2.INTER_NEAREST
        )

    section.show("The input", grey(patch))
    for size, channels in outputs.items():
        section.show(
            f"{size} x {size}", np.block([[grey(each) for each in channels[row : row + 4]] for row in range(0, 16, 4)])
        )
    return section
