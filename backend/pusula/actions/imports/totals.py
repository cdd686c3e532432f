"""Outcomes have one row for each user. A row of totals would count as one very active user, so it is refused."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.actions.imports.spool import Spool
from pusula.data.readers.layouts import fold
from pusula.data.readers.other_columns import OTHER
from pusula.data.readers.problems import quoted
from pusula.errors import InputError

_PEOPLE = "user|visitor|customer|participant|subject|unique"
_COUNTS_USERS = re.compile(rf".*({_PEOPLE})(s|s?count)|.*(people|samplesize|kullanicisayisi|besucher)|[dwm]au")
_COUNTS_ROWS = re.compile(r"n|count|freq(uency)?")
_NAMES_A_PERIOD = re.compile(r".*(date|day|week|month|hour|period|timestamp|tarih|gün|datum|tag)(no|number|index|id)?")
# A table of totals is small, and nearly every day or segment in it has a row in more than one variant.
_MOST_GROUPS, _MOSTLY = 200_000, 0.8
# With fewer rows, one can equal the sum of the others by chance.
_FEWEST_SUMMED = 6


def refuse_totals(rows: Spool, file: str, metrics: Sequence[str], segments: Sequence[str]) -> None:
    """`rows` has `variant`, perhaps `user_id`, and each metric and segment as one of the other columns."""
    if rows.rows <= _MOST_GROUPS and (sign := _sign_of_groups(pa.concat_tables(rows), metrics, segments)):
        raise InputError(
            f"{file} seems to hold totals: {sign}. Outcomes need one row for each user, since totals do not show "
            "how much users differ. If each row is one user, give the file a user_id column."
        )
    if summed := _summed_metric(rows, metrics):
        raise InputError(
            f"{file} seems to hold totals: in each variant, one row's {quoted(summed)} is the sum of the other rows. "
            "Remove those rows, or each would count as a user."
        )


def _sign_of_groups(table: pa.Table, metrics: Sequence[str], segments: Sequence[str]) -> str | None:
    """What shows that each row stands for a group of users."""
    if "user_id" in table.column_names:
        return None
    flags = [name for name in metrics if pc.all(pc.is_in(table[OTHER + name], pa.array([0.0, 1.0, None]))).as_py()]
    amounts = [name for name in metrics if name not in flags]
    for name in amounts:
        # One user's row may count others too, such as those invited, but most of these counts are then 0 or 1.
        if _COUNTS_USERS.fullmatch(fold(name)) and pc.approximate_median(table[OTHER + name]).as_py() > 1:
            return f"its column {quoted(name)} counts users"
    periods = [name for name in metrics if _NAMES_A_PERIOD.fullmatch(fold(name))]
    keys = [[*segments], [*segments, *periods]]
    if any(_COUNTS_ROWS.fullmatch(fold(name)) for name in amounts):
        keys.append([*segments, *flags])
    for key in keys:
        # A lone number for each variant may be a trial with one user each, and can decide nothing.
        if len(set(amounts) - set(key)) >= (1 if key else 2) and _is_grid(table, [OTHER + name for name in key]):
            return f"it has one row for each {phrasing.listing(['variant', *map(quoted, key)])}"
    return None


def _is_grid(table: pa.Table, key: list[str]) -> bool:
    """Whether the key and the variant name one row, and the variants have the same keys. Users' ids would differ."""
    groups = table.group_by(key).aggregate([("variant", "count"), ("variant", "count_distinct")])
    rows, variants = groups["variant_count"].to_numpy(), groups["variant_count_distinct"].to_numpy()
    return bool((rows == variants).all() and rows[variants > 1].sum() >= _MOSTLY * len(table))


def _summed_metric(rows: Spool, metrics: Sequence[str]) -> str | None:
    """A metric whose largest value is half of its sum, in every variant that has enough rows to tell."""
    parts: dict[str, list[pa.Table]] = {name: [] for name in metrics}
    for table in rows:
        for name in metrics:
            positive = pa.table({"variant": table["variant"], "x": table[OTHER + name]}).filter(pc.field("x") > 0)
            parts[name].append(positive.group_by("variant").aggregate([("x", "sum"), ("x", "max"), ("x", "count")]))
    for name in metrics:
        by_variant = pa.concat_tables(parts[name]).group_by("variant")
        sums = by_variant.aggregate([("x_sum", "sum"), ("x_max", "max"), ("x_count", "sum")])
        sums = sums.filter(pc.field("x_count_sum") >= _FEWEST_SUMMED)
        if len(sums) > 1 and np.allclose(sums["x_sum_sum"], 2 * sums["x_max_max"].to_numpy(), rtol=1e-4):
            return name
    return None
