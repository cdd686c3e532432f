"""How much two runs' lists differ, as far as that decides the size of an interleaving test."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pusula.interleaving import interleave
from pusula.methods.ranking.lists import Run, places

_LISTS_MERGED = 300
# Each run is read this many times deeper than lists are shown. An item that it lacks stands twice as far down again.
_DEEPER = 3
# If positions hardly matter, no order could give a lift, and the lead would have no bound.
_LARGEST_LEAD = 4.0
# Some users stop after a click, so a better item takes clicks from those below it, and an A/B test gains less.
_STOPPING = 1.1
_SIDES = {"control": -1, "treatment": 1, None: 0}

Lists = tuple[Sequence[Hashable], Sequence[Hashable]]


@dataclass(frozen=True)
class Overlap:
    """The defaults are for runs that are not known, and are cautious."""

    # The share of the clicks that would credit a team.
    credited: float = 1.0
    # The treatment's lead in credits, over the clicks that it would gain in an A/B test.
    lead: float = 0.5


def overlap_of(control: Run, treatment: Run, click_shares: Sequence[float]) -> Overlap | None:
    return overlap_of_lists(_some_lists(control, treatment, _DEEPER * len(click_shares)), click_shares)


def overlap_of_lists(lists: Iterable[Lists], click_shares: Sequence[float]) -> Overlap | None:
    """`click_shares` are by position. None if there are no lists.

    A better model is taken to gain where it disagrees: the more it moves an item up, the more that item is clicked.
    An A/B test sees only the gain from the move itself. Interleaving sets the two items side by side, and sees it all.
    """
    depth = len(click_shares)
    gain = lead = credited = clicks = 0.0
    for number, (control, treatment) in enumerate(lists):
        old, new = ({item: rank for rank, item in enumerate(each, 1)} for each in (control, treatment))
        beyond = 2 * max(len(old), len(new))
        appeal = {item: math.log((1 + old.get(item, beyond)) / (1 + new.get(item, beyond))) for item in old | new}
        for sign, ranking in ((-1, control), (1, treatment)):
            gain += sign * sum(share * appeal[item] for share, item in zip(click_shares, ranking, strict=False))
        for share, (item, team) in zip(click_shares, interleave(control, treatment, depth, seed=number), strict=False):
            lead += share * _SIDES[team] * appeal[item]
            credited += share * (team is not None)
            clicks += share
    if not clicks:
        return None
    if not credited:
        return Overlap(credited=0.0)
    return Overlap(
        credited=credited / clicks, lead=min(_STOPPING * lead / gain, _LARGEST_LEAD) if gain > 0 else _LARGEST_LEAD
    )


def _some_lists(one: Run, other: Run, depth: int) -> Iterator[Lists]:
    theirs = places(one.queries, other.queries)
    shared = np.flatnonzero(theirs >= 0)
    for query in shared[:: max(len(shared) // _LISTS_MERGED, 1)].tolist():
        yield _top(one, query, depth), _top(other, int(theirs[query]), depth)


def _top(run: Run, query: int, depth: int) -> list[str]:
    first, last = np.searchsorted(run.query, [query, query + 1])
    return list(run.items.take(run.item[first:last][:depth]).to_pylist())
