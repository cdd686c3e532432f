"""The anonymous ids that new rows show to be an erased user's. Imports and lakes share this rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import pyarrow as pa
import sqlalchemy as sa

from pusula.data.readers.placeholders import DOUBTFUL, is_among
from pusula.data.store import aliases

_PAIR = ("anonymous_id", "user_id")


def their_anonymous_ids(
    connection: sa.Connection, until: Mapping[str, int], joins: Iterable[pa.Table], is_catch_all: Callable[[str], bool]
) -> dict[str, int]:
    """The ids that `joins` tie to erased users and that no join ties to anyone else, each with its user's time.

    `until` has the erased ids. `joins` is read several times.
    """

    def pairs(column: str, ids: Iterable[str]) -> Iterator[tuple[str, str]]:
        for rows in joins:
            found = rows.filter(is_among(rows[column], ids))
            yield from zip(*(found[name].to_pylist() for name in _PAIR), strict=True)

    known = dict(until)
    while known:
        tied = {anonymous for anonymous, _ in pairs("user_id", known)}.difference(known, DOUBTFUL)
        users: defaultdict[str, set[str]] = defaultdict(set)
        for anonymous, user in (*pairs("anonymous_id", tied), *aliases.pairs_of(connection, tied)):
            users[anonymous].add(user)
        own = {
            anonymous: max(known[user] for user in each & known.keys())
            for anonymous, each in users.items()
            if all(user in known or is_catch_all(user) for user in each)
        }
        if not own:
            break
        known |= own
    return {each: time for each, time in known.items() if each not in until}
