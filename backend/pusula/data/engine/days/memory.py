"""Summaries in memory. A worker's analyses all read the same days, and each reads its users' rows many times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pusula.data.sources import cache
from pusula.data.sources.sql import ROWS_AT_ONCE, Session, is_local, parquet, sent

# For all that an analysis holds: what the worker keeps for the next one, and its own users' rows.
MOST_BYTES = 512 << 20
# The worker's share of that, for each of the two kinds of summary.
_KEPT_SHARE = 3 / 8
# Columns with few values. As dictionaries they take less room, and are compared more quickly.
_REPEATING = ("type", "surface", "experiment", "variant", "model")
_LOW_BITS = (1 << 21) - 1

# By the files' paths, which name their contents. The latest used comes last. The cache's lock guards it.
Memory = dict[Path, pa.Table]


@dataclass(frozen=True)
class SummaryRows:
    """One kind of summary. The newest days may be `held` in memory, and the others are `files`."""

    sql: str
    held: pa.Table | None = None
    files: Sequence[Path] = ()

    def of_ids(self, session: Session, keys: pa.Array) -> str:
        """SQL for at least the rows that were logged under these keys.

        Keys are hashes, so their low bits rule out most other rows, in a fraction of the time that a join takes.
        """
        if self.held is None:
            return self.sql
        is_wanted = np.zeros(_LOW_BITS + 1, np.bool_)
        is_wanted[keys.to_numpy() & _LOW_BITS] = True
        likely = self.held.filter(is_wanted[self.held["user_key"].to_numpy() & _LOW_BITS])
        return _together(session, likely, self.files)


def in_memory(session: Session, paths: Sequence[Path], memory: Memory) -> SummaryRows:
    """Hold as many of the `paths` as fit, from the last one back. They are of one kind, and have been checked."""
    held: Memory = {}
    size = 0
    for path in reversed(paths):
        rows = memory[path] if path in memory else _read(path)
        size += rows.get_total_buffer_size()
        if size > _KEPT_SHARE * MOST_BYTES:
            break
        memory.pop(path, None)
        memory[path] = held[path] = rows
    files = [path for path in paths if path not in held]
    # A file that was in memory was not checked.
    for path in files:
        if memory.pop(path, None) is not None and not cache.is_intact(path):
            raise cache.CacheChangedError(path.name)
    _make_room(memory)
    together = pa.concat_tables(held.values()) if held else None
    return SummaryRows(parquet(files) if together is None else _together(session, together, files), together, files)


def bytes_in(tables: Iterable[pa.Table]) -> int:
    return sum(each.get_total_buffer_size() for each in tables)


def if_it_fits(session: Session, query: str, taken: int) -> pa.Table | None:
    """A query's rows, if they fit beside the bytes that are `taken`. Spark's stay where they are."""
    if not is_local(session):
        return None
    batches = []
    size = taken
    with session.sql(query).to_arrow_reader(ROWS_AT_ONCE) as reader:
        for batch in reader:
            batches.append(batch)
            size += batch.get_total_buffer_size()
            if size > MOST_BYTES:
                return None
        return pa.Table.from_batches(batches, reader.schema)


def _read(path: Path) -> pa.Table:
    try:
        repeating = [name for name in pq.read_schema(path).names if name in _REPEATING]
        return pq.ParquetFile(path, read_dictionary=repeating).read()
    except FileNotFoundError:
        raise cache.CacheChangedError(path.name) from None


def _make_room(memory: Memory) -> None:
    """A file that is gone may have had a user who was erased."""
    size = 0
    for path in reversed(list(memory)):
        size += memory[path].get_total_buffer_size()
        if size > 2 * _KEPT_SHARE * MOST_BYTES or not path.exists():
            size -= memory.pop(path).get_total_buffer_size()


def _together(session: Session, held: pa.Table, files: Sequence[Path]) -> str:
    name = sent(session, "held", held)
    return f"(FROM {name} UNION ALL FROM {parquet(files)})" if files else name
