"""Keep which results quote an earlier exam, the search for such an exam, and the order in which studies changed."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("studies", sa.Column("prior_search", sa.Text()))
    op.add_column("studies", sa.Column("awaits_prior", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_table(
        "comparisons",
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("revision", sa.Integer(), primary_key=True),
        sa.Column("earlier_study_uid", KEY, nullable=False, index=True),
        sa.Column("earlier_revision", sa.Integer(), nullable=False),
    )
    for table, study_id in (("studies", "id"), ("deliveries", "study_id")):
        op.add_column(table, sa.Column("changed", sa.Boolean(), nullable=False, server_default=sa.true()))
        op.create_index(
            f"{table}_changed",
            table,
            [study_id],
            sqlite_where=sa.text("changed = 1"),
            postgresql_where=sa.text("changed"),
        )
    op.create_table(
        "changes",
        sa.Column("uid_sha256", KEY, primary_key=True),
        sa.Column("study_uid", KEY),
        sa.Column("number", sa.BigInteger(), nullable=False, index=True),
    )
