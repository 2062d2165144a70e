"""Number the changes to studies, so that a program can ask for all that came after the last one it saw.

A number that a writer took inside its own transaction could become visible after a higher one, and be passed over.
So writers only set `changed` on their rows, which the schema does for every insert and update. The numbers are given
later, to what has been committed, by one transaction at a time.
"""

import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from node.ledger.database import insert_or
from node.ledger.records import Study
from node.ledger.schema import changes, deliveries, properties, studies

_AT_ONCE = 1000
_STUDY_ID = {studies: studies.c.id, deliveries: deliveries.c.study_id}


@dataclass(frozen=True)
class Change:
    number: int
    uid_sha256: str
    study: Study | None  # as it is now; None if it has been erased


def uid_sha256(study_uid: str) -> str:
    return hashlib.sha256(study_uid.encode()).hexdigest()


def _changed_ids(connection: Connection, limit: int) -> set[int]:
    queries = (select(column).distinct().where(table.c.changed).order_by(column) for table, column in _STUDY_ID.items())
    return {study_id for query in queries for study_id in connection.scalars(query.limit(limit))}


def any_unnumbered(connection: Connection) -> bool:
    return bool(_changed_ids(connection, 1))


def number_changes(connection: Connection) -> bool:
    """Number a batch of the studies that have changed. Returns True if there may be more."""
    _take_turn(connection)
    ids = _changed_ids(connection, _AT_ONCE)
    for table, column in _STUDY_ID.items():
        # A row that a writer has locked stays marked, so it is numbered again by a later call.
        marked = select(table.c.id).where(column.in_(ids), table.c.changed)
        free = marked.with_for_update(skip_locked=True, key_share=True)
        connection.execute(table.update().where(table.c.id.in_(free)).values(changed=False))
    uids = connection.scalars(select(studies.c.uid).where(studies.c.id.in_(ids)).order_by(studies.c.id)).all()
    _number(connection, uids, erased=False)
    return len(ids) >= _AT_ONCE


def number_erasure(connection: Connection, study: Study) -> None:
    """Only a hash of the study's UID is kept, by which a program that has the study can recognise it."""
    _take_turn(connection)
    _number(connection, [study.uid], erased=True)


def _take_turn(connection: Connection) -> None:
    """Wait for any other transaction that gives numbers. Any one row would do as the lock; this one always exists."""
    connection.execute(select(properties).where(properties.c.name == "identifier").with_for_update())


def next_number(connection: Connection) -> int:
    """Numbers follow the clock, so that they still rise after the ledger has been restored from a backup."""
    return max(int(time.time() * 1e6), (connection.scalar(select(func.max(changes.c.number))) or 0) + 1)


def _number(connection: Connection, uids: Collection[str], *, erased: bool) -> None:
    rows = [
        {"uid_sha256": uid_sha256(uid), "study_uid": None if erased else uid, "number": number}
        for number, uid in enumerate(uids, next_number(connection))
    ]
    if rows:
        insert = insert_or(connection, changes)
        newer = {"study_uid": insert.excluded.study_uid, "number": insert.excluded.number}
        connection.execute(insert.on_conflict_do_update(index_elements=["uid_sha256"], set_=newer), rows)


def after(connection: Connection, number: int, limit: int) -> list[Change]:
    joined = changes.outerjoin(studies, studies.c.uid == changes.c.study_uid)
    query = select(changes.c.number, changes.c.uid_sha256, studies).select_from(joined)
    rows = connection.execute(query.where(changes.c.number > number).order_by(changes.c.number).limit(limit))
    return [Change(row.number, row.uid_sha256, Study.of(row) if row.uid else None) for row in rows]
