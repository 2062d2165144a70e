"""The pages. Jinja escapes every value, and the content security policy allows no inline script."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import ValidationError

from mammography import __version__, wording
from mammography.plurals import counted
from mammography.reports.gallery import read_views
from mammography.reports.hanging import ORDER
from node.admin.status import ready, workers
from node.admin.worklist import Filter
from node.ledger.states import StudyState
from node.site import Site
from node.web import api, verdicts
from node.web.guard import TheSite, Viewer, user_of

router = APIRouter(include_in_schema=False)


def _when(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    return f"{moment:%H:%M:%S}" if moment.date() == datetime.now().date() else f"{moment:%Y-%m-%d %H:%M}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def _day(dicom_date: str) -> str:
    return f"{dicom_date[:4]}-{dicom_date[4:6]}-{dicom_date[6:]}" if dicom_date else ""


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("node.web"), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.globals.update(wording=wording, version=__version__)
_templates.filters.update(when=_when, duration=_duration, day=_day, counted=counted)


def page(request: Request, name: str, code: int = 200, **values: Any) -> HTMLResponse:
    shared = {"page": name, "node": request.app.state.site.config.ae_title, "user": user_of(request)}
    return HTMLResponse(_templates.get_template(f"{name}.html").render(**shared, **values), code)


def _ready(site: Site) -> bool:
    with site.ledger.read() as connection:
        return ready(workers(connection))


@router.get("/")
def worklist(request: Request, site: TheSite, user: Viewer) -> Response:
    given = {name: value for name, value in request.query_params.items() if value and name in Filter.model_fields}
    try:
        wanted = Filter.model_validate(given)
    except ValidationError:
        raise HTTPException(400, "The address holds a filter that is not valid.") from None
    filters = {name: value for name, value in given.items() if name not in ("limit", "offset")}

    def address(offset: int) -> str:
        return f"/?{urlencode(given | {'offset': max(0, offset)})}"

    return page(
        request,
        "worklist",
        found=api.list_studies(site, user, wanted),
        wanted=wanted,
        filtered=bool(filters),
        states={"": "Any state"} | {state: state.capitalize() for state in StudyState},
        first=address(0),
        newer=address(wanted.offset - wanted.limit),
        older=address(wanted.offset + wanted.limit),
        csv=f"/api/studies.csv?{urlencode(filters)}",
        config=site.config,
        ready=_ready(site),
    )


@router.get("/studies/{uid}")
def study(request: Request, site: TheSite, user: Viewer, uid: str) -> Response:
    detail = api.get_study(site, user, uid)
    _, archive = api.pictures_of(site, uid, detail.revision)
    views = read_views(site.store.path(archive)) if archive and site.store.path(archive).is_file() else {}
    return page(
        request,
        "study",
        study=detail,
        views=views,
        verdicts=verdicts.get_verdicts(site, user, uid, detail.revision),
        labels=["-".join(position) for position in ORDER],
        can_send=bool(site.config.destinations),
        ready=_ready(site),
    )


@router.get("/status")
def status(request: Request, site: TheSite, user: Viewer) -> Response:
    return page(request, "status", status=api.get_status(site, user))
