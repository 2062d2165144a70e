"""Orthanc, Redis and PostgreSQL from Debian's packages, each private to its caller."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from io import BytesIO
from pathlib import Path
from typing import Any

import httpx
from pydicom import Dataset, dcmread

from benchmarks.rig.processes import LOOPBACK, Process, free_port, listening


class Orthanc(Process):
    stop_signal = signal.SIGKILL  # Its orderly stop takes seconds, and what it has acknowledged is on disk.

    def __init__(self, folder: Path, **settings: Any) -> None:
        self.http_port, self.dicom_port = free_port(), free_port()
        self.http = httpx.Client(base_url=f"http://{LOOPBACK}:{self.http_port}", timeout=60, trust_env=False)
        defaults = {
            "DicomAet": "PACS",
            "DicomPort": self.dicom_port,
            "HttpPort": self.http_port,
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "RemoteAccessAllowed": False,
        }
        super().__init__(["/usr/sbin/Orthanc", folder / "orthanc.json"], folder / "orthanc.log", self.dicom_port)
        (folder / "orthanc.json").write_text(json.dumps(defaults | settings))

    def ready(self) -> bool:
        return listening(self.http_port)  # It opens this port after the DICOM one.

    def peer(self, **settings: Any) -> dict[str, Any]:
        """Return this Orthanc's entry for a node's configuration."""
        outputs = ["seg", "measurement_sr", "cad_sr", "summary"]
        return {
            "ae_title": "PACS",
            "host": LOOPBACK,
            "port": self.dicom_port,
            "allow": ["store", "query"],
            "send": outputs,
        } | settings

    def post(self, path: str, body: object) -> Any:
        return self.http.post(path, json=body).raise_for_status().json()

    def know(self, port: int, **settings: Any) -> None:
        """Register the node on this port as the modality `node`."""
        self.http.put(
            "/modalities/node", json={"AET": "MAMMONODE", "Host": LOOPBACK, "Port": port} | settings
        ).raise_for_status()

    def upload(self, path: Path) -> None:
        self.http.post("/instances", content=path.read_bytes()).raise_for_status()

    def find(self, level: str, **query: str) -> list[Any]:
        return self.post("/tools/find", {"Level": level, "Query": query, "Expand": True})

    def instances(self, study_uid: str) -> list[Dataset]:
        found = self.find("Instance", StudyInstanceUID=study_uid)
        return [dcmread(BytesIO(self.http.get(f"/instances/{each['ID']}/file").content)) for each in found]


class Redis(Process):
    def __init__(self, folder: Path) -> None:
        port = free_port()
        self.url = f"redis://{LOOPBACK}:{port}/0"
        super().__init__(
            ["redis-server", "--bind", LOOPBACK, "--port", port, "--save", "", "--dir", folder],
            folder / "redis.log",
            port,
        )

    def cli(self, *words: str) -> str:
        return subprocess.run(
            ["redis-cli", "-p", str(self.port), *words], check=True, capture_output=True, text=True
        ).stdout


class Postgres(Process):
    stop_signal = signal.SIGINT  # This asks for its fast shutdown.

    def __init__(self, folder: Path) -> None:
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self._home, port = Path(tempfile.mkdtemp(prefix="mammonode-postgres-")), free_port()
        self.url = f"postgresql://node@{LOOPBACK}:{port}/postgres"
        options: dict[str, Any] = {"cwd": self._home}
        if os.geteuid() == 0:  # PostgreSQL will not run as root.
            shutil.chown(self._home, "postgres")
            options["user"] = "postgres"
        setup: list[str | Path] = [
            self._programs / "initdb",
            "-D",
            self._home,
            "-U",
            "node",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(setup, check=True, capture_output=True, **options)
        command = [self._programs / "postgres", "-D", self._home, "-h", LOOPBACK, "-p", port, "-k", self._home]
        super().__init__(command, folder / "postgres.log", port, **options)

    def ready(self) -> bool:
        return not subprocess.run(
            [self._programs / "pg_isready", "-qh", LOOPBACK, "-p", str(self.port)], check=False
        ).returncode

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self._home)
