"""A simulated study through a real node to a stand-in PACS."""

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import yaml
from PIL import Image
from pydicom import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.events import Event
from rich.console import Console
from sqlalchemy import select

from mammography import views, wording
from mammography.findings import Findings
from mammography.reports import OutputKind
from models.simulation.studies import Recipe, write_study
from node.config import Config, Peer
from node.config_file import load_config
from node.ledger.schema import DeliveryState, deliveries, revisions
from node.network.calling import UnreachableError, call, echo, plain_context
from node.site import Site, StartError

LOOPBACK = "127.0.0.1"
SEED = 4
_MARKER = "demo.yaml"
_PATIENCE_SECONDS = 300


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def run_demo(folder: Path) -> None:
    console = Console(markup=False, highlight=False, soft_wrap=True)
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise StartError(f"{folder} holds other files. Name an empty or new folder with --folder.")
    for part in ("data", "pacs", "study"):
        shutil.rmtree(folder / part, ignore_errors=True)
    (folder / "pacs").mkdir(parents=True)

    def keep(event: Event) -> int:
        (folder / "pacs" / f"{event.dataset.Modality}-{event.request.AffectedSOPInstanceUID}.dcm").write_bytes(
            event.encoded_dataset()
        )
        return 0

    pacs = AE("PACS").start_server(
        (LOOPBACK, 0), False, evt_handlers=[(evt.EVT_C_STORE, keep)], contexts=AllStoragePresentationContexts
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
    (folder / _MARKER).write_text(yaml.safe_dump(settings, sort_keys=False))
    config = load_config(folder / _MARKER)
    node = subprocess.Popen([sys.executable, "-m", "node", "--config", str(folder / _MARKER)])
    try:
        console.print("Simulating a four-view study with calcified arteries, as raw and processed images", style="bold")
        write_study(folder / "study", SEED, Recipe(bac=1, severity=0.6, suspicious=0, benign=0))
        _send(folder / "study", config, node)
        site = Site.open(config)
        _wait(lambda: _delivered(site), node)
        _show(console, site, folder)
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


def _delivered(site: Site) -> bool:
    with site.ledger.read() as connection:
        return set(connection.scalars(select(deliveries.c.state))) == {DeliveryState.SENT}


def _show(console: Console, site: Site, folder: Path) -> None:
    with site.ledger.read() as connection:
        findings = Findings.model_validate(connection.scalar(select(revisions.c.findings)))
    truth = yaml.safe_load((folder / "study" / "truth.json").read_bytes())
    Image.fromarray(dcmread(next((folder / "pacs").glob("OT-*"))).pixel_array).save(folder / "summary.png")
    console.print(f"\nFindings ({wording.DISCLAIMER})", style="bold")
    console.print(
        f"  BAC {wording.verdict(findings)}: {wording.amount(findings)} by {findings.mass_method}; {truth['calcium_mass_mg']:.0f} mg was simulated"
    )
    for side, breast in findings.breasts.items():
        console.print(
            f"    {wording.SIDE_NAMES[side]}: {wording.amount(breast)}; {wording.breast_suggestion(breast, 'recall')}"
        )
    console.print(f"  {wording.recall(findings, 'recall')}")
    console.print(
        f"The PACS received {len(list((folder / 'pacs').iterdir()))} objects in {folder / 'pacs'}. Look at {folder / 'summary.png'}\n"
    )
