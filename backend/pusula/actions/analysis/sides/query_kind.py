"""What the offline queries are, and how much of the experiment's traffic each has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_data import EventData
from pusula.data.engine.users.queries import QueryIds
from pusula.methods.definition.spec import Offline
from pusula.methods.ranking.lists import Floats, places

# Ids of items and of users often look alike, so a query_id that matches is believed before a user id that does.
_LEAST_MATCHED = 0.5


@dataclass(frozen=True)
class Queries:
    events: EventData | None
    asked: QueryIds
    are_users: bool
    # What they are in the events; None if no impression is for one of them.
    column: Literal["user_key", "query_id"] | None
    notes: list[str]

    def traffic(self, queries: pa.Array) -> Floats:
        """The lists that were shown for each, in all variants."""
        return np.append(self._lists, 0.0)[places(queries, self.asked.ids)]

    @cached_property
    def _lists(self) -> Floats:
        if self.events is None or self.column is None:
            return np.zeros(len(self.asked.ids))
        return self.events.lists.lists_shown(self.asked, self.column)


def are_users(searches: int, users: int) -> bool:
    """From the impressions whose query_id is one of the queries, and those whose user is."""
    return not searches or searches < _LEAST_MATCHED * users


def read_queries(offline: Offline, events: EventData | None, asked: QueryIds) -> Queries:
    """Without `offline.query`, the events decide."""
    searches, users = events.lists.matched(asked) if events else (0, 0)
    of_users = offline.query == "user"
    notes = []
    if offline.query is None:
        of_users = are_users(searches, users)
        why = "they match the events' user ids" if users else "nothing shows otherwise"
        read_as = f"users, since {why}" if of_users else "items or searches, since they match the events' query_id"
        notes.append(f"The offline queries are read as {read_as}. The experiment's definition can say what they are.")
    if not (matched := users if of_users else searches) and offline.query and events and events.census.shown:
        wanted = "user_id" if of_users else "query_id"
        notes.append(f"Each offline query should be one {offline.query}, but no impression has one as its {wanted}.")
    return Queries(events, asked, of_users, None if not matched else "user_key" if of_users else "query_id", notes)


def weighted_as_registered(
    side: OfflineSide, offline: Offline, queries: Queries | None
) -> tuple[OfflineSide, list[str]]:
    """With notes on how it went."""
    if offline.weights == "equal":
        return side, []
    if queries is None or not (weights := queries.traffic(side.queries)).any():
        return side, ["The offline queries should be weighted by traffic, but none has any, so each counts the same."]
    share = f"{np.count_nonzero(weights):,} of the {len(weights):,}"
    return side.weighted(queries.traffic), [f"Offline, each query counts by its lists shown; {share} had any."]
