"""Every study with its result and its device, a page at a time."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from sqlalchemy import Connection, Text, cast, func, select

from mammography.findings import Findings
from node.ledger.records import Study
from node.ledger.schema import objects, revisions, studies
from node.ledger.states import StudyState

_PAGE = 1000


def next_page(connection: Connection, after: Study | None, since: date | None, until: date | None) -> list[Study]:
    """Return the studies that were first received after this one. The dates are study dates, and both count."""
    query = select(studies).where(studies.c.id > (after.id if after else 0)).order_by(studies.c.id).limit(_PAGE)
    if since or until:  # Adding nothing to the date keeps the planner from sorting every study for each page.
        first, last = f"{since:%Y%m%d}" if since else "0", f"{until or date.max:%Y%m%d}"
        query = query.where(studies.c.study_date + "" >= first, studies.c.study_date + "" <= last)
    return [Study.of(row) for row in connection.execute(query).all()]


def results(connection: Connection, page: Sequence[Study]) -> dict[int, Findings]:
    """Return the findings of the finished studies whose result holds, by study ID."""
    # By number, so that a revision that was made a moment ago is not given under the name that was read before it.
    wanted = {study.id: study.revision for study in page if study.state in (StudyState.ANALYSED, StudyState.FAILED)}
    query = select(revisions.c.study_id, revisions.c.number, cast(revisions.c.findings, Text))
    rows = connection.execute(query.where(revisions.c.study_id.in_(wanted), revisions.c.void.is_(None))).all()
    return {
        study_id: Findings.model_validate_json(text) for study_id, number, text in rows if wanted[study_id] == number
    }


def devices(connection: Connection, page: Sequence[Study]) -> dict[int, dict[str, str]]:
    """Return `device_name` of each usable image, by study ID and SOP Instance UID, without parsing whole headers."""
    header = objects.c.header
    name = func.coalesce(func.nullif(header["technique", "device"].as_string(), ""), header["station"].as_string())
    own = objects.c.current & objects.c.usable & ~objects.c.withheld
    query = select(objects.c.study_id, objects.c.sop_instance_uid, name)
    found: dict[int, dict[str, str]] = defaultdict(dict)
    for study_id, uid, device in connection.execute(query.where(own, objects.c.study_id.in_(each.id for each in page))):
        found[study_id][uid] = device or ""
    return found
