"""The columnar copy: Parquet files that mirror the database, batch by batch. It can be deleted at any time."""

import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import time
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa
from filelock import FileLock
from numpy.typing import NDArray

from pusula.data.readers.placeholders import without
from pusula.data.sources import cache
from pusula.data.sources.early_copy import EarlyCopy
from pusula.data.sources.keeper import Keeper
from pusula.data.sources.pieces import CopiedEvents, Manifest, Pieces, in_bulk
from pusula.data.sources.source import EVENT_COLUMNS, NO_VALUE_IN, Source
from pusula.data.sources.sql import Session, sent, user_key
from pusula.data.sources.visitors import visitors_of
from pusula.data.store import batches, bulk, datasets, event_rows, expiry, imports, tables
from pusula.data.store.batches import Span
from pusula.data.store.database import Database
from pusula.data.store.datasets import Dataset
from pusula.data.store.erasure import Erasure
from pusula.digests import hashed
from pusula.times import DAY, HOUR, from_micros, time_zone

_ROWS_AT_ONCE = 250_000
_PARTIALS = "partials"


@dataclass(frozen=True)
class _Feed:
    """One of the database's tables, and the step that turns its rows into the copy's."""

    table: sa.Table
    columns: tuple[str, ...]
    keyed: Callable[[Session, pa.Table], pa.Table]
    # Changes with what `keyed` does, and then everything is copied again.
    signature: str = ""

    @property
    def query(self) -> sa.Select[Any]:
        return sa.select(*(self.table.c[name] for name in self.columns))

    def copied(self, session: Session, rows: pa.Table, import_id: int, zone: str) -> pa.Table:
        """`zone` is the one that the import's times were read in."""
        return self.keyed(session, self._completed(rows, import_id, zone))

    def empty(self, session: Session) -> str:
        return sent(session, "nothing", self.copied(session, bulk.schema_of(self.query).empty_table(), 0, "UTC"))

    def _completed(self, rows: pa.Table, import_id: int, zone: str) -> pa.Table:
        rows = rows.select(self.columns).cast(bulk.schema_of(self.query))
        rows = rows.append_column("import_id", pa.repeat(import_id, len(rows)))
        if "timestamp" not in self.columns:
            return rows
        midnights = pa.array(_at_midnight(rows["timestamp"].to_numpy(), time_zone(zone)))
        return rows.append_column("at_midnight", midnights).rename_columns({"other": "properties"})


def _at_midnight(times: NDArray[np.int64], zone: ZoneInfo) -> NDArray[np.bool_]:
    """Every zone's midnight falls on a quarter of an hour."""
    quarters = np.unique(times[times % (HOUR // 4) == 0]).tolist()
    # The years 1 and 9999 stand for no date, and have no local time.
    local = (each for each in quarters if 0 <= each < 2**57 and from_micros(each).astimezone(zone).time() == time())
    return np.isin(times, list(local))


def _with_user_keys(session: Session, rows: pa.Table) -> pa.Table:
    """A user has many rows, and each id is hashed once."""
    keys = pa.array([], pa.int64())
    if len(rows):
        name = sent(session, "ids", pa.table({"id": pc.unique(rows["user_id"])}))
        ids, keys = session.sql(f"SELECT id, {user_key('id')} FROM {name}").to_arrow_table().columns
        session.unregister(name)
        keys = keys.take(pc.index_in(rows["user_id"], ids))
    return rows.add_column(0, "user_key", keys)


def _events_feed(catch_alls: Collection[str]) -> _Feed:
    def keyed(session: Session, rows: pa.Table) -> pa.Table:
        read = {name: without(rows[name], words) for name, words in NO_VALUE_IN.items()}
        read["user_id"] = visitors_of(rows, catch_alls)
        return _with_user_keys(session, pa.table({name: read.get(name, rows[name]) for name in EVENT_COLUMNS.names}))

    return _Feed(
        table=tables.events,
        columns=(*EVENT_COLUMNS.names[1:-2], "other", "anonymous_id"),
        keyed=keyed,
        signature=hashed(sorted(catch_alls), 16) if catch_alls else "",
    )


_FEEDS = {
    "events": _events_feed(()),
    "users": _Feed(tables.user_attributes, ("user_id", "valid_from", "attribute", "value"), _with_user_keys),
    "aliases": _Feed(tables.aliases, ("anonymous_id", "user_id", "since"), lambda _, rows: rows),
}


@dataclass(frozen=True)
class Tokens:
    """Those of the copied batches, on either side of a removal from the database."""

    before: dict[int, str]
    after: dict[int, str]


class ColumnarCopy:
    """`events`, `attributes` and `joins` bring the copy up to what a connection sees, and need the lock.

    Whatever is in the database and not in the copy is added, so neither a late event nor an import that commits
    out of order is missed.
    """

    def __init__(self, folder: Path, database: Database, scratch: Path) -> None:
        self.folder, self._database, self._scratch = folder, database, scratch
        self._lock = FileLock(folder.with_suffix(".lock"))
        # It exists from just before an erasure commits until the copy has lost the user too.
        self._erasing = folder.with_suffix(".erasing")
        # The files that a worker holds in memory from one analysis to the next. The lock guards it.
        self.memory: dict[Path, pa.Table] = {}

    @contextmanager
    def lock(self, seconds: float = -1) -> Iterator[None]:
        """Every file is written under it, from a reading of the database that began under it too.

        So an erasure, which holds it, is never followed by a file that still has the user.
        """
        with self._lock.acquire(timeout=seconds):
            if self._erasing.exists():
                with suppress(FileNotFoundError):
                    shutil.rmtree(self.folder)
                self.end_erasure()
            yield

    def begin_erasure(self) -> None:
        """Unless `end_erasure` follows, whoever takes the lock next deletes the whole copy."""
        self._erasing.touch()

    def end_erasure(self) -> None:
        self._database.empty_log()
        self._erasing.unlink()

    def finish_erasure(self) -> None:
        """Clear up after one that was killed. If the lock is held, the erasure is alive or its holder clears up."""
        if self._erasing.exists():
            with suppress(TimeoutError), self.lock(seconds=0):
                pass

    def events(self, connection: sa.Connection, session: Session, catch_alls: Collection[str]) -> Source:
        pieces = self._refreshed(connection, session, "events", _events_feed(catch_alls))
        return CopiedEvents(pieces, no_events(session), expiry.lost_days(connection))

    def attributes(self, connection: sa.Connection, session: Session) -> str:
        """SQL for user_key, user_id, valid_from, attribute, value and import_id."""
        pieces = self._refreshed(connection, session, "users", _FEEDS["users"])
        return pieces.read(pieces.manifest.pieces, _FEEDS["users"].empty(session))

    def joins(self, connection: sa.Connection, session: Session) -> str | None:
        """SQL for anonymous_id, user_id and since. None if there are no joins."""
        pieces = self._refreshed(connection, session, "aliases", _FEEDS["aliases"])
        return pieces.read(pieces.manifest.pieces, "") or None

    def keeper(self, connection: sa.Connection) -> Keeper:
        """For results from what the connection sees. Once a user has been erased since, it keeps no more of them."""
        erasures = imports.erasures(connection)

        @contextmanager
        def guard() -> Iterator[bool]:
            with self.lock(seconds=1), self._database.read() as later:
                yield imports.erasures(later) == erasures

        keeper = Keeper(self.folder / _PARTIALS, guard)
        keeper.discard_unused()
        return keeper

    def rows(self, dataset: Dataset) -> pa.Table:
        """A data set's rows. Only an erasure changes them, and with them their count."""

        def stored() -> pa.Table:
            with self._database.read() as connection:
                return datasets.rows(connection, dataset)

        return self._of_dataset(dataset, "rows", stored)

    def queries(self, dataset: Dataset) -> pa.Array:
        """Its distinct query ids."""
        ids = self._of_dataset(dataset, "queries", lambda: pa.table({"id": pc.unique(self.rows(dataset)["query_id"])}))
        return ids["id"].combine_chunks()

    def _of_dataset(self, dataset: Dataset, what: str, make: Callable[[], pa.Table]) -> pa.Table:
        folder, subject = self.folder / "datasets", f"{dataset.kind}-{dataset.digest}-{dataset.id}-{what}"
        # A page may ask for these, and must not wait for the lock behind an analysis.
        for path in folder.glob(f"{subject}.{dataset.rows}.*"):
            with suppress(cache.CacheChangedError, FileNotFoundError):
                return cache.read(path)
        with suppress(TimeoutError), self.lock(seconds=0.5):
            return pq.ParquetFile(cache.kept(folder, subject, str(dataset.rows), make)).read()
        return make()

    @contextmanager
    def early_copy(self, zone: str) -> Iterator[EarlyCopy]:
        """Goes around an import's transaction. If that rolls back, the span's token matches nothing."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            early = EarlyCopy(Path(scratch), partial(_FEEDS["events"].copied, zone=zone))
            try:
                yield early
            except BaseException:
                early.abandon()
                raise
            finally:
                is_whole = early.close()
            if is_whole and early.span:
                # With no room on the disk, or with an analysis holding the copy, the next refresh does the work.
                with suppress(OSError), self.lock(seconds=5):
                    self._adopt(early, early.span)

    def erase(self, session: Session, tokens: Tokens, erased: Erasure) -> None:
        """Take a user out, rewriting only the files that have them."""
        for name in ("datasets", "lake", "aliases", _PARTIALS):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        self.memory.clear()
        ids = pa.array(list(erased.ids), pa.string())

        def remove(pieces: Pieces) -> None:
            touched = (p for p in pieces.manifest.pieces if not p.days or not erased.days.isdisjoint(p.days))
            pieces.remove_rows(touched, lambda rows: pc.is_in(rows["user_id"], ids))

        for kind in ("events", "users"):
            self._follow(session, kind, tokens, remove)

    def expire(self, session: Session, tokens: Tokens, day: int) -> None:
        """Take out the events before a day, rewriting only the files that reach across it."""

        def remove(pieces: Pieces) -> None:
            pieces.forget([each for each in pieces.manifest.pieces if max(each.days) < day])
            across = (each for each in pieces.manifest.pieces if min(each.days) < day)
            pieces.remove_rows(across, lambda rows: pc.less(rows["timestamp"], day * DAY))

        shutil.rmtree(self.folder / _PARTIALS, ignore_errors=True)
        self._follow(session, "events", tokens, remove)

    @contextmanager
    def watching(self, session: Session, connection: sa.Connection) -> Iterator[Tokens]:
        """Goes around a removal of rows from the database. Hold the lock until the copy has lost them too."""
        folders = (Pieces(self.folder / kind, session) for kind in ("events", "users"))
        copied = [span.stop for pieces in folders for span in pieces.manifest.spans]
        tokens = Tokens(batches.tokens(connection, copied), {})
        yield tokens
        tokens.after.update(batches.tokens(connection, copied))

    def _follow(self, session: Session, kind: str, tokens: Tokens, remove: Callable[[Pieces], None]) -> None:
        """Once it has lost what the database lost, the changed batches count as copied again."""
        pieces = Pieces(self.folder / kind, session)
        try:
            _drop_stale(pieces, {stop: token for stop, token in tokens.before.items() if stop in tokens.after})
            remove(pieces)
            spans = [replace(span, token=tokens.after[span.stop]) for span in pieces.manifest.spans]
            pieces.manifest = replace(pieces.manifest, spans=spans)
            pieces.save()
        except (cache.CacheChangedError, OSError):
            shutil.rmtree(pieces.folder)

    def _adopt(self, early: EarlyCopy, span: Span) -> None:
        with self._database.read() as connection, duckdb.connect() as session:
            pieces = Pieces(self.folder / "events", session)
            listed = pieces.manifest
            is_current = batches.tokens(connection, [span.stop]).get(span.stop) == span.token
            # An early copy is made with no catch-all ids.
            if is_current and not listed.signature and all(each.import_id != span.import_id for each in listed.spans):
                pieces.folder.mkdir(parents=True, exist_ok=True)
                for piece in early.pieces():
                    (early.folder / piece.file).replace(pieces.folder / piece.file)
                together = [*listed.pieces, *early.pieces()]
                pieces.manifest = replace(listed, spans=[*listed.spans, span], pieces=together)
                pieces.save()

    def _refreshed(self, connection: sa.Connection, session: Session, kind: str, feed: _Feed) -> Pieces:
        pieces = Pieces(self.folder / kind, session)
        if pieces.manifest.signature != feed.signature:
            pieces.manifest = Manifest(signature=feed.signature)
        _drop_stale(pieces, batches.tokens(connection, [span.stop for span in pieces.manifest.spans]))
        missing = _missing(connection, imports.spans(connection, kind), pieces.manifest.spans)
        copied = (
            feed.copied(
                session, rows, span.import_id, imports.get(connection, span.import_id).options.get("timezone") or "UTC"
            )
            for span in missing
            for rows in in_bulk(_stored_rows(connection, feed, span), _ROWS_AT_ONCE)
        )
        for rows in in_bulk(copied, _ROWS_AT_ONCE):
            pieces.add(rows)
        pieces.manifest = replace(pieces.manifest, spans=_joined([*pieces.manifest.spans, *missing]))
        pieces.merge_small()
        pieces.save()
        return pieces


def no_events(session: Session) -> str:
    return _FEEDS["events"].empty(session)


def _drop_stale(pieces: Pieces, tokens: dict[int, str]) -> None:
    """Remove each import that the database holds otherwise, or that has lost a file. It is then copied whole."""
    lost = pieces.lost()
    stale = {span.import_id for span in pieces.manifest.spans if tokens.get(span.stop) != span.token}
    stale.update(import_id for piece in lost for import_id in piece.imports)
    if not stale:
        return
    pieces.forget([*lost, *(piece for piece in pieces.manifest.pieces if stale.issuperset(piece.imports))])
    shared = (piece for piece in pieces.manifest.pieces if not stale.isdisjoint(piece.imports))
    pieces.remove_rows(shared, lambda rows: pc.is_in(rows["import_id"], pa.array(stale, pa.int64())))
    spans = [span for span in pieces.manifest.spans if span.import_id not in stale]
    pieces.manifest = replace(pieces.manifest, spans=spans)


def _missing(connection: sa.Connection, stored: list[Span], spans: list[Span]) -> list[Span]:
    copied: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for span in spans:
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


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        continues = bool(joined) and joined[-1].stop == span.start
        joined.append(Span(joined.pop().start, span.stop, span.token) if continues else span)
    return joined


def _stored_rows(connection: sa.Connection, feed: _Feed, span: Span) -> Iterator[pa.Table]:
    if feed.table is tables.events:
        return event_rows.of_span(connection, span, feed.columns)
    query = feed.query.where(batches.rows_of(feed.table, span))
    return (pa.Table.from_batches([batch]) for batch in bulk.select(connection, query))
