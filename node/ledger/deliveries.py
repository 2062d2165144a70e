"""Deliveries: one for each output and destination. A study's DICOM outputs to a peer are claimed together."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, case, exists, select

from mammography.plurals import counted
from node.config import Peer
from node.ledger import messages, recipients, retractions, schema, studies
from node.ledger.clock import back_off, due_in
from node.ledger.database import insert_or
from node.ledger.events import contact, count, record
from node.ledger.leases import Lease
from node.ledger.records import REJECTION_NOTE, Answer, Commitment, Delivery, Outcome, Study
from node.ledger.schema import UNLEASED, deliveries, deliveries_with_outputs, objects
from node.ledger.states import UNDELIVERED, DeliveryState

# The seconds between the tries of a refused output. An archive that is being restarted or mended refuses too.
REFUSAL_WAITS = (2, 10, 30, 60, 300, 900, 3600, 3 * 3600, 6 * 3600)
MAX_REFUSALS = len(REFUSAL_WAITS) + 1


@dataclass(frozen=True)
class Batch:
    lease: Lease
    worker: str
    study: Study
    destination: str
    items: Sequence[Delivery]


def where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Delivery]:
    return [Delivery.of(row) for row in connection.execute(deliveries_with_outputs.where(*conditions))]


def of_study(connection: Connection, study: Study) -> list[Delivery]:
    return where(connection, deliveries.c.study_id == study.id)


def ever_queued(connection: Connection, study: Study) -> set[str]:
    """Return the destinations for which any revision has been queued."""
    return {each.destination for each in of_study(connection, study) if each.state != DeliveryState.RETRIEVED}


def still_waiting(connection: Connection, study: Study) -> set[str]:
    """Return the destinations that have yet to get some of the current revision."""
    return {each.destination for each in of_study(connection, study) if each.current and each.state in UNDELIVERED}


def _current_outputs(study: Study) -> ColumnElement[bool]:
    return (objects.c.study_id == study.id) & objects.c.current & objects.c.kind.is_not(None)


def queue(connection: Connection, study: Study, destinations: Mapping[str, Peer]) -> int:
    """Queue the current revision for those that want it, anew if it went before. Returns the number queued."""
    revision = studies.current_revision(connection, study)
    if not (revision and revision.identity):
        return 0
    kept = select(objects.c.id, objects.c.kind).where(_current_outputs(study), objects.c.path.is_not(None))
    outputs = connection.execute(kept.order_by(objects.c.id)).all()
    fresh = UNLEASED | due_in(0) | {"state": DeliveryState.PENDING, "attempts": 0, "refusals": 0, "note": ""}
    fresh |= {"queued_at": time.time(), "priority": study.priority, "transaction_uid": None, "changed": True}
    rows = []
    for title, peer in recipients.choose(connection, study, revision, destinations).items():
        if peer.message_kind:
            object_ids = [messages.output_for(connection, study, revision, title, peer.message_kind)]
        else:
            object_ids = [output.id for output in outputs if output.kind in peer.send]
        rows += [fresh | {"study_id": study.id, "object_id": each, "destination": title} for each in object_ids]
    if rows:
        insert = insert_or(connection, deliveries)
        connection.execute(insert.on_conflict_do_update(index_elements=["object_id", "destination"], set_=fresh), rows)
    # A destination keeps a replaced revision for as long as it is not given the new one.
    if rows and study.revision > 1:
        retractions.ask(connection, study, ~objects.c.current, {str(row["destination"]) for row in rows})
    return len(rows)


def retire_outputs(connection: Connection, study: Study, why: str) -> None:
    """Neither offer nor send the current revision any more. What a destination already has stays shown as sent."""
    outputs, unsent = select(objects.c.id).where(_current_outputs(study)), deliveries.c.sent_at.is_(None)
    connection.execute(
        deliveries.update()
        .where(deliveries.c.object_id.in_(outputs), deliveries.c.state.in_(UNDELIVERED))
        .values(
            state=case((unsent, DeliveryState.CANCELLED.value), else_=DeliveryState.SENT.value),
            note=case((unsent, why), else_=""),
            # The end of a lease stays until its worker reports back, so that no message overtakes one on its way.
            lease_token=None,
            lease_worker=None,
        )
    )
    connection.execute(objects.update().where(_current_outputs(study)).values(current=False))


def claimable() -> ColumnElement[bool]:
    waiting = deliveries.c.state.in_([DeliveryState.PENDING, DeliveryState.AWAITING])
    return waiting & (deliveries.c.not_before <= time.time())


def destinations_with_work(connection: Connection) -> set[str]:
    due = claimable() | (deliveries.c.retraction_due > 0)
    return set(connection.scalars(select(deliveries.c.destination).where(due).distinct()))


def claim(connection: Connection, worker: str, destination: str) -> Batch | None:
    due = claimable() & (deliveries.c.destination == destination)
    first = select(deliveries.c.study_id).where(due).order_by(deliveries.c.priority, deliveries.c.not_before).limit(1)
    study_id = connection.scalar(first)
    if not (study := studies.lock_where(connection, schema.studies.c.id == study_id) if study_id else None):
        return None
    waiting, items = where(connection, due, deliveries.c.study_id == study.id), []
    waiting.sort(key=lambda item: not (messages.kind_of(item) and item.kind == REJECTION_NOTE))  # retractions first
    for item in waiting:
        if item.state == DeliveryState.AWAITING:  # silence counts as a refusal, or it would be sent for ever
            _not_committed(connection, study, item, "no commitment report came in time", worker)
        elif not messages.kind_of(item):
            items.append(item)
        elif messages.take_turn(connection, study, item):
            items = [item]  # a message goes alone, as the next one depends on what becomes of it
            break
    if not items:
        return None
    lease = Lease.new(deliveries, [item.id for item in items])
    granted = lease.terms(worker) | {"state": DeliveryState.SENDING}
    connection.execute(deliveries.update().where(deliveries.c.id.in_(lease.ids)).values(granted))
    return Batch(lease, worker, study, destination, items)


def _update(destination: str, sop_instance_uid: str) -> Update:
    """The output is named by its UID, since SQLite gives the row IDs of an erased study to later ones."""
    output = select(objects.c.id).where(objects.c.sop_instance_uid == sop_instance_uid)
    return deliveries.update().where(deliveries.c.destination == destination, deliveries.c.object_id.in_(output))


def still_leased(connection: Connection, batch: Batch) -> list[Delivery]:
    """Return the batch's deliveries as they now are, without those whose lease has ended."""
    return where(connection, batch.lease.held)


def begin(connection: Connection, batch: Batch) -> list[Delivery]:
    """Record that the outputs that are still wanted are about to go out, and return them."""
    studies.lock(connection, batch.study.uid)
    connection.execute(deliveries.update().where(batch.lease.held).values(unanswered=deliveries.c.unanswered + 1))
    return still_leased(connection, batch)


def still_wanted(connection: Connection, batch: Batch, item: Delivery) -> bool:
    return bool(connection.scalar(select(exists().where(batch.lease.held, deliveries.c.id == item.id))))


def _after_failure(connection: Connection, item: Delivery, outcome: Outcome) -> dict[str, Any]:
    refused = outcome.answer == Answer.REFUSED
    values = UNLEASED | {"refusals": item.refusals + refused, "note": outcome.problem}
    if item.refusals + refused < MAX_REFUSALS:
        wait = REFUSAL_WAITS[item.refusals] if refused else back_off(item.attempts + 1)
        return values | due_in(wait) | {"state": DeliveryState.PENDING}
    if item.kind != REJECTION_NOTE:
        return values | {"state": DeliveryState.FAILED}
    retractions.give_up(connection, item)
    return values | {"state": DeliveryState.CANCELLED}


def settle(
    connection: Connection,
    batch: Batch,
    outcomes: Mapping[int, Outcome],
    address: str,
    begun: Collection[Delivery] = (),
    commitment: Commitment | None = None,
) -> None:
    """Record what came of a batch. `begun` is what `begin` returned, and `commitment` is about to be requested."""
    if not (study := studies.lock(connection, batch.study.uid)):
        return
    now, sent, problems = time.time(), [], {}
    for item in batch.items:
        this, outcome = _update(item.destination, item.sop_instance_uid), outcomes.get(item.id)
        if any(each.id == item.id for each in begun) and not (outcome and outcome.unanswered):
            connection.execute(this.values(unanswered=deliveries.c.unanswered - 1))
        connection.execute(this.where(deliveries.c.lease_token.is_(None)).values(lease_until=None))
        if not outcome:
            continue
        if outcome.answer == Answer.DONE:
            _arrived(connection, this)
            values = UNLEASED | {"state": DeliveryState.SENT, "note": ""}
            if commitment and item.kind != REJECTION_NOTE:
                values |= {"state": DeliveryState.AWAITING, "transaction_uid": commitment.transaction_uid}
                values |= due_in(commitment.seconds)
            sent.append(item)
        else:
            values = _after_failure(connection, item, outcome)
            problems[outcome.problem] = "will try again" if values["state"] == DeliveryState.PENDING else "gave up"
        connection.execute(this.where(batch.lease.held).values(values))

    if sent:
        record(connection, study, batch.worker, "delivered", _what_went(sent))
        count(connection, {"stage:delivery": max(0, now - sent[0].queued_at)})
    for problem, plan in problems.items():
        # An outage is recorded when it begins, not at each of its many retries.
        if plan == "gave up" or all(item.note != problem for item in batch.items):
            detail = f"{batch.destination}: {problem}; {plan}"
            record(connection, study, batch.worker, "not delivered", detail, logging.WARNING)
    contact(connection, batch.destination, "out", address, next(iter(problems), None))


def _what_went(sent: Sequence[Delivery]) -> str:
    first = sent[0]
    if messages.kind_of(first):
        return f"1 message to {first.destination} ({first.series_description})"
    return f"{counted(len(sent), 'object')} to {first.destination} ({', '.join(item.kind for item in sent)})"


def _arrived(connection: Connection, this: Update) -> None:
    """What a destination holds is a fact, even if the delivery was cancelled on its way there."""
    cancelled = deliveries.c.state == DeliveryState.CANCELLED
    connection.execute(this.where(cancelled).values(state=DeliveryState.SENT, note=""))
    connection.execute(this.values(sent_at=time.time()))


def reschedule(connection: Connection, batch: Batch, problem: str | None) -> None:
    """One try to connect speaks for a destination's whole backlog: an outage begins and ends for all of it."""
    others = (deliveries.c.destination == batch.destination) & (deliveries.c.state == DeliveryState.PENDING)
    others &= deliveries.c.study_id != batch.study.id
    if problem:
        values = due_in(back_off(max(item.attempts for item in batch.items) + 1))
        others &= deliveries.c.not_before < values["not_before"]
        values |= {"note": problem, "attempts": deliveries.c.attempts + 1}
    else:
        values = due_in(0)
        others &= (deliveries.c.not_before > time.time()) & (deliveries.c.refusals == 0)
    free = select(deliveries.c.id).where(others).with_for_update(skip_locked=True, key_share=True)
    connection.execute(deliveries.update().where(deliveries.c.id.in_(free)).values(values))


def _not_committed(connection: Connection, study: Study, item: Delivery, problem: str, actor: str) -> None:
    values = _after_failure(connection, item, Outcome(Answer.REFUSED, problem))
    connection.execute(deliveries.update().where(deliveries.c.id == item.id).values(values))
    record(connection, study, actor, "not committed", f"{item.destination}: {problem}", logging.WARNING)


def take_commitment(
    connection: Connection, destination: str, transaction_uid: str, problems: Mapping[str, str | None]
) -> bool:
    """`problems` has None for each object that is committed. Returns False if the transaction is not one of ours."""
    asked = (deliveries.c.transaction_uid == transaction_uid) & (deliveries.c.destination == destination)
    study_id = connection.scalar(select(deliveries.c.study_id).where(asked).limit(1))
    if not (study := studies.lock_where(connection, schema.studies.c.id == study_id) if study_id else None):
        return False
    committed = []
    for item in where(connection, asked, deliveries.c.state.in_(UNDELIVERED), objects.c.sop_instance_uid.in_(problems)):
        if problem := problems[item.sop_instance_uid]:
            _not_committed(connection, study, item, problem, destination)
        else:
            committed.append(item.id)
    if committed:
        done = UNLEASED | {"state": DeliveryState.COMMITTED, "note": ""}
        connection.execute(deliveries.update().where(deliveries.c.id.in_(committed)).values(done))
        record(connection, study, destination, "committed", counted(len(committed), "object"))
    return True


def begin_retrieval(connection: Connection, study: Study, object_id: int, peer: str) -> None:
    """A peer that fetches an output holds it as much as one that is sent it."""
    row = {"study_id": study.id, "object_id": object_id, "destination": peer, "queued_at": time.time()}
    insert = insert_or(connection, deliveries).values(**row, state=DeliveryState.RETRIEVED, unanswered=1)
    again = {"unanswered": deliveries.c.unanswered + 1}
    connection.execute(insert.on_conflict_do_update(index_elements=["object_id", "destination"], set_=again))


def retrieved(connection: Connection, sop_instance_uid: str, peer: str) -> None:
    _arrived(connection, _update(peer, sop_instance_uid).where(deliveries.c.sent_at.is_(None)))
