"""Shoppers with tastes, and what they do with the lists that they are shown."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pusula.interleaving import interleave
from pusula.times import DAY, HOUR, SECOND

Ints = NDArray[np.int64]
Scores = NDArray[np.float64]
Mask = NDArray[np.bool_]
# Scores every item for some shoppers.
Ranker = Callable[[Ints], Scores]

USERS, ITEMS, SLOTS = 7200, 240, 8
_AISLES = ("Teapot", "Rug", "Lamp", "Scarf", "Tile", "Lantern", "Towel", "Bowl")
_STYLES = len(_AISLES)
_PAGES, _MINUTE = 4, 60 * SECOND


@dataclass(frozen=True)
class Visits:
    users: Ints
    times: Ints

    def later(self, which: Ints | Mask, delay: int = 0) -> "Visits":
        return Visits(self.users[which], self.times[which] + delay)


class Shop:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._requests = rng, 0
        tastes = rng.dirichlet(np.full(_STYLES, 0.12), USERS)
        style = rng.integers(_STYLES, size=ITEMS)
        appeal = 2.0 * tastes[:, style] + rng.normal(0, 0.3, ITEMS) - 1.4
        self.interest = 1 / (1 + np.exp(-appeal))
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

    def visits(self, midnight: int, crowd: Ints) -> Visits:
        """Those in `crowd` who come on one day."""
        users = crowd[self._rng.random(len(crowd)) < self.visits_a_day[crowd]]
        return Visits(users, midnight + self._rng.integers(DAY - HOUR, size=len(users)) // SECOND * SECOND)

    def feed(self, visits: Visits, rank: Ranker, pages: int = _PAGES) -> tuple[pa.Table, Visits]:
        """The home page's endless feed, and the visits with a click. A shopper who clicks is likelier to scroll on."""
        items, tables = self._ranked(visits.users, rank), []
        reading, opened = np.arange(len(visits.users)), np.zeros(len(visits.users), np.bool_)
        for page in range(pages):
            slots = np.arange(page * SLOTS, (page + 1) * SLOTS)
            events, clicked = self._show("home", visits.later(reading, page * _MINUTE), items[reading][:, slots], slots)
            tables.append(events)
            opened[reading[clicked]] = True
            reading = reading[self._rng.random(len(reading)) < np.where(clicked, 0.35, 0.2)]
        return pa.concat_tables(tables), visits.later(np.flatnonzero(opened), 5 * _MINUTE)

    def interleaved(self, visits: Visits, control: Ranker, treatment: Ranker) -> pa.Table:
        """The feed's first page, mixed from two models."""
        rankings = (self._ranked(visits.users, rank)[:, :SLOTS].tolist() for rank in (control, treatment))
        merged = [
            slot
            for n, (old, new) in enumerate(zip(*rankings, strict=True))
            for slot in interleave(old, new, seed=self._requests + n)
        ]
        items = np.array([item for item, _ in merged], np.int64).reshape(-1, SLOTS)
        events, _ = self._show("home", visits, items, np.arange(SLOTS))
        teams = [team for _, team in merged]
        return events.append_column("team", pa.array(teams + [None] * (len(events) - len(teams)), pa.string()))

    def product_page(self, visits: Visits, rank: Ranker) -> pa.Table:
        """A row of four more items, under the product that was opened."""
        return self._show("product-page", visits, self._ranked(visits.users, rank)[:, :4], np.arange(4))[0]

    def search(self, visits: Visits) -> pa.Table:
        """One visit in five ends with a search, which no experiment changes."""
        some = visits.later(np.flatnonzero(self._rng.random(len(visits.users)) < 0.2), 10 * _MINUTE)
        return self._show("search", some, self._ranked(some.users, self.browse)[:, :6], np.arange(6))[0]

    def _ranked(self, users: Ints, rank: Ranker) -> Ints:
        """A list leaves out what its shopper has clicked."""
        return np.argsort(-np.where(self.clicked[users], -np.inf, rank(users)), axis=1, kind="stable")

    def _show(self, surface: str, visits: Visits, items: Ints, slots: Ints) -> tuple[pa.Table, Mask]:
        """One request for each visit, and whether it had a click. The shop's clicks and saves name only their item."""
        rng = self._rng
        user, slot, shown_at = np.broadcast_arrays(visits.users[:, None], slots, visits.times[:, None])
        request = np.broadcast_to(self._requests + np.arange(len(items))[:, None], items.shape)
        self._requests += len(items)
        interest = self.interest[user, items]
        clicks = rng.random(items.shape) < 0.6 * interest / np.sqrt(slot + 1)
        saves = clicks & (rng.random(items.shape) < 0.4 * interest)
        self.clicked[user[clicks], items[clicks]] = True

        def events(kind: str, where: Mask, delay: int) -> pa.Table:
            count, is_action = int(where.sum()), np.full(int(where.sum()), kind != "impression")
            return pa.table(
                {
                    "timestamp": shown_at[where] + delay * SECOND * (slot[where] % SLOTS + 1),
                    "user": user[where],
                    "type": pa.repeat(kind, count),
                    "item": items[where],
                    "position": pa.array(slot[where] + 1, mask=is_action),
                    "request_id": pa.array(request[where], mask=is_action),
                    "surface": pa.repeat(pa.scalar(surface if kind == "impression" else None, pa.string()), count),
                }
            )

        parts = [events("impression", np.ones_like(clicks), 0), events("click", clicks, 4), events("save", saves, 6)]
        return pa.concat_tables(parts), np.asarray(clicks.any(axis=1))
