"""A real node, and DCMTK's programs to talk to it."""

import os
import subprocess
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
import yaml
from sqlalchemy import Executable, Row, select

from benchmarks.rig.processes import LOOPBACK, Process, free_port, listening, until
from mammography.findings import Findings
from node.config import load_config
from node.ledger import roster
from node.ledger.records import Study
from node.ledger.schema import deliveries
from node.ledger.states import UNDELIVERED, StudyState
from node.ledger.studies import by_uid, current_revision
from node.site import Site

MODALITY = {"ae_title": "MODALITY", "host": LOOPBACK, "allow": ["store"]}
SYNTAX_PROFILE = Path(__file__).with_name("storescu.cfg")
_IN_PROGRESS = (StudyState.RECEIVING, StudyState.QUEUED, StudyState.ANALYSING)


def dcmtk(program: str, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Run a DCMTK program by its full path, since pynetdicom installs scripts of the same names."""
    command = [f"/usr/bin/{program}", *map(str, arguments)]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
        timeout=600,
        env=os.environ | {"TCP_NODELAY": "1"},
    )
    if check and done.returncode:
        raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")
    return done


def storescu(
    port: int, paths: Iterable[Path], *options: object, called: str = "MAMMONODE", check: bool = True
) -> subprocess.CompletedProcess[str]:
    """Send files, each in the transfer syntax that it has."""
    return dcmtk(
        "storescu",
        "-aet",
        "MODALITY",
        "-aec",
        called,
        "-xf",
        SYNTAX_PROFILE,
        "AsStored",
        *options,
        LOOPBACK,
        port,
        *paths,
        check=check,
    )


class Node(Process):
    port: int

    def __init__(
        self, folder: Path, peers: Iterable[dict[str, Any]] = (), env: dict[str, str] | None = None, **settings: Any
    ) -> None:
        self.config_path, self._env = folder / "config.yaml", os.environ | (env or {})
        super().__init__(
            [sys.executable, "-m", "node", "--config", self.config_path],
            folder / "node.log",
            free_port(),
            env=self._env,
        )
        self.web_port = free_port()
        defaults = {
            "port": self.port,
            "web": {"port": self.web_port},
            "study": {"quiet_seconds": 0, "complete_quiet_seconds": 0, "max_age_days": None},
            "limits": {"min_free_mb": 10},
            "peers": [MODALITY, *peers],
        }
        self.config_path.write_text(yaml.safe_dump(defaults | settings))

    @cached_property
    def site(self) -> Site:
        return Site.open(load_config(self.config_path))

    def rows(self, query: Executable) -> list[Row[Any]]:
        with self.site.ledger.read() as connection:
            return list(connection.execute(query))

    def console(self) -> httpx.Client:
        """Wait for the console, and return a client that has the token."""
        until(lambda: listening(self.web_port), "the console")
        bearer = {"Authorization": f"Bearer {self.site.token}"}
        return httpx.Client(base_url=self.site.config.web.url, headers=bearer, trust_env=False)

    def send(self, paths: Iterable[Path]) -> None:
        storescu(self.port, paths)

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Run one of the administrator's commands."""
        return subprocess.run(
            [*self.command, *map(str, arguments)],
            capture_output=True,
            text=True,
            check=False,
            timeout=300,
            env=self._env,
            input="",
        )

    def worker(self, name: str, *arguments: str) -> Process:
        command = [sys.executable, "-m", "workers", "--config", self.config_path, *arguments]
        return Process(command, self.log_path.with_name(f"{name}.log"), env=self._env)

    def worker_pids(self, queue: str) -> list[int]:
        with self.site.ledger.read() as connection:
            return [int(each.name.rpartition(":")[2]) for each in roster.alive(connection) if queue in each.queues]

    def study(self, uid: str) -> Study | None:
        with self.site.ledger.read() as connection:
            return by_uid(connection, uid)

    def settled(self, uid: str, revision: int = 0) -> Study:
        """Wait until a study has at least this revision, and is not being received or analysed."""

        def check() -> Study | None:
            study = self.study(uid)
            return study if study and study.state not in _IN_PROGRESS and study.revision >= revision else None

        return until(check, f"study {uid} to be analysed", every=0.1)

    def delivered(self, uid: str, revision: int = 1) -> Findings:
        """Wait until this revision has reached every destination."""
        study = self.settled(uid, revision)
        waiting = select(deliveries).where(deliveries.c.study_id == study.id, deliveries.c.state.in_(UNDELIVERED))
        until(lambda: not self.rows(waiting), f"study {uid} to be delivered", every=0.1)
        with self.site.ledger.read() as connection:
            latest = current_revision(connection, study)
        assert latest
        return latest.findings
