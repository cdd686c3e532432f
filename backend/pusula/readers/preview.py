"""The start of a file, so that a person can say which column is which before it is imported."""

from dataclasses import dataclass
from pathlib import Path

from pusula.errors import InputError
from pusula.readers.formats import raw_rows
from pusula.readers.layouts import Layout
from pusula.readers.problems import Problems
from pusula.readers.raw import ReadOptions
from pusula.readers.reading import Reading
from pusula.readers.values import parse_text

_ROWS = 8


@dataclass(frozen=True)
class Preview:
    header: list[str]
    rows: list[list[str]]
    # Our column to the file's.
    matched: dict[str, str]
    # Our columns that the file needs and lacks. Where any of several would do, all are listed.
    lacking: list[str]


def preview(path: Path, layout: Layout, options: ReadOptions, name: str) -> Preview:
    """Bad rows are passed over. A file that cannot be read at all raises InputError."""
    header, rows = list[str](), list[list[str]]()
    with path.open("rb") as file:
        for raw in raw_rows(file, Reading(name, layout, options, Problems(), as_written=True)):
            cells = [parse_text(column[:_ROWS]).values.fill_null("").to_pylist() for column in raw.columns]
            header, rows = raw.header, [list(row) for row in zip(*cells, strict=True)]
            if rows:
                break
    try:
        matched = {ours: header[place] for ours, place in layout.match(header, options.renames).items()}
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    lacking = [column.name for column in layout.missing(matched)]
    return Preview(
        header, rows, matched, [*lacking, *(layout.one_of if matched.keys().isdisjoint(layout.one_of) else ())]
    )
