"""Insert Arrow rows into SQLite. Most of the time goes into binding values from Python, so it binds few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from sqlite3 import Cursor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pusula.data.store.background import ahead

_ROWS_AT_ONCE = 20_000
# SQLite opens its cursors once for each statement, so many rows in one take half the time.
_ROWS_IN_A_STATEMENT = 50
# With fewer rows, the saving does not pay for looking at them.
_MANY_ROWS = 5000
# Columns are shared while each combination of their values serves this many rows, on average.
_ROWS_FOR_A_COMBINATION = 16
_SAMPLE_ROWS = 500
_COMBINATION = "combination"


@dataclass(frozen=True)
class _Part:
    """Rows with a few columns, such as type, surface and variant, replaced by the number of their combination."""

    own: pa.RecordBatch
    combinations: pa.RecordBatch | None = None


def insert(cursor: Cursor, table: str, rows: pa.Table, row_id: str | None) -> None:
    """`row_id` is the table's integer primary key, if it has one."""
    if len(rows) < _MANY_ROWS:
        for batch in rows.to_batches():
            _insert_part(cursor, table, _Part(batch))
        return
    if row_id in rows.column_names and _extend_table(cursor, table, rows[row_id].to_numpy()):
        # SQLite numbers a row one above the highest.
        insert(cursor, table, rows[:1], row_id)
        rows = rows[1:].drop_columns(row_id)
    for part in ahead(map(_divided, _batches(rows))):
        _insert_part(cursor, table, part)


def _extend_table(cursor: Cursor, table: str, ids: NDArray[np.int64]) -> bool:
    """Whether the ids are consecutive, and above all that the table has."""
    (highest,) = cursor.execute(f"SELECT max(rowid) FROM {table}").fetchone()
    return bool((highest is None or highest < ids[0]) and (np.diff(ids) == 1).all())


def _batches(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield from rows[start : start + _ROWS_AT_ONCE].combine_chunks().to_batches()


def _divided(batch: pa.RecordBatch) -> _Part:
    texts = {field.name: _encoded(batch[field.name]) for field in batch.schema if pa.types.is_string(field.type)}
    columns = dict(zip(batch.column_names, batch.columns, strict=True)) | texts
    repeating = [name for name in texts if pa.types.is_dictionary(texts[name].type)]
    combination = np.zeros(len(batch), np.int64)
    shared: list[str] = []
    for name in sorted(repeating, key=lambda name: len(texts[name].dictionary)):
        values = texts[name]
        pairs = combination * (len(values.dictionary) + 1) + values.indices.fill_null(len(values.dictionary)).to_numpy()
        numbered = pa.array(pairs).dictionary_encode()
        if len(numbered.dictionary) * _ROWS_FOR_A_COMBINATION > len(batch):
            break
        combination = numbered.indices.to_numpy().astype(np.int64)
        shared.append(name)
    if len(shared) < 2:
        return _Part(pa.record_batch(columns))
    examples = np.empty(combination.max() + 1, np.int64)
    examples[combination] = np.arange(len(batch))
    own = {name: cells for name, cells in columns.items() if name not in shared}
    return _Part(pa.record_batch(own | {_COMBINATION: combination + 1}), batch.select(shared).take(examples))


def _encoded(text: pa.Array) -> pa.Array:
    """Text that repeats needs one Python object for each distinct value."""
    sample = text[:_SAMPLE_ROWS]
    return text if len(pc.unique(sample)) == len(sample) else text.dictionary_encode()


def _insert_part(cursor: Cursor, table: str, part: _Part) -> None:
    if part.combinations is None:
        _execute(cursor, f"{table} ({quoted(part.own.column_names)}) {{}}", part.own)
        return
    own = part.own.column_names[:-1]
    shared = [f"shared{place}" for place in range(part.combinations.num_columns)]
    combinations = f"temp.combinations_of_{len(shared)}"
    cursor.execute(f"CREATE TABLE IF NOT EXISTS {combinations} ({', '.join(shared)})")
    _execute(cursor, f"{combinations} {{}}", part.combinations)
    selected = [*(f"column{place + 1}" for place in range(len(own))), *shared]
    target = f"""
        {table} ({quoted([*own, *part.combinations.column_names])}) SELECT {", ".join(selected)}
        FROM ({{}}) CROSS JOIN {combinations} AS combination ON combination.rowid = column{len(own) + 1}
    """
    _execute(cursor, target, part.own)
    cursor.execute(f"DELETE FROM {combinations}")


def _execute(cursor: Cursor, target: str, batch: pa.RecordBatch) -> None:
    """`target` is what follows INSERT INTO, with braces for the VALUES."""
    width = batch.num_columns
    cells: list[Any] = [None] * (len(batch) * width)
    for place, column in enumerate(batch.columns):
        cells[place::width] = _cells(column).tolist()
    marks = f"({', '.join('?' * width)})"
    whole = len(cells) - len(cells) % (_ROWS_IN_A_STATEMENT * width)
    for start, stop, at_once in ((0, whole, _ROWS_IN_A_STATEMENT), (whole, len(cells), 1)):
        # OR FAIL spares SQLite a journal for each statement; a failure ends the whole transaction anyway.
        statement = "INSERT OR FAIL INTO " + target.format(f"VALUES {', '.join([marks] * at_once)}")
        size = at_once * width
        cursor.executemany(statement, (cells[first : first + size] for first in range(start, stop, size)))


def _cells(column: pa.Array) -> NDArray[Any]:
    """A missing value becomes NaN, which SQLite stores as NULL and Python binds several times faster than None."""
    if pa.types.is_dictionary(column.type):
        distinct: NDArray[Any] = np.append(column.dictionary.to_numpy(zero_copy_only=False), np.nan)
        places: NDArray[np.int32] = (column.indices.fill_null(-1) if column.null_count else column.indices).to_numpy()
        return distinct[places]
    cells: NDArray[Any] = column.drop_null().to_numpy(zero_copy_only=False)
    if column.null_count:
        present = cells
        cells = np.full(len(column), np.nan, object)
        cells[column.is_valid().to_numpy(zero_copy_only=False)] = present
    return cells


def quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
