"""The interface engineer's page, against the code."""

import re
from pathlib import Path

import pytest
from fhir.resources.R4B.bundle import Bundle

from mammography.messages.observations import observations
from node.config import load_config
from tests.mammography.messages.samples import FINDINGS, validated

PAGE = (Path(__file__).parents[3] / "docs/interfaces.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_samples_are_valid():
    assert validated(blocks("hl7")[0].replace("\n", "\r"))["OBR.F25"] == "P"
    assert Bundle.model_validate_json(blocks("json")[0]).type == "transaction"


def test_every_code_is_listed():
    sent = {each.topic.name.value for each in observations(FINDINGS, "categories")}
    assert [code for code in sent if f"`{code}`" not in PAGE] == []


@pytest.mark.parametrize("peers", blocks("yaml"), ids=range(len(blocks("yaml"))))
def test_each_configuration_loads(peers, tmp_path, monkeypatch):
    monkeypatch.setenv("EHR_SECRET", "secret")
    path, tls = tmp_path / "config.yaml", "tls: {certificate: config.yaml, key: config.yaml, ca: config.yaml}"
    path.write_text(f"{tls}\npeers:\n{peers.removeprefix('peers:')}")
    assert load_config(path).destinations
