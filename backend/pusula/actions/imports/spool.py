"""Sort more rows than fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pusula.background import Backlog, ahead
from pusula.data.sources.sql import Session, open_session, parquet, sent

_BUFFER_BYTES = 32 << 20
_SORT_MEMORY_MB = 256
_ROWS_AT_ONCE = 100_000


class Spool:
    """Holds tables in memory while they are small, and in a temporary folder beyond that."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files: list[Path] = []
        self._buffer: list[pa.Table] = []
        self._schema = pa.schema([])
        self._writes = Backlog()
        self.rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._writes.close()
        if self._folder:
            self._folder.cleanup()

    def add(self, table: pa.Table) -> None:
        """Tables need not have the same columns; those that one lacks are null."""
        self._schema = pa.unify_schemas([self._schema, table.schema])
        self._buffer.append(table)
        self.rows += table.num_rows
        if sum(held.nbytes for held in self._buffer) > _BUFFER_BYTES:
            self._spill()

    def __iter__(self) -> Iterator[pa.Table]:
        """The rows in the order in which they were added."""
        if self._files:
            self._writes.finish()
            yield from ahead(self._widened([pq.ParquetFile(path).read(use_threads=False)]) for path in self._files)
        if self._buffer:
            yield self._widened(self._buffer)

    def grouped(self, by: Sequence[str], then: Sequence[str] = ()) -> Iterator[pa.Table]:
        """The rows sorted by `by`, whose columns hold no null, and `then`. A group is never cut in two."""
        if not self._files:
            yield from (table.sort_by([(name, "ascending") for name in (*by, *then)]) for table in self)
            return
        source = self._as_files()
        order = ", ".join(f'"{name}"' for name in (*by, *then))
        with open_session(self._scratch, _SORT_MEMORY_MB) as session:
            batches = session.sql(f"SELECT * FROM {source} ORDER BY {order}").to_arrow_reader(_ROWS_AT_ONCE)
            yield from ahead(_whole_groups(batches, by))

    def distinct(self, *columns: str) -> Iterator[str]:
        """Each text that any of the columns has, once."""
        if not self._files:
            cells = [chunk for table in self for name in columns for chunk in table[name].chunks]
            yield from pc.unique(pa.chunked_array(cells, pa.string())).drop_null().to_pylist()
            return
        source = self._as_files()
        query = f"SELECT DISTINCT * FROM (SELECT unnest([{', '.join(columns)}]) FROM {source})"
        with open_session(self._scratch, _SORT_MEMORY_MB) as session:
            for batch in session.sql(query).to_arrow_reader(_ROWS_AT_ONCE):
                yield from batch[0].drop_null().to_pylist()

    @contextmanager
    def queried(self) -> Iterator[tuple[Session, str]]:
        """A session, and SQL for the rows in it."""
        with open_session(self._scratch, _SORT_MEMORY_MB) as session:
            if self._files:
                yield session, self._as_files()
            else:
                yield session, sent(session, "spooled", self._widened(self._buffer))

    def _widened(self, tables: list[pa.Table]) -> pa.Table:
        return pa.concat_tables([self._schema.empty_table(), *tables], promote_options="default")

    def _as_files(self) -> str:
        """SQL for all the rows, once they are on the disk."""
        self._spill()
        self._writes.finish()
        return parquet(self._files, union_by_name=True)

    def _spill(self) -> None:
        if self._buffer:
            self._folder = self._folder or tempfile.TemporaryDirectory(dir=self._scratch)
            self._files.append(Path(self._folder.name) / f"{len(self._files)}.parquet")
            self._writes.add(partial(_write, self._widened(self._buffer), self._files[-1]))
            self._buffer = []


def _write(rows: pa.Table, path: Path) -> None:
    pq.write_table(rows, path, row_group_size=50_000, use_dictionary=False, write_statistics=False)


def _whole_groups(batches: Iterable[pa.RecordBatch], by: Sequence[str]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for batch in batches:
        if not batch.num_rows:
            continue
        in_last_group = pa.repeat(True, batch.num_rows)
        for name in by:
            in_last_group = pc.and_(in_last_group, pc.equal(batch[name], batch[name][-1]))
        cut = batch.num_rows - in_last_group.true_count
        if cut:
            yield pa.Table.from_batches([*held, batch[:cut]])
            held = []
        held.append(batch[cut:])
    if held:
        yield pa.Table.from_batches(held)
