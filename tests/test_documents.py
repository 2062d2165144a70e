"""The documents and the deployment files, against the code."""

import re
import subprocess
import tomllib
from itertools import chain
from pathlib import Path

import pytest
import typer
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, build_context
from pynetdicom.sop_class import _QR_CLASSES

from mammography.folders import open_study
from mammography.images import pixels
from mammography.images.header import MAX_PIXELS
from mammography.reports.build import build_outputs
from mammography.reports.context import Context
from node.__main__ import app
from node.config import Limits, Peer, load_config
from node.ledger import search
from node.network import storage
from node.network.contexts import COMMITMENT, VERIFICATION, offer
from node.network.transport import CONNECT_SECONDS, MAX_PDU, NETWORK_SECONDS
from tests.making import header

ROOT = Path(__file__).parents[1]
SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/conformance.md").read_text().split("\n## "))


def uids(section):
    return set(re.findall(r"1\.2\.840[\d.]+\d", SECTIONS[section]))


def test_the_stated_services_and_syntaxes():
    everything = [
        build_context(each, ALL_TRANSFER_SYNTAXES) for each in (VERIFICATION, COMMITMENT, *_QR_CLASSES.values())
    ]
    peer = Peer(ae_title="A", host="a", port=1, allow=["store", "query"], send=["seg"], commit=True)
    assert uids("Services") == {each.abstract_syntax for each in offer(peer, everything, ())}
    assert uids("Decoded") == set(pixels.DECODABLE_SYNTAXES)
    classes = [each.abstract_syntax for each in AllStoragePresentationContexts]
    assert uids("Analysed") == {
        each for each in classes if not header(SOPClassUID=each, SeriesDescription="C-View").reason
    }


def test_the_stated_outputs(pipeline, study):
    files = open_study(study[:1])
    made = {
        (output.kind, output.header.sop_class_uid)
        for output in build_outputs(Context(pipeline.analyse(files), list(files)))
    }
    assert set(re.findall(r"`(\w+)` \|.*\| ([\d.]+) \|", SECTIONS["Created"])) == made


def test_the_stated_keys_statuses_and_limits():
    stated = {
        level: set(keys.split(", ")) for level, keys in re.findall(r"\| ([A-Z]+) \| (.*) \|", SECTIONS["Query keys"])
    }
    assert stated == {level: {*search.KEYS[level], *search.COUNTS[level]} for level in search.LEVELS}
    statuses = {int(code, 16) for code in re.findall(r"\| (0x\w+)", SECTIONS["Store statuses"])}
    assert statuses == {value for name, value in vars(storage).items() if name.isupper()}
    limits = Limits()
    figures = [
        f"{limits.max_associations} (",
        f"{limits.max_object_mb} MB",
        f"{MAX_PDU >> 20} MiB",
        f"{MAX_PIXELS // 10**6} million",
    ]
    assert [
        each
        for each in (*figures, f"{CONNECT_SECONDS} s before a request, {NETWORK_SECONDS} s")
        if f"| {each}" not in SECTIONS["Limits"]
    ] == []


def test_every_command_is_documented():
    documented = set(re.findall(r"^\| `(\w+)", (ROOT / "docs/operating.md").read_text(), re.MULTILINE))
    assert documented == {name for name, each in typer.main.get_command(app).commands.items() if not each.hidden}


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        link for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()) if not (page.parent / link).exists()
    ] == []


def test_the_constraints_pin_every_dependency_within_its_range():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())):
        name = canonicalize_name(requirement.name)
        if name != project["name"]:
            assert name in pinned, "run `make constraints`"
            assert pinned[name] in requirement.specifier, "run `make constraints`"


def test_the_deployment_files(monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", "x")
    assert list(load_config(ROOT / "deploy/trial.yaml").destinations) == ["PACS"]
    subprocess.run(["promtool", "check", "rules", ROOT / "deploy/alerts.yaml"], check=True, capture_output=True)
    for unit in ROOT.glob("deploy/systemd/*.service"):
        assert "\nEnvironment=HOME=/var/lib/mammonode\n" in unit.read_text()
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"].values()
    tags = [each["image"] for each in services if "build" in each and "image" in each]
    assert len(tags) == len(set(tags)), "two builds of one tag race"
