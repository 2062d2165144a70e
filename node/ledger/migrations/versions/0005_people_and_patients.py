"""Add accounts and sessions, and let the audit trail name the person and the patient of each entry."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
NAMING = ("patient_id", "issuer", "birth_date", "patient_name")


def upgrade() -> None:
    _change_tables()
    _fill_columns()
    # Indexes are built last, which is quicker than keeping them up while a large trail is filled in.
    op.create_index("events_by_time", "events", ["at"])
    op.create_index("events_by_person", "events", ["person", "at"])
    op.create_index("events_by_person_and_action", "events", ["person", "action", "at"])
    for name in ("event_id", "study_id", "patient"):
        op.create_index(f"ix_event_patients_{name}", "event_patients", [name])


def _change_tables() -> None:
    op.create_table(
        "accounts",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("secret_hash", sa.Text(), nullable=False, unique=True),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("disabled_at", sa.Double()),
    )
    op.create_table(
        "sessions",
        sa.Column("cookie_hash", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "audited_patients",
        sa.Column("id", sa.Integer(), primary_key=True),
        *(sa.Column(name, KEY) for name in NAMING),
    )
    op.create_index("audited_patients_once", "audited_patients", list(NAMING), unique=True)
    event_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "event_patients",
        sa.Column("event_id", event_id, sa.ForeignKey("events.id"), nullable=False),
        sa.Column("study_id", sa.Integer(), sa.ForeignKey("studies.id")),
        sa.Column("patient", sa.Integer(), sa.ForeignKey("audited_patients.id"), nullable=False),
    )
    op.add_column("events", sa.Column("person", sa.Text(), nullable=False, server_default=""))
    op.add_column("events", sa.Column("study_count", sa.Integer(), nullable=False, server_default="0"))


def _fill_columns() -> None:
    """Whom a study named at the time of an old entry was not kept, so the entry takes the name that it has today."""
    connection = op.get_bind()
    position = "instr" if connection.dialect.name == "sqlite" else "strpos"
    columns = ", ".join(NAMING)
    same = " AND ".join(f"audited_patients.{name} = studies.{name}" for name in NAMING)
    for statement in (
        f"""UPDATE events SET person = lower(substr(actor, 1, {position}(actor || '@', '@') - 1)),
            study_count = CASE WHEN study_id IS NULL THEN 0 ELSE 1 END""",
        f"INSERT INTO audited_patients ({columns}) SELECT DISTINCT {columns} FROM studies",
        f"""INSERT INTO event_patients (event_id, study_id, patient)
            SELECT events.id, studies.id, audited_patients.id
            FROM events JOIN studies ON studies.id = events.study_id JOIN audited_patients ON {same}""",
    ):
        connection.execute(sa.text(statement))
