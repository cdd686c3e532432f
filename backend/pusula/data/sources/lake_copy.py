"""DuckDB's copy of a lake. A new or changed file is read once, and the other files are left as they are.

Each part of the lake gets a folder under `parts`, with its rows as events. Most parts need nothing more. One that has a
repeat, a catch-all id or an erased id is written again without them, under `bundles`. So are small parts, a day's
together, since every file costs a query something. The manifest in `events` lists the files that count.
"""

import json
import shutil
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import pyarrow as pa

from pusula.data.sources import cache, lake_rows
from pusula.data.sources.lake_events import as_logged, events_alone, to_keep
from pusula.data.sources.lake_parts import FILE, LakePart, lake_parts
from pusula.data.sources.lake_repeats import repeated_keys
from pusula.data.sources.lake_rows import ROW_COLUMNS, Unreadable, file_name, reading_state
from pusula.data.sources.lake_rules import (
    LakeSize,
    LakeUsers,
    counted_once,
    find_users,
    no_events_at,
    refuse_unreadable,
)
from pusula.data.sources.pieces import Manifest, Piece, Pieces, in_bulk
from pusula.data.sources.source import EVENT_COLUMNS
from pusula.data.sources.sql import Session, digest_of, one_row, sent, table, texts
from pusula.data.sources.visitors import by_visitor
from pusula.data.store.erased_ids import ErasedIds
from pusula.digests import hashed
from pusula.settings import Settings

_ROWS_AT_ONCE = 400_000
_SMALL_ROWS = 100_000


@dataclass(frozen=True)
class _CopiedPart:
    # Its rows' value of FILE.
    name: str
    pieces: Pieces

    @property
    def files(self) -> list[Path]:
        return [self.pieces.folder / piece.file for piece in self.pieces.manifest.pieces]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces.manifest.pieces)

    @property
    def first_day(self) -> int:
        return min(day for piece in self.pieces.manifest.pieces for day in piece.days)


@dataclass(frozen=True)
class _Corrections:
    """How the whole lake changes the events of its parts."""

    users: LakeUsers
    # Tables of the keys that several rows have, and of those of such rows that count.
    keys: str
    kept: str
    repeats: int
    # By the name of each part that changes, what the change rests on.
    changes: dict[str, list[object]]
    with_erased: Collection[str]

    def events(self, parts: Sequence[_CopiedPart]) -> str:
        """SQL for the events of some parts."""
        single = f"(SELECT * FROM {_logged(parts)} WHERE repeat_key NOT IN (SELECT repeated_key FROM {self.keys}))"
        rows = f"""(
            FROM {by_visitor(single, self.users.catch_alls)} UNION ALL BY NAME
            FROM {self.kept} WHERE {FILE} IN ({texts(part.name for part in parts)})
        )"""
        return events_alone(self.users.without_erased(rows))


def copy_lake(
    session: duckdb.DuckDBPyConnection, settings: Settings, folder: Path, signed: str, erased: ErasedIds | None
) -> tuple[Pieces, Pieces]:
    """The events and the joins of ids of the lake, whose signature is `signed`. The caller holds the cache's lock."""
    # A second cursor, since the first is busy giving the rows.
    with session.cursor() as measuring:
        events = Pieces(folder / "events", measuring)
        joins = Pieces(folder / "joins", measuring)
        if all(each.manifest.signature == signed and _has_its_files(each) for each in (events, joins)):
            return events, joins
        # Release 0.2 kept each part's rows there.
        shutil.rmtree(folder / "files", ignore_errors=True)
        unreadable = Unreadable()
        parts = _copied_parts(session, measuring, settings, folder / "parts", unreadable)
        size = _checked_size(session, parts, unreadable, settings.lake or "")
        corrections = _find_corrections(session, parts, size, erased, folder)
        counting = [_corrected(session, measuring, folder / "bundles", each, corrections) for each in _bundles(parts)]
        _remove_others(folder / "bundles", [each.folder for each in counting])
        _remove_others(folder / "parts", [p.pieces.folder for p in parts if p.name not in corrections.with_erased])

        note = size.note(corrections.repeats)
        found = corrections.users.joins
        joins.manifest = Manifest(signature=signed, note=note)
        joins.add(found.append_column("import_id", pa.repeat(0, len(found))))
        joins.save()
        events.manifest = Manifest(pieces=[p for each in counting for p in _listed(each)], signature=signed, note=note)
        events.save()
    return events, joins


def _copied_parts(
    session: Session, measuring: Session, settings: Settings, folder: Path, unreadable: Unreadable
) -> list[_CopiedPart]:
    copied = []
    for part in lake_parts(settings.lake or ""):
        key = _digest(reading_state(settings), part.name, part.version)
        pieces = Pieces(folder / key, measuring)
        if not _is_whole(pieces, key):
            _copy_part(session, part, settings, pieces)
        unreadable.add(*json.loads(pieces.manifest.note))
        copied.append(_CopiedPart(file_name(part), pieces))
    _remove_others(folder, [each.pieces.folder for each in copied])
    return copied


def _copy_part(session: Session, part: LakePart, settings: Settings, pieces: Pieces) -> None:
    unreadable = Unreadable()
    pieces.manifest = Manifest()
    read = in_bulk(lake_rows.read_part(part, settings, unreadable), _ROWS_AT_ONCE)
    _fill(pieces, (to_keep(session, rows) for rows in read))
    note = json.dumps([unreadable.rows, unreadable.first, unreadable.by_type])
    pieces.manifest = replace(pieces.manifest, signature=pieces.folder.name, note=note)
    pieces.save()


def _fill(pieces: Pieces, tables: Iterator[pa.Table]) -> None:
    """Each table is written while the next is read."""
    with ThreadPoolExecutor(1) as writer:
        rows = next(tables, None)
        while rows is not None:
            written = writer.submit(pieces.add, rows)
            rows = next(tables, None)
            written.result()


def _logged(parts: Sequence[_CopiedPart]) -> str:
    return as_logged(file for part in parts for file in part.files)


def _checked_size(session: Session, parts: Sequence[_CopiedPart], unreadable: Unreadable, location: str) -> LakeSize:
    readable = sum(part.rows for part in parts)
    if unreadable.rows:
        rows = _logged(parts) if readable else sent(session, "none", ROW_COLUMNS.empty_table())
        refuse_unreadable(session, rows, unreadable, location)
    if not readable:
        raise no_events_at(location)
    (with_id,) = one_row(session, f"SELECT count(event_id) FROM {_logged(parts)}")
    return LakeSize(
        rows=readable + unreadable.rows, readable=readable, with_id=with_id, has_several_files=len(parts) > 1
    )


def _find_corrections(
    session: duckdb.DuckDBPyConnection,
    parts: Sequence[_CopiedPart],
    size: LakeSize,
    erased: ErasedIds | None,
    scratch: Path,
) -> _Corrections:
    rows = _logged(parts)
    users = find_users(session, rows, erased)
    keys = repeated_keys(session, f"SELECT repeat_key FROM {rows}", size.readable, scratch)
    has_repeats = bool(session.sql(f"FROM {keys} LIMIT 1").fetchall())
    is_alike = f"repeat_key IN (SELECT repeated_key FROM {keys})" if has_repeats else "false"
    alike = table(session, "alike", f"FROM {rows} WHERE {is_alike}")
    kept, repeats = counted_once(session, alike, users, size)
    kept = table(session, "kept", f"FROM {kept}")

    def by_part(some: str) -> dict[str, int]:
        query = f"SELECT {FILE}, {digest_of(*EVENT_COLUMNS.names)} FROM {some} GROUP BY 1"
        return dict(session.sql(query).fetchall())

    changes: dict[str, list[object]] = {}
    remaining = by_part(kept)
    for name, digest in by_part(by_visitor(alike, users.catch_alls)).items():
        if left_out := digest - remaining.get(name, 0):
            changes[name] = [left_out]
    if ids := texts(sorted(users.catch_alls)):
        for name in _parts_with(session, rows, f"user_id IN ({ids}) OR anonymous_id IN ({ids})"):
            changes.setdefault(name, []).append(ids)
    with_erased = _parts_with(session, rows, users.names_erased) if users.erased else set()
    if with_erased:
        listed = one_row(session, f"SELECT {digest_of('erased_id', 'erased_until')} FROM {users.erased}")
        for name in with_erased:
            changes.setdefault(name, []).append(listed)
    return _Corrections(users=users, keys=keys, kept=kept, repeats=repeats, changes=changes, with_erased=with_erased)


def _parts_with(session: Session, rows: str, condition: str) -> set[str]:
    return {name for (name,) in session.sql(f"SELECT DISTINCT {FILE} FROM {rows} WHERE {condition}").fetchall()}


def _bundles(parts: Sequence[_CopiedPart]) -> list[list[_CopiedPart]]:
    """A large part stands alone, and the small ones that begin on one day go together."""
    bundles: dict[int | str, list[_CopiedPart]] = {}
    for part in parts:
        if part.rows:
            bundles.setdefault(part.first_day if part.rows < _SMALL_ROWS else part.name, []).append(part)
    return list(bundles.values())


def _corrected(
    session: duckdb.DuckDBPyConnection,
    measuring: Session,
    folder: Path,
    parts: Sequence[_CopiedPart],
    corrections: _Corrections,
) -> Pieces:
    """The files with a bundle's events. They are written again only if its parts or their corrections changed."""
    if len(parts) == 1 and parts[0].name not in corrections.changes:
        return parts[0].pieces
    key = _digest([(part.pieces.folder.name, corrections.changes.get(part.name)) for part in parts])
    pieces = Pieces(folder / key, measuring)
    if not _is_whole(pieces, key):
        pieces.manifest = Manifest(signature=key)
        batches = session.sql(corrections.events(parts)).to_arrow_reader(_ROWS_AT_ONCE)
        _fill(pieces, (pa.Table.from_batches([batch]) for batch in batches))
        pieces.save()
    return pieces


def _listed(pieces: Pieces) -> list[Piece]:
    """As the manifest in `events` names them."""
    folder = f"../{pieces.folder.parent.name}/{pieces.folder.name}"
    return [replace(piece, file=f"{folder}/{piece.file}") for piece in pieces.manifest.pieces]


def _has_its_files(pieces: Pieces) -> bool:
    return all((pieces.folder / piece.file).exists() for piece in pieces.manifest.pieces)


def _is_whole(pieces: Pieces, signature: str) -> bool:
    manifest = pieces.manifest
    return manifest.signature == signature and all(cache.is_intact(pieces.folder / p.file) for p in manifest.pieces)


def _remove_others(folder: Path, kept: Collection[Path]) -> None:
    for stale in set(folder.glob("*")).difference(kept):
        shutil.rmtree(stale, ignore_errors=True)


def _digest(*state: object) -> str:
    return hashed(state, 24)
