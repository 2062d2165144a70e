"""The studies that a PACS has been asked for, by `backfill` or as priors, and has not yet sent whole."""

import time

from sqlalchemy import Connection, func, select

from node.ledger import schema, studies
from node.ledger.clock import due_in
from node.ledger.database import insert_or
from node.ledger.records import Study
from node.ledger.schema import backfills
from node.ledger.states import StudyState

PRIORITY = 1  # behind the studies that are pushed
ANY_SOURCE = "*"


def expect(connection: Connection, uid: str, source: str, seconds: float, *, send: bool) -> None:
    lapsed = (backfills.c.source == ANY_SOURCE) & (backfills.c.expected_until < time.time())
    connection.execute(backfills.delete().where(lapsed))  # Nobody resumes the fetch of a prior.
    terms = {"source": source, "send": send, "expected_until": time.time() + seconds}
    insert = insert_or(connection, backfills).values(study_uid=uid, **terms)
    connection.execute(insert.on_conflict_do_update(index_elements=["study_uid"], set_=terms))


def wants_sending(connection: Connection, uid: str, source: str) -> bool | None:
    """Returns None if the study is not being fetched from this source."""
    fetched = (backfills.c.study_uid == uid) & backfills.c.source.in_([source, ANY_SOURCE])
    return connection.scalar(select(backfills.c.send).where(fetched, backfills.c.expected_until > time.time()))


def is_whole(connection: Connection, uid: str) -> bool:
    begun = connection.scalar(select(backfills.c.source).where(backfills.c.study_uid == uid))
    return not begun and studies.by_uid(connection, uid) is not None


def finish(connection: Connection, study: Study, *, send: bool, priority: int = PRIORITY) -> None:
    connection.execute(backfills.delete().where(backfills.c.study_uid == study.uid))
    if study.state == StudyState.RECEIVING:  # the move is over, so there is nothing to wait for
        studies.change(connection, study, **due_in(0), send=send, priority=priority)
    elif study.state == StudyState.QUEUED:
        studies.change(connection, study, priority=priority)


def waiting(connection: Connection) -> int:
    queued = (schema.studies.c.state == StudyState.QUEUED) & (schema.studies.c.priority == PRIORITY)
    return connection.execute(select(func.count()).where(queued)).scalar_one()
