"""Our own network, exported, as an ONNX folder and behind a Python class."""

import json
import shutil

import pytest
import yaml
from pydicom import dcmread

from benchmarks.rig.nodes import Node
from mammography.wording import NO_THRESHOLDS
from models.birads.model import BiradsModel
from models.cards import SHIPPED, read_card
from models.pipeline import Pipeline
from models.runtime import Runtime
from tests.making import findings_of
from tests.models.commands import models

EXACT = Runtime.choose("cpu", "float32")


@pytest.fixture(scope="module")
def built_in():
    return Pipeline.load(EXACT)


def served(folder, source, *studies):
    with Node(folder, models={"birads": str(source)}, workers={"precision": "float32"}) as node:
        for paths in studies:
            node.send(paths)
        return [node.delivered(dcmread(paths[0]).StudyInstanceUID) for paths in studies]


def test_the_exported_model_gives_the_same_suggestions_through_a_node(built_in, exported, study, screened, tmp_path):
    studies = [study, *(sorted(screened[1].glob(f"{number}-*.dcm")) for number in (0, 1, 2, 10, 11))]
    theirs = served(tmp_path, exported, *studies)
    for findings, paths in zip(theirs, studies, strict=True):
        ours = findings_of(built_in, paths)
        assert findings.recall == ours.recall
        for side, breast in ours.breasts.items():
            assert findings.breasts[side].birads.category == breast.birads.category
            assert findings.breasts[side].birads.probabilities == pytest.approx(breast.birads.probabilities, abs=3e-4)
    assert len({findings.recall for findings in theirs}) > 1, "the studies should tell a working model from a stuck one"
    assert theirs[0].model("birads") == read_card(exported, "birads").identity


def test_a_class_with_no_thresholds_gives_scores_alone_through_a_node(our_class, study, tmp_path):
    (findings,) = served(tmp_path, our_class, study)
    birads = findings.breasts["L"].birads
    assert birads.probabilities[0] > 0
    assert birads.category is None
    assert birads.threshold is None
    assert birads.reason == NO_THRESHOLDS
    assert findings.recall is None
    assert findings.model("birads").name == "ours"


@pytest.mark.parametrize("kind", ["shipped", "exported", "our_class"])
def test_each_kind_is_recalibrated_and_then_keeps_its_promise_on_the_sample(kind, screened, tmp_path, request):
    source = SHIPPED / "birads" if kind == "shipped" else request.getfixturevalue(kind)
    printed = models("recalibrate", *screened, "--model", source, "--recall-rate", 50, "--out", tmp_path / "new")
    assert "1 labels that matched no images" in printed
    assert "It clears nobody: to promise that at most 3% of cancers are cleared takes 99" in printed
    # Of 20 normal women, a promise of a half allows five.
    assert "25.0% (8.7% to 49.1%) of 20" in printed
    before, after = (BiradsModel.load(each, EXACT).card for each in (source, tmp_path / "new"))
    assert after.sha256 == before.sha256
    assert after.identity.sha256 != before.identity.sha256
    assert after.settings["lower"] == 0
    assert after.performance is None
    assert after.figures == {}
    assert "has seen every patient" in models(
        "evaluate", *screened, "--model", tmp_path / "new", "--out", tmp_path, status=2
    )


def test_a_sample_too_small_for_the_default_promise_writes_nothing(screened, tmp_path):
    assert "needs 100 of them, and has 20" in models("recalibrate", *screened, "--out", tmp_path / "new", status=2)
    assert not (tmp_path / "new").exists()


def test_evaluation_compares_an_onnx_folder_with_a_class(exported, our_class, screened, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "never")
    card = yaml.safe_load((folder / "card.yaml").read_text())
    card["settings"] |= {"lower": 0, "upper": 1}  # so that it misses every cancer
    (folder / "card.yaml").write_text(yaml.safe_dump(card))
    models("evaluate", *screened, "--model", folder, "--against", our_class, "--out", tmp_path)
    sections = json.loads((tmp_path / "birads.json").read_text())["sections"]
    area = sections["By woman"]["women with cancer against normal women"]["AUC"]
    other = sections["The archive"]["the other model, ours"]["by woman"]
    assert area > 0.7
    assert other["women with cancer against normal women"]["AUC"] == pytest.approx(area, abs=0.1)
    assert "normal women given a recall" not in other
    assert sections["By device"]["room 1"]["women with cancer given a recall"]["of"] == 5
    assert "0.0% (0 of 10;" in (tmp_path / "birads.html").read_text()
    assert len(sections["Missed cases"]) == 1 + 10
    assert sections["Left out"]["lines of the labels that matched no images"] == [f"{screened[3]}, line 2"]
