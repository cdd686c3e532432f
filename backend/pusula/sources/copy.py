"""The columnar copy: Parquet files that mirror the database, batch by batch. It can be deleted at any time."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa
from filelock import FileLock

from pusula.sources import manifest
from pusula.sources.aliases import joined
from pusula.sources.manifest import Segment
from pusula.sources.sql import Session, parquet, text, user_key
from pusula.store import batches, bulk, datasets, imports, tables
from pusula.store.batches import Span
from pusula.store.database import Database
from pusula.store.datasets import Dataset

_FEEDS = {"events": tables.events, "users": tables.user_attributes, "aliases": tables.aliases}
_NOT_COPIED = ("id", "batch", "event_id", "other")
_KEYED = f"SELECT {user_key('user_id')} AS user_key, * FROM incoming"
_SMALL_BYTES = 16 << 20
_MOST_SMALL_FILES = 16


class EarlySegment:
    """Events on their way into the database, written as Parquet by another thread. A failure only costs time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.span: Span | None = None
        self._thread = ThreadPoolExecutor(1)
        self._session = duckdb.connect(config={"threads": 1})
        self._writer: pq.ParquetWriter | None = None
        self._writes: list[Future[None]] = []

    def add(self, rows: pa.Table, span: Span) -> None:
        self.span = span
        if self._writes:
            self._writes[-1].exception()
        self._writes.append(self._thread.submit(self._write, rows))

    def close(self) -> bool:
        """Whether the file holds all that was added."""
        self._writes.append(self._thread.submit(lambda: self._writer.close() if self._writer else None))
        self._thread.shutdown()
        self._session.close()
        return not any(write.exception() for write in self._writes)

    def _write(self, rows: pa.Table) -> None:
        schema = bulk.schema_of(_query(tables.events))
        self._session.register("incoming", rows.select(schema.names).cast(schema))
        keyed = self._session.sql(_KEYED).to_arrow_table()
        self._writer = self._writer or pq.ParquetWriter(self.path, keyed.schema)
        # Kept apart, the many impressions need not be read by a query about clicks.
        is_shown = pc.equal(keyed["type"], "impression")
        for part in (keyed.filter(is_shown), keyed.filter(pc.invert(is_shown))):
            if part.num_rows:
                self._writer.write_table(part, row_group_size=250_000)


class ColumnarCopy:
    def __init__(self, folder: Path, database: Database, scratch: Path) -> None:
        self._folder, self._database, self._scratch = folder, database, scratch
        self._lock = folder.with_suffix(".lock")

    @contextmanager
    def snapshot(self, session: Session) -> Iterator[sa.Connection]:
        """Read the database at one moment, with `events` and `users` in the session as they stood then.

        Whatever is in the database and not in the copy is added, so neither a late event nor an import
        that commits out of order is missed. Other processes wait for the copy until the block ends.
        """
        with FileLock(self._lock), self._database.read() as connection:
            users = parquet(self._refresh(connection, session, "users"))
            events = parquet(self._refresh(connection, session, "events"))
            views = f"FROM {events}", f"FROM {users}"
            if imports.spans(connection, "aliases"):
                views = joined(session, events, users, parquet(self._refresh(connection, session, "aliases")))
            for name, query in zip(("events", "users"), views, strict=True):
                session.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS {query}")
            yield connection

    @contextmanager
    def early_segment(self) -> Iterator[EarlySegment]:
        """Goes around an import's transaction. If that rolls back, the span's token matches nothing."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            early = EarlySegment(Path(scratch) / "events.parquet")
            try:
                yield early
            finally:
                is_whole = early.close()
            if is_whole and early.span:
                folder = self._folder / "events"
                # With no room on the disk, or with an analysis holding the copy, the next refresh does the work.
                with suppress(OSError), FileLock(self._lock, timeout=5):
                    listed = manifest.read(folder)
                    if all(span.import_id != early.span.import_id for each in listed for span in each.spans):
                        added = manifest.new_segment(folder, [early.span], early.path.replace)
                        manifest.replace(folder, listed, [*listed, added])

    def rows(self, dataset: Dataset) -> pa.Table:
        """A data set's rows. Only an erasure changes them, and with them their count."""
        path = self._folder / "datasets" / f"{dataset.kind}-{dataset.digest}-{dataset.rows}.parquet"
        try:
            return pq.ParquetFile(path, page_checksum_verification=True).read()
        except (OSError, pa.ArrowException):
            query = datasets.rows_query(dataset)
            with self._database.read() as connection:
                table = pa.Table.from_batches(list(bulk.select(connection, query)), bulk.schema_of(query))
            manifest.write_whole(path, lambda partial: pq.write_table(table, partial, write_page_checksum=True))
            return table

    def purge(self) -> None:
        """Remove every file that may hold rows that the database no longer has, without the usual grace."""
        with FileLock(self._lock), self._database.read() as connection:
            shutil.rmtree(self._folder / "datasets", ignore_errors=True)
            for folder in (self._folder / kind for kind in _FEEDS):
                listed = manifest.read(folder)
                manifest.replace(folder, listed, _current(connection, folder, listed), at_once=True)

    def _refresh(self, connection: sa.Connection, session: Session, kind: str) -> list[Path]:
        folder = self._folder / kind
        listed = manifest.read(folder)
        segments = _current(connection, folder, listed)
        missing = _missing(connection, imports.spans(connection, kind), segments)
        # With nothing stored, one empty file gives the view its columns.
        if missing or not segments:
            session.register("incoming", _rows(connection, _FEEDS[kind], missing))
            segments.append(_write_segment(session, folder, _KEYED, missing))
            session.unregister("incoming")
        small = [segment for segment in segments if segment.size < _SMALL_BYTES]
        if len(small) > _MOST_SMALL_FILES:
            together = f"SELECT * FROM {parquet(folder / segment.file for segment in small)}"
            merged = _write_segment(session, folder, together, [span for each in small for span in each.spans])
            segments = [*(segment for segment in segments if segment not in small), merged]
        manifest.replace(folder, listed, segments)
        return [folder / segment.file for segment in segments]


def _current(connection: sa.Connection, folder: Path, segments: list[Segment]) -> list[Segment]:
    tokens = batches.tokens(connection, [span.stop for segment in segments for span in segment.spans])
    return [
        segment
        for segment in segments
        if segment.is_whole(folder) and all(tokens.get(span.stop) == span.token for span in segment.spans)
    ]


def _missing(connection: sa.Connection, stored: list[Span], segments: list[Segment]) -> list[Span]:
    copied: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for span in (span for segment in segments for span in segment.spans):
        copied[span.import_id].append((span.start, span.stop))
    gaps = []
    for whole in stored:
        reached = whole.start
        for start, stop in [*sorted(copied[whole.import_id]), (whole.stop, whole.stop)]:
            if reached < start:
                gaps.append((reached, start))
            reached = stop
    tokens = batches.tokens(connection, [stop for _, stop in gaps])
    return [Span(start, stop, tokens[stop]) for start, stop in gaps]


def _query(table: sa.Table) -> sa.Select[Any]:
    return sa.select(*(column for column in table.c if column.name not in _NOT_COPIED))


def _rows(connection: sa.Connection, table: sa.Table, spans: list[Span]) -> pa.RecordBatchReader:
    query = _query(table)
    parts = (part for span in spans for part in bulk.select(connection, query.where(batches.rows_of(table, span))))
    return pa.RecordBatchReader.from_batches(bulk.schema_of(query), parts)


def _write_segment(session: Session, folder: Path, query: str, spans: list[Span]) -> Segment:
    return manifest.new_segment(
        folder, spans, lambda partial: session.execute(f"COPY ({query}) TO {text(str(partial))} (FORMAT parquet)")
    )
