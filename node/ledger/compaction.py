"""Rewrite the database's files, so that deleted rows leave no trace in them."""

from pathlib import Path

from sqlalchemy import Connection, MetaData, Text


def compact_sqlite(connection: Connection, scratch: Path) -> bool:
    """Returns False if a long read kept the journal from being emptied. The copy is made in `scratch`."""
    folder = str(scratch).replace("'", "''")
    for statement in ("PRAGMA temp_store=FILE", f"PRAGMA temp_store_directory='{folder}'", "VACUUM"):
        connection.exec_driver_sql(statement)
    busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    for statement in ("PRAGMA temp_store_directory=''", "PRAGMA temp_store=MEMORY"):
        connection.exec_driver_sql(statement)
    return not busy


def compact_postgresql(connection: Connection) -> None:
    everything = MetaData()
    everything.reflect(connection)
    # The planner's statistics quote text too, and ANALYZE keeps those of an empty table. Restating a type drops them.
    for table in everything.sorted_tables:
        if texts := [column for column in table.c if isinstance(column.type, Text)]:
            restated = (f'ALTER "{column.name}" TYPE {column.type.compile(connection.dialect)}' for column in texts)
            connection.exec_driver_sql(f"ALTER TABLE {table.name} {', '.join(restated)}")
    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(everything.tables)}")
    connection.exec_driver_sql("VACUUM FULL pg_statistic")
