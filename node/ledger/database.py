"""Connections and transactions, the same on SQLite and PostgreSQL."""

import json
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, inspect, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from node.config import EMBEDDED, Config
from node.ledger.compaction import compact_postgresql, compact_sqlite
from node.ledger.schema import properties
from node.logs import log

SCHEMA_VERSION = "0006"
_MIGRATION_LOCK = 0x6D616D6D


LedgerAccessError = SQLAlchemyError  # what any read or write may raise


class LedgerError(Exception):
    """Why the ledger cannot be used at all, with the remedy."""


class Ledger:
    def __init__(self, config: Config) -> None:
        self.embedded = config.database == EMBEDDED
        self._scratch = config.data_dir / "tmp"
        engine = partial(
            create_engine, hide_parameters=True, json_serializer=partial(json.dumps, separators=(",", ":"))
        )
        if self.embedded:
            url = URL.create("sqlite", database=str(config.data_dir / "ledger.sqlite"))
            self.engine = engine(url, connect_args={"timeout": 30}, max_overflow=-1)
            event.listen(self.engine, "connect", _configure_sqlite)
        else:
            url = make_url(config.database).set(drivername="postgresql+psycopg")
            # A frozen worker must not keep its row locks past its lease.
            arguments = {"connect_timeout": 5, "options": "-c idle_in_transaction_session_timeout=15s"}
            try:
                self.engine = engine(url, connect_args=arguments, pool_pre_ping=True, client_encoding="utf8")
            except ImportError as error:
                raise LedgerError("PostgreSQL needs its driver: install the package's postgresql extra") from error
        # Threads queue here in order; SQLite would have them sleep and retry.
        self._writer: AbstractContextManager[Any] = threading.Lock() if self.embedded else nullcontext()
        try:
            self._migrate()
        except DBAPIError as error:
            raise LedgerError(f"The ledger cannot be opened: {error.orig}\nCheck `database` and `data_dir`.") from error

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open one durable transaction. What it records is logged only once it has committed."""
        lines: list[tuple[int, str]] = []
        with self._writer, self.engine.begin() as connection:
            if self.embedded:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            connection.info["log"] = lines
            yield connection
        for level, line in lines:
            log.log(level, "%s", line)

    @cached_property
    def identifier(self) -> str:
        """This random text is made with the ledger, so that one site can be told from another."""
        with self.read() as connection:
            return connection.execute(select(properties.c.value).where(properties.c.name == "identifier")).scalar_one()

    def compact(self) -> None:
        """Rewrite the database's files, so that deleted rows leave no trace in them. Writers wait meanwhile."""
        with self._writer, self.engine.connect() as connection:
            if not self.embedded:
                compact_postgresql(connection.execution_options(isolation_level="AUTOCOMMIT"))
            elif not compact_sqlite(connection, self._scratch):
                raise LedgerError("A long read of the ledger kept its journal from being emptied.")

    def _migrate(self) -> None:
        with self.read() as connection:
            version = _version(connection)
        if version == SCHEMA_VERSION:
            return
        if version and version > SCHEMA_VERSION:
            raise LedgerError(f"The ledger is from a newer release (format {version}). Upgrade this installation.")

        from node.ledger.upgrading import upgrade  # slow to import, and seldom needed

        with self.write() as connection:
            if not self.embedded:
                connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
                connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
            upgrade(connection, _version(connection))  # another process may have been first


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _configure_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `write` begins its own transactions
    for pragma in (
        "journal_mode=WAL",
        "synchronous=FULL",
        "foreign_keys=ON",
        "temp_store=MEMORY",
        "case_sensitive_like=ON",
    ):
        connection.execute(f"PRAGMA {pragma}")


def insert_or(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Begin an insert that takes an ON CONFLICT clause."""
    return (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
