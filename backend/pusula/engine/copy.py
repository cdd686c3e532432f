"""The columnar copy: Parquet files that mirror the database, import by import. It can be deleted at any time."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from pusula.engine.aliases import joined
from pusula.engine.sql import Session, parquet, text, user_key
from pusula.store import bulk, datasets, imports, tables
from pusula.store.database import Database
from pusula.store.datasets import Dataset

_FEEDS = {"events": tables.events, "users": tables.user_attributes, "aliases": tables.aliases}
_NOT_COPIED = ("identity", "part", "event_id", "other")
# The user key comes from a DuckDB function, so files from another version are not mixed with this one's.
_FORMAT = f"1 {duckdb.__version__}"
_IMPORTS_AT_ONCE = 5000
_SMALL_BYTES = 16 << 20
_MOST_SMALL_FILES = 16
# A file that has been replaced may still be in use by an analysis in another process.
_GRACE_SECONDS = 3600


@dataclass(frozen=True)
class _Segment:
    file: str
    size: int
    tokens: list[str]


@dataclass(frozen=True)
class _Manifest:
    format: str
    segments: list[_Segment]


_MANIFEST = TypeAdapter(_Manifest)


class ColumnarCopy:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database = folder, database

    @contextmanager
    def snapshot(self, session: Session) -> Iterator[sa.Connection]:
        """Read the database at one moment, with `events` and `users` in the session as they stood then.

        Whatever is in the database and not in the copy is added, so neither a late event nor an import
        that commits out of order is missed. Other processes wait for the copy until the block ends.
        """
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder.with_suffix(".lock")), self._database.read() as connection:
            events, users = (parquet(self._refresh(connection, session, kind)) for kind in ("events", "users"))
            views = f"FROM {events}", f"FROM {users}"
            if imports.tokens(connection, "aliases"):
                views = joined(session, events, users, parquet(self._refresh(connection, session, "aliases")))
            for name, query in zip(("events", "users"), views, strict=True):
                session.execute(f"CREATE OR REPLACE TEMP VIEW {name} AS {query}")
            yield connection

    def rows(self, dataset: Dataset) -> pa.Table:
        """A data set's rows. They never change, so its digest names the file."""
        path = self._folder / "datasets" / f"{dataset.kind}-{dataset.digest}.parquet"
        try:
            return pq.ParquetFile(path, page_checksum_verification=True).read()
        except (OSError, pa.ArrowException):
            query = datasets.rows_query(dataset)
            with self._database.read() as connection:
                table = pa.Table.from_batches(list(bulk.select(connection, query)), bulk.schema_of(query))
            _write(path, lambda partial: pq.write_table(table, partial, write_page_checksum=True))
            return table

    def _refresh(self, connection: sa.Connection, session: Session, kind: str) -> list[Path]:
        folder = self._folder / kind
        stored = imports.tokens(connection, kind)
        listed = _read_manifest(folder)
        segments = [s for s in listed if all(t in stored for t in s.tokens) and _size(folder / s.file) == s.size]
        copied = {token for segment in segments for token in segment.tokens}
        missing = sorted((token for token in stored if token not in copied), key=stored.__getitem__)
        # With nothing stored, one empty file gives the view its columns.
        if missing or not segments:
            session.register("incoming", _rows(connection, _FEEDS[kind], [stored[token] for token in missing]))
            keyed = f"SELECT {user_key('user_id')} AS user_key, * FROM incoming"
            segments.append(_write_segment(session, folder, keyed, missing))
            session.unregister("incoming")
        small = [segment for segment in segments if segment.size < _SMALL_BYTES]
        if len(small) > _MOST_SMALL_FILES:
            together = f"SELECT * FROM {parquet(folder / segment.file for segment in small)}"
            merged = _write_segment(session, folder, together, [token for s in small for token in s.tokens])
            segments = [*(segment for segment in segments if segment not in small), merged]
        if segments != listed:
            content = _MANIFEST.dump_json(_Manifest(_FORMAT, segments))
            _write(folder / "manifest.json", lambda partial: partial.write_bytes(content))
        _sweep(folder, listed, segments)
        return [folder / segment.file for segment in segments]


def _rows(connection: sa.Connection, table: sa.Table, import_ids: list[int]) -> pa.RecordBatchReader:
    query: sa.Select[Any] = sa.select(*(column for column in table.c if column.name not in _NOT_COPIED))
    parts = (import_ids[start : start + _IMPORTS_AT_ONCE] for start in range(0, len(import_ids), _IMPORTS_AT_ONCE))
    batches = (batch for part in parts for batch in bulk.select(connection, query.where(table.c.import_id.in_(part))))
    return pa.RecordBatchReader.from_batches(bulk.schema_of(query), batches)


def _write_segment(session: Session, folder: Path, query: str, tokens: list[str]) -> _Segment:
    path = folder / f"{secrets.token_hex(8)}.parquet"
    _write(path, lambda partial: session.execute(f"COPY ({query}) TO {text(str(partial))} (FORMAT parquet)"))
    return _Segment(path.name, path.stat().st_size, tokens)


def _write(path: Path, write: Callable[[Path], object]) -> None:
    """A reader sees the whole file or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
    try:
        write(partial)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _read_manifest(folder: Path) -> list[_Segment]:
    try:
        manifest = _MANIFEST.validate_json((folder / "manifest.json").read_bytes())
    except (OSError, ValidationError):
        return []
    return manifest.segments if manifest.format == _FORMAT else []


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.exists() else None


def _sweep(folder: Path, before: list[_Segment], after: list[_Segment]) -> None:
    in_use = {"manifest.json", *(segment.file for segment in after)}
    just_retired = {segment.file for segment in before} - in_use
    for path in folder.iterdir():
        if path.name in just_retired:
            path.touch()
        elif path.name not in in_use and time.time() - path.stat().st_mtime > _GRACE_SECONDS:
            path.unlink()
