"""A lake's file as rows of events, through the same reader as an import."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.layouts import BUILT_IN_TYPES, EVENTS
from pusula.data.readers.problems import Problem, Problems
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader, packed_others
from pusula.data.sources import cache
from pusula.data.sources.lake_parts import FILE, LakePart, reaching
from pusula.digests import hashed
from pusula.errors import InputError
from pusula.settings import Settings

TEXT_COLUMNS = [column.name for column in EVENTS.columns if column.kind in ("text", "id")]
ROW_COLUMNS = pa.schema(
    [("timestamp", pa.int64()), ("value", pa.float64()), ("position", pa.int32())]
    + [(name, pa.string()) for name in (*TEXT_COLUMNS, "properties", FILE)]
)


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


def file_name(part: LakePart) -> str:
    """Its rows' value of FILE. The parts of a table may have one name."""
    return f"{part.name} {hashed(part.version, 8)}"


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
    reader = Reader(EVENTS, part.name, options, Problems(note))
    try:
        for table in reader.tables(tables(), part.partitions):
            table = EVENTS.completed(table).append_column("properties", packed_others(table))
            theirs = pc.unique(table["type"])
            ours = pa.array(map(our_type, theirs.to_pylist()), pa.string())
            table = table.drop_columns("type").append_column("type", ours.take(pc.index_in(table["type"], theirs)))
            table = table.append_column(FILE, pa.repeat(file_name(part), len(table)))
            yield table.select(ROW_COLUMNS.names).cast(ROW_COLUMNS)
    except InputError as error:
        advice = str(error).replace("pass --first-position 0", "set PUSULA_FIRST_POSITION=0")
        raise InputError(advice.replace(" with --map ", " in PUSULA_LAKE_COLUMNS, as with --map ")) from None
