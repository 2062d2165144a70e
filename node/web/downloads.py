"""Files that leave the console. Their names say what they are, and never whose they are."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from mammography.findings import Findings
from mammography.plurals import counted
from node.admin import cohort, worklist
from node.admin.errors import found
from node.admin.holdings import format_of, short
from node.ledger import listing, studies
from node.ledger.events import record, record_access
from node.ledger.records import StoredObject, Study
from node.site import Site
from node.web.guard import Reader, TheSite

router = APIRouter(prefix="/api")

_MEDIA_TYPES = {".dcm": "application/dicom", ".hl7": "application/hl7-v2+er7", ".json": "application/fhir+json"}
_ROWS_AT_ONCE = 500


def _file_name(study: Study, what: str, uid: str, suffix: str) -> str:
    """The end of the UID tells apart files of the same day and kind."""
    parts = (study.identity.study_date, what, uid[-6:])
    return "_".join(re.sub(r"[^A-Za-z0-9]+", "-", part).strip("-") for part in parts if part) + suffix


def _described(stored: StoredObject) -> str:
    header = stored.header
    if stored.kind:
        kind, description = format_of(stored.kind, header.sop_class_uid), short(header.series_description)
        return description if description.startswith(kind) else f"{kind} {description}"
    return f"MG {header.label} {header.kind}" if header.mammogram else header.modality or "object"


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


@router.get("/studies/{uid}/objects/{sop_instance_uid}", response_class=FileResponse)
def download(site: TheSite, user: Reader, uid: str, sop_instance_uid: str) -> FileResponse:
    """Download an output or a received object: a DICOM file, an HL7 message or a FHIR bundle."""
    with site.ledger.write() as connection:
        study = found(studies.by_uid(connection, uid))
        stored = studies.latest_version(connection, study, sop_instance_uid.replace("\0", ""))
        if not stored or not stored.path or not site.store.has(stored.path):
            raise HTTPException(404, "There is no such object, or retention has removed it.")
        record(connection, study, user.actor, "downloaded", stored.uid)
    path = site.store.path(stored.path)
    suffix = path.suffix if path.suffix in _MEDIA_TYPES else ".dcm"
    name = _file_name(study, _described(stored), stored.uid, suffix)
    return FileResponse(path, media_type=_MEDIA_TYPES[suffix], filename=name)


@router.get("/studies/{uid}/findings", response_model=Findings)
def download_findings(site: TheSite, user: Reader, uid: str, revision: int | None = None) -> Response:
    """Download a revision's findings, as `analyse` writes them to result.json. By default they are the latest."""
    with site.ledger.write() as connection:
        study = found(studies.by_uid(connection, uid))
        number = revision or study.revision
        chosen = next((each for each in studies.revisions(connection, study) if each.number == number), None)
        if not chosen or chosen.void:
            raise HTTPException(404, "There is no such revision, or it is void.")
        record(connection, study, user.actor, "downloaded", f"the findings of revision {number}")
    name = _file_name(study, f"findings rev {number}", study.uid, ".json")
    return Response(chosen.findings.model_dump_json(indent=2), media_type="application/json", headers=_attachment(name))


@router.get("/studies.csv", response_class=StreamingResponse)
def download_list(site: TheSite, user: Reader, wanted: Annotated[worklist.Filter, Query()]) -> StreamingResponse:
    """Download every study that fits, with names, whatever `limit` and `offset` say."""
    with site.ledger.read() as connection:
        uids = listing.all_fitting(connection, wanted)
    with site.ledger.write() as connection:
        record_access(
            connection, list(uids.values()), user.actor, "exported", f"a list of {counted(len(uids), 'study')}"
        )
    headers = _attachment(f"studies_{date.today():%Y%m%d}.csv")
    return StreamingResponse(_csv(site, list(uids)), media_type="text/csv; charset=utf-8", headers=headers)


def _lines(rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _csv(site: Site, ids: Sequence[int]) -> Iterator[str]:
    """Each batch is read by itself, so that a slow download holds no transaction open."""
    yield "\ufeff"  # without this mark, Excel does not read the names as UTF-8
    yield _lines([cohort.columns(identified=True)])
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        with site.ledger.read() as connection:
            batch = listing.by_ids(connection, ids[start : start + _ROWS_AT_ONCE])
            rows = cohort.rows(connection, batch)
        yield _lines(rows)
