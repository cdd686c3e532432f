"""Ground truth and runs as arrays. Ids are replaced by their place in a list of the distinct ids."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pusula.background import both, each_of
from pusula.methods.ranking.ids import Codes as Codes
from pusula.methods.ranking.ids import byte_order, encode_in_any_order
from pusula.methods.ranking.ids import encode as encode
from pusula.methods.ranking.ids import places as places
from pusula.phrasing import NO_ITEM

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NO_TIME = np.iinfo(np.int64).min
# A deeper rank is read as this one, where no metric gains anything.
DEEPEST_RANK = 10_000_000
_FEWEST_IN_POOL = 100
_MOSTLY = 0.75
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class RowFault:
    """A row that cannot stand. `earlier` is the row that it contradicts, if any."""

    row: int
    column: str
    cause: str
    earlier: int | None = None


Reject = Callable[[RowFault], None]


@dataclass(frozen=True)
class Pairs:
    """(query, item) rows."""

    queries: pa.Array
    items: pa.Array
    query: Codes
    item: Codes

    def __len__(self) -> int:
        return len(self.query)

    def keys(self) -> Ints:
        return pair_keys(self.query, self.item, len(self.items))

    def keys_in(self, other: "Pairs") -> Ints:
        """Each row's key in `other`'s numbering; −1 where `other` lacks its query or its item."""
        query = places(self.queries, other.queries)[self.query]
        item = places(self.items, other.items)[self.item]
        return np.where((query < 0) | (item < 0), -1, pair_keys(query, item, len(other.items)))

    def rows_in(self, other: "Pairs") -> Ints:
        """Each row's place in `other`, which has no pair twice; −1 if it has none."""
        keys = self.keys_in(other)
        ordered, rows = other._by_key
        place = np.searchsorted(ordered, keys)
        return np.where(ordered[place] == keys, rows[place], -1)

    @cached_property
    def _by_key(self) -> tuple[Ints, Ints]:
        """The keys in order and their rows. Both have one more at the end, for a key that is beyond them all."""
        keys = np.append(self.keys(), np.iinfo(np.int64).max)
        rows = np.argsort(keys)
        return keys[rows], rows

    def ids(self) -> dict[str, pa.Array]:
        return {"query_id": self.queries.take(self.query), "item_id": self.items.take(self.item)}


@dataclass(frozen=True)
class Interactions(Pairs):
    grade: Floats
    timestamp: Ints

    @property
    def period(self) -> tuple[int, int] | None:
        known = self.timestamp[self.timestamp != NO_TIME]
        return (int(known.min()), int(known.max())) if len(known) else None

    def table(self) -> pa.Table:
        timestamp = pa.array(self.timestamp, mask=self.timestamp == NO_TIME)
        return pa.table({**self.ids(), "grade": self.grade, "timestamp": timestamp})


@dataclass(frozen=True)
class GroundTruth(Interactions):
    """One row for each judged pair, in the order of `keys()`. Queries are in the byte order of their ids."""

    min_grade: float | None = None

    @property
    def least_positive(self) -> float | None:
        positive = self.grade[self.grade > 0]
        return float(positive.min()) if len(positive) else None

    def table(self) -> pa.Table:
        """A query with nothing judged has one row, of NO_ITEM."""
        empty = self.queries.filter(np.bincount(self.query, minlength=len(self.queries)) == 0)
        size = len(empty)
        rows = {"query_id": empty, "item_id": pa.repeat(NO_ITEM, size), "grade": pa.repeat(0.0, size)}
        return pa.concat_tables([super().table(), pa.table(rows | {"timestamp": pa.nulls(size, pa.int64())})])

    def is_relevant(self, grade: Floats) -> Mask:
        return grade > 0 if self.min_grade is None else grade >= self.min_grade

    @cached_property
    def has_rejections(self) -> bool:
        """Whether it has items that were judged not relevant. A negative grade is no judgment."""
        return bool(((self.grade >= 0) & ~self.is_relevant(self.grade)).any())

    @cached_property
    def has_own_items(self) -> bool:
        """Whether most items are judged for one query only, as search results are. Users share a catalogue."""
        return len(self) >= _FEWEST_IN_POOL and bool((np.bincount(self.item) == 1).sum() >= _MOSTLY * len(self))

    @cached_property
    def is_pool(self) -> bool:
        """Whether it looks like labels on the results of some searches."""
        return bool((self.grade == 0).any()) and self.has_own_items

    @cached_property
    def relevant_counts(self) -> Ints:
        return np.bincount(self.query[self.is_relevant(self.grade)], minlength=len(self.queries))

    @cached_property
    def best_order(self) -> tuple[Codes, Codes, Floats]:
        """Query, rank and grade of the items with a gain, each query's highest first."""
        gains = np.flatnonzero((self.grade > 0) | self.is_relevant(self.grade))
        order = gains[np.lexsort((-self.grade[gains], self.query[gains]))]
        return self.query[order], ranks_within(self.query[order]), self.grade[order]


@dataclass(frozen=True)
class Run(Pairs):
    """Each query's rows are together and in rank order. `tied` marks a row that ties with the next.

    A rank that a list skips holds an item that is not known, and so is unjudged.
    """

    rank: Codes
    tied: Mask

    def keeping(self, rows: Mask) -> "Run":
        """The lists with the other rows taken out. The rows below them move up."""
        tie_group: Ints = (np.cumsum(~self.tied) - ~self.tied)[rows]
        tied = np.append(tie_group[1:] == tie_group[:-1], False)[: len(tie_group)]
        query = self.query[rows]
        skipped = (self.rank - ranks_within(self.query))[rows]
        return replace(self, query=query, item=self.item[rows], rank=ranks_within(query) + skipped, tied=tied)

    def table(self) -> pa.Table:
        return pa.table({**self.ids(), "rank": self.rank, "tied": self.tied})


def is_among(keys: Ints, others: Ints) -> Mask:
    """As np.isin, which takes several times as long on keys that lie far apart."""
    ordered = np.append(np.sort(others), np.iinfo(np.int64).max)
    found: Mask = ordered[np.searchsorted(ordered, keys)] == keys
    return found


def pair_keys(query: Codes, item: Codes, items: int) -> Ints:
    keys = query.astype(np.int64)
    keys *= items
    keys += item
    return keys


def ranks_within(query: Codes) -> Codes:
    """1, 2, 3, ... starting again at each change of query."""
    starts = np.flatnonzero(query[1:] != query[:-1]) + 1
    steps = np.ones(len(query), np.int32)
    steps[starts] = 1 - np.diff(starts, prepend=0)
    return np.cumsum(steps, out=steps)


def build_pairs(table: pa.Table, *, ordered: bool = False) -> Pairs:
    (queries, query), (items, item) = (encode(table[name], ordered=ordered) for name in ("query_id", "item_id"))
    return Pairs(queries, items, query, item)


def build_interactions(table: pa.Table, *, ordered: bool = False) -> Interactions:
    """From `query_id`, `item_id` and, where present, `grade` and `timestamp`."""

    def column(name: str, default: float) -> pa.ChunkedArray:
        has_it = name in table.column_names
        return table[name].fill_null(default) if has_it else pa.repeat(default, table.num_rows)

    return Interactions(
        **vars(build_pairs(table, ordered=ordered)),
        grade=column("grade", 1.0).to_numpy(),
        timestamp=column("timestamp", NO_TIME).to_numpy(),
    )


def build_truth(table: pa.Table, min_grade: float | None, reject: Reject) -> GroundTruth:
    """An exact repeat counts once, at its earliest time; a second grade for a pair is a fault."""
    rows = build_interactions(table, ordered=True)
    keys = rows.keys()
    order = np.argsort(keys, kind="stable")
    items = rows.items
    item = rows.item
    if (none := pc.index(items, NO_ITEM).as_py()) >= 0:
        order = order[item[order] != none]
        items = items.filter(np.arange(len(items)) != none)
        item = item - (item > none)
    is_first = np.diff(keys[order], prepend=-1) != 0
    first = order[is_first]
    timestamp = rows.timestamp[first]
    if len(first) < len(order):
        pair = np.cumsum(is_first) - 1
        agrees = rows.grade[order] == rows.grade[first[pair]]
        for row, earlier in zip(order[~agrees].tolist(), first[pair[~agrees]].tolist(), strict=True):
            cause = f"{_pair_name(rows, row)} has grade {rows.grade[row]:g} here and {rows.grade[earlier]:g}"
            reject(RowFault(row, "grade", cause, earlier))
        never = np.iinfo(np.int64).max
        times = np.where(agrees & (rows.timestamp[order] != NO_TIME), rows.timestamp[order], never)
        timestamp = np.minimum.reduceat(times, np.flatnonzero(is_first))
        timestamp[timestamp == never] = NO_TIME
    return GroundTruth(rows.queries, items, rows.query[first], item[first], rows.grade[first], timestamp, min_grade)


def build_run(table: pa.Table, reject: Reject, top: int | None = None) -> Run:
    """Order by `rank` if there is one, else by `score`; ties go by item id, in descending byte order.

    With `top`, the rank of a list's first place, items stay at their ranks. Without it, ranks give only the order.
    """
    (queries, query), (items, item) = both(
        lambda: encode(table["query_id"]), lambda: encode_in_any_order(table["item_id"])
    )
    pairs = Pairs(queries, items, query, item)
    by = "rank" if "rank" in table.column_names else "score"
    lower_first: Floats = table[by].to_numpy() if by == "rank" else -table[by].to_numpy()

    faults = [RowFault(row, by, f"the {by} is not a number") for row in np.flatnonzero(np.isnan(lower_first)).tolist()]
    faults += _repeats(pairs, lower_first)
    dropped = np.zeros(len(queries), np.int64)
    if faults:
        for fault in faults:
            reject(fault)
        kept = ~np.isin(np.arange(len(query)), [fault.row for fault in faults])
        dropped = np.bincount(query[~kept], minlength=len(queries))
        query = query[kept]
        item = item[kept]
        lower_first = lower_first[kept]

    same_list = query[1:] == query[:-1]
    if (query[1:] < query[:-1]).any() or (same_list & (lower_first[1:] < lower_first[:-1])).any():
        order = _by_list(query, lower_first)
        query = query[order]
        item = item[order]
        lower_first = lower_first[order]
        same_list = query[1:] == query[:-1]
    tied = np.append(same_list & (lower_first[1:] == lower_first[:-1]), False)[: len(query)]
    if tied.any():
        _break_ties(item, items, tied)
    run = Run(queries, items, query, item, ranks_within(query), tied)
    return run if top is None else _at_ranks(run, lower_first + (1 - top), dropped)


def _at_ranks(run: Run, given: Floats, dropped: Ints) -> Run:
    """The run with the gaps that its `given` ranks have. `dropped` counts each query's rejected rows.

    Tied items may have any rank that their group spans, as in 1, 2, 2, 4 or 1, 2.5, 2.5, 4. That is no gap.
    """
    beyond = np.flatnonzero(given > run.rank)
    beyond = beyond[~run.tied[beyond] & (given[beyond] > run.rank[beyond] + dropped[run.query[beyond]])]
    if not len(beyond):
        return run
    skipped = np.where(np.isin(run.query, run.query[beyond]), given.clip(0, DEEPEST_RANK) - run.rank, 0)
    # Each list is lifted above the one before it, so that one running maximum serves them all.
    lift = run.query.astype(np.int64) * DEEPEST_RANK
    skipped = np.maximum.accumulate(skipped.clip(0).astype(np.int64) + lift) - lift
    return replace(run, rank=(run.rank + skipped).astype(np.int32))


def _repeats(pairs: Pairs, lower_first: Floats) -> list[RowFault]:
    """Every listing of an item but its best."""

    def repeated_in(rows: slice) -> Ints:
        keys = pair_keys(pairs.query[rows], pairs.item[rows], len(pairs.items))
        least, most = (keys.min(), keys.max()) if len(keys) else (0, 0)
        # Half the bits are sorted in half the time.
        ascending = (keys - least).astype(np.uint32 if most - least < 2**32 else np.int64)
        ascending.sort()
        found: Ints = ascending[1:][ascending[1:] == ascending[:-1]].astype(np.int64) + least
        return found

    if not len(repeated := np.concatenate(each_of(repeated_in, _whole_lists(pairs.query)))):
        return []
    keys = pairs.keys()
    first_row: dict[int, int] = {}
    faults = []
    rows = np.flatnonzero(np.isin(keys, repeated) & ~np.isnan(lower_first))
    for row in rows[np.argsort(lower_first[rows], kind="stable")].tolist():
        if (earlier := first_row.setdefault(int(keys[row]), row)) != row:
            faults.append(RowFault(row, "item_id", f"{_pair_name(pairs, row)} is listed here and", earlier))
    return faults


def _whole_lists(query: Codes) -> list[slice]:
    """Parts that each hold whole queries, and are small if the rows are in order of query."""
    if (query[1:] < query[:-1]).any():
        return [slice(None)]
    starts = np.unique(np.searchsorted(query, query[_ROWS_AT_ONCE::_ROWS_AT_ONCE])).tolist()
    return [slice(start, stop) for start, stop in pairwise([0, *starts, len(query)])]


def _by_list(query: Codes, lower_first: Floats) -> Ints:
    """Sort by value, then by query with that place in the low bits: several times faster than lexsort."""
    by_value = np.argsort(lower_first)
    keys = query[by_value].astype(np.int64)
    keys <<= 32
    keys += np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    keys &= 0xFFFFFFFF
    return by_value[keys]


def _break_ties(item: Codes, items: pa.Array, tied: Mask) -> None:
    follows_tie = np.roll(tied, 1)
    rows = np.flatnonzero(tied | follows_tie)
    group = np.cumsum(~follows_tie[rows], dtype=np.int32)
    involved = np.flatnonzero(np.bincount(item[rows], minlength=len(items)))
    descending = np.zeros(len(items), np.int32)
    descending[involved] = len(involved) - 1 - byte_order(items.take(involved))
    item[rows] = item[rows][np.argsort(pair_keys(group, descending[item[rows]], len(involved)))]


def _pair_name(pairs: Pairs, row: int) -> str:
    return f'item "{pairs.items[pairs.item[row]]}" of query "{pairs.queries[pairs.query[row]]}"'
