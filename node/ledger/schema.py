"""The tables. A change here needs a migration; a test compares the two. Times are seconds since the epoch."""

from enum import StrEnum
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
    text,
)


class StudyState(StrEnum):
    RECEIVING = "receiving"  # until its quiet time is over
    QUEUED = "queued"
    ANALYSING = "analysing"  # until the worker commits, or its lease ends
    ANALYSED = "analysed"  # this and the next three last until a new image, or the administrator, reopens the study
    FAILED = "failed"
    SKIPPED = "skipped"
    HELD = "held"
    WITHDRAWN = "withdrawn"  # until it is reprocessed


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENDING = "sending"
    AWAITING = "awaiting commitment"  # sent again if no report comes in time
    SENT = "sent"
    COMMITTED = "committed"
    FAILED = "failed"  # refused again and again; until it is resent
    CANCELLED = "cancelled"


UNDELIVERED = (DeliveryState.PENDING, DeliveryState.SENDING, DeliveryState.AWAITING, DeliveryState.FAILED)

metadata = MetaData()

# Byte order on both databases, so that an index serves prefix searches.
_Key = Text().with_variant(Text(collation="C"), "postgresql")


def _job() -> list[Column[Any]]:
    return [
        Column("state", Text, nullable=False),
        Column("priority", Integer, nullable=False, default=0),
        Column("attempts", Integer, nullable=False, default=0),
        Column("not_before", Double, nullable=False, default=0),
        Column("lease_token", Text),
        Column("lease_worker", Text),
        Column("lease_until", Double),
        Column("note", Text, nullable=False, default=""),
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
    Column("has_mammogram", Boolean, nullable=False, default=False),
    Column("first_received_at", Double, nullable=False),
    Column("last_received_at", Double, nullable=False),
    Column("busy_until", Double, nullable=False, default=0),  # a sender is in mid-transfer
    Column("completed_at", Double),
    Column("send", Boolean, nullable=False, default=True),
    Column("reprocess", Boolean, nullable=False, default=False),
    Column("chosen_patient_id", Text),  # the administrator's answer to a held study
    Column("purged", Integer, nullable=False, default=0),  # by retention: 1 for the unused objects, 2 for all
    Column("revision", Integer, nullable=False, default=0),
    Column("bac", Text),  # these two repeat the latest revision, for filtering
    Column("recall", Boolean),
    Index("studies_by_state", "state", "priority", "not_before"),
    Index("studies_by_arrival", "last_received_at"),
    Index("studies_to_purge", "purged", "last_received_at"),
    *(Index(f"studies_by_{name}", name) for name in ("patient_id", "folded_name", "accession_number", "study_date")),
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
    Column("path", Text),  # null once retention has removed the file
    Column("size", BigInteger, nullable=False),
    Column("stored_at", Double, nullable=False),
    Column("current", Boolean, nullable=False, default=True),  # false once another version or revision replaces it
    Column("usable", Boolean, nullable=False, default=False),
    Column("rejected", Boolean, nullable=False, default=False),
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
    Column("fingerprint", Text, nullable=False),
    Column("findings", JSON, nullable=False),
    Column("pictures", Text),  # a file in the store, for the console
    Column("worker", Text, nullable=False),
    Column("device", Text, nullable=False),
    Column("seconds", JSON, nullable=False),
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
    Column("queued_at", Double, nullable=False),
    Column("sent_at", Double),
    Column("transaction_uid", Text, index=True),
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
    Index("events_by_action", "action", "at"),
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

backfills = Table(
    "backfills",
    metadata,
    Column("study_uid", Text, primary_key=True),
    Column("source", Text, nullable=False),
    Column("send", Boolean, nullable=False),
    Column("expected_until", Double, nullable=False),  # the row goes once the whole study has been fetched
)
