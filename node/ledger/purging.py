"""Which files retention may remove, and which files the ledger names."""

from collections.abc import Collection, Mapping
from enum import IntEnum

from sqlalchemy import ColumnElement, Connection, exists, select

from mammography.messages import MessageKind
from mammography.reports import OutputKind
from node.ledger import schema, studies
from node.ledger.events import NODE, record
from node.ledger.records import StoredObject, Study
from node.ledger.schema import deliveries, objects, revisions
from node.ledger.states import UNDELIVERED, StudyState

_table = schema.studies


class Stage(IntEnum):
    """How far a study has been purged."""

    UNUSED = 1
    ALL = 2


def _due(stage: Stage, before: float) -> ColumnElement[bool]:
    finished = [StudyState.ANALYSED, StudyState.SKIPPED, StudyState.WITHDRAWN]
    if stage == Stage.UNUSED:  # a failed study keeps the images that it could be analysed from
        finished.append(StudyState.FAILED)
    waiting = exists().where(deliveries.c.study_id == _table.c.id, deliveries.c.state.in_(UNDELIVERED))
    # Adding nothing to the state keeps the planner on the index that skips the studies already purged.
    old = (_table.c.purged == stage - 1) & (_table.c.last_stored_at <= before)
    return old & (_table.c.state + "").in_(finished) & ~waiting


def oldest(connection: Connection, stage: Stage, before: float) -> Study | None:
    query = select(_table).where(_due(stage, before)).order_by(_table.c.last_stored_at).limit(1)
    row = connection.execute(query).first()
    return Study.of(row) if row else None


def removable(connection: Connection, study: Study, stage: Stage) -> list[StoredObject]:
    received = objects.c.kind.is_(None)
    if stage == Stage.UNUSED:
        which = received & (~objects.c.usable | ~objects.c.current)
    else:
        which = received | objects.c.kind.not_in([OutputKind.MEASUREMENT_SR, OutputKind.CAD_SR, *MessageKind])
    return studies.objects_where(connection, objects.c.study_id == study.id, objects.c.path.is_not(None), which)


def forget(
    connection: Connection, study: Study, stage: Stage, before: float, why: str, pixel_digests: Mapping[int, str | None]
) -> list[str]:
    """Take the files out of the ledger, if the study is still due, and return their paths."""
    studies.lock(connection, study.uid)
    if not connection.scalar(select(_table.c.id).where(_table.c.uid == study.uid, _due(stage, before))):
        return []
    found = removable(connection, study, stage)
    for each in found:
        gone = {"path": None, "pixel_digest": pixel_digests.get(each.id)}
        connection.execute(objects.update().where(objects.c.id == each.id).values(gone))
    if found:
        what = "unused objects" if stage == Stage.UNUSED else "objects"
        detail = f"{len(found)} {what}, {sum(each.size for each in found) / 1e6:.0f} MB, {why}"
        record(connection, study, NODE, "purged", detail)
    paths = [each.path for each in found]
    if stage == Stage.ALL:
        mine = revisions.c.study_id == study.id
        paths += connection.scalars(select(revisions.c.pictures).where(mine))
        connection.execute(revisions.update().where(mine).values(pictures=None))
    studies.change(connection, study, purged=int(stage))
    return [path for path in paths if path]


def unnamed(connection: Connection, paths: Collection[str]) -> set[str]:
    """Return those of the paths that no object and no revision has."""
    queries = (select(column).where(column.in_(paths)) for column in (objects.c.path, revisions.c.pictures))
    return set(paths) - {path for query in queries for path in connection.scalars(query)}
