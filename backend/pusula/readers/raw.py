"""What every format hands over before its columns are named and typed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pusula.errors import InputError

# A decimal point or comma, as the user gave it; or a delimiter beside which either is usual; or plain numbers.
DecimalMark = Literal["point", "comma", "tab", "semicolon"] | None
DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class ReadOptions:
    # Our column name to the file's.
    renames: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    encoding: str | None = None
    first_position: int = 1
    # The same options serve files of several kinds, so each takes only the renames that fit it.
    shared: bool = False
    decimal: Literal["point", "comma"] | None = None
    # Whether 03/04/2026 has the day or the month first, in a file where no date shows it.
    date_order: DateOrder | None = None
    # The sheet of a workbook, where more than one has the columns.
    sheet: str | None = None
    # Filled in as files are read: the renames that found their column.
    applied: set[str] = field(default_factory=set, compare=False)

    def require_renames_applied(self) -> None:
        for ours, theirs in self.renames.items():
            if ours not in self.applied:
                raise InputError(f'--map {ours}={theirs}: no file that has {ours} has a column "{theirs}".')


@dataclass(frozen=True)
class RawRows:
    header: list[str]
    columns: list[pa.Array]
    lines: NDArray[np.int64]
    mark: DecimalMark = None
    # Text is known to be non-empty and free of surrounding space.
    trimmed: bool = False


def one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
