"""A log with no row for a click. Each row is something shown, and its `clicked` is a flag or the items clicked."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.problems import quoted
from pusula.data.readers.values import NO_VALUE, Parsed, flag_in, parse_each, parse_text, spelled, stored_ids
from pusula.errors import InputError


def parse_flags(cells: pa.Array) -> Parsed:
    def flag(cell: str) -> bool:
        if (found := flag_in(cell)) is None:
            raise ValueError(
                f"{quoted(cell)} is not a flag such as 0 or 1. "
                "If it names the items clicked, name the list that was shown with --map item_id=THEIR_NAME."
            )
        return found

    return parse_each(parse_text(cells).values, flag, pa.bool_())


def flags_of(shown: list[Any], clicked: object) -> list[bool]:
    """Whether each item of a list was clicked. `clicked` has the ids of those that were, or a flag for each item."""
    listed = clicked if isinstance(clicked, list) else [clicked]
    listed = [each.get("item_id", each.get("id", each)) if isinstance(each, dict) else each for each in listed]
    names = [spelled(each) or str(each) for each in listed]
    ids = stored_ids(shown)
    # pandas writes 7.0 for 7 in a column that has empty cells.
    wanted = stored_ids([name if name in ids else name.removesuffix(".0") for name in names])
    are_shown = set(wanted) <= set(ids)
    flags = [flag_in(name) for name in names]
    if len(flags) == len(ids) and None not in flags and not (are_shown and len(set(wanted)) == len(wanted)):
        return [bool(flag) for flag in flags]
    for name, flag in zip(wanted, flags, strict=True):
        is_nothing = len(names) == 1 and (name is None or name.lower() in NO_VALUE or flag is False)
        if name not in ids and not is_nothing:
            raise InputError(f"{quoted(name)} is given as clicked, and is not among the items shown.")
    # An item that is shown twice was clicked at its first place.
    places = {ids.index(name) for name in wanted if name in ids}
    return [place in places for place in range(len(ids))]


def with_clicks(table: pa.Table, types: Mapping[str, str]) -> pa.Table:
    """Each flagged impression is followed by a click that has its other fields. `types` maps theirs to ours."""
    shown = [name for name in pc.unique(table["type"]).to_pylist() if types.get(name, name).lower() == "impression"]
    is_impression = pc.is_in(table["type"], pa.array(shown, pa.string()))
    flagged = pc.and_(table["clicked"].fill_null(False), is_impression).combine_chunks()
    table = table.drop_columns("clicked")
    clicks = table.filter(flagged)
    changed = {"type": pa.repeat("click", len(clicks))}
    if "event_id" in table.column_names:
        # The impressions of one list may share an id, and clicks may not.
        item = clicks["item_id"].fill_null("") if "item_id" in table.column_names else ""
        changed["event_id"] = pc.binary_join_element_wise(clicks["event_id"], "click", item, " ")
    clicks = pa.table({name: changed.get(name, clicks[name]) for name in table.column_names})
    order = np.argsort(np.append(np.arange(len(table)), np.flatnonzero(flagged)), kind="stable")
    return pa.concat_tables([table, clicks]).take(order)
