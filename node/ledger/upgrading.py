"""Bring a ledger to this release's format. That makes no revision, and sends nothing."""

import logging
from pathlib import Path

from alembic import command, config
from sqlalchemy import Connection, distinct, func, or_, select

from mammography.ownership import Exam
from node.ledger import ownership, schema, studies
from node.ledger.events import NODE, record
from node.ledger.records import Study
from node.ledger.schema import objects
from node.ledger.states import Move, allowed

MIGRATIONS = Path(__file__).with_name("migrations")


def upgrade(connection: Connection, version: str | None) -> None:
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")
    if version == "0001":
        _review_owners(connection)


def _review_owners(connection: Connection) -> None:
    """Format 0001 filed a study under its latest image, whoever that named, and kept results that had lost theirs."""
    keys = ("patient_id", "issuer", "patient_name", "birth_date", "study_date", "accession_number")
    mixed = (func.count(distinct(objects.c.header["identity", key].as_string())) > 1 for key in keys)
    doubtful = select(objects.c.study_id).group_by(objects.c.study_id).having(or_(*mixed))
    changed = select(objects.c.study_id).where(objects.c.kind.is_(None), objects.c.withheld | ~objects.c.current)
    for study_id in sorted(connection.scalars(doubtful.union(changed))):
        study = studies.lock_where(connection, schema.studies.c.id == study_id)
        assert study
        study, decided = ownership.review(connection, study, owner=_rightful_owner(connection, study))
        if decided.conflict and allowed(Move.HOLD, study.state):
            studies.move(connection, study, Move.HOLD, note=decided.conflict)
            record(connection, study, NODE, "held", decided.conflict, logging.WARNING)


def _rightful_owner(connection: Connection, study: Study) -> Exam:
    """The study belongs to the woman for whom it was released, or else for whom its latest result was made."""
    chosen = connection.scalar(select(schema.studies.c.chosen_patient_id).where(schema.studies.c.id == study.id))
    named = [each.identity for each in studies.revisions(connection, study) if each.identity]
    named += [each.header.identity for each in studies.received(connection, study) if each.header.mammogram]
    return Exam(next((each for each in named if chosen in (None, each.patient_id)), study.identity))
