"""All that the engine can read: the events before one moment, under their users' ids."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from pusula.data.engine.days.clocks import with_requests_tied
from pusula.data.engine.days.empty_lists import EmptyLists, find_empty_lists
from pusula.data.engine.days.memory import Memory, SummaryRows, bytes_in, if_it_fits
from pusula.data.engine.days.summaries import summarise
from pusula.data.sources.aliases import by_owner
from pusula.data.sources.keeper import Keeper
from pusula.data.sources.snapshot import Snapshot
from pusula.data.sources.source import EARLIEST, Part, Source, within
from pusula.data.sources.sql import Session, digest_of, one_row, sent, table, view

_FEW = 0.3
# The rows of more would not fit in memory, and queries on so many need the room.
_MOST_LISTS_HELD = 1_800_000
# Gives a row for each item: its item_id, and its other columns.
ItemReader = Callable[[], pa.Table]


@dataclass(frozen=True)
class Log:
    """Times are microseconds. No query sees an event at or after `end`, since nothing here gives it one."""

    session: Session
    start: int
    end: int
    # The day summaries from `start`; see pusula.engine.showings and pusula.engine.attribution.
    showings: str
    others: str
    # Every user's attributes, if they were asked for.
    attributes: str | None
    source: Source
    owners: str | None
    cache: Path | None
    # A table with the user_key of each user whom it leaves out.
    left_out: str | None = None
    read_items: ItemReader | None = None
    keeper: Keeper | None = None
    # For `showings` and `others` as they were opened: a quick way to SQL that has at least some users' rows.
    shortcuts: Mapping[tuple[str, str], Callable[[str], tuple[str, str]]] = field(default_factory=dict)
    # The rows that were set apart in memory, by the names that queries know them by.
    held: dict[str, pa.Table] = field(default_factory=dict)
    # What the worker holds beside them.
    kept_bytes: int = 0
    _set_apart: dict[object, tuple[str, str]] = field(default_factory=dict)

    @cached_property
    def attribute_names(self) -> list[str]:
        if self.attributes is None:
            return []
        query = f"SELECT DISTINCT attribute FROM {self.attributes} ORDER BY 1"
        return [name for (name,) in self.session.sql(query).fetchall()]

    @cached_property
    def empty_lists(self) -> EmptyLists | None:
        return find_empty_lists(
            self.session, self.showings, self.others, lambda: self.events("impressions", self.start)
        )

    def events(self, part: Part, start: int = EARLIEST, end: int | None = None) -> str:
        """Single events, from any time. Reading them costs far more than reading the summaries."""
        rows = self.source.events(part, start, self.end if end is None else min(end, self.end))
        return _without(by_owner(rows, self.owners, named=True), self.left_out)

    def people(self, users: str) -> tuple["Log", str]:
        """The log and the `users` under keys that are whole people's. They differ only where there are units."""
        return self, users

    def without(self, users: str) -> "Log":
        showings = view(self.session, "showings", f"SELECT * FROM {_without(self.showings, users)}")
        others = view(self.session, "others", f"SELECT * FROM {_without(self.others, users)}")
        return replace(self, showings=showings, others=others, left_out=users)

    def set_apart(self, users: str) -> "Log":
        """The log for many passes over these users' summaries. They are read once, and into memory if they fit.

        If the users are few, nobody else's rows are in it.
        """
        session = self.session
        whole = self.showings, self.others
        lists, everyone = one_row(session, f"SELECT count(*), approx_count_distinct(user_key) FROM {self.showings}")
        named, digest = one_row(session, f"SELECT count(*), {digest_of('user_key')} FROM {users}")
        are_few = named <= _FEW * everyone
        if lists > _MOST_LISTS_HELD and not are_few:
            return self
        which = whole, are_few and digest

        def apart(rows: str) -> str:
            query = f"SELECT * FROM {rows}" + f" WHERE user_key IN (SELECT user_key FROM {users})" * are_few
            if (found := if_it_fits(session, query, self.kept_bytes + bytes_in(self.held.values()))) is None:
                return table(session, "own_rows", query) if are_few else rows
            self.held[name := sent(session, "own_rows", found)] = found
            return name

        if which not in self._set_apart:
            showings, others = self.shortcuts[whole](users) if are_few and whole in self.shortcuts else whole
            self._set_apart[which] = apart(showings), apart(others)
        showings, others = self._set_apart[which]
        return replace(self, showings=showings, others=others)


def _without(rows: str, users: str | None) -> str:
    return f"(SELECT * FROM {rows} WHERE user_key NOT IN (SELECT user_key FROM {users}))" if users else rows


def open_log(
    snapshot: Snapshot,
    start: int,
    end: int,
    *,
    attributes: bool = False,
    items: ItemReader | None = None,
    memory: Memory | None = None,
) -> Log:
    """Work that opens the same days again and again gives a `memory` to hold their summaries in."""
    session = snapshot.session
    owners = snapshot.owners(end)
    summaries = summarise(snapshot, start, end, owners, memory)

    def views(rows_of: Callable[[SummaryRows], str]) -> tuple[str, str]:
        shown, acted = (
            by_owner(within(rows_of(each), start, end), owners) for each in (summaries.showings, summaries.others)
        )
        showings = view(session, "showings", f"SELECT * FROM {shown}")
        others = with_requests_tied(
            session,
            showings,
            acted,
            lambda part, since, until: by_owner(snapshot.source.events(part, since, until), owners),
            owners,
        )
        return showings, others

    def views_of(users: str) -> tuple[str, str]:
        ids = f"SELECT user_key FROM {users}"
        if owners:
            ids += f" UNION ALL SELECT anonymous_key FROM {owners} WHERE owner_key IN ({ids})"
        keys = session.sql(ids).to_arrow_table()[0].combine_chunks()
        return views(lambda summary: summary.of_ids(session, keys))

    showings, others = views(lambda summary: summary.sql)
    return Log(
        session=session,
        start=start,
        end=end,
        showings=showings,
        others=others,
        attributes=by_owner(snapshot.attributes(), owners) if attributes else None,
        source=snapshot.source,
        owners=owners,
        cache=snapshot.cache,
        read_items=items,
        keeper=snapshot.keeper,
        kept_bytes=bytes_in(memory.values()) if memory else 0,
        shortcuts={} if summaries.showings.held is None else {(showings, others): views_of},
    )
