"""The audit trail, which is also each study's timeline and the source of the log. It holds no patient data."""

import logging
import time
from typing import Any, Literal

from sqlalchemy import Connection, Row

from node.ledger.database import insert_or
from node.ledger.schema import contacts, counters, events

NODE = "node"


def record(
    connection: Connection, study: Row[Any] | None, actor: str, action: str, detail: str = "", level: int = logging.INFO
) -> None:
    values = {
        "at": time.time(),
        "study_id": study.id if study else None,
        "actor": actor,
        "action": action,
        "detail": detail,
    }
    connection.execute(events.insert(), values)
    subject = f"Study {study.uid} {action}" if study else action.capitalize()
    connection.info["log"].append((level, f"{subject}{': ' * bool(detail)}{detail}{f' [{actor}]' * (actor != NODE)}"))


def contact(
    connection: Connection,
    ae_title: str,
    direction: Literal["in", "out", "images"],
    address: str,
    problem: str | None = None,
) -> None:
    values = {"at": time.time(), "address": address, "problem": problem}
    insert = insert_or(connection, contacts).values(ae_title=ae_title, direction=direction, **values)
    connection.execute(insert.on_conflict_do_update(index_elements=["ae_title", "direction"], set_=values))


def count(connection: Connection, amounts: dict[str, float]) -> None:
    """Running totals that all machines share, for metrics."""
    for name, amount in sorted(amounts.items()):
        insert = insert_or(connection, counters).values(name=name, count=1, total=amount)
        raised = {"count": counters.c.count + 1, "total": counters.c.total + amount}
        connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=raised))
