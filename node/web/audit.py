"""The audit trail, as pages and in the API."""

from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from pydantic import BaseModel, Field, ValidationError

from node.admin import audit
from node.admin.errors import AdminError
from node.ledger.events import LOOKS
from node.web.guard import Administrator, TheSite
from node.web.pages import page

router = APIRouter()

_PAGE = 100
_SUGGESTED_ACTIONS = sorted(
    (
        *LOOKS,
        "downloaded",
        "retrieved",
        "delivered",
        "received",
        "erased",
        "logged in",
        "login refused",
        "access refused",
    )
)

Number = Annotated[int, Path(ge=1, lt=2**63)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


class Wanted(audit.Filter):
    limit: int = Field(default=_PAGE, ge=1, le=1000)


class Trail(BaseModel):
    entries: list[audit.Entry]
    more: bool  # if so, ask again with the last entry's number as `before`


@router.get("/api/audit")
def search_audit(site: TheSite, user: Administrator, wanted: Annotated[Wanted, Query()]) -> Trail:
    """List the newest entries first, each with the patient who was asked for, or else its patients if they are few."""
    found = audit.search(site, user.actor, wanted, limit=wanted.limit + 1)
    return Trail(entries=found[: wanted.limit], more=len(found) > wanted.limit)


@router.get("/api/audit/{number}")
def get_audit_entry(site: TheSite, user: Administrator, number: Number, offset: Offset = 0) -> audit.Entry:
    """Return one entry, with up to 100 of its patients from `offset` on."""
    return audit.entry(site, user.actor, number, limit=_PAGE, offset=offset)


@router.get("/audit", include_in_schema=False)
def audit_page(request: Request, site: TheSite, user: Administrator) -> Response:
    given = {name: value for name, value in request.query_params.items() if value and name in Wanted.model_fields}
    try:
        wanted = Wanted.model_validate(given)
    except ValidationError:
        raise HTTPException(400, "The address holds a filter that is not valid.") from None
    try:
        trail, problem = search_audit(site, user, wanted), ""
    except AdminError as error:
        trail, problem = Trail(entries=[], more=False), str(error)
    given.pop("before", None)

    def narrowed(**further: object) -> str:
        return f"/audit?{urlencode(given | further)}"

    shown = {"trail": trail, "problem": problem, "wanted": wanted, "actions": _SUGGESTED_ACTIONS}
    return page(request, "audit", 400 if problem else 200, narrowed=narrowed, **shown)


@router.get("/audit/{number}", include_in_schema=False)
def audit_entry_page(
    request: Request, site: TheSite, user: Administrator, number: Number, offset: Offset = 0
) -> Response:
    return page(request, "audit_entry", entry=get_audit_entry(site, user, number, offset), offset=offset, step=_PAGE)
