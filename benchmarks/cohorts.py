"""Many studies at once: `export` from a large ledger, and `workers analyse` on a folder."""

import csv
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import studies
from benchmarks.exams import USUAL
from benchmarks.rig.images import copy_study
from benchmarks.rig.ledgers import fill
from benchmarks.rig.processes import memory_mb
from mammography.images.header import Kind
from models.simulation.anatomy import Build
from models.simulation.studies import Recipe, write_study
from node.admin import cohort
from node.config import Config
from node.site import Site

_TINY = Recipe(bac=1, suspicious=0, benign=0, severity=0.3, kinds=[Kind.PROCESSED], build=Build(35, 28, 30, 0.15))


def export(folder: Path, count: int) -> Iterator[str]:
    site = Site.open(Config(data_dir=folder))
    fill(site, count)
    for identified in (False, True):
        start, cpu = time.perf_counter(), time.process_time()
        with (folder / "cohort.csv").open("w", newline="") as out:
            rows = cohort.export(site, out, "benchmark", None, None, identified=identified)
        yield (
            f"export of {rows} studies, {'identified' if identified else 'pseudonymous'}: "
            f"{time.perf_counter() - start:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"
        )


def _analyse(folder: Path) -> list[str]:
    return [sys.executable, "-m", "workers", "analyse", str(folder / "in"), "--out", str(folder / "out")]


def files(folder: Path, count: int) -> Iterator[str]:
    """Both rates are taken from the first result to the last."""
    paths = USUAL.write(folder / "source")
    for number in range(count):
        copy_study(paths, folder / "in" / str(number))
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        subprocess.run(_analyse(folder), check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - start)
    written = [path.stat().st_mtime for path in folder.glob("out/*/result.json")]
    yield (
        f"analyse on {count} ({USUAL}): {(max(written) - min(written)) / (count - 1):.2f} s a study; "
        f"{seconds[0]:.0f} s in all, and {seconds[1]:.1f} s to find them done"
    )
    yield from studies.backlog(folder, count)


def files_memory(folder: Path, count: int) -> Iterator[str]:
    """Each study is one very small view, and each woman has two. The run is killed near its end, and resumed."""
    write_study(folder / "source", 1, _TINY)
    for number in range(count):
        woman = {"PatientID": f"P{number // 2}", "StudyDate": f"{2020 + number % 2}0101"}
        copy_study([folder / "source/L-CC-processed.dcm"], folder / "in" / str(number), **woman)
    marks, memory, done = [count * part // 20 for part in (2, 5, 10, 15, 19)], [], dict[Path, int]()
    with subprocess.Popen(_analyse(folder), stdout=subprocess.DEVNULL) as run:
        while marks and run.poll() is None:
            time.sleep(0.5)
            for path in set(folder.glob("out/*/result.json")) - done.keys():
                done[path] = path.stat().st_mtime_ns
                (path.parent / "summary.dcm").unlink()  # A thousand would take gigabytes.
            if len(done) >= marks[0]:
                memory.append(f"{memory_mb(run.pid):.0f} after {len(done)}")
                del marks[0]
        run.kill()
    yield f"Resident memory of analyse, MB: {', '.join(memory)}"
    subprocess.run(_analyse(folder), check=True, stdout=subprocess.DEVNULL)
    with (folder / "out/results.csv").open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines))
    yield (
        f"Killed after {len(done)} and resumed: {sum(path.stat().st_mtime_ns != at for path, at in done.items())} "
        f"of those done again; {sum(row['state'] == 'analysed' for row in rows)} of {len(rows)} rows analysed, "
        f"{sum(bool(row['earlier_study']) for row in rows)} compared"
    )
