"""Move Arrow tables into and out of the database, past the cost of an object for each row."""

import json
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from numpy.typing import NDArray
from pyarrow import csv

_ROWS_AT_ONCE = 20_000
# SQLite opens its cursors once for each statement, so many rows in one take half the time.
_ROWS_IN_A_STATEMENT = 50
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
    target = f"{table.name} ({quoted(rows.column_names)})"
    with driver_cursor(connection) as cursor:
        (_insert if connection.dialect.name == "sqlite" else _copy)(cursor, target, rows.to_batches(_ROWS_AT_ONCE))
    return count


def schema_of(query: sa.Select[Any]) -> pa.Schema:
    return pa.schema(
        (column.name, next(arrow for kind, arrow in _ARROW_TYPES if isinstance(column.type, kind)))
        for column in query.selected_columns
    )


def select(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[pa.RecordBatch]:
    schema = schema_of(query)
    if connection.dialect.name == "sqlite":
        # Its own cursor streams, and is quicker than SQLAlchemy's rows. It gives a truth value as 0 or 1.
        stored = pa.struct(each.with_type(pa.int8()) if each.type == pa.bool_() else each for each in schema)
        with connection.execute(query) as result, _as_sqlalchemy_errors(connection):
            while some := result.cursor.fetchmany(_ROWS_AT_ONCE):
                yield pa.RecordBatch.from_struct_array(pa.array(some, stored)).cast(schema)
        return
    with connection.execute(query, execution_options={"yield_per": _ROWS_AT_ONCE}) as result:
        for rows in result.partitions():
            yield pa.RecordBatch.from_struct_array(pa.array(list(map(tuple, rows)), pa.struct(schema)))


def table(connection: sa.Connection, query: sa.Select[Any]) -> pa.Table:
    return pa.Table.from_batches(list(select(connection, query)), schema_of(query))


@contextmanager
def driver_cursor(connection: sa.Connection) -> Iterator[Any]:
    with _as_sqlalchemy_errors(connection), closing(connection.connection.cursor()) as cursor:
        yield cursor


@contextmanager
def _as_sqlalchemy_errors(connection: sa.Connection) -> Iterator[None]:
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        yield
    except driver_error as error:
        if connection.dialect.is_disconnect(error, connection.connection, None):
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(None, None, error, driver_error) from error


def among(connection: sa.Connection, column: sa.ColumnElement[str], texts: Collection[str]) -> sa.ColumnElement[bool]:
    """As one parameter, the texts can outnumber the parameters that a database takes."""
    if connection.dialect.name == "sqlite":
        return column.in_(sa.select(sa.func.json_each(json.dumps(list(texts))).table_valued("value")))
    return column.in_(sa.select(sa.func.unnest(sa.literal(list(texts), sa.ARRAY(sa.Text)))))


def among_numbers(column: sa.ColumnElement[int], numbers: list[int]) -> sa.ColumnElement[bool]:
    """Written into the statement, the numbers can outnumber the parameters that a database takes."""
    return column.in_(sa.bindparam(None, numbers, sa.BigInteger, expanding=True, literal_execute=True))


def quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _insert(cursor: Any, target: str, batches: list[pa.RecordBatch]) -> None:
    for batch in batches:
        cells = np.empty(batch.shape, object)
        for place, column in enumerate(batch.columns):
            cells[:, place] = _cells(column)
        marks = f"({', '.join('?' * batch.num_columns)})"
        whole = len(cells) - len(cells) % _ROWS_IN_A_STATEMENT
        for some, at_once in ((cells[:whole], _ROWS_IN_A_STATEMENT), (cells[whole:], 1)):
            # OR FAIL spares SQLite a journal for each statement; a failure ends the whole transaction anyway.
            statement = f"INSERT OR FAIL INTO {target} VALUES {', '.join([marks] * at_once)}"
            cursor.executemany(statement, some.reshape(-1, at_once * batch.num_columns).tolist())


def _cells(column: pa.Array) -> NDArray[Any]:
    """A missing value becomes NaN, which SQLite stores as NULL and Python binds several times faster than None."""
    if pa.types.is_string(column.type):
        column = column.dictionary_encode()
        distinct: NDArray[Any] = np.append(column.dictionary.to_numpy(zero_copy_only=False), np.nan)
        places: NDArray[np.int32] = (column.indices.fill_null(-1) if column.null_count else column.indices).to_numpy()
        return distinct[places]
    cells: NDArray[Any] = column.drop_null().to_numpy(zero_copy_only=False)
    if column.null_count:
        present, cells = cells, np.full(len(column), np.nan, object)
        cells[column.is_valid().to_numpy(zero_copy_only=False)] = present
    return cells


def _copy(cursor: Any, target: str, batches: list[pa.RecordBatch]) -> None:
    """Arrow quotes all text and leaves a missing value bare, which is how PostgreSQL tells them apart."""
    with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
        for batch in batches:
            text = pa.BufferOutputStream()
            csv.write_csv(batch, text, csv.WriteOptions(include_header=False))
            copy.write(memoryview(text.getvalue()))
