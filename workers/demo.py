"""Simulated studies through a real node to a stand-in PACS."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import yaml
from PIL import Image
from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.events import Event
from rich.console import Console

from mammography import wording
from mammography.images import views
from mammography.images.header import Kind
from mammography.plurals import counted
from mammography.reports import OutputKind
from models.simulation.anatomy import Build
from models.simulation.studies import TRUTH, Recipe, write_study
from node.admin.worklist import Filter, StudySummary, worklist
from node.config import Config, Peer, load_config
from node.ledger.states import DeliveryState
from node.network.calling import UnreachableError, call, echo, plain_context
from node.site import Site, StartError

LOOPBACK = "127.0.0.1"
_NOTHING_ADDED = Recipe(bac=0, suspicious=0, benign=0, kinds=[Kind.PROCESSED])
# Each study is listed under the seed that it is simulated from.
STUDIES = {
    12: ("with nothing added", replace(_NOTHING_ADDED, build=Build(88, 72, 48, 0.08))),
    10: ("with suspicious calcifications", replace(_NOTHING_ADDED, suspicious=1, build=Build(100, 80, 55, 0.12))),
    4: (
        "with calcified arteries, raw and processed",
        Recipe(bac=1, suspicious=0, benign=0, severity=0.6, build=Build(105, 86, 52, 0.15)),
    ),
}
_CONFIG_FILE = "demo.yaml"
_PATIENCE_SECONDS = 300


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def run_demo(folder: Path, *, stay: bool) -> None:
    console = Console(markup=False, highlight=False, soft_wrap=True)
    if folder.exists() and any(folder.iterdir()) and not (folder / _CONFIG_FILE).exists():
        raise StartError(f"{folder} holds other files. Name an empty or new folder with --folder.")
    for part in ("data", "pacs", "study"):
        shutil.rmtree(folder / part, ignore_errors=True)
    (folder / "pacs").mkdir(parents=True)

    def keep(event: Event) -> int:
        (folder / "pacs" / f"{event.dataset.Modality}-{event.dataset.SOPInstanceUID}.dcm").write_bytes(
            event.encoded_dataset()
        )
        return 0

    pacs = AE("PACS").start_server(
        (LOOPBACK, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, keep)], contexts=AllStoragePresentationContexts
    )
    assert pacs
    settings = {
        "port": free_port(),
        "web": {"port": free_port()},
        "study": {"complete_quiet_seconds": 0},
        "peers": [
            {"ae_title": "MODALITY", "host": LOOPBACK, "allow": ["store"]},
            {
                "ae_title": "PACS",
                "host": LOOPBACK,
                "port": pacs.server_address[1],
                "send": [str(kind) for kind in OutputKind],
            },
        ],
    }
    (folder / _CONFIG_FILE).write_text(yaml.safe_dump(settings, sort_keys=False))
    config = load_config(folder / _CONFIG_FILE)
    node = subprocess.Popen([sys.executable, "-m", "node", "--config", str(folder / _CONFIG_FILE)])
    try:
        for seed, (about, recipe) in STUDIES.items():
            console.print(f"Simulating a four-view study {about}", style="bold")
            write_study(folder / "study" / str(seed), seed, recipe)
            _send(folder / "study" / str(seed), config, node)
        site = Site.open(config)
        _wait(lambda: _delivered(site), node)
        _show(console, site, folder)
        if stay:
            link = site.console_link
            console.print(f"The console is at {link}\nCtrl-C stops the node.", style="bold")
            if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
                webbrowser.open(link)
            with contextlib.suppress(KeyboardInterrupt):
                node.wait()
        else:
            console.print(
                f"To see these studies in the console: {sys.executable} -m node --config {folder / _CONFIG_FILE}"
            )
    finally:
        node.terminate()
        node.wait()
        pacs.shutdown()


def _wait(condition: Callable[[], bool], node: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if node.poll() is not None or time.monotonic() > deadline:
            raise StartError("The demonstration did not finish; the node's log above says why.")
        time.sleep(0.1)


def _send(study: Path, config: Config, process: subprocess.Popen[bytes]) -> None:
    modality, node = Config(ae_title="MODALITY"), Peer(ae_title=config.ae_title, host=LOOPBACK, port=config.port)

    def answers() -> bool:
        try:
            echo(modality, node)
        except UnreachableError:
            return False
        return True

    _wait(answers, process)
    with call(
        modality, node, [plain_context(views.FOR_PRESENTATION), plain_context(views.FOR_PROCESSING)]
    ) as association:
        for path in sorted(study.glob("*.dcm")):
            if answer := association.send_c_store(path).get("Status", "none"):
                raise StartError(f"The node did not take an image (status {answer}); its log above says why.")


def _studies(site: Site) -> list[StudySummary]:
    with site.ledger.read() as connection:
        return worklist(connection, Filter()).studies[::-1]


def _delivered(site: Site) -> bool:
    return [study.delivery for study in _studies(site)] == [DeliveryState.SENT] * len(STUDIES)


def _show(console: Console, site: Site, folder: Path) -> None:
    console.print(f"\nFindings ({wording.DISCLAIMER})", style="bold")
    for study, (seed, (about, _)) in zip(_studies(site), STUDIES.items(), strict=True):
        findings = study.findings
        assert findings
        truth = json.loads((folder / "study" / str(seed) / TRUTH).read_text())["calcium_mass_mg"]
        console.print(f"{study.accession_number}, {about}")
        console.print(f"  BAC {wording.verdict(findings)}: {wording.amount(findings)} ({truth:.0f} mg was simulated)")
        console.print(f"  {wording.recall(findings, 'recall')}")
    for path in (folder / "pacs").glob("OT-*"):
        summary = dcmread(path)
        Image.fromarray(summary.pixel_array).save(folder / f"{summary.AccessionNumber}.png")
    received = len(list((folder / "pacs").iterdir()))
    console.print(
        f"\nThe PACS has {counted(received, 'object')} in {folder / 'pacs'}. The summary pictures are {folder}/*.png"
    )
