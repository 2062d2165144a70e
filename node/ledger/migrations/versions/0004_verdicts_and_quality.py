"""Keep readers' verdicts, and what the quality page counts."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "verdicts",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), nullable=False, index=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("reader", sa.Text(), nullable=False),
        sa.Column("question", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
    )
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics would quote notes, and keep them after an erasure.
        op.execute("ALTER TABLE verdicts ALTER answer SET STATISTICS 0")
    op.create_table(
        "summaries",
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("revision", sa.Integer()),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("examined", sa.Text(), nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=False),
        sa.Column("screening", sa.Boolean(), nullable=False),
        sa.Column("task_failed", sa.Boolean(), nullable=False),
        sa.Column("models", sa.Text(), nullable=False),
        sa.Column("bac_model", sa.Text()),
        sa.Column("bac", sa.Boolean()),
        sa.Column("bac_area_mm2", sa.Double()),
        sa.Column("birads_model", sa.Text()),
        sa.Column("threshold", sa.Double()),
        sa.Column("recall", sa.Boolean()),
        sa.Column("score", sa.Double()),
        sa.Column("density", sa.Text()),
        sa.ForeignKeyConstraint(
            ["study_id", "revision"], ["revisions.study_id", "revisions.number"], ondelete="CASCADE"
        ),
    )
    op.create_table(
        "baselines", sa.Column("device", sa.Text(), primary_key=True), sa.Column("since", sa.Text(), nullable=False)
    )
    void = sa.text("void IS NOT NULL")
    op.create_index("revisions_void", "revisions", ["study_id", "number"], sqlite_where=void, postgresql_where=void)
