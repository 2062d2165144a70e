"""The tables. A change here needs a migration; a test compares the two. Times are seconds since the epoch."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
    select,
    text,
    true,
)

metadata = MetaData()

UNLEASED: dict[str, Any] = {"lease_token": None, "lease_worker": None, "lease_until": None}

# Byte order on both databases, so that an index serves prefix searches.
_Key = Text().with_variant(Text(collation="C"), "postgresql")


def _job() -> list[Column[Any]]:
    return [
        Column("state", Text, nullable=False),
        Column("priority", Integer, nullable=False, default=0),
        Column("attempts", Integer, nullable=False, default=0),
        Column("not_before", Double, nullable=False, default=0),
        Column("scheduled_at", Double, nullable=False, server_default="0"),  # when not_before was set
        Column("lease_token", Text),
        Column("lease_worker", Text),
        Column("lease_until", Double),
        Column("note", Text, nullable=False, default=""),
    ]


def _changed(table: str, study_id: str) -> list[Column[Any] | Index]:
    """Every insert and update marks its row for `feed`. Only an ON CONFLICT clause has to set the mark itself."""
    return [
        Column("changed", Boolean, nullable=False, server_default=true(), onupdate=True),
        Index(f"{table}_changed", study_id, sqlite_where=text("changed = 1"), postgresql_where=text("changed")),
    ]


def _texts(*names: str) -> list[Column[str]]:
    return [Column(name, _Key, nullable=False, default="") for name in names]


studies = Table(
    "studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("uid", _Key, nullable=False, unique=True),
    *_job(),
    *_texts("patient_name", "folded_name", "patient_id", "issuer", "birth_date", "sex", "accession_number", "study_id"),
    *_texts("study_date", "study_time", "study_description", "referring_physician", "sender", "station"),
    Column("folded_physician", _Key, nullable=False, server_default=""),
    Column("acquired", Text, nullable=False, server_default=""),  # the day of the owner's images
    Column("has_mammogram", Boolean, nullable=False, default=False),
    Column("first_received_at", Double, nullable=False),
    Column("last_received_at", Double, nullable=False),  # of a new or changed mammogram, if it has any
    Column("last_stored_at", Double, nullable=False, server_default="0"),  # of any object; retention counts from it
    Column("busy_until", Double, nullable=False, default=0),  # a sender is in mid-transfer
    Column("completed_at", Double),
    Column("send", Boolean, nullable=False, default=True),
    Column("reprocess", Boolean, nullable=False, default=False),
    Column("chosen_patient_id", Text),  # the administrator's answer to a held study
    Column("purged", Integer, nullable=False, default=0),  # by retention: 1 for the unused objects, 2 for all
    Column("revision", Integer, nullable=False, default=0),
    Column("bac", Text),  # these three repeat the current revision, for filtering
    Column("recall", Boolean),
    Column("recall_assessed", Boolean, nullable=False, server_default=false()),
    Column("unsent", Text, nullable=False, server_default=""),  # why the current revision was never queued for a peer
    Column("search_keys", Text, nullable=False, server_default=""),  # see search_keys.py
    Column("prior_search", Text),  # null until a PACS is asked for her last exam; afterwards, why that failed
    Column("awaits_prior", Boolean, nullable=False, server_default=false()),
    *_changed("studies", "id"),
    Index("studies_by_state", "state", "priority", "not_before"),
    Index("studies_by_arrival", "last_received_at"),
    Index("studies_to_purge", "purged", "last_stored_at"),
    *(Index(f"studies_by_{name}", name) for name in ("patient_id", "folded_name", "accession_number", "study_date")),
)

# Whoever else a study's objects have named, so that she can find it too
other_patients = Table(
    "other_patients",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("patient_id", _Key, primary_key=True, index=True),
    Column("folded_name", _Key, primary_key=True),
    Column("accession_number", _Key, primary_key=True),
)

objects = Table(
    "objects",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", ForeignKey("studies.id"), nullable=False, index=True),
    *_texts("sop_instance_uid", "series_instance_uid", "sop_class_uid", "transfer_syntax_uid", "modality"),
    *_texts("series_description", "series_number", "instance_number"),
    Column("header", JSON, nullable=False),
    Column("digest", Text, nullable=False),
    Column("pixel_digest", Text),  # noted before retention removes an image that was analysed
    Column("path", Text, index=True),  # null once retention has removed the file
    Column("size", BigInteger, nullable=False),
    Column("stored_at", Double, nullable=False),
    Column("current", Boolean, nullable=False, default=True),  # false once another version or revision replaces it
    Column("usable", Boolean, nullable=False, default=False),
    Column("withheld", Boolean, nullable=False, default=False),  # from queries: it is rejected, or another woman's
    Column("kind", Text),  # of an output; null for what was received
    Column("revision", Integer),
    Index("objects_by_uid", "sop_instance_uid"),
    Index("objects_by_series", "series_instance_uid"),
    Index(
        "objects_one_current",
        "sop_instance_uid",
        unique=True,
        sqlite_where=text('"current"'),
        postgresql_where=text('"current"'),
    ),
)

revisions = Table(
    "revisions",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("created_at", Double, nullable=False, index=True),
    Column("identity", JSON(none_as_null=True)),
    Column("void", Text),  # why it must no longer be relied on; one that was only replaced is not void
    Column("findings", JSON, nullable=False),
    Column("pictures", Text, index=True),  # a file in the store, for the console
    Column("worker", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("seconds", JSON, nullable=False),
)

# The revisions that quote an earlier exam's figures
comparisons = Table(
    "comparisons",
    metadata,
    Column("study_id", ForeignKey("studies.id"), primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("earlier_study_uid", _Key, nullable=False, index=True),
    Column("earlier_revision", Integer, nullable=False),
)

# The last change to each study, for `feed`
changes = Table(
    "changes",
    metadata,
    Column("uid_sha256", _Key, primary_key=True),
    Column("study_uid", _Key),  # null once the study has been erased
    Column("number", BigInteger, nullable=False, index=True),
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("study_id", ForeignKey("studies.id"), nullable=False, index=True),
    Column("object_id", ForeignKey("objects.id"), nullable=False),
    Column("destination", Text, nullable=False),
    *_job(),
    Column("refusals", Integer, nullable=False, default=0),
    Column("unanswered", Integer, nullable=False, server_default="0"),  # tries that are in flight, or broke off
    Column("retraction_due", Double, index=True),  # since when the destination is to be told to drop the output
    Column("retraction_id", Integer),  # the object that tells it so
    Column("queued_at", Double, nullable=False),
    Column("sent_at", Double),
    Column("transaction_uid", Text, index=True),
    *_changed("deliveries", "study_id"),
    Index("deliveries_by_state", "state", "priority", "not_before"),
    Index("deliveries_once", "object_id", "destination", unique=True),
)

events = Table(
    "events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("at", Double, nullable=False),
    Column("study_id", ForeignKey("studies.id"), index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("person", Text, nullable=False, server_default=""),  # the actor's name alone, in lower case
    Column("study_count", Integer, nullable=False, server_default="0"),  # of its rows in `event_patients`
    Index("events_by_action", "action", "at"),
    Index("events_by_person", "person", "at"),
    Index("events_by_person_and_action", "person", "action", "at"),
    Index("events_by_time", "at"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("queues", JSON, nullable=False),
    Column("device", Text, nullable=False),
    Column("models", JSON, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("answered_at", Double),  # when it last ran a task from the broker
    Column("problem", Text),  # why it takes no work
)

contacts = Table(
    "contacts",
    metadata,
    Column("ae_title", Text, primary_key=True),
    Column("direction", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Column("address", Text, nullable=False),
    Column("problem", Text),
)

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
    Column("total", Double, nullable=False),
)

properties = Table(
    "properties",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

backfills = Table(
    "backfills",
    metadata,
    Column("study_uid", Text, primary_key=True),
    Column("source", Text, nullable=False),
    Column("send", Boolean, nullable=False),
    Column("expected_until", Double, nullable=False),  # the row goes once the whole study has been fetched
)

_OF_OUTPUT = ("kind", "revision", "current", "path", "sop_class_uid", "sop_instance_uid", "series_instance_uid")
deliveries_with_outputs = (
    select(deliveries, *(objects.c[name] for name in (*_OF_OUTPUT, "series_description")))
    .join(objects)
    .order_by(objects.c.id, deliveries.c.id)
)

# The other subjects' tables join `metadata` when their files are imported, and those files need the tables above.
from node.ledger.schema import quality  # noqa: E402, F401
