"""Move Arrow tables into and out of the database, past the cost of an object for each row."""

from collections.abc import Iterator
from typing import Any, cast

import pyarrow as pa
import sqlalchemy as sa

_ROWS_AT_ONCE = 50_000
_ARROW_TYPES = (
    (sa.BigInteger, pa.int64()),
    (sa.Integer, pa.int32()),
    (sa.Double, pa.float64()),
    (sa.Boolean, pa.bool_()),
    (sa.LargeBinary, pa.binary()),
    (sa.Text, pa.string()),
)


def insert(connection: sa.Connection, table: sa.Table, rows: pa.Table, **owner: int) -> int:
    """Add `rows`, each with the same `owner` columns, skipping any whose key is taken. Returns the count."""
    if not rows.num_rows:
        return 0
    for name, value in owner.items():
        rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
    names = [name for name in rows.column_names if name in table.c and rows[name].null_count < rows.num_rows]
    listed = ", ".join(f'"{name}"' for name in names)
    values = (
        row
        for batch in rows.select(names).to_batches(_ROWS_AT_ONCE)
        for row in zip(*map(_cells, batch.columns), strict=True)
    )
    cursor = cast(Any, connection.connection.cursor())
    try:
        if connection.dialect.name == "sqlite":
            marks = ", ".join("?" * len(names))
            cursor.executemany(f"INSERT INTO {table.name} ({listed}) VALUES ({marks}) ON CONFLICT DO NOTHING", values)
            return int(cursor.rowcount)
        # COPY cannot skip a row, so a table with a key is loaded through a temporary twin.
        target = f"incoming_{table.name}" if table.primary_key else table.name
        if table.primary_key:
            cursor.execute(f"CREATE TEMP TABLE IF NOT EXISTS {target} (LIKE {table.name}) ON COMMIT DROP")
            cursor.execute(f"TRUNCATE {target}")
        with cursor.copy(f"COPY {target} ({listed}) FROM STDIN") as copy:
            for row in values:
                copy.write_row(row)
        if table.primary_key:
            key = ", ".join(f'"{column.name}"' for column in table.primary_key)
            cursor.execute(f"INSERT INTO {table.name} SELECT * FROM {target} ORDER BY {key} ON CONFLICT DO NOTHING")
        return int(cursor.rowcount)
    except connection.dialect.loaded_dbapi.Error as error:
        raise sa.exc.OperationalError(None, None, error) from error
    finally:
        cursor.close()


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


def _cells(column: pa.Array) -> list[Any]:
    """NumPy converts several times faster, but would turn a missing number into NaN."""
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    cells: list[Any] = (
        column.to_pylist() if column.null_count and is_number else column.to_numpy(zero_copy_only=False).tolist()
    )
    return cells
