"""Merge two rankings into one list, by competitive pairs. It imports next to nothing, for use in a serving path."""

import hashlib
import os
from collections.abc import Hashable, Iterable
from typing import Literal, TypeVar

from pusula.errors import InputError

Item = TypeVar("Item", bound=Hashable)
Team = Literal["control", "treatment"]


def interleave(
    control: Iterable[Item], treatment: Iterable[Item], k: int | None = None, seed: str | int | None = None
) -> list[tuple[Item, Team | None]]:
    """The first `k` items of the merged list, each with the team that placed it, or None if it has no team.

    Give each ranking with its best item first, after every filter. By default `k` is the length of the longer one.
    The same `seed`, such as a request's id, gives the same list. With none, the coin is random.
    """
    if isinstance(control, str | bytes) or isinstance(treatment, str | bytes):
        raise InputError("Give each ranking as a list of items, and not as one text.")
    if k is not None and k < 0:
        raise InputError(f"k is the length of the list, so it cannot be {k}.")
    rankings: dict[Team, list[Item]] = {"control": list(control), "treatment": list(treatment)}
    length = max(map(len, rankings.values())) if k is None else k
    order: tuple[Team, Team] = ("treatment", "control") if _treatment_leads(seed) else ("control", "treatment")
    placed: dict[Item, Team | None] = {}
    unplaced = {team: (item for item in rankings[team] if item not in placed) for team in order}
    while len(placed) < length:
        best = [(item, team) for team in order for item in _next_of(unplaced[team])]
        if not best:
            break
        is_contest = len({item for item, _ in best}) == 2
        placed.update((item, team if is_contest else None) for item, team in best)
    return list(placed.items())[:length]


def _next_of(items: Iterable[Item]) -> list[Item]:
    """The next item in a list, which is empty at the end. An item may itself be None."""
    return next(([item] for item in items), [])


def _treatment_leads(seed: str | int | None) -> bool:
    coin = os.urandom(1) if seed is None else hashlib.sha256(str(seed).encode(errors="surrogatepass")).digest()
    return coin[0] % 2 == 1
