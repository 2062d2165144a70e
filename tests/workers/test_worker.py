import threading
from types import SimpleNamespace

from sqlalchemy import select

from node.config import Config
from node.ledger import intake, schema
from node.ledger.states import Queue
from node.site import Site
from tests.node.clinic import Clinic, mammogram
from workers import loading
from workers.worker import Worker


def test_a_worker_with_a_gpu_analyses_several_studies_at_once(tmp_path, monkeypatch):
    site = Site.open(Config(data_dir=tmp_path, study={"quiet_seconds": 0}))
    clinic, together = Clinic(site, monkeypatch), threading.Barrier(3, timeout=60)
    clinic.in_analysis = together.wait
    clinic.send(*(mammogram(number, StudyInstanceUID=f"8.{number}") for number in range(6)))
    with site.ledger.write() as connection:
        intake.queue_complete(connection)

    def analyse(files, *, watch, **_):
        return clinic._analyse(files, watch)

    pipeline = SimpleNamespace(runtime="a GPU", models=[], studies_at_once=3, analyse=analyse)
    monkeypatch.setattr(loading, "load_with_self_test", lambda _: (pipeline, lambda: None))
    worker = Worker(site, [Queue.ANALYSE])
    for routine in worker._overlapping:
        routine.start()
    worker._drain()
    for routine in worker._overlapping:
        routine.stop()
        routine.join()
    with site.ledger.read() as connection:
        assert list(connection.scalars(select(schema.studies.c.state))) == ["analysed"] * 6
