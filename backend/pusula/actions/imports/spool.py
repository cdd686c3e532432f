"""Sort more rows than fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pusula.background import Backlog, ahead
from pusula.data.sources.sql import open_session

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
            yield from ahead(self._widened([_read(path)]) for path in self._files)
        if self._buffer:
            yield self._widened(self._buffer)

    def grouped(self, by: Sequence[str], then: Sequence[str] = ()) -> Iterator[pa.Table]:
        """The rows sorted by `by`, whose columns hold no null, and `then`. A group is never cut in two."""
        if not self._files:
            yield from (table.sort_by([(name, "ascending") for name in (*by, *then)]) for table in self)
            return
        order = ", ".join(f'"{name}"' for name in (*by, *then))
        with self.queried() as (session, source):
            batches = session.sql(f"SELECT * FROM {source} ORDER BY {order}").to_arrow_reader(_ROWS_AT_ONCE)
            yield from ahead(_whole_groups(batches, by))

    def distinct(self, *columns: str) -> Iterator[str]:
        """Each text that any of the columns has, once."""
        if not self._files:
            cells = [chunk for table in self for name in columns for chunk in table[name].chunks]
            yield from pc.unique(pa.chunked_array(cells, pa.string())).drop_null().to_pylist()
            return
        with self.queried() as (session, source):
            query = f"SELECT DISTINCT * FROM (SELECT unnest([{', '.join(columns)}]) FROM {source})"
            for batch in session.sql(query).to_arrow_reader(_ROWS_AT_ONCE):
                yield from batch[0].drop_null().to_pylist()

    @contextmanager
    def queried(self) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
        """A session, and SQL for the rows in it."""
        # A full disk is reported as such, and not as a query's failure.
        self._writes.finish()
        with open_session(self._scratch, _SORT_MEMORY_MB) as session:
            session.register("spooled", self)
            yield session, "spooled"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """DuckDB calls it each time that it reads the rows."""
        batches = (batch for table in self for batch in table.to_batches(_ROWS_AT_ONCE))
        return pa.RecordBatchReader.from_batches(self._schema, batches).__arrow_c_stream__(requested_schema)

    def _widened(self, tables: list[pa.Table]) -> pa.Table:
        return pa.concat_tables([self._schema.empty_table(), *tables], promote_options="default")

    def _spill(self) -> None:
        if self._buffer:
            self._folder = self._folder or tempfile.TemporaryDirectory(dir=self._scratch)
            self._files.append(Path(self._folder.name) / f"{len(self._files)}.arrow")
            self._writes.add(partial(_write, self._widened(self._buffer), self._files[-1]))
            self._buffer = []


def _write(rows: pa.Table, path: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_file(path, rows.schema, options=options) as file:
        file.write_table(rows, _ROWS_AT_ONCE)


def _read(path: Path) -> pa.Table:
    with pa.OSFile(str(path)) as file:
        return pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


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
