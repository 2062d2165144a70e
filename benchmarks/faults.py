"""Send studies while every part is killed, stalled or taken away, then check that nothing was lost or made twice."""

import contextlib
import itertools
import math
import os
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sqlalchemy import Row, Table, select
from sqlalchemy.exc import SQLAlchemyError

from benchmarks.rig.images import copy_study, small_study
from benchmarks.rig.machines import Clock, Disk
from benchmarks.rig.nodes import Node, storescu
from benchmarks.rig.processes import Process, until
from benchmarks.rig.servers import Orthanc, Postgres, Redis
from mammography.reports import OutputKind
from node.ledger.clock import LEASE_SECONDS
from node.ledger.schema import deliveries, objects, revisions, studies
from node.ledger.states import UNDELIVERED

PATIENCE_SECONDS = 600


class FaultRun:
    def __init__(self, folder: Path, stack: contextlib.ExitStack, *, several: bool, full_seconds: float) -> None:
        self._full_seconds = full_seconds
        self.pacs = stack.enter_context(Orthanc(folder / "pacs"))
        self.faults: list[Callable[[], object]] = [
            self.kill_in_analysis,
            self.kill_node,
            self.kill_in_delivery,
            self.take_pacs_away,
            self.fill_disk,
            self.step_clock,
        ]
        self.disk, self.clock = stack.enter_context(Disk(folder / "data")), Clock(folder)
        # With no retention, a full disk does not remove the outputs that are compared with the PACS at the end.
        settings: dict[str, Any] = {
            "data_dir": str(folder / "data"),
            "retention": {"days": None},
            "env": self.clock.env,
        }
        if several:
            self.redis, self.postgres = (
                stack.enter_context(Redis(folder / "redis")),
                stack.enter_context(Postgres(folder)),
            )
            settings |= {"broker": self.redis.url, "database": self.postgres.url, "workers": {"local": False}}
            self.faults += [self.flush_redis, self.restart_postgres, self.restart_redis]
        self.faults.append(self.stall_worker)
        peer = self.pacs.peer(send=[str(kind) for kind in OutputKind])
        self.nodes = [stack.enter_context(Node(folder / f"node{n}", [peer], **settings)) for n in range(1 + several)]
        self.workers: list[Process] = [
            stack.enter_context(self.nodes[0].worker(f"worker{n}")) for n in range(2 * several)
        ]
        self.done: Counter[str] = Counter()
        self._sources = small_study(folder / "source")[:2]
        self._folder, self._turn = folder, itertools.count()
        self._lock = threading.Lock()
        self.acknowledged: list[str] = []

    def send(self, number: int) -> None:
        """Send a study as a modality does: again and again, to either receiver, until it is acknowledged."""
        uid, paths = copy_study(self._sources, self._folder / "in" / str(number), PatientID=f"F{number}")
        ports = itertools.cycle([node.port for node in self.nodes][:: 1 if number % 2 else -1])  # Each gets half.

        def acknowledged() -> bool:
            done = storescu(next(ports), paths, "-v", check=False)
            return (done.stdout + done.stderr).count("Store Response (Success)") == len(paths)

        until(acknowledged, "an acknowledgement", PATIENCE_SECONDS, every=0.5)
        with self._lock:
            self.acknowledged.append(uid)

    def _send_another(self) -> None:
        self.send(10**6 + next(self._turn))

    def _rows(self, query: Any) -> list[Row[Any]]:
        def attempt() -> tuple[list[Row[Any]]] | None:
            with contextlib.suppress(SQLAlchemyError):
                return (self.nodes[0].rows(query),)
            return None

        return until(attempt, "the ledger")[0]

    def _freeze_busy_worker(self, table: Table) -> tuple[int, str]:
        """Stop a worker while it holds a job, so that the fault certainly lands in mid-job."""

        def attempt() -> tuple[int, str] | None:
            running = table.c.state.in_(["analysing", "sending"])
            for job in self._rows(select(table.c.lease_worker, table.c.lease_token).where(running).limit(1)):
                pid = int(job.lease_worker.rpartition(":")[2])
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGSTOP)
                    if self._rows(select(table.c.id).where(table.c.lease_token == job.lease_token)):
                        return pid, job.lease_token
                    os.kill(pid, signal.SIGCONT)
            if not self._unfinished():
                self._send_another()
            return None

        return until(attempt, f"a worker in the middle of {table.name}", PATIENCE_SECONDS, every=0.005)

    def _kill(self, pid: int) -> None:
        os.kill(pid, signal.SIGKILL)
        for worker in self.workers:
            if worker.pid == pid:  # Restart it, as systemd would.
                worker.stop()
                worker.start()

    def kill_in_analysis(self) -> None:
        self._kill(self._freeze_busy_worker(studies)[0])

    def kill_in_delivery(self) -> None:
        self._kill(self._freeze_busy_worker(deliveries)[0])

    def stall_worker(self) -> None:
        pid, token = self._freeze_busy_worker(studies)
        until(
            lambda: not self._rows(select(studies.c.id).where(studies.c.lease_token == token)),
            "the lease to run out",
            120,
        )
        with contextlib.suppress(ProcessLookupError):  # It was replaced if it froze with the ledger locked.
            os.kill(pid, signal.SIGCONT)

    def kill_node(self) -> None:
        node = self.nodes[next(self._turn) % len(self.nodes)]
        node.stop(signal.SIGKILL)
        node.start()

    def take_pacs_away(self) -> None:
        self.pacs.stop(signal.SIGKILL)
        self._send_another()
        until(
            lambda: self._rows(select(deliveries.c.id).where(deliveries.c.note.contains("no DICOM answer"))),
            "a failed delivery",
            PATIENCE_SECONDS,
        )
        self.pacs.start()

    def fill_disk(self) -> None:
        """Fill the disk in the middle of an analysis."""
        pid, _ = self._freeze_busy_worker(studies)
        with self.disk.full():
            os.kill(pid, signal.SIGCONT)
            time.sleep(self._full_seconds)

    def step_clock(self) -> None:
        """Put the clock back an hour with work in hand, which must all get done, and then forward again."""
        pid, _ = self._freeze_busy_worker(studies)
        self.clock.set(-3600)
        os.kill(pid, signal.SIGCONT)
        self._send_another()
        until(lambda: not self._unfinished(), "the work to end after the clock was put back", PATIENCE_SECONDS, 0.2)
        pid, _ = self._freeze_busy_worker(studies)
        self.clock.set(0)
        os.kill(pid, signal.SIGCONT)

    def flush_redis(self) -> None:
        self.redis.cli("flushall")

    def restart_redis(self) -> None:
        self.redis.stop(signal.SIGKILL)
        self.redis.start()

    def restart_postgres(self) -> None:
        self.postgres.stop(signal.SIGQUIT)  # It makes no checkpoint, and so recovers as from a crash.
        self.postgres.start()

    def _unfinished(self) -> bool:
        waiting = select(deliveries.c.id).where(deliveries.c.state.in_(UNDELIVERED))
        return bool(
            self._rows(select(studies.c.id).where(studies.c.state.in_(["receiving", "queued", "analysing"])))
            or self._rows(waiting)
        )

    def problems(self) -> list[str]:
        until(lambda: not self._unfinished(), "all work to end", PATIENCE_SECONDS, every=0.5)
        in_pacs = {each["MainDicomTags"]["SOPInstanceUID"] for each in self.pacs.find("Instance")}
        made = self._rows(select(objects, studies.c.uid).join(studies).where(objects.c.kind.is_not(None)))
        found = [
            f"{uid} is in the PACS, but the ledger never made it"
            for uid in in_pacs - {row.sop_instance_uid for row in made}
        ]
        found += [
            f"{row.uid}: its {row.kind} is not in the PACS"
            for row in made
            if row.current and row.sop_instance_uid not in in_pacs
        ]
        history = defaultdict(list)
        for row in self._rows(select(revisions, studies.c.uid).join(studies).order_by(revisions.c.number)):
            history[row.uid].append(row)
        for uid in self.acknowledged:
            if not history[uid] or sum(image["used"] for image in history[uid][-1].findings["images"]) != len(
                self._sources
            ):
                found.append(f"{uid} has no analysis of all its images")
            if any(row.findings["failure"] for row in history[uid]):
                found.append(f"{uid} was reported as failed")
            if len({len(row.findings["images"]) for row in history[uid]}) != len(history[uid]):
                found.append(f"{uid} has the same revision twice")
        return found


def run(
    folder: Path, count: int, senders: int, rounds: int, *, several: bool, full_seconds: float = LEASE_SECONDS + 5
) -> dict[str, Any]:
    """Each fault meets a new wave of senders, while the studies last."""
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(senders) as pool:
        system = FaultRun(folder, stack, several=several, full_seconds=full_seconds)
        faults, sending = system.faults * rounds, []
        wave = max(senders, math.ceil(count / len(faults)))
        for turn, fault in enumerate(faults):
            sending += [pool.submit(system.send, number) for number in range(count)[turn * wave : (turn + 1) * wave]]
            fault()
            system.done[fault.__name__] += 1
        for each in sending:
            each.result()
        problems = system.problems()
        logs = "".join(process.log for process in (*system.nodes, *system.workers))
        return {
            "acknowledged": len(system.acknowledged),
            "faults": dict(system.done),
            "results dropped": logs.count("result is dropped"),
            "problems": problems,
        }
