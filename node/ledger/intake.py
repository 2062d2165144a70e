"""Record what arrives, and decide when a study is complete."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from typing import Any

from pydicom.uid import KeyObjectSelectionDocumentStorage
from sqlalchemy import ColumnElement, Connection, exists, select

from mammography.content import same_header
from mammography.images.header import Header
from mammography.images.selection import has_standard_views
from mammography.ownership import SET_ASIDE, Exam
from mammography.plurals import counted
from node.config import StudyPolicy
from node.ledger import backfills, ownership, schema, studies
from node.ledger.clock import SKEW_SECONDS, due_in
from node.ledger.database import insert_or
from node.ledger.events import NODE, record
from node.ledger.records import StoredFile, StoredObject, Study
from node.ledger.schema import objects
from node.ledger.states import Move, StudyState, allowed

BUSY_SECONDS = 3.0  # how long a sender that has not released is taken to be in mid-transfer


@dataclass(frozen=True)
class Origin:
    ae_title: str
    address: str
    policy: StudyPolicy

    @property
    def actor(self) -> str:
        return f"{self.ae_title}@{self.address}"


def is_output(connection: Connection, sop_instance_uid: str) -> bool:
    mine = (objects.c.sop_instance_uid == sop_instance_uid) & objects.c.kind.is_not(None)
    return connection.scalar(select(objects.c.id).where(mine)) is not None


def admit(connection: Connection, file: StoredFile, origin: Origin, is_kept: Callable[[str], bool]) -> bool:
    """Returns False if the store has these very bytes already, so that the file is not needed."""
    header, now = file.header, time.time()
    study = _locked_or_new(connection, header)
    same_uid = (objects.c.sop_instance_uid == header.sop_instance_uid) & objects.c.current
    earlier = next(iter(studies.objects_where(connection, same_uid)), None)
    if earlier and earlier.digest == file.digest and earlier.path and is_kept(earlier.path):
        return False

    alike = not earlier and _like_the_last(connection, study, header)
    if earlier:
        _replace(connection, study, earlier, origin)
    row = {"study_id": study.id, "usable": not header.reason}
    connection.execute(objects.insert(), studies.object_columns(file) | row)
    if not alike:
        study, decided = ownership.review(connection, study)
        header = decided.headers[-1]

    changes: dict[str, Any] = {"busy_until": now + BUSY_SECONDS, "last_stored_at": now, "purged": 0}
    news = not (earlier and earlier.study_id == study.id and same_header(earlier.header, file.header))
    if news and (file.header.mammogram or not study.has_mammogram):
        changes["last_received_at"] = now
    if header.mammogram or not study.has_mammogram:
        changes |= _priority_and_sending(connection, study, header, origin)
    # Only these can change a result. Any other object just shows that its sender is not done.
    matters = file.header.mammogram or file.header.rejects or (earlier and earlier.header.mammogram)
    if (matters or study.state == StudyState.RECEIVING) and allowed(Move.REOPEN, study.state):
        studies.move(connection, study, Move.REOPEN, wait=origin.policy.quiet_seconds, **changes)
    else:
        studies.change(connection, study, **changes)

    what = f"{header.label} {header.sop_instance_uid}" if file.header.mammogram else header.sop_instance_uid
    detail = f"{what}, {file.size / 1e6:.1f} MB"
    if earlier:
        detail += ", a new version"
    if header.reason:
        detail += f" ({header.reason})"
    stray = file.header.mammogram and header.reason in SET_ASIDE
    record(connection, study, origin.actor, "received", detail, logging.WARNING if stray else logging.INFO)
    return True


def _locked_or_new(connection: Connection, header: Header) -> Study:
    uid, now = header.study_instance_uid, time.time()
    if not (study := studies.lock(connection, uid)):
        new = {"uid": uid, "state": StudyState.RECEIVING, "first_received_at": now, "last_received_at": now}
        connection.execute(insert_or(connection, schema.studies).on_conflict_do_nothing(), new)
        study = studies.lock(connection, uid)
        assert study
    return study


def _like_the_last(connection: Connection, study: Study, header: Header) -> bool:
    """An object like the last one cannot change whose study it is. A series may have thousands of them."""
    mine = (objects.c.study_id == study.id) & objects.c.current & objects.c.kind.is_(None)
    row = connection.execute(select(objects).where(mine).order_by(objects.c.id.desc()).limit(1)).first()
    if not row or row.withheld or header.rejects:
        return False
    last = StoredObject.of(row)
    if any(key(last.header) != key(header) for key in (Exam.of, _role)):
        return False
    may_reject = exists().where(mine, objects.c.sop_class_uid == str(KeyObjectSelectionDocumentStorage))
    return not connection.scalar(select(may_reject))


def _role(header: Header) -> tuple[bool, bool]:
    return header.mammogram, header.reason is None


def _replace(connection: Connection, study: Study, earlier: StoredObject, origin: Origin) -> None:
    former = None
    if earlier.study_id != study.id:
        former = studies.lock_where(connection, schema.studies.c.id == earlier.study_id)
    connection.execute(objects.update().where(objects.c.id == earlier.id).values(current=False))
    if former:
        record(connection, former, origin.actor, "changed", f"{earlier.uid} moved to another study")
        former, _ = ownership.review(connection, former)
        if allowed(Move.REOPEN, former.state):
            studies.move(connection, former, Move.REOPEN, wait=origin.policy.quiet_seconds)


def _priority_and_sending(connection: Connection, study: Study, header: Header, origin: Origin) -> dict[str, Any]:
    """Decide how soon the study is analysed, and whether its result is sent."""
    asked_for = backfills.wants_sending(connection, study.uid, origin.ae_title)
    return {
        "sender": origin.ae_title,
        "station": header.station,
        "priority": 0 if asked_for is None else backfills.PRIORITY,
        "send": _recent(header, origin.policy) if asked_for is None else asked_for,
    }


def _recent(header: Header, policy: StudyPolicy) -> bool:
    if policy.max_age_days is None or not header.identity.study_date:
        return True
    return (date.today() - date.fromisoformat(header.identity.study_date)).days <= policy.max_age_days


def keep_open(connection: Connection, uids: Collection[str]) -> None:
    table = schema.studies
    for uid in sorted(uids):
        connection.execute(table.update().where(table.c.uid == uid).values(busy_until=time.time() + BUSY_SECONDS))


def sender_released(connection: Connection, uid: str, policy: StudyPolicy, *, still_busy: bool) -> None:
    study = studies.lock(connection, uid)
    if not study or study.state != StudyState.RECEIVING:
        return
    wait = min(policy.quiet_seconds, max(0, study.not_before - time.time()))
    received = studies.received(connection, study)
    if has_standard_views([each.header for each in received if not each.withheld], with_raw=policy.expect_raw):
        wait = min(wait, policy.complete_quiet_seconds)
    studies.change(connection, study, **due_in(wait), busy_until=study.busy_until if still_busy else 0)
    if not still_busy:
        detail = f"{counted(len(received), 'object')} so far; complete in {wait:.0f} s unless more come"
        record(connection, study, NODE, "waiting", detail)


def _complete() -> ColumnElement[bool]:
    table, now = schema.studies, time.time()
    # A hold that reaches further ahead than any can was set before the clock was put back.
    busy = (table.c.busy_until > now) & (table.c.busy_until < now + BUSY_SECONDS + SKEW_SECONDS)
    return (table.c.state == StudyState.RECEIVING) & (table.c.not_before <= now) & ~busy


def any_complete(connection: Connection) -> bool:
    return bool(connection.scalar(select(exists().where(_complete()))))


def queue_complete(connection: Connection) -> None:
    query = select(schema.studies).where(_complete()).limit(100).with_for_update(skip_locked=True, key_share=True)
    for row in connection.execute(query).all():
        study = studies.move(connection, Study.of(row), Move.COMPLETE)
        record(connection, study, NODE, "complete", "queued for analysis")
