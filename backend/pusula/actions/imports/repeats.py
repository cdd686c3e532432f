"""Rows that repeat, in a table that is sorted so that they are together."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.methods.ranking.lists import Mask, Reject, RowFault


def repeats_previous(table: pa.Table, key: Sequence[str]) -> Mask:
    return np.append(False, _alike(table[1:], table[:-1], key))


def firsts(table: pa.Table, key: Sequence[str], values: Sequence[str], reject: Reject, cause: str) -> pa.Table:
    """The first row of each key. A later one that differs in `values` is rejected for `cause`."""
    repeated = repeats_previous(table, key)
    rows = np.flatnonzero(repeated)
    first = np.maximum.accumulate(np.where(repeated, 0, np.arange(len(table))))[rows]
    differs = ~_alike(table.take(rows), table.take(first), values)
    for row, earlier in zip(rows[differs].tolist(), first[differs].tolist(), strict=True):
        reject(RowFault(row, key[0], cause, earlier))
    return table.filter(~repeated)


def _alike(one: pa.Table, other: pa.Table, columns: Sequence[str]) -> Mask:
    alike = np.ones(len(one), np.bool_)
    for name in columns:
        both_missing = pc.and_(pc.is_null(one[name]), pc.is_null(other[name]))
        alike &= pc.coalesce(pc.equal(one[name], other[name]), both_missing).to_numpy().astype(np.bool_)
    return alike
