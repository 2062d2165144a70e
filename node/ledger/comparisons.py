"""Which revisions quote the figures of an earlier exam, so that they can be taken back when those no longer hold."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from mammography.findings import Change, EarlierExam
from mammography.ownership import same_woman_across_exams
from node.ledger import schema, studies
from node.ledger.records import REJECTION_NOTE, Revision, Study
from node.ledger.schema import comparisons, objects, revisions

EARLIER_VOID = "the earlier result that it was compared with no longer holds"


@dataclass(frozen=True)
class Comparison:
    study: Study  # the later one
    revision: Revision
    earlier_revision: int


def still_holds(connection: Connection, study: Study, earlier: EarlierExam) -> bool:
    """Lock the earlier exam, and check it. An earlier exam is always locked before a later one."""
    if not (exam := studies.lock(connection, earlier.study_instance_uid)):
        return False
    holds = any(each.number == earlier.revision and not each.void for each in studies.revisions(connection, exam))
    return holds and same_woman_across_exams(exam.identity, study.identity)


def add(connection: Connection, study: Study, earlier: EarlierExam) -> None:
    quoted = {"earlier_study_uid": earlier.study_instance_uid, "earlier_revision": earlier.revision}
    connection.execute(comparisons.insert().values(study_id=study.id, revision=study.revision, **quoted))


def made_with(connection: Connection, earlier: Study) -> list[Comparison]:
    """Find the revisions that quote this study, and lock their own studies."""
    found = []
    query = select(comparisons).where(comparisons.c.earlier_study_uid == earlier.uid)
    for row in connection.execute(query.order_by(comparisons.c.study_id, comparisons.c.revision)).all():
        if study := studies.lock_where(connection, schema.studies.c.id == row.study_id):
            quoting = (each for each in studies.revisions(connection, study) if each.number == row.revision)
            found += [Comparison(study, revision, row.earlier_revision) for revision in quoting]
    return found


def strike_out(connection: Connection, revision: Revision) -> None:
    """Take the earlier figures out of a void revision's findings, as they may be another woman's."""
    findings = revision.findings.model_copy(update={"change": Change(reason="the earlier result no longer holds")})
    this = (revisions.c.study_id == revision.study_id) & (revisions.c.number == revision.number)
    connection.execute(revisions.update().where(this).values(findings=findings.model_dump(mode="json")))


def forget(connection: Connection, revision: Revision) -> list[str]:
    """Drop a void revision's link to an erased exam, and its outputs, which quote that. Returns their paths."""
    link = (comparisons.c.study_id == revision.study_id) & (comparisons.c.revision == revision.number)
    connection.execute(comparisons.delete().where(link))
    outputs = (objects.c.study_id == revision.study_id) & (objects.c.revision == revision.number)
    outputs &= objects.c.kind != REJECTION_NOTE
    paths = [path for path in connection.scalars(select(objects.c.path).where(outputs)) if path]
    connection.execute(objects.update().where(outputs).values(path=None))
    return paths
