"""A lake's file as rows of events, through the same reader as an import. Each file is read once, until it changes."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.layouts import BUILT_IN_TYPES, EVENTS
from pusula.data.readers.problems import Problem, Problems
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader, packed_others
from pusula.data.sources import cache
from pusula.data.sources.lake_parts import FILE, LakePart, reaching
from pusula.errors import InputError
from pusula.settings import Settings

TEXT_COLUMNS = [column.name for column in EVENTS.columns if column.kind in ("text", "id")]
ROW_COLUMNS = pa.schema(
    [("timestamp", pa.int64()), ("value", pa.float64()), ("position", pa.int32())]
    + [(name, pa.string()) for name in (*TEXT_COLUMNS, "properties", FILE)]
)
_ROWS_AT_ONCE = 250_000


@dataclass
class Unreadable:
    """The rows that were left out, and what is wrong with the first."""

    rows: int = 0
    first: str = ""
    # Those whose type can be read.
    by_type: Counter[str] = field(default_factory=Counter)

    def add(self, rows: int, cause: str, by_type: Mapping[str, int]) -> None:
        self.rows += rows
        self.first = self.first or cause
        self.by_type.update(by_type)


class _AnyCase(dict[str, str]):
    def __init__(self, names: Mapping[str, str]) -> None:
        super().__init__({name.lower(): ours for name, ours in names.items()})

    def get(self, name: str, default: str) -> str:  # type: ignore[override]
        return super().get(name.lower(), default)


def reading_state(settings: Settings) -> object:
    """All but its files that a lake's events depend on."""
    return cache.FORMAT, ROW_COLUMNS.names, settings.lake_columns, settings.event_names, settings.first_position


def read_part(part: LakePart, settings: Settings, unreadable: Unreadable) -> Iterator[pa.Table]:
    def note(problem: Problem) -> None:
        by_type = {}
        with suppress(ValueError, LookupError, TypeError):
            by_type[our_type(str(json.loads(problem.content)[reader.theirs["type"]]))] = 1
        unreadable.add(1, f'{problem.file}, row {problem.line}, column "{problem.column}": {problem.cause}', by_type)

    def our_type(theirs: str) -> str:
        name = types.get(theirs, theirs)
        return name.lower() if name.lower() in BUILT_IN_TYPES else name

    def tables() -> Iterator[pa.Table]:
        with reaching(part.name):
            yield from (pa.Table.from_batches([batch]) for batch in part.batches() if len(batch))

    types = _AnyCase(settings.event_names)
    options = ReadOptions(settings.lake_columns, first_position=settings.first_position, types=types)
    # The parts of a table may have one name.
    file = f"{part.name} {hashlib.sha256(repr(part.version).encode()).hexdigest()[:8]}"
    reader = Reader(EVENTS, part.name, options, Problems(note))
    try:
        for table in reader.tables(tables(), part.partitions):
            table = EVENTS.completed(table).append_column("properties", packed_others(table))
            theirs = pc.unique(table["type"])
            ours = pa.array(map(our_type, theirs.to_pylist()), pa.string())
            table = table.drop_columns("type").append_column("type", ours.take(pc.index_in(table["type"], theirs)))
            table = table.append_column(FILE, pa.repeat(file, len(table)))
            yield table.select(ROW_COLUMNS.names).cast(ROW_COLUMNS)
    except InputError as error:
        advice = str(error).replace("pass --first-position 0", "set PUSULA_FIRST_POSITION=0")
        raise InputError(advice.replace(" with --map ", " in PUSULA_LAKE_COLUMNS, as with --map ")) from None


def kept_rows(parts: Sequence[LakePart], settings: Settings, folder: Path, unreadable: Unreadable) -> list[Path]:
    """Files in `folder` with every part's rows. The caller holds the cache's lock.

    A part's last file has no rows of events. It says how many files came before it, and what was left out.
    """
    present: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*")):
        present.setdefault(path.name.partition(".")[0], []).append(path)
    files = []
    for part in parts:
        key = hashlib.sha256(repr((reading_state(settings), part.version)).encode()).hexdigest()[:24]
        own = present.pop(key, [])
        is_whole = bool(own) and ".end." in own[-1].name and all(map(cache.is_intact, own))
        if not is_whole or (ending := cache.read(own[-1]).to_pylist()[0])["files"] != len(own) - 1:
            cache.discard(*own)
            bad = Unreadable()
            own = [
                cache.write(folder, f"{key}.{n:06}", rows)
                for n, rows in enumerate(_joined(read_part(part, settings, bad)))
            ]
            ending = {"files": len(own), "rows": bad.rows, "first": bad.first, "by_type": json.dumps(bad.by_type)}
            own.append(cache.write(folder, f"{key}.end", pa.Table.from_pylist([ending])))
        unreadable.add(ending["rows"], ending["first"], json.loads(ending["by_type"]))
        files += own[:-1]
    cache.discard(*(path for stale in present.values() for path in stale))
    return files


def _joined(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in tables:
        waiting.append(table)
        if sum(map(len, waiting)) >= _ROWS_AT_ONCE:
            yield pa.concat_tables(waiting)
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting)
