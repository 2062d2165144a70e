"""Readers' answers about a study. An answer counts for as long as the revision that it was given on is not void."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, select

from node.ledger.records import Revision, Study
from node.ledger.schema import revisions
from node.ledger.schema.quality import verdicts

Question = Literal["bac", "assessment", "density", "referred", "note"]


@dataclass(frozen=True, slots=True)
class Answer:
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


def of_study(connection: Connection, study: Study) -> list[Answer]:
    """Return every answer, on void revisions too, the oldest first."""
    query = select(verdicts.c["revision", "reader", "question", "answer", "at"]).order_by(verdicts.c.id)
    return [Answer(*row) for row in connection.execute(query.where(verdicts.c.study_id == study.id))]


def void_revisions(connection: Connection) -> set[tuple[int, int]]:
    """Return the study's ID and the number of each."""
    query = select(revisions.c.study_id, revisions.c.number).where(revisions.c.void.is_not(None))
    return {(study_id, number) for study_id, number in connection.execute(query)}


def labels(connection: Connection, study_ids: Collection[int] | None = None) -> dict[int, dict[Question, str]]:
    """Return the answers that count, of these studies or of all, by study ID.

    Where readers differ, the last to answer gives the label, as an arbiter does after double reading.
    """
    query = select(verdicts.c["study_id", "revision", "question", "answer"]).order_by(verdicts.c.id)
    if study_ids is not None:
        query = query.where(verdicts.c.study_id.in_(study_ids))
    void = void_revisions(connection)
    found: dict[int, dict[Question, str]] = {}
    for study_id, revision, question, answer in connection.execute(query).all():
        if (study_id, revision) not in void:
            found.setdefault(study_id, {})[question] = answer
    return found
