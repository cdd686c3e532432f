"""Dictionaries and pandas tables as Arrow tables, which are then read as a file's rows are."""

import struct
from collections.abc import Collection, Mapping, Set
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.background import both
from pusula.errors import InputError
from pusula.phrasing import NO_ITEM


def from_pandas(frame: Any) -> pa.Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return pa.table([as_array(column) for _, column in frame.items()], [str(name) for name in frame.columns])


def from_dictionary(source: Mapping[Any, Collection[Any]], name: str, *, is_run: bool) -> pa.Table:
    """{query: {item: grade or score}}, or {query: [items]}: all relevant, or in rank order."""
    items = [
        given if type(given) in (dict, list) else _checked(given, f'{name}: query "{query}"', is_run=is_run)
        for query, given in source.items()
    ]
    if not is_run:
        items = [each if len(each) else [NO_ITEM] for each in items]
    sizes = list(map(len, items))
    queries = as_array(list(source))
    joined = _joined(items)

    def ids() -> dict[str, pa.ChunkedArray]:
        split = None if joined is None else pc.list_flatten(pc.split_pattern(joined, "\0"))
        # An id may itself hold the separator.
        is_whole = split is not None and len(split) == sum(sizes)
        return {
            "query_id": queries.take(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)),
            "item_id": split if is_whole else as_array(list(chain.from_iterable(items))),
        }

    columns, numbers = both(ids, lambda: _numbers(items, is_run=is_run))
    return pa.table(columns | {"score" if is_run else "grade": numbers})


def as_array(cells: Any) -> pa.ChunkedArray:
    try:
        array = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = None
    # Mixed types, and ids such as UUIDs, are read as their text.
    if array is None or isinstance(array.type, pa.BaseExtensionType):
        texts = (None if cell is None else cell if isinstance(cell, str) else _text(cell) for cell in cells)
        array = pa.array(list(texts), pa.string())
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _checked(given: Any, where: str, *, is_run: bool) -> Collection[Any]:
    # A pandas Series is a mapping in all but name, and iterating over it would give its values.
    if hasattr(given, "items"):
        return dict(given.items())
    if isinstance(given, str | bytes) or not isinstance(given, Collection) or (is_run and isinstance(given, Set)):
        raise InputError(f"{where} needs a list or a dictionary of items, not {type(given).__name__}.")
    return given


def _joined(lists: list[Collection[Any]]) -> pa.Array | None:
    """One text for each query, which is quicker to hand over than each id. None unless all ids are text."""
    with suppress(TypeError):
        return pa.array(["\0".join(each) for each in lists if len(each)], pa.string())
    return None


def _numbers(lists: list[Collection[Any]], *, is_run: bool) -> pa.ChunkedArray:
    """The scores or grades. Packing is quicker than Arrow, and refuses whatever is no number."""

    def values(items: Collection[Any]) -> Collection[Any]:
        if isinstance(items, dict):
            return items.values()
        return range(len(items), 0, -1) if is_run else [1] * len(items)

    with suppress(struct.error):
        packers = {size: struct.Struct(f"{size}d").pack for size in set(map(len, lists))}
        return as_array(np.frombuffer(b"".join([packers[len(each)](*values(each)) for each in lists])))
    return as_array(list(chain.from_iterable(map(values, lists))))


def _text(cell: object) -> str | None:
    return None if str(cell) in ("nan", "<NA>", "NaT") else str(cell)
