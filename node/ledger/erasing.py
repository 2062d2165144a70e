"""Take one woman out of the ledger, leaving what is another's."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, MetaData, Table, select

from mammography.identity import Identity
from mammography.ownership import after_rejections
from mammography.plurals import counted
from node.ledger import audit, feed, ownership, schema, studies
from node.ledger import deliveries as delivering
from node.ledger.database import insert_or
from node.ledger.events import record
from node.ledger.records import REJECTION_NOTE, Delivery, Revision, StoredObject, Study
from node.ledger.schema import backfills, deliveries, events, objects, other_patients, properties, revisions
from node.ledger.states import Move, allowed

_COMPACTION_DUE = "compaction due"


@dataclass(frozen=True)
class Share:
    """What is hers in one study."""

    study: Study
    whole: bool
    objects: Sequence[StoredObject]
    revisions: Sequence[Revision]
    held: Sequence[Delivery]  # her outputs that destinations have, or may have

    @property
    def paths(self) -> list[str]:
        paths = [*(each.path for each in self.objects), *(each.pictures for each in self.revisions)]
        return [path for path in paths if path]


def _studies_naming(connection: Connection, patient_id: str) -> list[int]:
    own = select(schema.studies.c.id).where(schema.studies.c.patient_id == patient_id)
    formerly = select(other_patients.c.study_id).where(other_patients.c.patient_id == patient_id)
    return sorted(connection.scalars(own.union(formerly)))


def identities(connection: Connection, patient_id: str) -> list[Identity]:
    """Return everyone whom the audit trail or an object has named with this ID."""
    found = studies.objects_where(connection, objects.c.study_id.in_(_studies_naming(connection, patient_id)))
    named = [*audit.names_with_id(connection, patient_id).values(), *(each.header.identity for each in found)]
    return list(dict.fromkeys(each for each in named if each.patient_id == patient_id))


def shares(connection: Connection, patient_id: str, is_hers: Callable[[Identity], bool]) -> list[Share]:
    """Lock the studies that hold anything of hers, and say what that is."""
    naming = _studies_naming(connection, patient_id)
    # An image that was corrected to her name was hers under its earlier name too, in whichever study it then was.
    latest = studies.objects_where(connection, objects.c.study_id.in_(naming), objects.c.current)
    her_uids = {each.uid for each in latest if not each.kind and is_hers(each.header.identity)}
    former = connection.scalars(select(objects.c.study_id).where(objects.c.sop_instance_uid.in_(her_uids)))
    locked = (studies.lock_where(connection, schema.studies.c.id == each) for each in sorted({*naming, *former}))
    found = (_share(connection, study, is_hers, her_uids) for study in locked if study)
    return [share for share in found if share.whole or share.objects]


def _share(connection: Connection, study: Study, is_hers: Callable[[Identity], bool], her_uids: set[str]) -> Share:
    everything, history = studies.all_objects(connection, study), studies.revisions(connection, study)
    received = [each for each in everything if not each.kind]
    hers = {each.id for each in received if each.uid in her_uids or is_hers(each.header.identity)}
    rest = after_rejections([each.header for each in received if each.current and each.id not in hers])
    whole = len(hers) == len(received) or (is_hers(study.identity) and not any(each.mammogram for each in rest))
    if not whole:
        history = [each for each in history if each.identity and (is_hers(each.identity) or each.images & her_uids)]
        numbers = {each.number for each in history}
        everything = [each for each in everything if each.id in hers or each.revision in numbers]
    ids = {each.id for each in everything}
    sent = (each for each in delivering.of_study(connection, study) if each.object_id in ids)
    held = [each for each in sent if each.may_have_arrived and each.kind != REJECTION_NOTE]
    return Share(study, whole, everything, history, held)


def erase(
    connection: Connection, found: Sequence[Share], patient_id: str, is_hers: Callable[[Identity], bool], actor: str
) -> int:
    """Delete her rows, and return the number that stands in for her in the audit trail from now on."""
    whole = [share.study.id for share in found if share.whole]
    # This stronger lock waits for whoever is just recording a look at these studies, and holds off the next.
    connection.execute(select(schema.studies.c.id).where(schema.studies.c.id.in_(whole)).with_for_update())
    tables = _tables_about_studies(connection)
    for share in found:
        if not share.whole:
            _erase_part(connection, share, tables)
    audit.forget_events(connection, events.c.study_id.in_(whole))

    files = counted(sum(len(share.paths) for share in found), "file")
    entry = record(connection, None, actor, "erased", f"one patient: {files} of {counted(len(found), 'study')}")
    names = [row for row, identity in audit.names_with_id(connection, patient_id).items() if is_hers(identity)]
    number = audit.forget_patient(connection, names, whole, entry)
    for share in found:
        if share.whole:
            _erase_study(connection, share.study, tables)

    _record_what_destinations_hold(connection, found, actor)
    due = insert_or(connection, properties).values(name=_COMPACTION_DUE, value=str(number))
    connection.execute(due.on_conflict_do_update(index_elements=["name"], set_={"value": str(number)}))
    return number


def _tables_about_studies(connection: Connection) -> list[Table]:
    """Return every table with a `study_id`, each before those that it refers to.

    The database itself is asked, so that no table can be forgotten.
    """
    everything = MetaData()
    everything.reflect(connection)
    return [table for table in reversed(everything.sorted_tables) if "study_id" in table.c and table.name != "studies"]


def _record_what_destinations_hold(connection: Connection, found: Sequence[Share], actor: str) -> None:
    held = defaultdict(list)
    for share in found:
        for each in share.held:
            held[each.destination].append(each.sop_instance_uid)
    for destination, uids in held.items():  # the node's own random UIDs, which say nothing about her
        record(connection, None, actor, "left by erasure", f"{destination} holds, or may hold, {' '.join(uids)}")


def _erase_study(connection: Connection, study: Study, tables: Sequence[Table]) -> None:
    for table in tables:
        connection.execute(table.delete().where(table.c.study_id == study.id))
    connection.execute(
        events.delete().where(events.c.action == "not fetched", events.c.detail.endswith(f" {study.uid}"))
    )
    feed.number_erasure(connection, study)
    connection.execute(backfills.delete().where(backfills.c.study_uid == study.uid))
    connection.execute(schema.studies.delete().where(schema.studies.c.id == study.id))


def _erase_part(connection: Connection, share: Share, tables: Sequence[Table]) -> None:
    study, numbers = share.study, [each.number for each in share.revisions]
    for each in share.objects:
        connection.execute(deliveries.delete().where(deliveries.c.object_id == each.id))
        connection.execute(objects.delete().where(objects.c.id == each.id))
        audit.forget_events(connection, (events.c.study_id == study.id) & events.c.detail.contains(each.uid))
    for table in tables:
        if "revision" in table.c and table.name != objects.name:
            connection.execute(table.delete().where(table.c.study_id == study.id, table.c.revision.in_(numbers)))
    connection.execute(revisions.delete().where(revisions.c.study_id == study.id, revisions.c.number.in_(numbers)))
    if study.revision in numbers:
        studies.change(connection, study, bac=None, recall=None, recall_assessed=False, unsent="")
    study, _ = ownership.review(connection, study)
    if any(each.current for each in share.objects) and allowed(Move.REOPEN, study.state):
        studies.move(connection, study, Move.REOPEN)


def compaction_due(connection: Connection) -> str | None:
    """Return the mark of the latest erasure, if the database's files have not been rewritten since."""
    return connection.scalar(select(properties.c.value).where(properties.c.name == _COMPACTION_DUE))


def compacted(connection: Connection, mark: str) -> None:
    """An erasure that came in during the rewriting has another mark, and so stays due."""
    connection.execute(properties.delete().where(properties.c.name == _COMPACTION_DUE, properties.c.value == mark))
