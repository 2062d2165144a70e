"""Keep a study's name, what it offers, and which of its results hold, in step with `mammography.ownership`."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection

from mammography.identity import Identity
from mammography.images.header import Header
from mammography.ownership import (
    OTHER_EXAM,
    OTHER_PATIENT,
    REJECTED,
    SET_ASIDE,
    Exam,
    Ownership,
    decide,
    same_exam,
    same_woman,
    same_woman_across_exams,
)
from mammography.plurals import counted
from node.ledger import comparisons, deliveries, retractions, studies
from node.ledger.comparisons import EARLIER_VOID, Comparison
from node.ledger.events import NODE, record
from node.ledger.records import REJECTION_NOTE, Delivery, Revision, StoredObject, Study
from node.ledger.schema import objects, other_patients, revisions
from node.ledger.search_keys import keys_of
from node.ledger.states import FINISHED, Move, StudyState

_LOST_IMAGE = {
    REJECTED: "an image of it has been rejected",
    OTHER_PATIENT: "an image of it is another patient's",
    OTHER_EXAM: "an image of it is of another exam",
}


def review(connection: Connection, study: Study, *, owner: Exam | None = None) -> tuple[Study, Ownership]:
    """Decide afresh whose a locked study is. `owner` stands in for the present one."""
    everything = studies.all_objects(connection, study)
    received = [each for each in everything if each.current and not each.kind]
    decided = decide([each.header for each in received], owner or study.owner, released=study.released)
    assert decided.owner
    for stored, header in zip(received, decided.headers, strict=True):
        if stored.withheld != (header.reason in SET_ASIDE):
            connection.execute(objects.update().where(objects.c.id == stored.id).values(withheld=not stored.withheld))
    identity = decided.owner.identity
    named = {identity, *(each.header.identity for each in everything)}
    if not same_woman(identity, study.identity):  # Any search for an earlier exam was for someone else's.
        studies.change(connection, study, prior_search=None)
    study = studies.change(
        connection,
        study,
        **identity.model_dump(),
        folded_name=identity.patient_name.casefold(),
        folded_physician=identity.referring_physician.casefold(),
        search_keys=keys_of((each.patient_id, each.patient_name, each.accession_number) for each in named),
        acquired=decided.owner.acquired,
        chosen_patient_id=identity.patient_id if decided.released else None,
        has_mammogram=study.has_mammogram or bool(decided.claimants),
    )
    _list_other_patients(connection, study, everything)
    if study.revision:
        untrue = set()
        for revision in studies.revisions(connection, study):
            if why := _why_void(revision, decided.owner, decided.headers):
                untrue.add(revision.number)
                study = _void_for_correction(connection, study, revision, why)
        _void_comparisons(connection, study, untrue)
    return study, decided


def _void_for_correction(connection: Connection, study: Study, revision: Revision, why: str) -> Study:
    if revision.void:
        return study
    holders = _void_outputs(connection, study, [revision], why)
    if revision.number == study.revision:  # The next one is then a correction, whatever else was asked for.
        study = studies.change(connection, study, reprocess=False)
    detail = ". ".join(filter(None, (f"revision {revision.number}, as {why}", holders)))
    record(connection, study, NODE, "result void", detail, logging.WARNING if holders else logging.INFO)
    return study


def _void_comparisons(connection: Connection, earlier: Study, untrue: Collection[int]) -> list[Comparison]:
    """Void the later results that quote these revisions, or that are no longer the same woman's, and make them anew.

    Their own figures still hold, so what was compared with them in turn stands.
    """
    found = [
        each
        for each in comparisons.made_with(connection, earlier)
        if each.earlier_revision in untrue
        or not (each.revision.identity and same_woman_across_exams(each.revision.identity, earlier.identity))
    ]
    for each in found:
        comparisons.strike_out(connection, each.revision)
        study = _void_for_correction(connection, each.study, each.revision, EARLIER_VOID)
        was_current = each.revision.number == study.revision and not each.revision.void
        if was_current and study.state in (*FINISHED, StudyState.ANALYSING):
            studies.move(connection, study, Move.REOPEN)
    return found


def forget_comparisons(connection: Connection, earlier: Study, erased: Sequence[Revision]) -> list[str]:
    """Leave nothing of erased revisions in the results of other studies. Returns the files to remove."""
    numbers = {each.number for each in erased}
    quoting = (each for each in _void_comparisons(connection, earlier, numbers) if each.earlier_revision in numbers)
    return [path for each in quoting for path in comparisons.forget(connection, each.revision)]


def release(connection: Connection, study: Study, chosen: Header) -> Study:
    """Give the study to the woman and exam of one image, whatever other images say now or later."""
    study = studies.change(connection, study, chosen_patient_id=chosen.identity.patient_id)
    return review(connection, study, owner=Exam.of(chosen))[0]


def _named(identity: Identity) -> tuple[str, str, str]:
    return identity.patient_id, identity.patient_name.casefold(), identity.accession_number


def _list_other_patients(connection: Connection, study: Study, everything: Sequence[StoredObject]) -> None:
    others = {_named(each.header.identity) for each in everything} - {_named(study.identity), _named(Identity())}
    connection.execute(other_patients.delete().where(other_patients.c.study_id == study.id))
    for each in others:
        connection.execute(other_patients.insert().values((study.id, *each)))


def _why_void(revision: Revision, owner: Exam, headers: Sequence[Header]) -> str | None:
    if not revision.identity:
        return None
    if not same_exam(Exam(revision.identity), owner):
        return "it was made for another patient or exam"
    reasons = {each.sop_instance_uid: each.reason or "" for each in headers}
    for uid in sorted(revision.images):
        if uid not in reasons:
            return "an image of it is no longer in the study"
        if reasons[uid] in _LOST_IMAGE:
            return _LOST_IMAGE[reasons[uid]]
    return None if any(each.mammogram for each in headers) else "the study has no mammogram left"


def void(connection: Connection, study: Study, chosen: Sequence[Revision], why: str) -> str:
    """Stop showing, offering and sending these revisions. Returns a sentence on who holds their outputs, if any do."""
    holders = _void_outputs(connection, study, chosen, why)
    _void_comparisons(connection, study, {each.number for each in chosen})
    return holders


def _void_outputs(connection: Connection, study: Study, chosen: Sequence[Revision], why: str) -> str:
    numbers = [each.number for each in chosen]
    these = (revisions.c.study_id == study.id) & revisions.c.number.in_(numbers)
    connection.execute(revisions.update().where(these, revisions.c.void.is_(None)).values(void=why))
    if study.revision in numbers:
        studies.change(connection, study, bac=None, recall=None, recall_assessed=False, unsent="")
        deliveries.retire_outputs(connection, study, why)
    retractions.ask(connection, study, objects.c.revision.in_(numbers))
    return holders(each for each in deliveries.of_study(connection, study) if each.revision in numbers)


def holders(sent: Iterable[Delivery]) -> str:
    held = [each for each in sent if each.may_have_arrived and each.kind != REJECTION_NOTE]
    counts = Counter((each.destination, "already holds" if each.sent_at else "may hold") for each in held)
    listed = "; ".join(
        f"{title} {verb} {counted(number, 'object')}" for (title, verb), number in sorted(counts.items())
    )
    return f"{listed}, to be removed there" if listed else ""
