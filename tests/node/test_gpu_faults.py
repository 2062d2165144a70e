"""A worker whose GPU fails, and one that analyses several studies at once. The errors are injected."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from node.admin import status
from node.jobs import analysis
from node.jobs.faults import BrokenDeviceError
from node.jobs.heartbeat import Heartbeat
from node.ledger import intake, schema
from node.ledger.states import Queue
from tests.node.clinic import mammogram

PATIENCE_SECONDS = 60


class Exited(BaseException):
    pass


@pytest.fixture
def gpu(clinic, monkeypatch):
    """Once it is poisoned, it fails until the worker has exited."""

    class Gpu:
        poisoned, exits = False, 0

        def poison(self):
            self.poisoned = True
            self.analyse()

        def analyse(self):
            if self.poisoned:
                raise RuntimeError("CUDA error: an illegal memory access was encountered")

        def self_test(self):
            if self.poisoned:
                raise BrokenDeviceError("CUDA error")

        def exit(self, _why):
            self.exits += 1
            raise Exited

    gpu = Gpu()
    clinic.in_analysis, clinic.in_self_test = gpu.analyse, gpu.self_test
    monkeypatch.setattr(Heartbeat, "end", gpu.exit)
    return gpu


def restart(clinic, gpu):
    gpu.poisoned, clinic.heartbeat = False, Heartbeat(clinic.site, list(Queue))
    clinic.analysts[0] = analysis.Analyst(clinic.site, clinic.heartbeat, clinic._analyse, gpu.self_test)


def queue(clinic, clock, count):
    clinic.send(*(mammogram(number, StudyInstanceUID=f"8.{number}") for number in range(count)))
    clock(1000)
    with clinic.site.ledger.write() as connection:
        intake.queue_complete(connection)


def column(clinic, name):
    with clinic.site.ledger.read() as connection:
        return list(connection.scalars(select(schema.studies.c[name]).order_by(schema.studies.c.id)))


def test_a_poisoned_worker_exits_before_it_takes_another_study(clinic, clock, gpu):
    queue(clinic, clock, 3)
    clinic.heartbeat.answered()
    clinic.heartbeat.beat()
    gpu.poisoned = True
    with pytest.raises(Exited):
        clinic.analyse()
    assert clinic.runs == 1
    assert column(clinic, "attempts") == [0, 0, 0]
    with clinic.site.ledger.read() as connection:
        assert not status.ready(status.workers(connection))

    restart(clinic, gpu)
    clock(10)
    clinic.analyse()
    assert column(clinic, "state") == ["analysed"] * 3


def test_a_study_that_poisons_one_healthy_worker_after_another_ends_as_failed(clinic, clock, gpu):
    queue(clinic, clock, 1)
    clinic.in_analysis = gpu.poison
    for _ in range(10):
        try:
            clinic.analyse()
        except Exited:
            restart(clinic, gpu)
        clock(1000)
    assert column(clinic, "state") == ["failed"]
    assert gpu.exits == 6  # The first attempt followed no self-test, and was not counted.


def test_studies_that_overlap_when_the_gpu_fails_lose_no_attempt(clinic, clock, gpu):
    queue(clinic, clock, 3)
    together = threading.Barrier(3, timeout=PATIENCE_SECONDS)
    clinic.in_analysis = lambda: (together.wait(), gpu.poison())
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: clinic.analysts[0].work(), range(3))) == [True] * 3
    assert not together.broken
    assert column(clinic, "attempts") == [0, 0, 0]
    assert column(clinic, "state") == ["queued"] * 3


def test_a_study_that_is_tried_again_runs_alone(clinic, clock, gpu):
    queue(clinic, clock, 3)
    with clinic.site.ledger.write() as connection:
        connection.execute(schema.studies.update().values(note="the worker stopped"))
    running, another = [], threading.Barrier(2, timeout=0.2)

    def note_what_runs():
        try:
            another.wait()  # This leaves time for a second study to begin, if one can.
        except threading.BrokenBarrierError:
            running.append(column(clinic, "state").count("analysing"))

    clinic.in_analysis = note_what_runs
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: clinic.analysts[0].work(), range(3)))
    assert running == [1, 1, 1]
