"""Find a study, its objects and its revisions, and move it from state to state."""

import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, or_, select

from node.ledger import schema
from node.ledger.clock import due_in
from node.ledger.records import Revision, StoredFile, StoredObject, Study
from node.ledger.schema import UNLEASED, objects, other_patients, studies
from node.ledger.states import FINISHED, MOVES, Move, StudyState, allowed


class MoveError(Exception):
    """A move that the table does not allow, which is a fault in the caller."""


def lock_where(connection: Connection, condition: ColumnElement[bool]) -> Study | None:
    """A study's row is always locked before any of its objects or deliveries."""
    row = connection.execute(select(studies).where(condition).with_for_update(key_share=True)).first()
    return Study.of(row) if row else None


def lock(connection: Connection, uid: str) -> Study | None:
    return lock_where(connection, studies.c.uid == uid.replace("\0", ""))


def by_uid(connection: Connection, uid: str) -> Study | None:
    row = connection.execute(select(studies).where(studies.c.uid == uid.replace("\0", ""))).first()
    return Study.of(row) if row else None


def named(connection: Connection, name: str) -> list[Study]:
    """Find studies by their UID, or by any accession number or patient ID that their objects have given."""
    if not (name := name.strip()):
        return []
    formerly = select(other_patients.c.study_id).where(
        (other_patients.c.patient_id == name) | (other_patients.c.accession_number == name)
    )
    keys = (studies.c.uid, studies.c.accession_number, studies.c.patient_id)
    query = select(studies).where(or_(*(key == name for key in keys), studies.c.id.in_(formerly)))
    return [Study.of(row) for row in connection.execute(query.order_by(studies.c.last_received_at))]


def _updated(connection: Connection, study: Study, values: dict[str, Any]) -> Study:
    this = studies.c.id == study.id
    connection.execute(studies.update().where(this).values(values))
    return Study.of(connection.execute(select(studies).where(this)).one())


def change(connection: Connection, study: Study, **values: Any) -> Study:
    """Change anything but the state."""
    assert "state" not in values
    return _updated(connection, study, values)


def move(connection: Connection, study: Study, how: Move, *, note: str = "", wait: float = 0, **values: Any) -> Study:
    """Move a study that the caller has locked. That ends any lease, so a worker cannot commit an outdated result."""
    if not allowed(how, study.state):
        raise MoveError(f"a study that is {study.state} cannot {how}")
    state = MOVES[how][1]
    if state == StudyState.QUEUED and how != Move.RETRY:
        values = {"attempts": 0, "completed_at": time.time()} | values
    if state in (*FINISHED, StudyState.HELD, StudyState.WITHDRAWN):  # The next analysis may search for a prior anew.
        values["prior_search"] = None
    values = UNLEASED | due_in(wait) | {"awaits_prior": False} | values
    return _updated(connection, study, values | {"state": state, "note": note})


def object_columns(file: StoredFile) -> dict[str, Any]:
    header = file.header.model_dump(mode="json")
    copied = {column.name: header[column.name] for column in objects.c if column.name in header}
    own = {"header": header, "path": file.path, "digest": file.digest, "size": file.size, "stored_at": time.time()}
    return copied | own | {"kind": None}


def objects_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[StoredObject]:
    query = select(objects).where(*conditions).order_by(objects.c.id)
    return [StoredObject.of(row) for row in connection.execute(query)]


def all_objects(connection: Connection, study: Study) -> list[StoredObject]:
    """Return every version and every output, the oldest first."""
    return objects_where(connection, objects.c.study_id == study.id)


def received(connection: Connection, study: Study) -> list[StoredObject]:
    """Return the latest version of each object that was sent to the node, in order of arrival."""
    return objects_where(connection, objects.c.study_id == study.id, objects.c.current, objects.c.kind.is_(None))


def latest_version(connection: Connection, study: Study, uid: str) -> StoredObject | None:
    found = objects_where(connection, objects.c.study_id == study.id, objects.c.sop_instance_uid == uid)
    return found[-1] if found else None


def revisions(connection: Connection, study: Study) -> list[Revision]:
    """The newest comes first."""
    query = select(schema.revisions).where(schema.revisions.c.study_id == study.id)
    return [Revision.of(row) for row in connection.execute(query.order_by(schema.revisions.c.number.desc()))]


def current_revision(connection: Connection, study: Study) -> Revision | None:
    """Return the latest revision, unless it is void. No other may be shown as the study's result."""
    table = schema.revisions
    query = select(table).where(table.c.study_id == study.id, table.c.number == study.revision, table.c.void.is_(None))
    row = connection.execute(query).first()
    return Revision.of(row) if row else None
