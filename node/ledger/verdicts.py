"""Readers' answers about a study. An answer counts for as long as the revision that it was given on is not void."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, case, select, true

from node.ledger.records import Revision, Study
from node.ledger.schema import revisions
from node.ledger.schema.quality import verdicts

Question = Literal["bac", "assessment", "density", "referred", "note"]


@dataclass(frozen=True, slots=True)
class GivenAnswer:
    revision: int
    reader: str
    question: Question
    answer: str
    at: float


def give(connection: Connection, revision: Revision, reader: str, question: Question, answer: str | None) -> None:
    """Replace the reader's answer, in a study that is locked. None only takes the old one back."""
    counting = select(revisions.c.number).where(revisions.c.study_id == revision.study_id, revisions.c.void.is_(None))
    old = verdicts.delete().where(
        verdicts.c.study_id == revision.study_id, verdicts.c.revision.in_(counting), verdicts.c.question == question
    )
    # A referral is the department's, so any reader can take it back.
    connection.execute(old if question == "referred" else old.where(verdicts.c.reader == reader))
    if answer:
        given = {"reader": reader, "question": question, "answer": answer, "at": time.time()}
        connection.execute(verdicts.insert().values(study_id=revision.study_id, revision=revision.number, **given))


def of_study(connection: Connection, study: Study) -> list[GivenAnswer]:
    """Return every answer, on void revisions too, the oldest first."""
    query = select(*verdicts.c["revision", "reader", "question", "answer", "at"]).order_by(verdicts.c.id)
    return [GivenAnswer(*row) for row in connection.execute(query.where(verdicts.c.study_id == study.id))]


def void_revisions(connection: Connection) -> set[tuple[int, int]]:
    """Return the study ID and the number of every void revision."""
    query = select(revisions.c.study_id, revisions.c.number).where(revisions.c.void.is_not(None))
    return {(study_id, number) for study_id, number in connection.execute(query)}


def _counting(connection: Connection, *conditions: ColumnElement[bool]) -> list[Any]:
    """Return the rows of the answers whose revision is not void, the oldest first."""
    query = select(*verdicts.c["study_id", "revision", "question", "answer", "reader"]).order_by(verdicts.c.id)
    rows = connection.execute(query.where(*conditions)).all()
    void = void_revisions(connection)
    return [row for row in rows if row[:2] not in void]


def _of(listed: Sequence[Study]) -> ColumnElement[bool]:
    """Leave out answers on a later revision than the caller has read, as that may be another woman's."""
    latest = case({study.id: study.revision for study in listed} or {0: 0}, value=verdicts.c.study_id)
    return verdicts.c.study_id.in_([study.id for study in listed]) & (verdicts.c.revision <= latest)


def labels(connection: Connection, listed: Sequence[Study] | None = None) -> dict[int, dict[Question, str]]:
    """Return the answers that count, of these studies or of all, by study ID.

    Where readers differ, the last to answer gives the label, as an arbiter does after double reading.
    """
    found: dict[int, dict[Question, str]] = {}
    whose = true() if listed is None else _of(listed)
    for study_id, _, question, answer, _ in _counting(connection, whose, verdicts.c.question != "note"):
        found.setdefault(study_id, {})[question] = answer
    return found


def notes(connection: Connection, listed: Sequence[Study]) -> dict[int, list[str]]:
    """Return the notes that count, each after its reader's name, by study ID."""
    found: dict[int, list[str]] = {}
    for row in _counting(connection, _of(listed), verdicts.c.question == "note"):
        found.setdefault(row.study_id, []).append(f"{row.reader}: {row.answer}")
    return found
