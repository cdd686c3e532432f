"""Shoppers with tastes, and what they do with the lists that they are shown."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pusula.times import DAY, HOUR, SECOND

Ints = NDArray[np.int64]
Scores = NDArray[np.float64]

USERS, ITEMS, SLOTS = 7200, 240, 8
_AISLES = ("Teapot", "Rug", "Lamp", "Scarf", "Tile", "Lantern", "Towel", "Bowl")
_STYLES = len(_AISLES)
_ATTENTION = 1 / np.sqrt(np.arange(1, SLOTS + 1))


class Shop:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        tastes = rng.dirichlet(np.full(_STYLES, 0.12), USERS)
        style = rng.integers(_STYLES, size=ITEMS)
        appeal = 2.0 * tastes[:, style] + rng.normal(0, 0.3, ITEMS) - 1.4
        self._interest = 1 / (1 + np.exp(-appeal))
        self._style, self._favourite = style, tastes.argmax(axis=1)
        # What the shop's front page pushes has nothing to do with anyone's taste.
        self._promotion = -0.9 * np.log(rng.permutation(ITEMS) + 3.0)
        self.visits_a_day = np.minimum(rng.gamma(3, 0.075, USERS), 0.9)
        self.titles = [f"{_AISLES[aisle]} no. {item}" for item, aisle in enumerate(style)]
        self.clicked = np.zeros((USERS, ITEMS), np.bool_)

    def browse(self, users: Ints) -> Scores:
        """Before any recommender: some visits go to the shopper's favourite aisle, the rest to the front page."""
        in_aisle = self._rng.random(len(users)) < 0.25
        aisle = np.where(self._style == self._favourite[users, None], 0.0, -50.0)
        pull = np.where(in_aisle[:, None], aisle, self._promotion)
        return np.asarray(pull + self._rng.gumbel(size=pull.shape), np.float64)

    def day(self, midnight: int, crowd: Ints, rank: Callable[[Ints], Scores]) -> pa.Table:
        """One day's events, for those in `crowd` who visit. A list leaves out what its shopper has clicked."""
        rng = self._rng
        users = crowd[rng.random(len(crowd)) < self.visits_a_day[crowd]]
        items = np.argsort(-np.where(self.clicked[users], -np.inf, rank(users)), axis=1, kind="stable")[:, :SLOTS]
        user, slot = np.broadcast_arrays(users[:, None], np.arange(SLOTS))
        shown_at = np.broadcast_to(
            midnight + rng.integers(DAY - HOUR, size=(len(users), 1)) // SECOND * SECOND, items.shape
        )
        interest = self._interest[user, items]
        clicks = rng.random(items.shape) < 0.6 * interest * _ATTENTION
        saves = clicks & (rng.random(items.shape) < 0.4 * interest)
        self.clicked[user[clicks], items[clicks]] = True

        def events(kind: str, where: NDArray[np.bool_], delay: int) -> pa.Table:
            return pa.table(
                {
                    "timestamp": shown_at[where] + delay * SECOND * (slot[where] + 1),
                    "user": user[where],
                    "type": pa.repeat(kind, int(where.sum())),
                    "item": items[where],
                    "position": slot[where] + 1,
                }
            )

        everything = np.ones_like(clicks)
        return pa.concat_tables(
            [events("impression", everything, 0), events("click", clicks, 5), events("save", saves, 9)]
        )
