"""The JSON API. The pages call these same functions."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from mammography.reports.gallery import read_picture
from node.admin import actions, audit, checks, feed, status, study, worklist
from node.admin.errors import found
from node.ledger import studies
from node.ledger.events import record
from node.ledger.records import Study
from node.site import Site
from node.web.guard import Administrator, TheSite, Viewer

router = APIRouter(prefix="/api")


class Done(BaseModel):
    detail: str


@router.get("/studies")
def poll_studies(
    site: TheSite, user: Viewer, wanted: Annotated[feed.FilterOrCursor, Query()]
) -> feed.Changes | worklist.Page:
    """List the newest studies that fit, or with `cursor`, those that have changed since."""
    if wanted.cursor is None:
        return list_studies(site, user, wanted)
    changes = feed.changes(site, wanted.cursor, wanted.limit)
    if changes.studies:
        audit.listed(site, user.actor, [each.study_instance_uid for each in changes.studies], "changed studies")
    return changes


def list_studies(site: TheSite, user: Viewer, wanted: worklist.Filter) -> worklist.Page:
    with site.ledger.read() as connection:
        page = worklist.worklist(connection, wanted)
    shown = [each.study_instance_uid for each in page.studies]
    audit.listed(site, user.actor, shown, "studies, by search" if wanted.search else "studies")
    return page


@router.get("/studies/{uid}")
def get_study(site: TheSite, user: Viewer, uid: str) -> study.StudyDetail:
    with site.ledger.read() as connection:
        row = found(studies.by_uid(connection, uid))
        detail = study.detail(connection, row)
    audit.viewed(site, user.actor, row.uid)
    return detail


def pictures_of(site: Site, uid: str, revision: int | None) -> tuple[Study, str | None]:
    """A page asks by revision, so that it is never given the pictures of a later one, which may be another woman's."""
    with site.ledger.read() as connection:
        row = found(studies.by_uid(connection, uid))
        current = studies.current_revision(connection, row)
    return row, current.pictures if current and revision in (None, current.number) else None


@router.get("/studies/{uid}/pictures/{name}", response_class=Response)
def get_picture(site: TheSite, user: Viewer, uid: str, name: str, revision: int | None = None) -> Response:
    """Return a hung view, such as L-CC.jpg, or its saliency, L-CC.png."""
    row, archive = pictures_of(site, uid, revision)
    audit.viewed(site, user.actor, row.uid)
    try:
        content = read_picture(site.store.path(archive or "none"), name)
    except (KeyError, FileNotFoundError):
        raise HTTPException(404, "There is no such picture.") from None
    return Response(content, media_type={"jpg": "image/jpeg", "png": "image/png"}.get(name[-3:], "application/json"))


@router.post("/studies/{uid}/resend")
def resend(site: TheSite, user: Administrator, uid: str, destination: str | None = None) -> Done:
    return Done(detail=actions.resend(site, uid, user.actor, destination))


@router.post("/studies/{uid}/reprocess")
def reprocess(site: TheSite, user: Administrator, uid: str, send: bool = False, reinstate: bool = False) -> Done:
    """Make a new revision. A withdrawn study needs `reinstate`."""
    return Done(detail=actions.reprocess(site, uid, user.actor, send=send, reinstate=reinstate))


@router.post("/studies/{uid}/withdraw")
def withdraw(site: TheSite, user: Administrator, uid: str) -> Done:
    return Done(detail=actions.withdraw(site, uid, user.actor))


@router.post("/studies/{uid}/release")
def release(
    site: TheSite, user: Administrator, uid: str, patient_id: str | None = None, image: str | None = None
) -> Done:
    """Analyse a held study from the images of one woman, named by her ID or by one image's SOP Instance UID."""
    return Done(detail=actions.release(site, uid, user.actor, patient_id, image))


@router.get("/status")
def get_status(site: TheSite, user: Viewer) -> status.Status:
    with site.ledger.read() as connection:
        return status.status(site, connection)


@router.post("/echo")
def echo(site: TheSite, user: Administrator, ae_title: str) -> checks.Check:
    peer = next((each for each in site.config.peers if each.ae_title == ae_title and (each.callable or each.url)), None)
    if not peer:
        raise HTTPException(404, "No peer with a port or a url has this title.")
    with site.ledger.write() as connection:
        record(connection, None, user.actor, "echoed", peer.ae_title)
    return checks.echo_peer(site, peer)
