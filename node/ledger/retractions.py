"""DICOM outputs that a destination should drop, and the notes that tell it so."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select

from mammography.identity import Identity
from mammography.plurals import counted
from mammography.reports import OutputKind
from node.ledger import messages, schema, studies
from node.ledger.clock import due_in
from node.ledger.events import NODE, record
from node.ledger.records import REJECTION_NOTE, Delivery, StoredFile, Study
from node.ledger.schema import deliveries, deliveries_with_outputs, objects
from node.ledger.states import DeliveryState


@dataclass(frozen=True)
class Retraction:
    """The outputs of one revision that one destination holds, or may hold, and should not."""

    study: Study
    identity: Identity  # whom they name, which may no longer be the study's owner
    items: Sequence[Delivery]


def ask(
    connection: Connection, study: Study, which: ColumnElement[bool], destinations: Collection[str] | None = None
) -> None:
    """Have these outputs taken back wherever they may have arrived. Messages follow rules of their own."""
    messages.queue_retractions(connection, study)
    outputs = select(objects.c.id).where(objects.c.study_id == study.id, objects.c.kind.in_(list(OutputKind)), which)
    arrived = deliveries.c.sent_at.is_not(None) | (deliveries.c.unanswered > 0)
    untold = deliveries.update().where(deliveries.c.object_id.in_(outputs), deliveries.c.retraction_id.is_(None))
    if destinations is not None:
        untold = untold.where(deliveries.c.destination.in_(destinations))
    connection.execute(untold.where(arrived).values(retraction_due=time.time()))


def _due(destination: str) -> ColumnElement[bool]:
    return (deliveries.c.retraction_due > 0) & (deliveries.c.destination == destination)


def next_due(connection: Connection, destination: str) -> Retraction | None:
    """Return a destination's next retraction. It stays due until `settle` is called, in the same transaction."""
    study_id = connection.scalar(select(deliveries.c.study_id).where(_due(destination)).limit(1))
    if not (study := studies.lock_where(connection, schema.studies.c.id == study_id) if study_id else None):
        return None
    query = deliveries_with_outputs.where(_due(destination), deliveries.c.study_id == study.id)
    if not (due := [Delivery.of(row) for row in connection.execute(query)]):
        return None
    (output,) = studies.objects_where(connection, objects.c.id == due[0].object_id)
    return Retraction(study, output.header.identity, [each for each in due if each.revision == output.revision])


def settle(connection: Connection, retraction: Retraction, note: StoredFile | None) -> None:
    """Queue the note. There is none for a destination that does not take them."""
    study, first, note_id = retraction.study, retraction.items[0], None
    if note:
        made = {"study_id": study.id, "kind": REJECTION_NOTE, "revision": first.revision, "current": False}
        inserted = connection.execute(objects.insert(), studies.object_columns(note) | made).inserted_primary_key
        assert inserted
        note_id = inserted.id
        queued = {"state": DeliveryState.PENDING, "queued_at": time.time(), "priority": study.priority, **due_in(0)}
        named = {"study_id": study.id, "object_id": note_id, "destination": first.destination}
        connection.execute(deliveries.insert(), named | queued)
        detail = f"for {counted(len(retraction.items), 'object')} of revision {first.revision}, to {first.destination}"
        record(connection, study, NODE, "rejection note queued", detail)
    these = deliveries.c.id.in_([each.id for each in retraction.items])
    connection.execute(deliveries.update().where(these).values(retraction_due=None, retraction_id=note_id))


def give_up(connection: Connection, note: Delivery) -> None:
    """The destination will not take the note, so its outputs are again listed as having none."""
    named = (deliveries.c.study_id == note.study_id) & (deliveries.c.retraction_id == note.object_id)
    connection.execute(deliveries.update().where(named).values(retraction_id=None))
