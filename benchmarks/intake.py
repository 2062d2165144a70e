"""How fast the node takes in large images, beside Orthanc and beside the disk's own limit."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.exams import LARGE, Exam
from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node, dcmtk, storescu
from benchmarks.rig.processes import LOOPBACK, Process, cpu_seconds
from benchmarks.rig.servers import Orthanc
from mammography.images.header import Kind

IMAGES = 24
ROUNDS = 5


class Cost(NamedTuple):
    mb_a_second: float
    cpu_ms_an_image: float


def large_images(folder: Path) -> list[Path]:
    return Exam((4096, 3328), 0.07, (Kind.PROCESSED,), LARGE).write(folder / "exam")


def _send(receiver: Process, called: str, sources: Sequence[Path], senders: int, folder: Path) -> Cost:
    port = receiver.port
    assert port
    files = [path for n in range(IMAGES // len(sources)) for path in copy_study(sources, folder / str(n))[1]]
    dcmtk("echoscu", "-aet", "MODALITY", "-aec", called, LOOPBACK, port)
    os.sync()  # Otherwise the receiver's fsync would wait for the copies.
    start, cpu_before = time.perf_counter(), cpu_seconds(receiver.pid)
    with ThreadPoolExecutor(senders) as pool:
        list(pool.map(lambda n: storescu(port, files[n::senders], called=called), range(senders)))
    seconds, cpu = time.perf_counter() - start, cpu_seconds(receiver.pid) - cpu_before
    return Cost(sum(path.stat().st_size for path in files) / 1e6 / seconds, 1000 * cpu / len(files))


def _disk_rate(content: bytes, writers: int, folder: Path) -> float:
    """Measure the MB/s of writing and syncing files that are already in memory, with no network or ledger."""

    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    # The files are kept, as a receiver's are. Writing into the memory that deleted files have left can be far faster.
    own_folder = Path(tempfile.mkdtemp(dir=folder))
    paths = [own_folder / str(n) for n in range(IMAGES)]
    os.sync()
    start = time.perf_counter()
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, paths))
    seconds = time.perf_counter() - start
    return IMAGES * len(content) / 1e6 / seconds


def intake_rate(folder: Path, node: Node, sources: Sequence[Path], senders: int) -> float:
    return statistics.median(
        _send(node, "MAMMONODE", sources, senders, folder / "copies").mb_a_second for _ in range(3)
    )


def intake(folder: Path) -> Iterator[str]:
    sources = large_images(folder)
    with Orthanc(folder / "pacs") as pacs, Node(folder / "node", workers={"local": False}) as node:
        for senders in (1, 8):
            node_costs, orthanc_costs, disk_rates = [], [], []
            for _ in range(ROUNDS):  # They take turns, since a disk's speed drifts.
                node_costs.append(_send(node, "MAMMONODE", sources, senders, folder / "copies"))
                orthanc_costs.append(_send(pacs, "PACS", sources, senders, folder / "copies"))
                disk_rates.append(_disk_rate(sources[0].read_bytes(), senders, folder))
            ours, theirs = (Cost(*np.median(costs, axis=0)) for costs in (node_costs, orthanc_costs))
            yield (
                f"Durable C-STORE of 27 MB images, {senders} sending: {ours.mb_a_second:.0f} MB/s; "
                f"Orthanc {theirs.mb_a_second:.0f} MB/s; {ours.mb_a_second / theirs.mb_a_second:.1f}x. "
                f"CPU an image: {ours.cpu_ms_an_image:.0f} ms; Orthanc {theirs.cpu_ms_an_image:.0f} ms. "
                f"Plain writes and fsync: {statistics.median(disk_rates):.0f} MB/s"
            )
