"""Deliveries: one for each output and destination. Those of one study and destination are claimed together."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from node.config import Peer
from node.ledger import leases
from node.ledger.database import insert_or
from node.ledger.events import contact, count, record
from node.ledger.intake import lock_study
from node.ledger.schema import UNDELIVERED, DeliveryState, deliveries, objects, studies

MAX_REFUSALS = 5


@dataclass(frozen=True)
class Batch:
    lease: leases.Lease
    worker: str
    study: Row[Any]
    destination: str
    items: Sequence[Row[Any]]  # deliveries, with their objects' UIDs and paths


@dataclass(frozen=True)
class Outcome:
    problem: str | None = None
    refused: bool = False  # trying again is unlikely to help, so it is not tried for ever


def current_outputs(connection: Connection, study: Row[Any]) -> list[Row[Any]]:
    mine = (objects.c.study_id == study.id) & objects.c.current & objects.c.kind.is_not(None)
    return list(connection.execute(select(objects).where(mine).order_by(objects.c.id)))


def ever_queued(connection: Connection, study: Row[Any]) -> bool:
    return connection.scalar(select(deliveries.c.id).where(deliveries.c.study_id == study.id).limit(1)) is not None


def queue(connection: Connection, study: Row[Any], destinations: Mapping[str, Peer], actor: str) -> int:
    """Queue the latest revision, anew if it went before. Returns the number of deliveries."""
    now, outputs = time.time(), current_outputs(connection, study)
    fresh = leases.UNLEASED | {"state": DeliveryState.PENDING, "attempts": 0, "refusals": 0, "note": ""}
    fresh |= {"not_before": now, "queued_at": now, "priority": study.priority, "transaction_uid": None}
    rows = [
        fresh | {"study_id": study.id, "object_id": output.id, "destination": title}
        for title, peer in destinations.items()
        for output in outputs
        if output.kind in peer.send and output.path
    ]
    if rows:
        insert = insert_or(connection, deliveries)
        connection.execute(insert.on_conflict_do_update(index_elements=["object_id", "destination"], set_=fresh), rows)
    elif not destinations:
        record(connection, study, actor, "not sent", "no peer has `send`; the results are kept")
    return len(rows)


def cancel(connection: Connection, study: Row[Any], why: str) -> None:
    open_ones = (deliveries.c.study_id == study.id) & deliveries.c.state.in_(UNDELIVERED)
    connection.execute(
        deliveries.update().where(open_ones).values(state=DeliveryState.CANCELLED, note=why, **leases.UNLEASED)
    )


def claimable() -> ColumnElement[bool]:
    waiting = deliveries.c.state.in_([DeliveryState.PENDING, DeliveryState.AWAITING])
    return waiting & (deliveries.c.not_before <= time.time())


def claim(connection: Connection, worker: str) -> Batch | None:
    order = deliveries.c.priority, deliveries.c.not_before
    first = connection.execute(select(deliveries).where(claimable()).order_by(*order).limit(1)).first()
    if not first or not (study := lock_study(connection, studies.c.id == first.study_id)):
        return None
    together = claimable() & (deliveries.c.study_id == study.id) & (deliveries.c.destination == first.destination)
    query = select(deliveries, objects.c.sop_class_uid, objects.c.sop_instance_uid, objects.c.path, objects.c.kind)
    items = connection.execute(query.join(objects).where(together).order_by(objects.c.id)).all()
    for item in items:
        if item.state == DeliveryState.AWAITING:  # silence counts as a refusal, or it would be sent for ever
            report_problem(connection, study, item, "no commitment report came in time", worker)
    if not (items := [item for item in items if item.state == DeliveryState.PENDING]):
        return None
    lease = leases.grant(connection, deliveries, [item.id for item in items], worker, DeliveryState.SENDING)
    return Batch(lease, worker, study, first.destination, items)


def still_wanted(connection: Connection, batch: Batch) -> bool:
    return connection.scalar(select(deliveries.c.id).where(batch.lease.held).limit(1)) is not None


def failure(delivery: Row[Any], outcome: Outcome) -> dict[str, Any]:
    refusals = delivery.refusals + outcome.refused
    state = DeliveryState.FAILED if refusals >= MAX_REFUSALS else DeliveryState.PENDING
    return {
        "state": state,
        "refusals": refusals,
        "note": outcome.problem,
        "not_before": leases.retry_at(delivery.attempts + 1),
    }


def settle(
    connection: Connection,
    batch: Batch,
    outcomes: Mapping[int, Outcome],
    address: str,
    commitment: tuple[str, float] | None = None,
) -> None:
    """`commitment` is the transaction UID about to be requested, and how long its report may take."""
    lock_study(connection, studies.c.id == batch.study.id)
    now, sent, problems = time.time(), [], {}
    for item in batch.items:
        if not (outcome := outcomes.get(item.id)):
            continue
        this = deliveries.update().where(deliveries.c.id == item.id)
        if outcome.problem:
            values = failure(item, outcome)
            problems[outcome.problem] = "gave up" if values["state"] == DeliveryState.FAILED else "will try again"
        else:
            # What a destination holds is a fact, even if the delivery was cancelled on its way there.
            connection.execute(this.values(sent_at=now))
            values = {"state": DeliveryState.SENT, "note": ""}
            if commitment:
                values |= {
                    "state": DeliveryState.AWAITING,
                    "transaction_uid": commitment[0],
                    "not_before": now + commitment[1],
                }
            sent.append(item)
        connection.execute(this.where(batch.lease.held).values(**leases.UNLEASED | values))

    if sent:
        kinds = ", ".join(item.kind for item in sent)
        record(
            connection, batch.study, batch.worker, "delivered", f"{len(sent)} objects to {batch.destination} ({kinds})"
        )
        count(connection, {"stage:delivery": now - sent[0].queued_at})
    for problem, plan in problems.items():
        # An outage is recorded when it begins, not at each of its many retries.
        if plan == "gave up" or all(item.note != problem for item in batch.items):
            record(
                connection,
                batch.study,
                batch.worker,
                "not delivered",
                f"{batch.destination}: {problem}; {plan}",
                logging.WARNING,
            )
    contact(connection, batch.destination, "out", address, next(iter(problems), None))


def reschedule(connection: Connection, batch: Batch, problem: str | None) -> None:
    """One try speaks for a destination's whole backlog: an outage holds up no other destination, and ends for all."""
    others = (deliveries.c.destination == batch.destination) & (deliveries.c.state == DeliveryState.PENDING)
    others &= deliveries.c.study_id != batch.study.id
    if problem:
        when = leases.retry_at(max(item.attempts for item in batch.items) + 1)
        others &= deliveries.c.not_before < when
        values = {"not_before": when, "note": problem, "attempts": deliveries.c.attempts + 1}
    else:
        others &= (deliveries.c.not_before > time.time()) & (deliveries.c.refusals == 0)
        values = {"not_before": time.time()}
    free = select(deliveries.c.id).where(others).with_for_update(skip_locked=True, key_share=True)
    connection.execute(deliveries.update().where(deliveries.c.id.in_(free)).values(values))


def report_problem(connection: Connection, study: Row[Any], delivery: Row[Any], problem: str, actor: str) -> None:
    values = failure(delivery, Outcome(problem, refused=True)) | leases.UNLEASED
    connection.execute(deliveries.update().where(deliveries.c.id == delivery.id).values(values))
    record(connection, study, actor, "not committed", f"{delivery.destination}: {problem}", logging.WARNING)


def take_commitment(
    connection: Connection, destination: str, transaction_uid: str, problems: Mapping[str, str | None]
) -> bool:
    """`problems` has None for each object that is committed. False if the transaction is not one of ours."""
    asked = (deliveries.c.transaction_uid == transaction_uid) & (deliveries.c.destination == destination)
    study_id = connection.scalar(select(deliveries.c.study_id).where(asked).limit(1))
    if not (study := study_id and lock_study(connection, studies.c.id == study_id)):
        return False
    query = (
        select(deliveries, objects.c.sop_instance_uid).join(objects).where(asked, deliveries.c.state.in_(UNDELIVERED))
    )
    committed = []
    for item in connection.execute(query.where(objects.c.sop_instance_uid.in_(problems))).all():
        if problem := problems[item.sop_instance_uid]:
            report_problem(connection, study, item, problem, destination)
        else:
            committed.append(item.id)
    if committed:
        done = leases.UNLEASED | {"state": DeliveryState.COMMITTED, "note": ""}
        connection.execute(deliveries.update().where(deliveries.c.id.in_(committed)).values(done))
        record(connection, study, destination, "committed", f"{len(committed)} objects")
    return True
