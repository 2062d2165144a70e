"""The tables of who may use the console, and of whom each entry of the audit trail is about."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from node.ledger.schema import metadata

_Key = Text().with_variant(Text(collation="C"), "postgresql")  # as in `studies`, so that an index serves their join

# People and API keys. A row is never deleted, so that a name in the audit trail means one holder for ever.
accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("secret_hash", Text, nullable=False, unique=True),
    Column("read_only", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("disabled_at", Double),
)

sessions = Table(
    "sessions",
    metadata,
    Column("cookie_hash", Text, primary_key=True),
    Column("name", Text, nullable=False),  # of an account, or "token"
    Column("expires_at", Double, nullable=False),
)

# Each way in which a study has named its patient. The row that stands in for an erased patient has only its ID.
audited_patients = Table(
    "audited_patients",
    metadata,
    Column("id", Integer, primary_key=True),
    *(Column(name, _Key) for name in ("patient_id", "issuer", "birth_date", "patient_name")),
    Index("audited_patients_once", "patient_id", "issuer", "birth_date", "patient_name", unique=True),
)

# The studies that an event is about, each with its patient as she was named at the time
event_patients = Table(
    "event_patients",
    metadata,
    Column("event_id", ForeignKey("events.id"), nullable=False, index=True),
    Column("study_id", ForeignKey("studies.id"), index=True),  # null once the study is erased
    Column("patient", ForeignKey("audited_patients.id"), nullable=False, index=True),
)
