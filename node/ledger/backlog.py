"""The work that is not done, for the status page and the metrics."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from node.ledger.schema import deliveries, studies
from node.ledger.states import UNDELIVERED, DeliveryState, StudyState


@dataclass(frozen=True)
class Blockage:
    """One cause for which results wait for a destination."""

    destination: str
    cause: str
    studies: int
    queued_at: float  # of the oldest


@dataclass(frozen=True)
class Backlog:
    studies: dict[str, int]
    deliveries: dict[str, int]  # of objects that are not done
    oldest_completed_at: float | None  # of the pushed studies that wait for analysis
    oldest_queued_at: float | None


def studies_with_deliveries(connection: Connection, *states: DeliveryState) -> int:
    query = select(func.count(deliveries.c.study_id.distinct())).where(deliveries.c.state.in_(states))
    return connection.execute(query).scalar_one()


def blockages(connection: Connection) -> list[Blockage]:
    """The oldest comes first."""
    cause, oldest = (deliveries.c.destination, deliveries.c.note), func.min(deliveries.c.queued_at)
    query = select(*cause, func.count(deliveries.c.study_id.distinct()), oldest)
    query = query.where(deliveries.c.state.in_(UNDELIVERED), deliveries.c.note != "").group_by(*cause).order_by(oldest)
    return [Blockage(*row) for row in connection.execute(query)]


def measure(connection: Connection) -> Backlog:
    undone = deliveries.c.state.in_(UNDELIVERED)
    pushed = studies.c.state.in_([StudyState.QUEUED, StudyState.ANALYSING]) & (studies.c.priority == 0)
    by_state = select(studies.c.state, func.count()).group_by(studies.c.state)
    waiting = select(deliveries.c.state, func.count()).where(undone).group_by(deliveries.c.state)
    return Backlog(
        studies=dict.fromkeys(StudyState, 0) | dict(connection.execute(by_state).all()),
        deliveries=dict.fromkeys(UNDELIVERED, 0) | dict(connection.execute(waiting).all()),
        oldest_completed_at=connection.scalar(select(func.min(studies.c.completed_at)).where(pushed)),
        oldest_queued_at=connection.scalar(select(func.min(deliveries.c.queued_at)).where(undone)),
    )
