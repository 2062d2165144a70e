"""Whole studies through a real node to a real Orthanc, from complete to last result delivered."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from sqlalchemy import func, select

from benchmarks import stock
from benchmarks.exams import EXAMS, USUAL
from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import memory_mb, until
from benchmarks.rig.servers import Orthanc
from mammography.images.header import read_header
from models.runtime import Runtime
from node.ledger.schema import deliveries, revisions, studies

REPEATS = 5


def _once(node: Node, paths: Sequence[Path], folder: Path) -> dict[str, float]:
    """Send a copy of the study, and return the seconds of each stage."""
    uid, copies = copy_study(paths, folder)
    node.send(copies)
    node.delivered(uid)
    query = (
        select(studies.c.completed_at, revisions.c.created_at, revisions.c.seconds)
        .join(revisions)
        .where(studies.c.uid == uid)
    )
    (row,) = node.rows(query)
    ((sent,),) = node.rows(select(func.max(deliveries.c.sent_at)).join(studies).where(studies.c.uid == uid))
    return row.seconds | {"whole": sent - row.completed_at, "delivery": sent - row.created_at}


def warm_studies(folder: Path, real: Path | None, precision: str) -> Iterator[str]:
    device, baselines = Runtime.choose().device, {}
    sets = {str(exam): exam.write(folder / str(index)) for index, exam in enumerate(EXAMS)}
    if real:
        sets = {"2600 x 2000, real, JPEG 2000": sorted((real / "dicom/four-view").glob("*.dcm"))} | sets
    with (
        Orthanc(folder / "pacs") as pacs,
        Node(folder / "node", [pacs.peer()], workers={"precision": precision}) as node,
    ):
        _once(node, next(iter(sets.values())), folder / "copy")
        for name, paths in sets.items():
            runs = defaultdict(list)
            for _ in range(REPEATS):
                for stage, seconds in _once(node, paths, folder / "copy").items():
                    runs[stage].append(seconds)
            median = {stage: statistics.median(each) for stage, each in runs.items()}
            header = read_header(paths[0])
            if header.shape not in baselines:
                baselines[header.shape] = (
                    stock.study_seconds(header.shape, device),
                    stock.our_study_seconds(header, device),
                )
            theirs, ours = baselines[header.shape]
            whole, outputs = median.pop("whole"), median["report"] + median["delivery"]
            stages = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in median.items() if stage != "total")
            yield (
                f"{name}: {whole:.2f} s (first {runs['whole'][0]:.2f}); stock {theirs:.1f} s, {theirs / whole:.1f}x; "
                f"our networks in eager float32 {ours:.1f} s, {ours / whole:.1f}x; outputs {outputs / whole:.0%}"
            )
            yield f"    {stages}"
        yield f"Peak worker memory: {memory_mb(node.worker_pids('analyse')[0], 'VmHWM'):.0f} MB"


def backlog(folder: Path, count: int) -> Iterator[str]:
    paths = USUAL.write(folder / "exam")
    with Orthanc(folder / "pacs") as pacs, Node(folder / "node", [pacs.peer()], workers={"local": False}) as node:
        for _ in range(count):
            node.send(copy_study(paths, folder / "copy")[1])
        with node.worker("analyse", "--queue", "analyse"), node.worker("deliver", "--queue", "deliver"):
            last = node.rows(select(studies.c.uid).order_by(studies.c.id.desc()))[0].uid
            until(lambda: (study := node.study(last)) and study.revision, "the backlog", 30 * count, every=1)
            node.delivered(last)
            sent = [row.sent_at for row in node.rows(select(deliveries))]
            one = statistics.median(_once(node, paths, folder / "copy")["whole"] for _ in range(3))
    each = (max(sent) - min(sent)) / (count - 1)
    yield f"A backlog of {count} ({USUAL}): {each:.2f} s a study, {3600 / each:.0f} an hour; one alone {one:.2f} s"
