"""The commands that change a study."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

import typer

from node import printing
from node.admin import actions, study
from node.admin.errors import AdminError, found
from node.commands.common import Json, Name, Names, OptionalDay, command_actor, open_site
from node.ledger import listing, studies
from node.ledger.states import StudyState
from node.site import Site

app = typer.Typer()


def _one_study(site: Site, name: str) -> str:
    """A command that changes a study does not reach it by the name of a woman whose it is not, unless it is held."""
    with site.ledger.read() as connection:
        named = studies.named(connection, name)
    own = [
        each for each in named if name.strip() in (each.uid, each.identity.patient_id, each.identity.accession_number)
    ]
    fitting = own or [each for each in named if each.state == StudyState.HELD]
    if len(fitting) == 1:
        return fitting[0].uid
    if named and not fitting:
        raise AdminError("It is a former name of a study; give its UID" + "".join(f"\n  {each.uid}" for each in named))
    raise AdminError(f"It fits {len(fitting)} studies" + "".join(f"\n  {each.uid}" for each in fitting))


def _act(site: Site, names: Sequence[str], act: Callable[[str], str], json: bool, *, holdings: bool = False) -> None:
    results = []
    for name in names:
        try:
            uid = _one_study(site, name)
            result = printing.Result(study=uid, ok=True, detail=act(uid))
            if holdings:
                with site.ledger.read() as connection:
                    result.held = study.detail(connection, found(studies.by_uid(connection, uid))).held
        except AdminError as error:
            result = printing.Result(study=name, ok=False, detail=str(error))
        results.append(result)
    printing.show(results, json, lambda: printing.results(results))
    raise typer.Exit(not all(result.ok for result in results))


@app.command()
def resend(
    context: typer.Context,
    names: Names = None,
    to: Annotated[str | None, typer.Option(help="One destination's AE title; all by default.")] = None,
    undelivered: Annotated[
        bool, typer.Option("--undelivered", help="Every study with a delivery that is not done.")
    ] = False,
    since: OptionalDay = None,
    until: OptionalDay = None,
    json: Json = False,
) -> None:
    """Send the latest outputs again, with the same UIDs and bytes: of named studies, or of all that fit the options."""
    if not (names or undelivered or since):
        raise typer.BadParameter("name a study, or give --undelivered or --since")
    with open_site(context) as site:
        with site.ledger.read() as connection:
            uids = (
                listing.finished_uids(connection, since, until, undelivered=undelivered) if undelivered or since else []
            )
        _act(site, [*(names or ()), *uids], lambda uid: actions.resend(site, uid, command_actor(), to), json)


@app.command()
def reprocess(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(metavar="STUDY...")],
    send: Annotated[bool, typer.Option("--send", help="Send the new revision.")] = False,
    reinstate: Annotated[bool, typer.Option("--reinstate", help="Undo a withdrawal.")] = False,
    json: Json = False,
) -> None:
    """Analyse studies again, as a new revision."""
    with open_site(context) as site:
        _act(site, names, partial(actions.reprocess, site, actor=command_actor(), send=send, reinstate=reinstate), json)


@app.command()
def withdraw(context: typer.Context, name: Name, json: Json = False) -> None:
    """Stop a study's delivery and retrieval, and list what each destination holds, or may hold."""
    with open_site(context) as site:
        _act(site, [name], partial(actions.withdraw, site, actor=command_actor()), json, holdings=True)


@app.command()
def release(
    context: typer.Context,
    name: Name,
    patient_id: Annotated[str | None, typer.Option(help="Whose study it is.")] = None,
    image: Annotated[str | None, typer.Option(help="The UID of one of her images, where the ID cannot tell.")] = None,
    json: Json = False,
) -> None:
    """Analyse a held study from the images of one woman and exam."""
    with open_site(context) as site:
        _act(
            site,
            [name],
            partial(actions.release, site, actor=command_actor(), patient_id=patient_id, image=image),
            json,
        )
