"""`train density`: on the open data, or on a site's archive."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from mammography.arrays import Array
from mammography.images.header import read_header
from models.cards import save_model, write_seen
from models.datasets import cbis, cesm, rsna
from models.datasets.archive import Archive, LabelledExam
from models.datasets.cache import cached
from models.datasets.examples import DatasetError, Example, Split
from models.density import measures
from models.density.model import CATEGORIES, DensityModel, DensitySettings
from models.density.network import FEATURES, DensityNet
from models.preparation.breast import Breast
from models.preparation.coarse import Coarse
from models.preparation.view import read_breast
from models.runtime.threads import side_by_side
from models.training.run import Run

LEAST_WOMEN, LEAST_OF_A_CATEGORY = 100, 5
RIDGE = 500.0
MEASURES_WEIGHT = 6.0  # Our few measures are held back less than the many ImageNet features.
OTHER_SOURCES_WEIGHT = 0.3
FOLDS = 8


@dataclass(frozen=True, slots=True)
class LabelledView:
    name: str
    patient: str
    view: str
    density: str
    read: Callable[[], Breast]


@dataclass(frozen=True)
class Source:
    about: str
    credit: str
    views: Sequence[LabelledView]


@dataclass(frozen=True)
class Rows:
    """One for each view."""

    features: Array
    labels: Array
    patients: Array


def train_density(run: Run) -> None:
    """The first source sets the categories. Any others only help to weigh the features."""
    network, studies = DensityNet(), []
    if run.labels:
        exams = [each for each in Archive.read(run.data, run.labels).exams if each.split != Split.TEST]
        sources, studies = [_archive(exams)], [exam.study for exam in exams]
    elif not (sources := _open_sources(run)):
        raise DatasetError("Name a table that has a density column with --labels.")
    _check_sample(sources[0].views)
    if run.start:
        network.backbone = DensityModel.load(run.start).network.backbone
    else:
        network.backbone.start_from_imagenet()
    rows = [_rows(network, source.views, run.cache / "density") for source in sources]
    settings = fit_density(network, rows[0], rows[1:])

    data = "; ".join(f"{len(each.views)} views from {each.about}" for each in sources)
    data += ". Its texture features are ImageNet ConvNeXt-tiny's (timm/convnext_tiny.fb_in22k_ft_in1k, Apache 2.0)."
    limits = [
        "It gives the woman's mean density, and not that of her denser breast.",
        f"Its categories were set on {sources[0].about}. Readers and machines differ, so check it on your own exams.",
    ]
    credit = ". ".join(each.credit for each in sources)
    # A regression is fitted in one step.
    save_model(run.out, network, replace(run, steps=1).card("density", settings.model_dump(), data, credit, limits))
    if studies:
        write_seen(run.out, studies, None)


def _archive(exams: Sequence[LabelledExam]) -> Source:
    views = [
        LabelledView(path, exam.patient, name, exam.label.density, partial(_breast_in, path))
        for exam in exams
        for (_, name), path in exam.chosen.items()
        if exam.label.density
    ]
    return Source("a site's archive", "", views)


def _breast_in(path: str) -> Breast:
    return read_breast(Path(path), read_header(Path(path)))


def _open_sources(run: Run) -> list[Source]:
    def labelled(images: Iterable[rsna.ScreeningImage | cbis.Film]) -> list[LabelledView]:
        return [LabelledView(each.path.name, each.patient, each.view, each.density, each.breast) for each in images]

    sources = []
    if rsna.is_in(run.data):
        images = (each for each in rsna.read_screening(run.data) if each.split != Split.TEST and not each.implant)
        views = labelled(each for each in images if each.density)
        sources.append(Source("one site's real screening exams", rsna.CREDIT, views))
    if cbis.is_in(run.data):  # A woman's other films add little to one of them.
        films = {each.patient: each for each in cbis.read_films(run.data)}
        sources.append(Source("scanned films", cbis.CREDIT, labelled(films.values())))
    if sources and cesm.is_in(run.data):
        views = [
            LabelledView(each.name, each.patient, each.view, density, partial(_breast_of, each))
            for each, density in cesm.Cesm(run.data, run.cache).with_density()
        ]
        sources.append(Source("a diagnostic clinic", cesm.CREDIT, views))
    return sources


def _breast_of(example: Example) -> Breast:
    return example.prepare()[0]


def _check_sample(views: Sequence[LabelledView]) -> None:
    counts = Counter({each.patient: each.density for each in views}.values())
    if counts.total() < LEAST_WOMEN or min(counts[each] for each in CATEGORIES) < LEAST_OF_A_CATEGORY:
        raise DatasetError(
            f"Density needs {LEAST_WOMEN} women, with {LEAST_OF_A_CATEGORY} of each category. There are "
            f"{', '.join(f'{counts[each]} of {each}' for each in CATEGORIES)}."
        )


def _rows(network: DensityNet, views: Sequence[LabelledView], cache: Path) -> Rows:
    def features(view: LabelledView) -> dict[str, Array]:
        breast = view.read()
        return {"features": network.features(Coarse.of(breast.image, breast.tissue), view.view)}

    def row(view: LabelledView) -> tuple[Array, int, str]:
        file = cached(cache, view.name, partial(features, view))
        return load_file(file)["features"], CATEGORIES.index(view.density), view.patient

    return Rows(*map(np.array, zip(*side_by_side(row, views), strict=True)))


def fit_density(network: DensityNet, main: Rows, others: Sequence[Rows] = ()) -> DensitySettings:
    # The categories are fitted to scores of women that the weights did not see, as new women's will be.
    scores = np.zeros(len(main.labels))
    for learned, held_out in GroupKFold(FOLDS).split(main.labels, groups=main.patients):
        _fit_score(network, main.features[learned], main.labels[learned], others)
        scores[held_out] = network.score(main.features[held_out])
    _fit_score(network, main.features, main.labels, others)
    women = defaultdict(list)
    for index, patient in enumerate(main.patients):
        women[patient].append(index)
    means, labels = zip(*((scores[own].mean(), main.labels[own[0]]) for own in women.values()), strict=True)
    slope, *starts = _fit_categories(np.array(means), np.array(labels))
    values = {
        "slope": slope,
        **dict(zip(("b_from", "c_from", "d_from"), starts, strict=True)),
        "most_disagreement": 1.5 * np.quantile([scores[own].std() for own in women.values()], 0.98) + 0.05,
        "most_strangeness": 1.5 * np.quantile(network.strangeness(main.features), 0.99),
    }
    return DensitySettings(**{name: round(float(value), 4) for name, value in values.items()})


def _fit_score(network: DensityNet, features: Array, labels: Array, others: Sequence[Rows]) -> None:
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-6
    # Each source is centred on its own, so that the look of its machine and the habits of its readers do not count.
    sources = [(features, labels, 1.0), *((each.features, each.labels, OTHER_SOURCES_WEIGHT) for each in others)]
    emphasis = np.where(np.arange(FEATURES) < measures.COUNT, MEASURES_WEIGHT, 1)
    fit = Ridge(RIDGE, fit_intercept=False).fit(
        np.concatenate([(rows - rows.mean(axis=0)) / spread * emphasis for rows, _, _ in sources]),
        np.concatenate([own - own.mean() for _, own, _ in sources]),
        sample_weight=np.concatenate([np.full(len(own), weight) for _, own, weight in sources]),
    )
    network.mean, network.spread, network.weights, network.intercept = (
        torch.tensor(each, dtype=torch.float32) for each in (mean, spread, fit.coef_ * emphasis, labels.mean())
    )


def _fit_categories(scores: Array, labels: Array) -> Array:
    """Return the slope of the ordinal regression, and the scores at which b, c and d start."""

    def surprise(values: Array) -> float:
        starts = np.array([-np.inf, *np.sort(values[1:]), np.inf])
        likelihood = expit(values[0] * (scores - starts[labels])) - expit(values[0] * (scores - starts[labels + 1]))
        return float(-np.log(likelihood + 1e-12).sum())

    values = minimize(surprise, [3, 0.5, 1.5, 2.5], bounds=[(0.01, 30), *[(-10, 10)] * 3]).x
    return np.array([values[0], *np.sort(values[1:])])
