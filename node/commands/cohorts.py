"""`export` and `backfill`: many studies at once."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from node import printing
from node.admin import cohort
from node.admin.errors import AdminError
from node.commands.common import Day, Json, OptionalDay, command_actor, open_site

app = typer.Typer()


@app.command()
def export(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(dir_okay=False, help="The CSV file; standard output by default.")] = None,
    since: OptionalDay = None,
    until: OptionalDay = None,
    identified: Annotated[
        bool, typer.Option("--identified", help="Names, IDs and dates in the place of pseudonyms.")
    ] = False,
) -> None:
    """Write a cohort's findings as CSV."""
    with (
        open_site(context, OSError) as site,
        out.open("w", newline="", encoding="utf-8-sig") if out else sys.stdout as lines,
    ):
        typer.echo(
            f"{cohort.export(site, lines, command_actor(), since, until, identified=identified)} studies", err=True
        )


@app.command()
def backfill(
    context: typer.Context,
    peer: Annotated[str, typer.Argument(help="The AE title of the PACS.")],
    since: Day,
    until: Day,
    send: Annotated[bool, typer.Option("--send", help="Send the results to the destinations.")] = False,
    json: Json = False,
) -> None:
    """Pull mammograms from a PACS into the running node, at low priority. Repeat the command to resume."""
    from node.admin import backfill as pulling
    from node.network.calling import UnreachableError

    counts: Counter[str] = Counter()
    with open_site(context, UnreachableError) as site, printing.progress() as progress:
        source, days = pulling.source(site, peer), pulling.days(since.date(), until.date())
        bar = progress.add_task("Days", total=len(days))
        for day in days:
            for _, outcome in pulling.fetch_day(site, source, day, command_actor(), send=send):
                counts[outcome] += 1
                progress.update(bar, description=f"{day}, {counts.total()} studies")
                if counts["failed"] >= 3 and not counts["fetched"]:
                    raise AdminError(
                        f"{peer} moves nothing. Check that the node is running, and that {peer} knows its AE title, "
                        "host and port."
                    )
            progress.advance(bar)
    printing.show(counts, json, lambda: printing.table(["Outcome", "Studies"], counts.items()))
    raise typer.Exit(counts["failed"] > 0)
