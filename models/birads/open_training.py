"""Train the shipped BI-RADS network from the open data."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from rich.progress import track
from sklearn.model_selection import StratifiedGroupKFold

from mammography.arrays import Array
from mammography.images.views import SIDES
from models.birads.calcifications import train_calcifications
from models.birads.head import Case, SummarisedCase, fit_head, logits_of, summarise
from models.birads.model import BiradsSettings
from models.birads.networks import ARCHITECTURES
from models.birads.screennet import Head, ScreenNet, Summary
from models.birads.soft_tissue import retrain_soft_tissue, train_soft_tissue
from models.birads.tuning import NO_THRESHOLDS_YET, Promises, fit_calibration, set_thresholds
from models.cards import load_network, read_card, save_model
from models.datasets import cbis, cesm, rsna
from models.datasets.examples import Example, Split, of_split
from models.datasets.variants import view_of
from models.preparation.view import View
from models.training import Schedule
from models.training.run import Run

RECALLED_SHARE = 0.14  # of the breasts in the BI-RADS paper's screening archive
PROMISES = Promises(recalled=0.12)  # With the margin that so few women need, about 7% are recalled.
HEAD_STEPS = 150
FOLDS = 5
VENDORS = 3
# The screening exams are too coarse to show calcifications, so these add to the recall rate that is measured there.
RECALLED_FOR_CALCIFICATIONS = 0.01  # of normal and benign breasts at full size
RECALLED_FOR_SOFT_TISSUE = 0.03

_LIMITS = [
    "It finds a minority of screening cancers, far fewer than a radiologist. No recall is not a negative result.",
    "Its suspicious calcifications are simulated, and it has not been tested on full-size screening exams.",
    "A mass that is as white and as sharply edged as a coarse calcification can be missed, as simulated ones were.",
    "It sees one breast of one exam, and compares it with neither the other breast nor an earlier exam.",
    "It has not been shown to tell category 2 from 1.",
    "The clinic's negative images have no patient IDs, so a test woman's other breast may have been trained on.",
]

ScreeningBreast = dict[str, rsna.ScreeningImage]  # by view


def train_open(run: Run) -> None:
    network, folder, schedule = ScreenNet(), run.folder("birads"), Schedule(run.steps, run.seed)
    clinic = cesm.Cesm(run.data, run.cache)
    start = load_network(run.start, read_card(run.start, "birads"), ARCHITECTURES) if run.start else None
    if start:
        network.calcifications = start.calcifications
    else:
        train_calcifications(network.calcifications, clinic, schedule, run.runtime, folder / "calcifications")
    if isinstance(start, ScreenNet):
        network.soft_tissue = start.soft_tissue
        retrain_soft_tissue(network.soft_tissue, run.data, run.cache, schedule, run.runtime, folder / "soft-tissue")
    else:
        train_soft_tissue(network.soft_tissue, run.data, run.cache, schedule, run.runtime, folder / "soft-tissue")
    network.cpu().eval()

    negatives = [each for each in of_split(clinic.native(), Split.VALIDATION) if each.label in cesm.NOT_SUSPICIOUS]
    cases = [
        Case(f"{each.name} {vendor}", "", False, partial(_clinic_view, each, vendor))
        for each in negatives
        for vendor in range(VENDORS + 1)
    ]
    full_size = summarise(network, cases, run.runtime, folder / "summaries")
    credits, data = [cesm.CREDIT], f"{len(of_split(clinic.outlined(), Split.TRAIN))} outlined clinic images"
    if cbis.is_in(run.data):
        credits.append(cbis.CREDIT)
        data += f" and {len(cbis.read_films(run.data))} films with boxed masses"
    data += (
        " taught the soft-tissue network, which starts from ImageNet ConvNeXt-tiny "
        "(timm/convnext_tiny.fb_in22k_ft_in1k, Apache 2.0). The calcification network learned from simulated "
        "calcifications in the clinic's images."
    )
    if rsna.is_in(run.data):
        breasts = _screening_breasts(run)
        screening = summarise(
            network, [_case(name, each) for name, each in breasts.items()], run.runtime, folder / "summaries"
        )
        settings = _fit_to_screening(network.fusion, screening, breasts, full_size, run.seed)
        credits.append(rsna.CREDIT)
        data += f" The head and the thresholds are from {len(screening)} breasts of real screening exams."
        limit = f"The probabilities assume that {RECALLED_SHARE:.0%} of breasts need a recall."
    else:
        _scale_calcifications([network.fusion], _soft_tissue_logits(network.fusion, full_size), full_size)
        settings, limit = BiradsSettings(), NO_THRESHOLDS_YET
    card = run.card("birads", settings.model_dump(exclude_none=True), data, ". ".join(credits), [*_LIMITS, limit])
    save_model(run.out, network, card)


def _clinic_view(example: Example, vendor: int, _: str) -> View:
    return view_of(example, vendor=vendor)


def _screening_breasts(run: Run) -> dict[str, ScreeningBreast]:
    breasts: dict[str, ScreeningBreast] = defaultdict(dict)
    for image in rsna.read_screening(run.data):
        if image.split != Split.TEST:
            breasts[f"{image.patient} {image.side}"][image.view] = image
    return breasts


def _case(name: str, breast: ScreeningBreast) -> Case:
    image = breast["CC"]
    return Case(name, image.machine, image.outcome == "cancer", lambda view: View.of(breast[view].breast()))


def _fit_to_screening(
    head: Head,
    cases: Sequence[SummarisedCase],
    breasts: dict[str, ScreeningBreast],
    full_size: Sequence[SummarisedCase],
    seed: int,
) -> BiradsSettings:
    """Fit the head, and set the thresholds on scores from heads that did not see the woman."""
    images = [breasts[each.case.name]["CC"] for each in cases]
    outcomes, patients = np.array([each.outcome for each in images]), np.array([each.patient for each in images])
    splits = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=seed).split(outcomes, outcomes, patients)
    folds = []
    for learned, held_out in track(list(splits), "Cross-validating"):
        own = copy.deepcopy(head)
        fit_head(own, [cases[index] for index in learned], HEAD_STEPS, seed)
        folds.append((own, held_out))
    fit_head(head, cases, HEAD_STEPS, seed)

    soft_tissue, logits = np.zeros(len(cases)), np.zeros(len(cases))
    for own, held_out in folds:
        soft_tissue[held_out] = _soft_tissue_logits(own, [cases[index] for index in held_out])
    normal = outcomes == "normal"
    _scale_calcifications([head, *(own for own, _ in folds)], soft_tissue[normal], full_size)
    for own, held_out in folds:
        logits[held_out] = logits_of(own, [cases[index] for index in held_out])

    women = (logits[normal & (patients == patient)] for patient in np.unique(patients))
    weights = np.where(normal, (1 - RECALLED_SHARE) / normal.sum(), RECALLED_SHARE / (~normal).sum())
    return set_thresholds(
        fit_calibration(logits, ~normal, weights),
        normal_women=np.array([each.max() for each in women if len(each) == len(SIDES)]),
        positives=logits[outcomes == "cancer"],
        promises=PROMISES,
    )


def _soft_tissue_logits(head: Head, cases: Sequence[SummarisedCase]) -> Array:
    return np.array([head.soft_tissue(*map(Summary.of, each.views())).item() for each in cases])


def _scale_calcifications(heads: Sequence[Head], soft_tissue: Array, full_size: Sequence[SummarisedCase]) -> None:
    """Put suspicious calcifications on the scale of soft tissue, by the highest scores of each among negatives."""
    peaks = [heads[0].calcifications(*Summary.of(each.views()).calcifications)[0].item() for each in full_size]
    shift = np.quantile(soft_tissue, 1 - RECALLED_FOR_SOFT_TISSUE) - np.quantile(peaks, 1 - RECALLED_FOR_CALCIFICATIONS)
    for head in heads:
        head.calcification_offsets[0] += float(shift)
