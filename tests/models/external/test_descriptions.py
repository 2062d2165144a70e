"""Small classifiers whose right answers are known, for what a card or a class can say and get wrong."""

import shutil
import sys
import types
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
import yaml
from scipy.special import logit

from mammography.folders import open_study
from mammography.images.header import Kind
from mammography.reports.build import build_outputs
from mammography.reports.context import Context
from models.birads.model import BiradsModel
from models.cards import ModelError
from models.external.classifier import ClassifierOutputError, log_probabilities
from models.external.onnx_model import providers
from models.external.trial import simulated_breast
from models.pipeline import Pipeline
from models.runtime import Runtime
from models.simulation.dicom import Exam
from tests.making import findings_of, saved

CPU = Runtime.choose("cpu")
# Its map is its input to the eighth power, and its score the mean of that.
BRIGHTEST = """
<ir_version: 9, opset_import: ["" : 17]>
brightest (float[1, 1, 256, 192] image) => (float[1, 1, 1, 1] score, float[1, 1, 256, 192] heat) {
    heat = Pow(image, power)
    score = GlobalAveragePool(heat)
}
"""
INPUT = {"image": "windowed", "size": [256, 192], "range": [0, 1], "chest_wall": "left"}
OUTPUT = {"values": "probabilities", "maps": ["heat"]}


def onnx_folder(folder, *, power=8, card=None, input=None, output=None, **description):
    folder.mkdir(exist_ok=True)
    model = onnx.parser.parse_model(BRIGHTEST)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((1, 1, 256, 192), power, np.float32), "power"))
    (folder / "weights.bin").unlink(missing_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    given = {key: value for key, value in (INPUT | (input or {})).items() if value is not None}
    described = {"views": "one", "input": given, "output": OUTPUT | (output or {})} | description
    content = {"task": "birads", "name": "brightest", "version": 1, "architecture": "onnx", "onnx": described}
    (folder / "card.yaml").write_text(yaml.safe_dump(content | (card or {})))
    return folder


def python_class(folder, answer="0.25", **attributes):
    lines = [
        f"    {key} = {value!r}"
        for key, value in ({"name": "a", "version": "1", "image": "windowed"} | attributes).items()
    ]
    methods = ["    def __init__(self, device): pass", f"    def score(self, views): return {answer}"]
    (folder / "mine.py").write_text("\n".join(["import numpy as np", "class Mine:", *lines, *methods]))
    return f"{folder / 'mine.py'}:Mine"


@pytest.fixture(scope="module", autouse=True)
def _one_trial_breast():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("models.external.loading.simulated_breast", cache(simulated_breast))
        yield


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """A right breast, which is stored mirrored, and the column and row of its white spot."""
    pixels = np.pad(simulated_breast()["CC"].brightness * 0.6, ((40, 90), (0, 70)), mode="edge").astype(np.uint16)
    pixels[230:250, 110:130] = 4000
    path = saved(
        Exam("A", 0.2).image("R", "CC", Kind.PROCESSED, pixels, 12), tmp_path_factory.mktemp("marked") / "a.dcm"
    )
    return path, (pixels.shape[1] - 120, 240)


@pytest.mark.parametrize(
    "described",
    [
        {},
        {"chest_wall": "right", "fit": "pad"},
        {"chest_wall": "as_stored", "crop": "none", "fit": "centre"},
        {"image": "prepared", "fit": "centre"},
    ],
)
def test_a_map_is_brought_back_to_the_stored_image(marked, tmp_path, described):
    folder = onnx_folder(
        tmp_path, input=described, card={"settings": {"upper": 0}}, power=2 if "image" in described else 8
    )
    model, (path, spot) = BiradsModel.load(folder, CPU), marked
    files = open_study([path])
    analysis = Pipeline.load(CPU, birads=model).analyse(files, with_saliency=True)
    region = analysis.findings.breasts["R"].birads.region
    assert (region.column, region.row) == pytest.approx(spot, abs=6)
    assert {"measurement_sr", "cad_sr", "summary"} <= {
        each.kind for each in build_outputs(Context(analysis, list(files)))
    }


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"input": {"size": [192, 256]}}, r"shape \[1, 1, 256, 192\], and its card gives it \[1, 1, 192, 256\]"),
        ({"input": {"channels": 3}}, "check size, channels and layout"),
        ({"input": {"chest_wall": None}}, "onnx.input.chest_wall: this key is needed"),
        ({"input": {"size": None}}, "onnx.input: add size"),
        ({"input": {"sise": 1}}, "onnx.input.sise: unknown key"),
        ({"input": {"range": [0, 255]}}, "not a probability"),
        ({"input": {"range": [0, 1e30]}}, "not finite"),
        ({"input": {"range": [0, 2]}, "output": {"values": "logits"}}, "map has values outside"),
        ({"views": "two", "output": {"maps": [], "name": "score"}}, "its card gives it 2: check views"),
        ({"output": {"maps": []}}, r"outputs are \['score', 'heat'\]"),
        ({"output": {"categories": [1, 0]}}, "holds 1 numbers, and 2 were expected"),
        ({"output": {"categories": [1]}}, "categories should be"),
        ({"file": "other.onnx"}, "other.onnx"),
        ({"file": "card.yaml"}, "Protobuf"),
        ({"card": {"version": 1.1}}, "version: put it in quotes"),
        ({"card": {"settings": {"threshold": 0.5}}}, "settings.threshold: unknown key"),
        ({"card": {"settings": {"lower": 0.5}}}, "needs an upper one"),
        ({"card": {"architecture": "resnet"}}, "go together"),
        ({"card": {"sha256": "0" * 64}}, "changed since its thresholds were set"),
    ],
)
def test_a_wrong_card_stops_the_start(tmp_path, changes, complaint):
    with pytest.raises(ModelError, match=complaint):
        BiradsModel.load(onnx_folder(tmp_path, **changes), CPU)


def test_the_hash_covers_the_weights_the_description_and_the_thresholds(tmp_path):
    changes = [{}, {}, {"power": 7}, {"input": {"chest_wall": "right"}}, {"card": {"settings": {"upper": 0.5}}}]
    hashes = [BiradsModel.load(onnx_folder(tmp_path, **each), CPU).card.identity.sha256 for each in changes]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 4


@pytest.mark.parametrize(("combine", "expected"), [("mean", np.mean), ("max", max)])
def test_the_two_answers_of_a_one_view_model_are_combined(tmp_path, combine, expected):
    classifier = BiradsModel.load(onnx_folder(tmp_path, combine=combine), CPU).classifier
    views = {name: classifier.encode(view) for name, view in simulated_breast().items()}
    scores = [np.mean(each.arrays[0] ** 8) for each in views.values()]
    assert classifier.logits(views)[0] == pytest.approx(logit(expected(scores)), abs=1e-3)


@pytest.mark.parametrize(
    ("output", "values", "categories", "expected"),
    [
        (0.2, "probabilities", [0], [0.2, 0.8, 0]),
        ([[0.0]], "logits", [0], [0.5, 0.5, 0]),
        (np.log([3, 1]), "logits", [1, 0], [0.25, 0.75, 0]),
        ([0.9, 0.3], "probabilities", [None, 0], [0.3, 0.7, 0]),
        ([0.4, 0.3, 0.1, 0.1, 0.1], "probabilities", [1, 2, 3, 4, 5], [0.3, 0.4, 0.3]),
    ],
)
def test_outputs_are_gathered_into_three_categories(output, values, categories, expected):
    assert np.exp(log_probabilities(output, values, categories)) == pytest.approx(expected)


def test_a_gpu_is_used_where_onnx_runtime_has_one(monkeypatch):
    monkeypatch.setattr(
        "onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    )
    name, options = providers(Runtime(torch.device("cuda:1"), torch.float16))[0]
    assert name == "CUDAExecutionProvider"
    assert options["device_id"] == 1
    assert providers(CPU) == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"answer": "None"}, "missing or not finite"),
        ({"answer": "float('nan')"}, "not finite"),
        ({"answer": "1.5"}, "not a probability"),
        ({"answer": "[0.5, 0.5, 0.5]"}, "do not add up"),
        ({"answer": "[0.5, 0.5]"}, "holds 2 numbers"),
        ({"answer": "{'cancer': 0.5}"}, "is a dict"),
        ({"answer": "0.5, {'cc': np.eye(3)}"}, "a map of 'cc'"),
        ({"answer": "0.5, {'CC': np.zeros((2, 3, 3))}"}, "rows and columns only"),
        ({"answer": "1 / 0"}, "ZeroDivisionError"),
        ({"image": "png"}, "image: Input should be 'windowed' or 'prepared'"),
        ({"name": "My model"}, "name: String should match"),
        ({"files": ["absent.pt"]}, "absent.pt"),
    ],
)
def test_a_wrong_class_stops_the_start(tmp_path, changes, complaint):
    with pytest.raises(ModelError, match=complaint):
        BiradsModel.load(python_class(tmp_path, **changes), CPU)


def test_a_class_may_be_named_by_its_module_and_its_hash_covers_its_files(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    python_class(tmp_path, files=["weights.pt"])
    hashes = set()
    for content in ("first", "second"):
        (tmp_path / "weights.pt").write_text(content)
        hashes.add(BiradsModel.load("mine:Mine", CPU).card.identity.sha256)
    assert len(hashes) == 2


def test_a_bad_answer_for_one_study_fails_that_task_alone(study, tmp_path):
    model = BiradsModel.load(python_class(tmp_path, "0.25 if len(views) == 2 else np.nan"), CPU)
    findings = findings_of(Pipeline.load(CPU, birads=model), study[:1])
    assert ClassifierOutputError.__name__ in findings.failed_tasks["birads"]
    assert findings.breasts["L"].birads is None
    assert findings.bac == "present"


def test_a_class_that_needs_both_views_gives_nothing_for_one(study, tmp_path):
    model = BiradsModel.load(python_class(tmp_path, needs_both_views=True), CPU)
    breasts = findings_of(Pipeline.load(CPU, birads=model), study[:3]).breasts
    assert breasts["L"].birads.probabilities == (0.25, 0.75, 0)
    assert breasts["R"].birads is None


def test_the_example_makes_the_call_that_mammoscreen_documents(tmp_path, monkeypatch):
    """A stand-in takes the place of the package and its weights."""
    given = {}

    def predict(views):
        given.update(views)
        return {"cancer": torch.tensor([0.25]), "density": torch.zeros(1, 4)}

    def from_pretrained(*, device, crop_source, screen_source, local_files_only):
        return predict

    package = types.SimpleNamespace(MammoscreenPipeline=types.SimpleNamespace(from_pretrained=from_pretrained))
    monkeypatch.setitem(sys.modules, "mammoscreen", package)
    example = shutil.copy(Path(__file__).parents[3] / "examples/mammoscreen_classifier.py", tmp_path)
    for name in ("mammo-crop-weights", "mammoscreen-weights"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.safetensors").touch()
    BiradsModel.load(f"{example}:Mammoscreen", CPU)
    assert {name: (each.dtype, each.ndim) for name, each in given.items()} == dict.fromkeys(
        ("cc", "mlo"), (np.uint8, 2)
    )
