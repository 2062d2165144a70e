"""The routes for readers' verdicts. The study page shows them through templates/verdicts.html."""

from fastapi import APIRouter

from node.admin import audit, verdicts
from node.admin.errors import found
from node.ledger import studies
from node.web.api import Done
from node.web.guard import Reader, TheSite, Viewer

router = APIRouter(prefix="/api")


@router.get("/studies/{uid}/verdicts")
def get_verdicts(site: TheSite, user: Viewer, uid: str, revision: int | None = None) -> verdicts.Verdicts:
    """A page asks by revision, so that it is never given the verdicts of a later one, which may be another woman's."""
    with site.ledger.read() as connection:
        study = found(studies.by_uid(connection, uid))
        given = verdicts.of_study(connection, study)
    audit.viewed(site, user.actor, study.uid)
    if revision in (None, study.revision):
        return given
    return verdicts.Verdicts(revision=None, has_bac=False, verdicts=[])


@router.post("/studies/{uid}/verdicts")
def give_verdict(site: TheSite, user: Reader, uid: str, change: verdicts.Change) -> Done:
    return Done(detail=verdicts.give(site, uid, user, change))
