import os
import platform
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import cohorts, faults, intake, messages, networks, parts, privacy, quality, scale, studies
from models.runtime import Runtime

SPEED = ("studies", "networks", "precision", "intake", "messages", "decoding", "start-up", "backlog")


def _faults(folder: Path, count: int, *, several: bool) -> Iterable[str]:
    result = faults.run(folder, count, senders=20, rounds=2, several=several)
    yield f"{'Two receivers and two workers' if several else 'Embedded'}: {result}"
    if result["problems"]:
        raise typer.Exit(1)


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"By default {', '.join(SPEED)}. See docs/performance.md for more.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=5, help="Studies, for the runs that take many.")] = None,
    precision: Annotated[
        str, typer.Option(help="As workers.precision, for `studies`, `networks` and `precision`.")
    ] = "auto",
    data: Annotated[Path, typer.Option(envvar="MAMMONODE_TEST_DATA", help="The real images, used if present.")] = Path(
        "../shared/data"
    ),
    scratch: Annotated[Path | None, typer.Option(help="A folder on the disk to measure.")] = None,
) -> None:
    """Measure each path beside its baseline. The machine should be otherwise idle."""
    real = data if (data / "dicom").is_dir() else None
    benchmarks: dict[str, Callable[[Path], Iterable[str]]] = {
        "studies": partial(studies.warm_studies, real=real, precision=precision),
        "networks": partial(networks.speed, precision=precision),
        "precision": partial(networks.against_float32, real=real, precision=precision),
        "intake": intake.intake,
        "messages": messages.build_and_deliver,
        "decoding": parts.decoding,
        "start-up": parts.start_up,
        "backlog": partial(studies.backlog, count=count or 200),
        "export": partial(cohorts.export, count=count or 100_000),
        "files": partial(cohorts.files, count=count or 200),
        "files-memory": partial(cohorts.files_memory, count=count or 1000),
        "ledger": partial(scale.large_ledger, count=count or 100_000),
        "memory": partial(scale.memory, count=count or 1000),
        "quality": partial(quality.pages, count=count or 100_000),
        "alerts": partial(quality.alert_rates, count=count or 100),
        "privacy": partial(privacy.audit_and_erase, count=count or 100_000),
        "faults": partial(_faults, count=count or 200, several=False),
        "faults-several": partial(_faults, count=count or 200, several=True),
    }
    if unknown := set(names or ()) - benchmarks.keys():
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(benchmarks)}")
    print(f"{platform.machine()}, {len(os.sched_getaffinity(0))} cores; {Runtime.choose(precision=precision)}")
    for name in names or SPEED:
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            for line in benchmarks[name](Path(folder)):
                print(line, flush=True)


if __name__ == "__main__":
    typer.run(main)
