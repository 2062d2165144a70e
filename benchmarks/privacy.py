"""The audit page and `erase`, among years of studies."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fastapi.testclient import TestClient
from sqlalchemy import Text, cast, insert, select

from benchmarks.rig.ledgers import STUDIES_A_DAY, fill
from benchmarks.stock import best_of
from node.admin import erasure
from node.config import Config
from node.ledger import events, schema
from node.ledger.schema.people import audited_patients, event_patients
from node.site import Site
from node.web.server import create_app

FILTERS = (
    "",
    "patient=P250",
    "patient=Family25000",
    "person=reader7",
    "person=MODALITY",
    "person=MODALITY&patient=P250",
    "person=MODALITY&action=viewed",
    "person=reader7&action=received",
    "action=exported",
    "until=2001-01-01",
    "before=1000",
)
_READERS, _PAGE = 20, 50


def fill_trail(site: Site) -> None:
    """Name the patient of every event, and add a listing and a view of each study, and an export of them all."""
    studies, table = schema.studies, schema.events
    with site.ledger.write() as connection:
        uids = connection.scalars(select(studies.c.uid)).all()
        for number, start in enumerate(range(0, len(uids), _PAGE)):
            reader = f"reader{number % _READERS}@10.0.0.1"
            events.record_access(connection, uids[start : start + _PAGE], reader, "listed", "studies")
        connection.execute(table.update().where(table.c.person == "").values(person="modality", study_count=1))
        viewers = {each: f"reader{each % _READERS}" for each in connection.scalars(select(studies.c.id))}
        view = {"at": time.time(), "action": "viewed", "detail": "", "study_count": 1}
        views = [
            view | {"study_id": each, "person": name, "actor": f"{name}@10.0.0.1"} for each, name in viewers.items()
        ]
        connection.execute(insert(table), views)
        named = select(table.c.id, studies.c.id, audited_patients.c.id).where(
            table.c.study_id == studies.c.id, audited_patients.c.patient_id == studies.c.patient_id
        )
        connection.execute(insert(event_patients).from_select(["event_id", "study_id", "patient"], named))
        events.record_access(connection, uids, "reader0@command", "exported")


def fill_store(site: Site) -> None:
    """Make empty files for the two reports that retention keeps for ever, since `erase` looks at every file."""
    objects = schema.objects
    path = "objects/" + cast(objects.c.study_id // STUDIES_A_DAY, Text) + "/" + cast(objects.c.id, Text) + ".dcm"
    kept = objects.update().where(objects.c.kind.in_(["measurement_sr", "cad_sr"])).values(path=path)
    with site.ledger.write() as connection:
        for name in connection.scalars(kept.returning(objects.c.path)).all():
            site.store.path(name).parent.mkdir(parents=True, exist_ok=True)
            site.store.path(name).touch()


def _seconds(work: Callable[[], object]) -> str:
    return f"{best_of(1, work):.2f} s"


def audit_and_erase(folder: Path, count: int) -> Iterator[str]:
    site = Site.open(Config(data_dir=folder / "data"))
    fill(site, count)
    fill_trail(site)
    fill_store(site)
    http = TestClient(create_app(site), base_url="http://localhost", headers={"Authorization": f"Bearer {site.token}"})
    export = http.get("/api/audit?action=exported").json()["entries"][0]["number"]

    def load(path: str) -> None:
        http.get(path).raise_for_status()

    paths = [*(f"/audit?{each}" for each in FILTERS), f"/audit/{export}", f"/audit/{export}?offset={count // 2}"]
    yield "Audit pages, ms: " + ", ".join(f"{path} {1000 * best_of(3, partial(load, path)):.0f}" for path in paths)
    request = erasure.Request(site, "P1", None, None)
    erased, compacted = _seconds(partial(request.carry_out, "benchmark")), _seconds(partial(erasure.compact, site))
    size = (site.config.data_dir / "ledger.sqlite").stat().st_size
    yield f"`erase` among {count} studies: {erased}, then {compacted} to rewrite a ledger of {size / 1e6:.0f} MB"
