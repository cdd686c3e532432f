"""Events that came in bulk, stored as Parquet with some thousands in a row of the database.

A row for each would take several times as long to write, and several times the space. A block has the columns of
the table `events`, in order of `id`, and belongs to one batch. See pusula.data.store.event_rows.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa
from numpy.typing import NDArray

from pusula.background import each_of
from pusula.data.store import bulk
from pusula.data.store.batches import PER_IMPORT
from pusula.data.store.tables import event_blocks, events

# Before compression. To look at one event, or to erase it, takes a whole block.
_BLOCK_BYTES = 4 << 20
_SCHEMA = bulk.schema_of(sa.select(events))
_REPEATING = ["type", "position", "surface", "experiment", "variant", "model"]


def add(connection: sa.Connection, rows: pa.Table) -> None:
    rows = rows.select(_SCHEMA.names).cast(_SCHEMA)
    count = -(-rows.nbytes // _BLOCK_BYTES)
    size = -(-len(rows) // count)
    blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
    for block, packed in zip(blocks, each_of(_packed, blocks), strict=True):
        connection.execute(event_blocks.insert(), {"id": block["id"][0].as_py(), **packed})


def where(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[int]:
    """The ids of some blocks, in order."""
    return list(connection.scalars(sa.select(event_blocks.c.id).where(*conditions).order_by(event_blocks.c.id)))


def holding(connection: sa.Connection, wanted: NDArray[np.int64]) -> list[int]:
    """The ids of the blocks that may have any of these events, which are sorted."""
    if not len(wanted):
        return []
    lowest = int(wanted[0] - wanted[0] % PER_IMPORT)
    c = event_blocks.c
    is_near = c.id.between(sa.literal(lowest, sa.BigInteger), sa.literal(int(wanted[-1]), sa.BigInteger))
    near = bulk.table(connection, sa.select(c.id, c.last_id).where(is_near).order_by(c.id))
    first = near["id"].to_numpy()
    has_any = np.searchsorted(wanted, first) < np.searchsorted(wanted, near["last_id"].to_numpy(), side="right")
    found: list[int] = first[has_any].tolist()
    return found


def read(connection: sa.Connection, block_ids: Sequence[int], columns: Sequence[str]) -> Iterator[pa.Table]:
    """A table for each block."""
    for block_id in block_ids:
        if file := _opened(connection, block_id):
            yield file.read(list(columns), use_threads=False)


def change(connection: sa.Connection, block_ids: Sequence[int], changed: Callable[[pa.Table], pa.Table]) -> None:
    """Replace each block's events with what `changed` makes of them. It may drop some, and must keep their order."""
    for block_id in block_ids:
        if file := _opened(connection, block_id, to_change=True):
            rows = file.read(use_threads=False)
            if not (kept := changed(rows)).equals(rows):
                statement = event_blocks.update().values(_packed(kept)) if len(kept) else event_blocks.delete()
                connection.execute(statement.where(_is_block(block_id)))


def _opened(connection: sa.Connection, block_id: int, *, to_change: bool = False) -> pq.ParquetFile | None:
    query = sa.select(event_blocks.c.parquet).where(_is_block(block_id))
    parquet = connection.scalar(query.with_for_update() if to_change else query)
    return None if parquet is None else pq.ParquetFile(pa.BufferReader(parquet))


def _is_block(block_id: int) -> sa.ColumnElement[bool]:
    return event_blocks.c.id == sa.literal(block_id, sa.BigInteger)


def _packed(rows: pa.Table) -> dict[str, object]:
    parquet = pa.BufferOutputStream()
    pq.write_table(
        rows,
        parquet,
        compression="zstd",
        use_dictionary=_REPEATING,
        column_encoding={"id": "DELTA_BINARY_PACKED"},
        write_statistics=False,
        store_schema=False,
    )
    times = pc.min_max(rows["timestamp"]).as_py()
    return {
        "last_id": rows["id"][-1].as_py(),
        "earliest": times["min"],
        "latest": times["max"],
        "parquet": parquet.getvalue().to_pybytes(),
    }
