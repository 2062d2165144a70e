"""Each command imports what it needs, so that `--help` and `simulate` do not wait for torch."""

import csv
import importlib.util
import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import rich
import typer
import yaml
from rich.progress import track

from mammography.errors import UnreadableObjectError, UnusableImageError
from mammography.images.header import Kind
from models.datasets import cesm, rsna
from models.datasets.examples import Split
from models.runtime.memory import tune_memory

app = typer.Typer(
    help="Simulate exams, and train, evaluate and recalibrate the models.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Task(StrEnum):
    BAC = "bac"
    BIRADS = "birads"
    DENSITY = "density"


ARCHITECTURES = {
    Task.BAC: ("vesselnet", "paper"),
    Task.BIRADS: ("screennet", "findingnet", "paper"),
    Task.DENSITY: ("densitynet",),
}
OPEN_STEPS = {Task.BAC: 24_000, Task.BIRADS: 2_400, Task.DENSITY: 1}
SITE_STEPS = 4_000
_ONE_SOURCE = "Name either a folder of images with --data, or a node's results with --results."

Tasks = Annotated[Task | None, typer.Argument(help="If left out, those that the data allows.")]
_DATA = typer.Option(exists=True, file_okay=False, help="The folder that holds cdd-cesm, or a folder of DICOM studies.")
Data = Annotated[Path, _DATA]
OptionalData = Annotated[Path | None, _DATA]
Results = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="In the place of --data: the file that `python -m node results` wrote. Its verdicts are the labels, "
        "unless --labels names others.",
    ),
]
Labels = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="BI-RADS and density: a CSV or .xlsx table of assessments."),
]
Source = Annotated[
    str | None,
    typer.Option(help="A model's folder or, for BI-RADS, FILE.py:CLASS or MODULE:CLASS. The shipped one by default."),
]
Work = Annotated[Path, typer.Option(file_okay=False, help="For checkpoints, curves and prepared images.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Chance = Annotated[float, typer.Option(min=0, max=1, help="The chance that a study has it.")]


@contextmanager
def _explained(*others: type[Exception]) -> Iterator[None]:
    expected: tuple[type[Exception], ...] = (ValueError, OSError, UnreadableObjectError, UnusableImageError, *others)
    try:
        yield
    except expected as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None


def _tasks(task: Task | None, data: Path, labels: Path | None) -> list[Task]:
    if task:
        return [task]
    if cesm.is_in(data):
        return list(Task) if rsna.is_in(data) else [Task.BAC, Task.BIRADS]
    return [Task.BIRADS if labels else Task.BAC]


@app.command()
def simulate(
    out: Annotated[Path, typer.Option(file_okay=False)],
    count: Annotated[int, typer.Option(min=1)] = 4,
    seed: Annotated[int, typer.Option(min=0, help="Of the first study.")] = 0,
    bac: Chance = 0.5,
    suspicious: Chance = 0.15,
    benign: Chance = 0.3,
    kind: Annotated[list[Kind] | None, typer.Option(help="Processed and raw by default.")] = None,
    pixel_mm: Annotated[float, typer.Option(min=0.05, max=0.2)] = 0.1,
    data: Annotated[Path | None, typer.Option(help="The folder that holds cdd-cesm, to borrow its tissue.")] = None,
    work: Work = Path("runs"),
) -> None:
    """Write four-view DICOM studies with their truth, their BAC masks and a table of BI-RADS labels."""
    from models.simulation.studies import TRUTH, Recipe, write_study

    with _explained():
        normal = [each for each in cesm.Cesm(data, work / "cache").bac_free() if each.label == "normal"] if data else []
        recipe = Recipe(bac, suspicious, benign, kinds=kind or Recipe.kinds, pixel_mm=pixel_mm, backgrounds=normal)
        for each in track(range(seed, seed + count), "Simulating"):
            write_study(out / f"study-{each:05d}", each, recipe)
        truths = [json.loads(path.read_text()) for path in sorted(out.glob(f"*/{TRUTH}"))]
        with (out / "labels.csv").open("w", newline="") as lines:
            rows = [(truth["accession_number"], *label) for truth in truths for label in truth["birads"].items()]
            csv.writer(lines).writerows([("accession number", "side", "BI-RADS"), *rows])


@app.command()
def train(
    data: Data,
    out: Annotated[
        Path, typer.Option(file_okay=False, help="The model's folder; with several tasks, the parent of theirs.")
    ],
    task: Tasks = None,
    labels: Labels = None,
    architecture: Annotated[
        str | None, typer.Option(help="vesselnet or paper for BAC; screennet or paper for BI-RADS.")
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(exists=True, help="The model to fine-tune; on a site's data, the shipped one by default."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1)] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    name: Annotated[str | None, typer.Option(help="As reports will show it.")] = None,
    work: Work = Path("runs"),
    device: Device = "auto",
) -> None:
    """Train a model and set its thresholds. The same command resumes a run that was interrupted."""
    from models.bac.recipes import train_bac
    from models.birads.recipes import train_birads
    from models.cards import SHIPPED, read_card
    from models.density.recipes import train_density
    from models.runtime import Runtime
    from models.training.run import Run

    tasks = _tasks(task, data, labels)
    for each in tasks:
        with _explained():
            chosen = architecture or (read_card(start, each).architecture if start else ARCHITECTURES[each][0])
            if chosen not in ARCHITECTURES[each] or (start and read_card(start, each).architecture != chosen):
                raise ValueError(
                    f"--architecture must be {' or '.join(ARCHITECTURES[each])}, and that of the --start model"
                )
            if chosen == "findingnet" and not start:
                raise ValueError("findingnet can only be fine-tuned: name one with --start")
            base = start or (SHIPPED / each if chosen != "paper" and not cesm.is_in(data) else None)
            length = steps or (OPEN_STEPS[each] if cesm.is_in(data) else SITE_STEPS)
            named = name or f"{each}-{chosen}{'' if cesm.is_in(data) else '-site'}"
            run = Run(
                data,
                out / each if len(tasks) > 1 else out,
                work,
                Runtime.choose(device),
                chosen,
                length,
                seed,
                base,
                labels,
                named,
            )
            {Task.BAC: train_bac, Task.BIRADS: train_birads, Task.DENSITY: train_density}[each](run)
        typer.echo(f"To use it, put this in the configuration: models: {{{each}: {run.out.resolve()}}}")


@app.command()
def evaluate(
    out: Annotated[Path, typer.Option(file_okay=False, help="Gets TASK.html and TASK.json.")],
    task: Tasks = None,
    data: OptionalData = None,
    results: Results = None,
    labels: Labels = None,
    model: Source = None,
    against: Annotated[str | None, typer.Option(help="BI-RADS: a second model, for DeLong's test.")] = None,
    split: Annotated[Split, typer.Option(help="Of the open images. Tune on validation only.")] = Split.TEST,
    cases: Annotated[
        int, typer.Option(min=0, help="BAC, with the open images: simulated exams in each trial of mass.")
    ] = 16,
    vendors: Annotated[int, typer.Option(min=0, help="BAC, with the open images: vendor-like changes of each.")] = 4,
    cross_validate: Annotated[bool, typer.Option("--cross-validate", help="BAC: train and test three folds.")] = False,
    across_views: Annotated[
        bool, typer.Option("--across-views", help="BAC: train on one view, test on the other.")
    ] = False,
    feature_maps: Annotated[bool, typer.Option("--feature-maps", help="BAC: show the network's layers.")] = False,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="BI-RADS: train on less data, and smaller images.")
    ] = False,
    steps: Annotated[int, typer.Option(min=1, help="Of each training that an experiment needs.")] = SITE_STEPS,
    update_card: Annotated[
        bool, typer.Option("--update-card", help="Write the figures into the model's card.")
    ] = False,
    work: Work = Path("runs"),
    device: Device = "auto",
    precision: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
) -> None:
    """Measure a model on patients that it has not seen."""
    from models.evaluation import run as evaluation
    from models.runtime import Runtime
    from models.training.run import Run

    tune_memory()
    with _explained():
        if results and not data:
            if against or cross_validate or across_views or feature_maps or experiments:
                raise ValueError("--against and the experiments need images: use --data")
            _evaluate_stored(task, results, labels, model, out, update_card=update_card)
            return
        if results or not data:
            raise ValueError(_ONE_SOURCE)
        run = Run(data, out, work, Runtime.choose(device, precision), "", steps, labels=labels)
        asked = evaluation.Evaluation(
            run, model, against, split, cases, vendors, cross_validate, across_views, feature_maps, experiments
        )
        for each in _tasks(task, data, labels):
            typer.echo(evaluation.evaluate(each, asked, update_card=update_card))


def _evaluate_stored(
    task: Task | None, path: Path, labels: Path | None, model: str | None, out: Path, *, update_card: bool
) -> None:
    from models.datasets.results import StoredResults
    from models.evaluation.run import evaluate_stored
    from models.evaluation.stored import has_label

    results = StoredResults.read(path, labels)
    if task or model:
        tasks = [task or Task.BIRADS]
    else:
        tasks = [each for each in Task if any(has_label(each, exam) for exam in results.exams)]
    if not tasks:
        raise ValueError(f"{path} holds no verdict yet. Name a table of assessments with --labels.")
    for each in tasks:
        typer.echo(evaluate_stored(each.value, results, model, out, update_card=update_card))


@app.command()
def recalibrate(
    out: Annotated[Path, typer.Option(file_okay=False)],
    data: OptionalData = None,
    results: Results = None,
    labels: Labels = None,
    model: Source = None,
    recall_rate: Annotated[
        float, typer.Option(min=1, max=50, metavar="PERCENT", help="The most normal women to recall.")
    ] = 10,
    cleared: Annotated[
        float,
        typer.Option(min=0, max=20, metavar="PERCENT", help="The most cancers (or else recalled breasts) to clear."),
    ] = 3,
    device: Device = "auto",
) -> None:
    """Set the BI-RADS probabilities and thresholds on a site's exams, without retraining."""
    from models.birads import recalibration
    from models.birads.model import BiradsModel
    from models.birads.tuning import Promises
    from models.datasets.archive import Archive
    from models.datasets.results import StoredResults
    from models.runtime import Runtime

    tune_memory()
    with _explained():
        runtime = Runtime.choose(device)
        before, promises = BiradsModel.load(model, runtime), Promises(recall_rate / 100, cleared / 100)
        if results and not data:
            tuning = recalibration.tune_on_stored(before, StoredResults.read(results, labels), promises)
        elif results or not data:
            raise ValueError(_ONE_SOURCE)
        elif not labels:
            raise ValueError("Name the assessments of the images with --labels.")
        else:
            archive = Archive.read(data, labels)
            typer.echo(archive.summary)
            tuning = recalibration.tune_on_archive(before, archive, runtime, promises)
        recalibration.write_recalibrated(before, tuning, out)
    used = sum(bool(each.scores) for each in tuning.sample.exams)
    typer.echo(f"{used} exams were used: one for each woman that the model was not trained on and could score.")
    rich.print(recalibration.before_and_after(tuning, before.settings), recalibration.operating_points(tuning))
    typer.echo("\n".join(tuning.limits))
    typer.echo("Reports quote no sensitivity until `evaluate --update-card` has measured it on other women.")
    typer.echo(f"To use it, put this in the configuration: models: {{birads: {out.resolve()}}}")


@app.command()
def export(
    out: Annotated[Path, typer.Option(file_okay=False)],
    model: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="A model's folder; the shipped one by default.")
    ] = None,
) -> None:
    """Write a BI-RADS model as an ONNX folder, once it has given the same scores."""
    from models.cards import SHIPPED
    from models.external import export as exporting

    if not importlib.util.find_spec("onnxscript"):
        raise typer.BadParameter("the exporter is not installed; run `pip install onnxscript`")
    with _explained():
        exporting.export(model or SHIPPED / "birads", out)
    typer.echo(f"To use it, put this in the configuration: models: {{birads: {out.resolve()}}}")


@app.command()
def calibrate(
    phantom: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A For Processing image of the phantom.")
    ],
    mass_mg: Annotated[float, typer.Option(min=0.1, help="Of the hydroxyapatite in the box.")],
    box: Annotated[tuple[int, int, int, int], typer.Option(help="Left, top, width and height, in pixels.")],
    second: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="The same phantom at another mAs, for the detector's offset."),
    ] = None,
) -> None:
    """Calibrate one device's densitometry, and print the lines for the configuration."""
    from models.bac import phantom as phantoms
    from models.bac.densitometry import UncalibratedError

    with _explained(UncalibratedError):
        found = phantoms.calibrate(phantom, mass_mg, box, second)
    typer.echo(yaml.safe_dump({"calibration": [found.model_dump(exclude_unset=True)]}), nl=False)


if __name__ == "__main__":
    app(prog_name="python -m models")
