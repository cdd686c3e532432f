"""What every format is given, and what it hands over before its columns are named and typed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pusula.errors import InputError

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy"]
# What a run's ranks mean: each item's place, only the order, or nothing because the rows are in order.
Ranks = Literal["exact", "order", "rows"]
# Who wrote a file's numbers: a program, which always writes 1250.5; or perhaps a spreadsheet, which
# follows its owner's country. Where it puts semicolons between fields, even 1.250 is in doubt.
Numerals = Literal["plain", "local", "semicolons"]
# A file is read in parts of about this many cells, so that its width does not multiply the memory.
CELLS_AT_ONCE = 1_000_000
# Columns that a table of events has where release 0.2.0 read a row otherwise; see pusula.actions.imports.misread.
# They are null in the other rows. A former position of 0 stands for none.
FORMER_USER, FORMER_POSITION = "former user_id", "former position"


@dataclass(frozen=True)
class Message:
    """Something sent in another protocol: the records that it stands for, or why it stands for none."""

    sent: object
    records: list[dict[str, object]] = field(default_factory=list)
    fault: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    # Our column name to the file's.
    renames: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    encoding: str | None = None
    first_position: int = 1
    # The same options serve files of several kinds, so each takes only the renames and the sheet that fit it.
    shared: bool = False
    decimal: DecimalMark | None = None
    # Whether 03/04/2026 has the day or the month first, in a file where no date shows it.
    date_order: DateOrder | None = None
    # The sheet of a workbook, where more than one has the columns.
    sheet: str | None = None
    # For a text file with no header: the name of each column, or "-" for one that is not read.
    columns: tuple[str, ...] = ()
    # Such as "::". A space stands for any run of spaces and tabs.
    delimiter: str | None = None
    # The file's columns that are not to be read.
    ignored: frozenset[str] = frozenset()
    # The file's name for an event type, to ours. It tells which records are lists of impressions.
    types: Mapping[str, str] = field(default_factory=dict)
    # A word that stands for a grade, to that grade. None leaves the item unjudged.
    grades: Mapping[str, float | None] = field(default_factory=dict)
    ranks: Ranks | None = None
    # For JSON whose objects are in another protocol.
    translate: Callable[[object], Message] | None = None
    # For an upload: how large it may become once it is unpacked, in MiB.
    most_mb: int | None = None
    # Filled in as files are read: the renames that found their column.
    applied: set[str] = field(default_factory=set, compare=False)
    # And those of the ignored columns that were there.
    passed_over: set[str] = field(default_factory=set, compare=False)

    def __post_init__(self) -> None:
        """`--map items=recs --map item_id=sku` is another way to write `--map item_id=recs.sku`."""
        _check_encoding(self.encoding)
        for theirs in self.ignored & set(self.renames.values()):
            raise InputError(f'The column "{theirs}" is both mapped and left unread. Choose one.')
        renames = dict(self.renames)
        if listed := renames.pop("items", None):
            inner = renames.get("item_id", "").removeprefix(f"{listed}.")
            object.__setattr__(self, "renames", renames | {"item_id": f"{listed}.{inner}" if inner else listed})

    def require_renames_applied(self) -> None:
        for ours, theirs in self.renames.items():
            if ours not in self.applied:
                raise InputError(f'--map {ours}={theirs}: no file that has {ours} has a column "{theirs}".')


@dataclass(frozen=True)
class RawRows:
    header: list[str]
    columns: list[pa.Array]
    lines: NDArray[np.int64]
    numerals: Numerals = "plain"
    # Text is known to be non-empty and free of surrounding space.
    trimmed: bool = False
    # For records sent by HTTP: each one's fields beyond the layout's, as a JSON object.
    others: pa.Array | None = None
    # Lists and nested fields have been taken apart.
    is_flat: bool = False
    # More rows of the same records follow, and they may have fields that these lack.
    is_cut: bool = False
    # See FORMER_POSITION.
    former_positions: pa.Array | None = None

    def in_parts(self) -> Iterator["RawRows"]:
        """For rows that are not flat yet. There is always one part, since it carries the header."""
        size = rows_at_once(len(self.header))
        for start in range(0, max(len(self.lines), 1), size):
            rows = slice(start, start + size)
            yield replace(self, columns=[column[rows] for column in self.columns], lines=self.lines[rows])

    def without(self, names: frozenset[str]) -> "RawRows":
        kept = [place for place, name in enumerate(self.header) if name not in names]
        return replace(self, header=[self.header[n] for n in kept], columns=[self.columns[n] for n in kept])


def rows_at_once(columns: int) -> int:
    return max(CELLS_AT_ONCE // max(columns, 1), 1)


def _check_encoding(name: str | None) -> None:
    """Python also has codecs that are not for text, or that work only on host names."""
    try:
        if (name and "a\n.".encode(name).decode(name, "replace") != "a\n.") or (name or "").lower() == "punycode":
            raise LookupError
    except (LookupError, ValueError):
        raise InputError(f'Unknown encoding "{name}". Use a name such as utf-8 or cp1252.') from None


def one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def column_names(text: str | None) -> tuple[str, ...]:
    """From a list as it is typed: `user_id,item_id,-,rank`."""
    names = tuple(name.strip() for name in text.split(",")) if text else ()
    if not all(names):
        raise InputError(f'The columns "{text}" have an empty name. Write - for a column that is not to be read.')
    return names


def typed_delimiter(text: str | None) -> str | None:
    """A tab is hard to type, so it has names."""
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get((text or "").lower(), text or None)
    if delimiter and (set(delimiter) & set('"\r\n') or len(delimiter) > 8):
        raise InputError("A delimiter has up to 8 characters, and no quote or line break.")
    return delimiter
