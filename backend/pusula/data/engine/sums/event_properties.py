"""Each event's value of some properties, for metrics that sum one or that count only some events.

An event has its own value; or else, for an action, the text that its impression has; or else its user's attribute.
Where no event of a type has any, as when orders come from a server, they take their user's value.
`item.COLUMN` is a column of the event's item, from `import items`.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pyarrow as pa

from pusula.data.engine.days.showings import page_of
from pusula.data.engine.sums.property_lookup import PropertyLookup, look_up
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.properties import NEW_USER, holds, names_in, number_in
from pusula.data.engine.users.scope import Scope
from pusula.data.engine.window import ENROLS
from pusula.data.sources.source import within
from pusula.data.sources.sql import key_of, one_row, sent, shared_by_all, table, texts, view
from pusula.methods.definition.filters import Clause
from pusula.methods.definition.tallies import Tally

# These say where and what, and never who the user is.
_SUMMARISED = ("type", "query_id", "surface", "model", "experiment", "variant")
COLUMNS = (*_SUMMARISED, "item_id", "position", "value")
_COHORT_COLUMNS = "number, arm, phase, t0"
_TIES = "item_id, impression, page, position"
_NO_TEXT = "CAST(NULL AS VARCHAR)"
OF_ITEM = "item."
_OF_USERS = ("user_id", NEW_USER)
# Of a property that says who the user is, one list has one value for all but this share of the users.
_MOST_MIXED = 0.05

# An event's type and surface, and its user's arm.
_Kind = tuple[str, str | None, int]


@dataclass(frozen=True)
class PropertyPresence:
    """Of the events of one type that count: those with a value of their own, with a number, and with any value."""

    events: int = 0
    own: int = 0
    numbers: int = 0
    having: int = 0
    not_a_number: str | None = None

    def __add__(self, other: "PropertyPresence") -> "PropertyPresence":
        words = filter(None, (self.not_a_number, other.not_a_number))
        return PropertyPresence(
            self.events + other.events,
            self.own + other.own,
            self.numbers + other.numbers,
            self.having + other.having,
            min(words, default=None),
        )


@dataclass(frozen=True)
class _DescribedRows:
    """SQL for the "showings" or the "others", with each property as `own_N` and `value_N`."""

    # Those of the cohort's users, with their history, each beside its user's columns.
    theirs: str
    # A table of those that count, with the `events` of each type, surface, arm and set of values.
    totals: str


class EventProperties:
    """Nothing is read until it is asked for, and then once for all the `tallies`."""

    def __init__(self, cohort: Cohort, tallies: Iterable[Tally]) -> None:
        self._cohort = cohort
        self._session = cohort.session
        self._subjects: dict[str, set[str | None]] = {}
        # Those that are compared as numbers, which an action never takes. Any other is text, as "5.10" may be.
        self._numeric: set[str] = set()
        for tally in tallies:
            self._numeric |= {each.name for each in tally.clauses if (each.min, each.max) != (None, None)}
            for name in tally.properties:
                self._subjects.setdefault(name, set()).update(tally.described_by)
        self._places = {name: place for place, name in enumerate(self._subjects)}
        self._users_values: dict[str, str | None] = {}
        self._is_in_total = False

    def in_total(self) -> Self:
        """The same for questions on all events together, whose `rows` and `values` are then far fewer.

        Its rows do not say whose an event is, or when it came.
        """
        if any(self._attribute(name) or self.filled_types(name) for name in self._places):
            return self
        joined = copy(self)
        joined._is_in_total = True
        return joined

    def rows(self, kind: str, cohort: Cohort, *, history: bool = False) -> str:
        """SQL for the "showings" or the "others" that count, with the columns that `text` and `number` name."""
        source = self._shown if kind == "showings" else self._acted
        if self._is_in_total:
            cells = "".join(f", value_{n} AS text_{n}" for n in self._places.values())
            return f"(SELECT *, 0 AS number, 0 AS timestamp, 0 AS t0 {cells} FROM {source.totals})"
        joins = ""
        cells = ""
        for name, n in self._places.items():
            choices = [f"value_{n}"]
            if described := self._attribute(name):
                joins += f" LEFT JOIN (SELECT number, value AS attribute_{n} FROM {described}) USING (number)"
                choices.append(f"attribute_{n}")
            if types := self.filled_types(name):
                joins += f" LEFT JOIN (SELECT number, value AS entry_{n} FROM {self.of_users(name)}) USING (number)"
                choices.insert(1, f"CASE WHEN type IN ({texts(types)}) THEN entry_{n} END")
            cells += f", coalesce({', '.join(choices)}) AS text_{n}"
        return f"(SELECT *{cells} FROM {cohort.counting(source.theirs, history=history)} {joins})"

    def lists(self, lists: str, cohort: Cohort, *, history: bool = False) -> str:
        """The same for a table of lists. Each has what the impressions that opened it share.

        An empty list has the values of the event that stands for it.
        """
        opening = key_of("number", "timestamp", "surface")
        is_empty = key_of("number", "timestamp")
        shared = ", ".join(f"{shared_by_all(f'text_{n}')} AS text_{n}" for n in self._places.values())
        shown = f"SELECT {opening} AS opening, {shared} FROM {self.rows('showings', cohort, history=True)} GROUP BY 1"
        if cohort.log.empty_lists:
            logged = ", ".join(f"min(text_{n})" for n in self._places.values())
            cells = ", ".join(f"text_{n}" for n in self._places.values())
            events = " UNION ALL ".join(
                f"SELECT number, timestamp, {cells} FROM {self.rows(kind, cohort, history=True)} WHERE {ENROLS}"
                for kind in ("showings", "others")
            )
            shown += f" UNION ALL SELECT {is_empty}, {logged} FROM ({events}) GROUP BY 1"
        own = f"""
            SELECT *, CASE WHEN empty_lists = 1 THEN {is_empty} ELSE {opening} END AS opening
            FROM {cohort.of_users(lists, history=history)}
        """
        if "surface" in self._places:
            cell = self.text("surface")
            return f"(SELECT * EXCLUDE ({cell}), surface AS {cell} FROM ({own}) LEFT JOIN ({shown}) USING (opening))"
        return f"(SELECT * FROM ({own}) LEFT JOIN ({shown}) USING (opening))"

    def text(self, name: str) -> str:
        return f"text_{self._places[name]}"

    def number(self, name: str) -> str:
        """Only an event's own number is ever summed."""
        return number_in(f"own_{self._places[name]}")

    def condition(self, clauses: Iterable[Clause], event: str | None) -> str:
        """A clause says nothing about a type that never has its property: long clicks are over all impressions."""
        tests = (holds(each, self.text(each.name)) for each in clauses if not self.lacks(each.name, event))
        return " AND ".join(tests) or "true"

    def presence(
        self, name: str, event: str | None, scope: Scope | None = None, arm: int | None = None
    ) -> PropertyPresence:
        """With no `event`, among all but exposures."""
        found = (
            each
            for (kind, surface, own_arm), each in self._presence[name].items()
            if (kind == event if event else kind != "exposure")
            and arm in (None, own_arm)
            and (not scope or scope.has(surface))
        )
        return sum(found, PropertyPresence())

    def lacks(self, name: str, event: str | None) -> bool:
        """Whether there are such events, and none of them can get a value."""
        seen = self.presence(name, event)
        return bool(seen.events) and not (seen.having or self._attribute(name) or self.of_users(name))

    def has_attribute(self, name: str) -> bool:
        return self._attribute(name) is not None

    def is_known(self, name: str) -> bool:
        is_logged = any(each.having for each in self._presence[name].values())
        return is_logged or name in (*COLUMNS, *_OF_USERS, *self._cohort.log.attribute_names, *self._of_items)

    def filled_types(self, name: str) -> list[str]:
        """Those whose events take their user's value."""
        is_needed = any(
            (seen := self.presence(name, event)).events and not seen.having for event in self._subjects[name]
        )
        if not (is_needed and self.of_users(name)):
            return []
        return sorted({kind for kind, _, _ in self._presence[name] if not self.presence(name, kind).having})

    def differs_within_users(self, name: str) -> bool:
        n = self._places[name]
        counted = (self._cohort.counting(each.theirs) for each in (self._shown, self._acted))
        values = " UNION ALL ".join(f"SELECT number, value_{n} AS value FROM {rows}" for rows in counted)
        query = f"SELECT 1 FROM ({values}) GROUP BY number HAVING min(value) <> max(value) LIMIT 1"
        return bool(self._session.sql(query).fetchall())

    def names(self) -> list[str]:
        """Enough of them to suggest one."""
        log = self._cohort.log
        start = self._cohort.window.start
        sampled = (
            names_in(self._session, self._cohort.of_users(log.events(p, start))) for p in ("impressions", "others")
        )
        return sorted({*COLUMNS, *_OF_USERS, *log.attribute_names, *self._item_columns}.union(*sampled))

    def values(self, name: str) -> str:
        """SQL for every `value` that an event or a user has."""
        n = self._places[name]
        sources = (self._shown, self._acted)
        counted = (each.totals if self._is_in_total else self._cohort.counting(each.theirs) for each in sources)
        rows = [f"SELECT value_{n} AS value FROM {each}" for each in counted]
        of_users = self.of_users(name) if name in _OF_USERS else self._attribute(name)
        return f"({' UNION ALL '.join([*rows, *([f'SELECT value FROM {of_users}'] if of_users else [])])})"

    def of_users(self, name: str) -> str | None:
        """As UserProperties.values, for a property that says who the user is. None for any other."""
        if name not in self._users_values:
            self._users_values[name] = self._of_users(name)
        return self._users_values[name]

    def _of_users(self, name: str) -> str | None:
        """Where exposures come from a server and have none, a user's first impression stands in."""
        if name in (*COLUMNS, *self._of_items) or (name in self._numeric and self.differs_within_users(name)):
            return None
        if not self.presence(name, "impression").own:
            values = self._cohort.properties.values(name)
            users = self._cohort.enrolment.entries.total()
            # With no experiment, a few users' first event is a click. That makes no button a property of users.
            is_of_actions = self.presence(name, None).own and not self.presence(name, "exposure").own
            return (
                None
                if values and is_of_actions and 2 * one_row(self._session, f"SELECT count(*) FROM {values}")[0] < users
                else values
            )
        n = self._places[name]
        query = f"""
            SELECT number, min(own_{n}) AS value, min(own_{n}) <> max(own_{n}) AS differs FROM (
                SELECT * FROM {self._cohort.counting(self._shown.theirs)} WHERE own_{n} IS NOT NULL
                QUALIFY timestamp = min(timestamp) OVER (PARTITION BY number)
            ) GROUP BY 1
        """
        first = table(self._session, "first_shown", query)
        if one_row(self._session, f"SELECT avg(CAST(differs AS INT)) FROM {first}")[0] > _MOST_MIXED:
            return None
        return self._cohort.properties.values(name) or f"(SELECT number, value FROM {first})"

    def _attribute(self, name: str) -> str | None:
        return None if name in COLUMNS else self._cohort.properties.attribute(name)

    @cached_property
    def _shown(self) -> _DescribedRows:
        """Impressions that are alike, with their number as `events`."""
        log = self._cohort.log
        values = "".join(f", own_{n} AS value_{n}" for n in self._places.values())
        further = f"'impression' AS type {values}"
        if not self._needs_single_impressions():
            lookup = self._lookup
            lists = lookup.joined(f"(SELECT *, 'impression' AS type FROM {log.showings})", "properties")
            columns = f"timestamp, surface, query_id, page {self._owns(lookup)}, events, value"
            return self._described(lists, columns, further, is_cheap=bool(lookup.table))
        shared = f"{_COHORT_COLUMNS}, timestamp, surface, query_id"
        page = page_of() if self._has_actions_on_lists else "CAST(0 AS BIGINT)"
        owns = self._owns(PropertyLookup(None, self._places))
        places = ", ".join(str(n + 1) for n in range(shared.count(",") + 2 + len(self._places)))
        query = f"""
            SELECT {shared}, {page} AS page {owns}, CAST(count(*) AS INT) AS events, sum(value) AS value
            FROM {self._theirs(self._with_items(log.events("impressions", log.start)))} GROUP BY {places}
        """
        theirs = f"(SELECT *, {further} FROM {table(self._session, 'described', query)})"
        return _DescribedRows(theirs, self._totals(self._cohort.counting(theirs)))

    def _needs_single_impressions(self) -> bool:
        """The summaries have only what a list's impressions share."""
        names = self._places.keys() - {*_SUMMARISED, "user_id"}
        mixed = f"SELECT 1 FROM {self._cohort.log.showings} WHERE has_properties AND properties IS NULL LIMIT 1"
        return bool(names and (names & {*COLUMNS, *self._of_items} or self._session.sql(mixed).fetchall()))

    @cached_property
    def _acted(self) -> _DescribedRows:
        lookup = self._lookup
        taken = [name for name in self._places if name not in (*COLUMNS, *self._numeric)]
        rows = lookup.joined(self._with_items(self._cohort.log.others), "properties", "shown_properties")
        shown = {name: lookup.value(name, "shown_properties") for name in taken}
        joins = ""
        if taken and self._has_actions_on_lists:
            shared = ", ".join(f"{shared_by_all(f'own_{n}')} AS shared_{n}" for n in map(self._places.get, taken))
            pages = f"(SELECT number, page, {shared} FROM {self._shown.theirs} GROUP BY 1, 2)"
            joins = f"LEFT JOIN {pages} USING (number, page)"
            shown = {
                name: f"CASE WHEN item_id IS NOT NULL THEN {sql} "
                f"WHEN impression IS NOT NULL THEN shared_{self._places[name]} END"
                for name, sql in shown.items()
            }
        takes = "".join(
            f", {shown.get(name, 'CAST(NULL AS VARCHAR)')} AS taken_{n}" for name, n in self._places.items()
        )
        columns = f"timestamp, surface, query_id, type, value, {_TIES} {self._owns(lookup)} {takes}"
        values = "".join(f", coalesce(own_{n}, taken_{n}) AS value_{n}" for n in self._places.values())
        is_cheap = bool(lookup.table) and not joins
        return self._described(rows, columns, f"1 AS events {values}", joins, is_cheap=is_cheap)

    def _described(self, rows: str, columns: str, further: str, joins: str = "", *, is_cheap: bool) -> _DescribedRows:
        """Some `columns` of a summary's `rows`, and `further` ones that follow from those.

        If it `is_cheap` to work them out, each query does so again. That takes less time than to keep them.
        """
        window = self._cohort.window
        query = f"SELECT {_COHORT_COLUMNS}, {columns} FROM {self._theirs(rows)} {joins}"
        theirs = f"(SELECT *, {further} FROM {(view if is_cheap else table)(self._session, 'described', query)})"
        if is_cheap and window.has_everyone:
            # It need not be asked whose an event is.
            anyones = f"(SELECT 0 AS arm, {columns} FROM {within(rows, window.start, window.end)})"
            return _DescribedRows(theirs, self._totals(f"(SELECT *, {further} FROM {anyones})"))
        return _DescribedRows(theirs, self._totals(self._cohort.counting(theirs)))

    def _totals(self, rows: str) -> str:
        alike = "type, surface, arm" + "".join(f", own_{n}, value_{n}" for n in self._places.values())
        return table(self._session, "totals", f"SELECT {alike}, sum(events) AS events FROM {rows} GROUP BY {alike}")

    @cached_property
    def _lookup(self) -> PropertyLookup:
        return look_up(self._cohort.log, self._places)

    @cached_property
    def _item_columns(self) -> dict[str, pa.ChunkedArray]:
        """By their names as properties."""
        read = self._cohort.log.read_items
        items = read() if read else pa.table({})
        known = (name for name in items.column_names if items[name].null_count < len(items))
        return {f"{OF_ITEM}{name}": items[name] for name in known}

    @cached_property
    def _of_items(self) -> list[str]:
        """The properties in use that are columns of items."""
        return [name for name in self._places if name.startswith(OF_ITEM) and name in self._item_columns]

    def _with_items(self, rows: str) -> str:
        if not self._of_items:
            return rows
        columns = {f"of_item_{self._places[name]}": self._item_columns[name] for name in self._of_items}
        items = sent(self._session, "items", pa.table({"item_id": self._item_columns[f"{OF_ITEM}item_id"], **columns}))
        return f"(SELECT * FROM {rows} LEFT JOIN {items} USING (item_id))"

    def _owns(self, lookup: PropertyLookup) -> str:
        return "".join(f", {self._own(name, lookup)} AS own_{n}" for name, n in self._places.items())

    def _own(self, name: str, lookup: PropertyLookup) -> str:
        """What the event itself says of its item comes first."""
        if name == "user_id":
            return _NO_TEXT
        if name in self._of_items:
            return f"coalesce({lookup.value(name)}, CAST(of_item_{self._places[name]} AS VARCHAR))"
        return f"CAST({name} AS VARCHAR)" if name in COLUMNS else lookup.value(name)

    def _theirs(self, rows: str) -> str:
        return self._cohort.of_users(rows, history=True, any_day=True)

    @cached_property
    def _has_actions_on_lists(self) -> bool:
        query = f"SELECT 1 FROM {self._cohort.log.others} WHERE item_id IS NULL AND impression IS NOT NULL LIMIT 1"
        return bool(self._session.sql(query).fetchall())

    @cached_property
    def _presence(self) -> dict[str, dict[_Kind, PropertyPresence]]:
        shown = self._count(self._shown.totals)
        acted = self._count(self._acted.totals)
        return {name: shown[name] | acted[name] for name in self._places}

    def _count(self, totals: str) -> dict[str, dict[_Kind, PropertyPresence]]:
        sums = []
        for n in self._places.values():
            number = number_in(f"own_{n}")
            sums += [
                f"sum(CASE WHEN {each} IS NULL THEN 0 ELSE events END)" for each in (f"own_{n}", number, f"value_{n}")
            ]
            sums.append(f"min(CASE WHEN {number} IS NULL THEN own_{n} END)")
        query = f"SELECT type, surface, arm, sum(events), {', '.join(sums)} FROM {totals} GROUP BY 1, 2, 3"
        found = self._session.sql(query).fetchall()
        return {
            name: {row[:3]: PropertyPresence(row[3], *row[4 * n + 4 : 4 * n + 8]) for row in found}
            for name, n in self._places.items()
        }
