"""Readers' verdicts, and what the quality page counts."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, ForeignKeyConstraint, Index, Integer, Table, Text, text

from node.ledger.schema import metadata, revisions

# One reader's answer to one question. It belongs to the revision that she saw, and so to that revision's woman.
verdicts = Table(
    "verdicts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", ForeignKey("studies.id"), nullable=False, index=True),
    Column("revision", Integer, nullable=False),
    Column("reader", Text, nullable=False),
    Column("question", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("at", Double, nullable=False),
)

# The few values of a finished study that are counted, copied out of its findings and headers when first needed.
summaries = Table(
    "summaries",
    metadata,
    Column("study_id", ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
    Column("revision", Integer),  # null if the study failed without one
    Column("device", Text, nullable=False),
    Column("examined", Text, nullable=False),  # YYYYMMDDHHMMSS
    Column("finished_at", Double, nullable=False),
    Column("screening", Boolean, nullable=False),
    Column("task_failed", Boolean, nullable=False),
    Column("models", Text, nullable=False),
    Column("bac_model", Text),
    Column("bac", Boolean),
    Column("bac_area_mm2", Double),
    Column("birads_model", Text),
    Column("threshold", Double),
    Column("recall", Boolean),
    Column("score", Double),
    Column("density", Text),
    ForeignKeyConstraint(["study_id", "revision"], ["revisions.study_id", "revisions.number"], ondelete="CASCADE"),
)

# A device whose baseline has been restarted is judged only by its exams from then on.
baselines = Table(
    "baselines",
    metadata,
    Column("device", Text, primary_key=True),
    Column("since", Text, nullable=False),  # YYYYMMDDHHMMSS
)

# Void revisions are few. This lists them without reading every revision's findings.
Index(
    "revisions_void",
    revisions.c.study_id,
    revisions.c.number,
    sqlite_where=text("void IS NOT NULL"),
    postgresql_where=text("void IS NOT NULL"),
)
