"""Years of studies in the ledger, huge objects, and long runs."""

import socket
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.intake import intake_rate, large_images
from benchmarks.rig.images import copy_study, small_study, write_volume
from benchmarks.rig.ledgers import fill
from benchmarks.rig.nodes import MODALITY, Node, dcmtk
from benchmarks.rig.processes import LOOPBACK, memory_mb
from benchmarks.rig.servers import Orthanc
from benchmarks.stock import best_of

PAGES = (
    "/",
    "/?search=given42",
    "/?search=A77777",
    "/?search=nobody",
    "/?search=family+p0004213",
    "/?search=family&recall=false",
    "/?state=analysed",
    "/?bac=present",
    "/?recall=false",
    "/?delivery=undelivered",
    "/?offset=50000",
    "/studies/9.500",
    "/status",
)


def large_ledger(folder: Path, count: int) -> Iterator[str]:
    sources, viewer = large_images(folder), MODALITY | {"ae_title": "VIEWER", "allow": ["query"]}
    with Node(folder / "node", [viewer], workers={"local": False}, retention={"days": None}) as node:
        empty = intake_rate(folder, node, sources, 1)
        fill(node.site, count)
        for key in ("PatientID=P250", "PatientName=Family250^*", "AccessionNumber=A500", "StudyDate=20200110"):
            keys = [
                part
                for each in ("QueryRetrieveLevel=STUDY", "PatientName", "StudyDate", "ModalitiesInStudy", key)
                for part in ("-k", each)
            ]
            find = partial(dcmtk, "findscu", "-S", "-aet", "VIEWER", "-aec", "MAMMONODE", *keys, LOOPBACK, node.port)
            yield (
                f"findscu by {key.partition('=')[0]}, {find().stderr.count('(Pending)')} matches of {count}: "
                f"{1000 * best_of(3, find):.0f} ms"
            )

        with node.console() as http:

            def load(path: str) -> None:
                http.get(path).raise_for_status()

            yield "Pages, ms: " + ", ".join(f"{path} {1000 * best_of(3, partial(load, path)):.0f}" for path in PAGES)
            full, done = intake_rate(folder, node, sources, 1), threading.Event()

            def browse() -> None:
                for path in PAGES * 100:
                    if done.wait(0.25):
                        return
                    load(path)

            browsing = threading.Thread(target=browse)
            browsing.start()
            watched = intake_rate(folder, node, sources, 1)
            done.set()
            browsing.join()
    yield (
        f"Intake, MB/s: {empty:.0f} with an empty ledger, {full:.0f} with {count} studies, "
        f"{watched:.0f} with four pages a second as well"
    )


def memory(folder: Path, count: int) -> Iterator[str]:
    source = small_study(folder / "exam")[:1]
    with Orthanc(folder / "pacs") as pacs, Node(folder / "node", [pacs.peer(send=["measurement_sr", "seg"])]) as node:

        def after(studies: int) -> str:
            for start in range(0, studies, 50):
                copies = [copy_study(source, folder / "copies" / str(n)) for n in range(min(50, studies - start))]
                node.send(path for _, (path,) in copies)
                node.delivered(copies[-1][0])
            pids = node.pid, node.worker_pids("analyse")[0], node.worker_pids("deliver")[0]
            return ", ".join(f"{memory_mb(pid):.0f}" for pid in pids)

        yield (
            f"Node, analysing and delivering worker, MB: {after(count // 5)} after {count // 5} studies; "
            f"{after(count - count // 5)} after {count}"
        )
        before = memory_mb(node.pid)
        for _ in range(10_000):
            socket.create_connection((LOOPBACK, node.port)).close()
        yield f"10,000 bare connections: {memory_mb(node.pid) - before:+.0f} MB"
        node.send([write_volume(folder / "volume.dcm", 2000)])
        yield f"A 2 GB object: the node's peak is {memory_mb(node.pid, 'VmHWM') - before:+.0f} MB"
