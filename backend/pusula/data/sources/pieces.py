"""A folder of the columnar copy: its Parquet files, and the manifest that says what each holds."""

import secrets
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter, ValidationError

from pusula.data.sources import cache
from pusula.data.sources.source import EVERY_PART, Day, Part, added, days_within, measure_days, within
from pusula.data.sources.sql import Session, day_of, parquet, sent
from pusula.data.store.batches import Span
from pusula.times import DAY

_MANIFEST_NAME = "manifest"
# Quiet days share a file until it has this many rows, and smaller files are merged.
_SMALL_ROWS = 50_000
_MOST_SMALL_FILES = 8
_MOST_MERGED = 32


@dataclass(frozen=True)
class Piece:
    """One file. Only events have a part and days."""

    file: str
    rows: int
    imports: list[int]
    part: Part | None = None
    days: dict[int, Day] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    format: str = cache.FORMAT
    # The batches of the database whose rows the pieces hold.
    spans: list[Span] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    # For a lake: how it stood when it was copied, and what was found in it. For the database's events, the
    # signature is a digest of the catch-all ids that they were copied with.
    signature: str = ""
    note: str = ""


_MANIFEST = TypeAdapter(Manifest)


class Pieces:
    """Whoever changes one holds the cache's lock. A change shows to others only once it is saved."""

    def __init__(self, folder: Path, session: Session) -> None:
        self.folder, self._session = folder, session
        self.manifest = self._saved = _read_manifest(folder)
        self._checked: set[str] = set()

    def save(self) -> None:
        """Files that are no longer listed go at once. An analysis that was reading one starts again."""
        if self.manifest != self._saved:
            content = _MANIFEST.dump_json(self.manifest)
            cache.write_whole(self.folder / _MANIFEST_NAME, b"%08x" % zlib.crc32(content) + content)
            self._saved = self.manifest
        listed = {_MANIFEST_NAME, *(piece.file for piece in self.manifest.pieces)}
        cache.discard(*(path for path in self.folder.glob("*") if path.name not in listed))

    def add(self, rows: pa.Table) -> None:
        self._list([*self.manifest.pieces, *self._written(rows)])

    def lost(self) -> list[Piece]:
        there = {path.name for path in self.folder.glob("*")}
        return [piece for piece in self.manifest.pieces if piece.file not in there]

    def forget(self, pieces: Iterable[Piece]) -> None:
        files = {piece.file for piece in pieces}
        self._list([piece for piece in self.manifest.pieces if piece.file not in files])

    def remove_rows(self, pieces: Iterable[Piece], is_removed: Callable[[pa.Table], pa.Array]) -> None:
        """Write again those of the `pieces` that hold such a row."""
        for piece in list(pieces):
            rows = cache.read(self.folder / piece.file)
            if len(kept := rows.filter(pc.invert(is_removed(rows)))) < len(rows):
                self.forget([piece])
                self.add(kept)

    def merge_small(self) -> None:
        """A live product adds a few rows at a time, and every file costs a query something."""
        while crowded := self._crowded():
            rows = pa.concat_tables(cache.read(self.folder / piece.file) for piece in crowded)
            self.forget(crowded)
            self.add(rows)

    def read(self, pieces: Iterable[Piece], empty: str) -> str:
        """SQL for the rows of some pieces, or `empty` for none. Each file is checked before it is first used."""
        files = [piece.file for piece in pieces]
        if not all(cache.is_intact(self.folder / file) for file in files if file not in self._checked):
            everything = (self.folder / piece.file for piece in self.manifest.pieces)
            cache.discard(*(path for path in everything if not cache.is_intact(path)))
            raise cache.CacheChangedError(self.folder.name)
        self._checked.update(files)
        return parquet(self.folder / file for file in files) if files else empty

    def _list(self, pieces: list[Piece]) -> None:
        self.manifest = replace(self.manifest, pieces=pieces)

    def _crowded(self) -> list[Piece]:
        small = [piece for piece in self.manifest.pieces if piece.rows < _SMALL_ROWS]
        counts = Counter((piece.part, day) for piece in small for day in piece.days or [0])
        for (part, day), files in counts.most_common(1):
            if files > _MOST_SMALL_FILES:
                return [piece for piece in small if piece.part == part and day in (piece.days or [0])][:_MOST_MERGED]
        return []

    def _written(self, rows: pa.Table) -> Iterator[Piece]:
        for part, some in _divided(rows):
            path = cache.write(self.folder, secrets.token_hex(8), some)
            days = {}
            if part:
                days = measure_days(self._session, name := sent(self._session, "piece", some))
                self._session.unregister(name)
            yield Piece(path.name, len(some), sorted(pc.unique(some["import_id"]).to_pylist()), part, days)


class CopiedEvents:
    """The pieces of a folder, as a Source."""

    def __init__(self, pieces: Pieces, empty: str, expired: Collection[int] = ()) -> None:
        """Events that come late for an `expired` day are hidden, since they would pass for the whole day."""
        self._pieces, self._empty = pieces, empty
        self._of_part = {part: [each for each in pieces.manifest.pieces if each.part == part] for part in EVERY_PART}
        stored = {part: added(piece.days for piece in self._of_part[part]) for part in EVERY_PART}
        self._hidden = {day for days in stored.values() for day in days}.intersection(expired)
        self._days = {part: {n: day for n, day in stored[part].items() if n not in self._hidden} for part in EVERY_PART}

    def days(self, part: Part) -> Mapping[int, Day]:
        return self._days[part]

    def events(self, part: Part, start: int, end: int) -> str:
        needed = (piece for piece in self._of_part[part] if days_within(piece.days, start, end))
        rows = self._pieces.read(needed, self._empty)
        if hidden := ", ".join(map(str, sorted(self._hidden))):
            rows = f"(SELECT * FROM {rows} WHERE {day_of('timestamp')} NOT IN ({hidden}))"
        return within(rows, start, end)


def by_day(rows: pa.Table) -> tuple[pa.Table, dict[int, slice]]:
    """The rows in order of their UTC day, and where each day's are."""
    days = rows["timestamp"].to_numpy() // DAY
    if (days[1:] < days[:-1]).any():
        order = np.argsort(days, kind="stable")
        rows, days = rows.take(order), days[order]
    starts = [*np.flatnonzero(np.diff(days, prepend=days[:1] - 1)).tolist(), len(days)]
    return rows, {int(days[start]): slice(start, stop) for start, stop in pairwise(starts)}


def _divided(rows: pa.Table) -> Iterator[tuple[Part | None, pa.Table]]:
    if "type" not in rows.column_names:
        yield from [(None, rows)] if len(rows) else []
        return
    is_shown = pc.equal(rows["type"], "impression")
    is_owned = rows["user_id"].is_valid()
    masks = pc.and_(is_owned, is_shown), pc.and_not(is_owned, is_shown), pc.invert(is_owned)
    for part, which in zip(EVERY_PART, masks, strict=True):
        (ordered, days), start = by_day(rows.filter(which)), 0
        for day in days.values():
            if day.stop - start >= _SMALL_ROWS or day.stop == len(ordered):
                yield part, ordered[start : day.stop]
                start = day.stop


def _read_manifest(folder: Path) -> Manifest:
    try:
        content = (folder / _MANIFEST_NAME).read_bytes()
        manifest = _MANIFEST.validate_json(content[8:])
    except (FileNotFoundError, ValidationError):
        return Manifest()
    is_sound = content[:8] == b"%08x" % zlib.crc32(content[8:]) and manifest.format == cache.FORMAT
    return manifest if is_sound else Manifest()


def in_bulk(parts: Iterable[pa.Table], fewest_rows: int) -> Iterator[pa.Table]:
    """Small tables are joined. Only the last may have fewer rows."""
    held: list[pa.Table] = []
    for part in parts:
        held.append(part)
        if sum(map(len, held)) >= fewest_rows:
            yield pa.concat_tables(held)
            held = []
    if held:
        yield pa.concat_tables(held)
