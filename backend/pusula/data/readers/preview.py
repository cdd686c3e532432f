"""The start of a file, so that a person can say which column is which before it is imported."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pusula.data.readers.formats import raw_rows
from pusula.data.readers.layouts import Layout
from pusula.data.readers.nested import from_cell, is_keyed
from pusula.data.readers.problems import Problems
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.reading import Reading
from pusula.data.readers.values import parse_text
from pusula.data.readers.wide import metric_columns
from pusula.errors import InputError

_ROWS, _PATHS, _DEEPEST = 8, 200, 6


@dataclass(frozen=True)
class Preview:
    header: list[str]
    rows: list[list[str]]
    # Our column to the file's.
    matched: dict[str, str]
    # Our columns that the file needs and lacks. Where any of several would do, all are listed.
    lacking: list[str]
    # What one of ours can be read from: the columns, and paths to the fields inside them.
    sources: list[str]
    # The columns that each hold one metric, or one rater's grades, and what they are read as.
    spread: dict[str, str] = field(default_factory=dict)


def preview(path: Path, layout: Layout, options: ReadOptions, name: str) -> Preview:
    """Bad rows are passed over. A file that cannot be read at all raises InputError."""
    layout = layout.as_mapped(options.renames)
    header, rows, paths = list[str](), list[list[str]](), dict[str, None]()
    reading = Reading(name, layout, options, Problems(), as_written=True)
    spread: dict[str, str] = {}
    with path.open("rb") as file:
        for raw in raw_rows(file, reading):
            cells = [parse_text(column[:_ROWS]).values.fill_null("").to_pylist() for column in raw.columns]
            header, rows = raw.header, [list(row) for row in zip(*cells, strict=True)]
            paths = dict.fromkeys(
                p for row in rows for n, c in zip(header, row, strict=True) for p in _paths(n, from_cell(c))
            )
            spread = {header[place]: "metric" for place in metric_columns(raw, reading)}
            spread |= {header[place]: "grade" for place in reading.rater_columns(header)}
            if rows:
                break
    try:
        read = [each for each in header if each not in options.ignored]
        matched = {ours: read[place] for ours, place in layout.match(read, options.renames).items()}
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    ambiguous = layout.ambiguous(read, options.renames)
    matched = {ours: theirs for ours, theirs in matched.items() if ours not in ambiguous}
    lacking = list(dict.fromkeys([*(column.name for column in layout.missing(matched)), *ambiguous]))
    lacking += layout.one_of if matched.keys().isdisjoint(layout.one_of) and options.ranks != "rows" else ()
    lacking = [ours for ours in lacking if not (spread and ours in ("metric", "value"))]
    sources = list(dict.fromkeys([*filter(None, header), *islice(paths, _PATHS)]))
    return Preview(header, rows, matched, lacking, sources, spread)


def _paths(name: str, value: object, depth: int = 0) -> Iterator[str]:
    if depth < _DEEPEST and isinstance(value, list):
        for member in value[:_ROWS]:
            yield from (
                [f"{name}.{member.get('key', member.get('name'))}"]
                if is_keyed(member)
                else _paths(name, member, depth + 1)
            )
    elif depth < _DEEPEST and isinstance(value, dict):
        for key, inner in value.items():
            yield from _paths(f"{name}.{key}", inner, depth + 1)
    elif depth:
        yield name
