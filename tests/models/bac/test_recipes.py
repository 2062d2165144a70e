"""Thresholds promise something about one woman in 25, so a few women cannot set them."""

from dataclasses import replace

import pytest

from models.bac.recipes import train_on
from models.cards import SHIPPED, read_card
from models.datasets.examples import DatasetError, Split
from models.datasets.procedural import backgrounds
from models.runtime import Runtime
from models.training.run import Run


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr("models.bac.recipes.train_network", lambda *_: None)
    one, other = backgrounds(2, tmp_path / "cache")

    def from_(start):
        run = Run(tmp_path, tmp_path / "model", tmp_path, Runtime.choose(), "vesselnet", 1, 0, start, None, "site")
        return read_card(train_on(run, [one, replace(other, split=Split.VALIDATION)], "Two women"), "bac")

    return from_


def test_a_model_tuned_on_few_patients_keeps_its_thresholds_and_says_so(train):
    card = train(SHIPPED / "bac")
    assert card.settings == read_card(SHIPPED / "bac", "bac").settings
    assert any("25 validation patients" in limit for limit in card.limits)


def test_a_new_model_on_few_patients_is_refused(train):
    with pytest.raises(DatasetError, match="Too few patients"):
        train(None)
