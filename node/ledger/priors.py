"""A woman's earlier exams: which they are, the search for one at a PACS, and the wait for one that is on its way."""

import time

from sqlalchemy import ColumnElement, Connection, select

from mammography.change import Prior
from mammography.ownership import is_earlier_exam
from node.config import Config
from node.ledger import schema, studies
from node.ledger.clock import SKEW_SECONDS, due_in
from node.ledger.records import Study
from node.ledger.states import StudyState

PRIORITY = -1  # of a fetched exam: it goes first, as a result waits for it
_NOT_IN_TIME = "her last exam was not fetched and analysed in time"
_SEARCHING = "searching"
_MOST_EXAMS = 20
_UNFINISHED = (StudyState.RECEIVING, StudyState.QUEUED, StudyState.ANALYSING)

_table = schema.studies


def earlier_exams(connection: Connection, study: Study) -> list[Study]:
    """Find her earlier mammograms that are not withdrawn, the latest first."""
    if not study.identity.patient_id:
        return []
    same_id = select(_table).where(_table.c.patient_id == study.identity.patient_id, _table.c.id != study.id)
    exams = (Study.of(row) for row in connection.execute(same_id.where(_table.c.has_mammogram)))
    hers = [
        exam
        for exam in exams
        if exam.state != StudyState.WITHDRAWN and is_earlier_exam(exam.identity, than=study.identity)
    ]
    hers.sort(key=lambda exam: (exam.identity.study_date, exam.identity.study_time), reverse=True)
    return hers[:_MOST_EXAMS]


def to_compare(connection: Connection, study: Study) -> tuple[list[Prior], str]:
    """Return her earlier exams with their results, and why there are none, if there is more to say than that."""
    priors, pending = [], False
    for exam in earlier_exams(connection, study):
        revision = studies.current_revision(connection, exam) if exam.state != StudyState.HELD else None
        if revision or exam.state not in _UNFINISHED:
            priors.append(Prior(exam.identity.study_date, exam.revision, revision.findings if revision else None))
        else:
            pending = True
    search = connection.scalar(select(_table.c.prior_search).where(_table.c.id == study.id))
    return priors, _NOT_IN_TIME if pending or search == _SEARCHING else search or ""


def seconds_to_wait(connection: Connection, study: Study, config: Config) -> float:
    """Say how much longer a complete study's result may wait for an earlier exam. It is 0 if none is on its way."""
    waited = time.time() - (study.completed_at or 0)
    if not -SKEW_SECONDS < waited < config.priors.wait_seconds:  # It is negative if the clock has been put back.
        return 0
    if exams := earlier_exams(connection, study):
        coming = any(exam.state in _UNFINISHED and not studies.current_revision(connection, exam) for exam in exams)
    else:
        asking = (_table.c.id == study.id) & (_to_search_for() | (_table.c.prior_search == _SEARCHING))
        coming = bool(config.priors.peer and connection.scalar(select(_table.c.id).where(asking)))
    return config.priors.wait_seconds - waited if coming else 0


def done_waiting(connection: Connection, config: Config) -> list[Study]:
    """Find the studies that were put off for an earlier exam, and need wait no longer."""
    put_off = (_table.c.state == StudyState.QUEUED) & _table.c.awaits_prior
    waiting = [Study.of(row) for row in connection.execute(select(_table).where(put_off))]
    return [study for study in waiting if not seconds_to_wait(connection, study, config)]


def end_wait(connection: Connection, study: Study) -> None:
    if locked := studies.lock_where(connection, (_table.c.uid == study.uid) & _table.c.awaits_prior):
        studies.change(connection, locked, awaits_prior=False, **due_in(0))


def _to_search_for() -> ColumnElement[bool]:
    """Only a pushed study whose result will be sent is worth a search, so one fetched exam never fetches the next."""
    # Adding nothing to these keeps the planner on the index of states.
    named = (_table.c.patient_id + "" != "") & (_table.c.study_date + "" != "")
    wanted = _table.c.send & (_table.c.priority == 0) & _table.c.has_mammogram & named
    return _table.c.state.in_(_UNFINISHED) & wanted & _table.c.prior_search.is_(None)


def any_to_search_for(connection: Connection) -> bool:
    return connection.scalar(select(_table.c.id).where(_to_search_for()).limit(1)) is not None


def begin_search(connection: Connection) -> Study | None:
    """Claim the next study of whose woman no earlier exam is known. That can be as soon as its first image is in."""
    query = select(_table).where(_to_search_for()).order_by(_table.c.id).limit(100)
    for row in connection.execute(query.with_for_update(skip_locked=True, key_share=True)).all():
        study = Study.of(row)
        if not earlier_exams(connection, study):
            return studies.change(connection, study, prior_search=_SEARCHING)
        studies.change(connection, study, prior_search="")
    return None


def end_search(connection: Connection, study: Study, why_none: str) -> None:
    """`why_none` is empty if an exam was fetched. It is dropped if the study has moved on without it."""
    same = (_table.c.uid == study.uid) & (_table.c.patient_id == study.identity.patient_id)
    connection.execute(_table.update().where(same, _table.c.prior_search == _SEARCHING).values(prior_search=why_none))
