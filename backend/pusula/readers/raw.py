"""What every format hands over before its columns are named and typed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(frozen=True)
class ReadOptions:
    # Our column name to the file's.
    renames: Mapping[str, str] = field(default_factory=dict)
    timezone: str = "UTC"
    encoding: str | None = None
    first_position: int = 1
    # The same options serve files of several kinds, so each takes only the renames that fit it.
    shared: bool = False


@dataclass(frozen=True)
class RawRows:
    header: list[str]
    columns: list[pa.Array]
    lines: NDArray[np.int64]
    # Where the delimiter is not a comma, "0,5" is a half.
    decimal_comma: bool = False
    # Text is known to be non-empty and free of surrounding space.
    trimmed: bool = False


def one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
