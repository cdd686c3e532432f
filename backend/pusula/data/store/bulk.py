"""Move Arrow tables into and out of the database, past the cost of an object for each row."""

import json
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from pyarrow import csv

from pusula.data.store import sqlite_rows

_ROWS_AT_ONCE = 20_000
_ARROW_TYPES = (
    (sa.BigInteger, pa.int64()),
    (sa.Integer, pa.int32()),
    (sa.Double, pa.float64()),
    (sa.Boolean, pa.bool_()),
    (sa.LargeBinary, pa.binary()),
    (sa.Text, pa.string()),
)


def insert(connection: sa.Connection, table: sa.Table, rows: pa.Table, **owner: int) -> int:
    """Add `rows`, each with the same `owner` columns. Columns that `table` lacks are ignored. Returns the count."""
    count: int = rows.num_rows
    if not count:
        return 0
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    columns |= {name: pa.repeat(value, count) for name, value in owner.items()}
    rows = pa.table({name: cells for name, cells in columns.items() if name in table.c and cells.null_count < count})
    with driver_cursor(connection) as cursor:
        if connection.dialect.name == "sqlite":
            sqlite_rows.insert(cursor, table.name, rows, row_id="id" if "id" in table.primary_key.c else None)
        else:
            _copy(cursor, table.name, rows)
    return count


def schema_of(query: sa.Select[Any]) -> pa.Schema:
    return pa.schema(
        (column.name, next(arrow for kind, arrow in _ARROW_TYPES if isinstance(column.type, kind)))
        for column in query.selected_columns
    )


def select(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[pa.RecordBatch]:
    schema = schema_of(query)
    with connection.execute(query, execution_options={"yield_per": _ROWS_AT_ONCE}) as result:
        for rows in result.partitions():
            columns = zip(zip(*rows, strict=True), schema.types, strict=True)
            yield pa.record_batch([pa.array(cells, kind) for cells, kind in columns], schema=schema)


def table(connection: sa.Connection, query: sa.Select[Any]) -> pa.Table:
    return pa.Table.from_batches(list(select(connection, query)), schema_of(query))


@contextmanager
def driver_cursor(connection: sa.Connection) -> Iterator[Any]:
    """The driver's own cursor, with its errors raised as SQLAlchemy's."""
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        with closing(connection.connection.cursor()) as cursor:
            yield cursor
    except driver_error as error:
        if connection.dialect.is_disconnect(error, connection.connection, None):
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(None, None, error, driver_error) from error


def among(connection: sa.Connection, column: sa.ColumnElement[str], texts: Collection[str]) -> sa.ColumnElement[bool]:
    """As one parameter, the texts can outnumber the parameters that a database takes."""
    if connection.dialect.name == "sqlite":
        return column.in_(sa.select(sa.func.json_each(json.dumps(list(texts))).table_valued("value")))
    return column.in_(sa.select(sa.func.unnest(sa.literal(list(texts), sa.ARRAY(sa.Text)))))


def _copy(cursor: Any, table: str, rows: pa.Table) -> None:
    """Arrow quotes all text and leaves a missing value bare, which is how PostgreSQL tells them apart."""
    with cursor.copy(f"COPY {table} ({sqlite_rows.quoted(rows.column_names)}) FROM STDIN (FORMAT csv)") as copy:
        for batch in rows.to_batches(_ROWS_AT_ONCE):
            text = pa.BufferOutputStream()
            csv.write_csv(batch, text, csv.WriteOptions(include_header=False))
            copy.write(memoryview(text.getvalue()))
