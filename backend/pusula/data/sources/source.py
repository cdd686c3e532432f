"""What the engine knows of where events come from, and the rules that every source's rows are held to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Literal, Protocol

import pyarrow as pa

from pusula.data.readers.values import NO_ID
from pusula.data.sources.sql import Session, day_of, digest_of, texts, user_key
from pusula.times import DAY, SECOND

# Nine events in ten are impressions. Kept apart, they need not be read by a query about clicks.
# Events with no known user are "unowned", and are in neither of the PARTS that results are made from.
Part = Literal["impressions", "others", "unowned"]
PARTS: tuple[Part, ...] = ("impressions", "others")
EVERY_PART: tuple[Part, ...] = (*PARTS, "unowned")

# Clocks differ, so an action may be stamped this long before its impression.
CLOCK_SKEW = 60 * SECOND
EARLIEST, LATEST = -(2**62), 2**62
_NO_ITEM = tuple(word for word in NO_ID if word != "NA")
# The words that each of these columns reads as missing. NA may be an item or a search.
NO_VALUE_IN = {"request_id": NO_ID, "surface": NO_ID, "item_id": _NO_ITEM, "query_id": _NO_ITEM}

# What tells apart events that have no id. Its order is part of the stored format; see pusula.actions.imports.identity.
EVENT_CONTENT = (
    "timestamp", "user_id", "type", "item_id", "position", "request_id", "query_id", "surface",
    "experiment", "variant", "model", "value",
)  # fmt: skip
EVENT_COLUMNS = pa.schema(
    [
        *((name, pa.int64()) for name in ("import_id", "timestamp")),
        *((name, pa.string()) for name in ("user_id", "type", "item_id")),
        ("position", pa.int32()),
        *((name, pa.string()) for name in ("request_id", "query_id", "surface", "experiment", "variant", "model")),
        ("value", pa.float64()),
        # The team's own columns, as a JSON object of text.
        ("properties", pa.string()),
        # Whether it is stamped at midnight in the zone that it was logged in, as a date with no time is.
        ("at_midnight", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class Day:
    """One part of a UTC day's events. The digests are sums, so they do not depend on how files divide the day."""

    events: int
    digest: int
    # Of the events within CLOCK_SKEW of midnight, which the day before may need.
    opening_digest: int
    earliest: int
    latest: int

    def __add__(self, other: "Day") -> "Day":
        return Day(
            self.events + other.events,
            self.digest + other.digest,
            self.opening_digest + other.opening_digest,
            min(self.earliest, other.earliest),
            max(self.latest, other.latest),
        )


class Source(Protocol):
    """Events at one moment, with `user_key` and EVENT_COLUMNS, under the ids that they were logged with."""

    def days(self, part: Part) -> Mapping[int, Day]:
        """By days since 1970."""

    def events(self, part: Part, start: int, end: int) -> str:
        """SQL for the events from `start` until just before `end`."""


def cleaned(rows: str) -> str:
    """A source's query for `rows`, which have EVENT_COLUMNS. Exports write a missing id as a word, such as NULL."""
    columns = (
        f"{present(name, NO_VALUE_IN[name])} AS {name}" if name in NO_VALUE_IN else name for name in EVENT_COLUMNS.names
    )
    return f"SELECT {user_key('user_id')} AS user_key, {', '.join(columns)} FROM {rows}"


def present(column: str, words: Iterable[str] = NO_ID) -> str:
    return f"CASE WHEN {column} NOT IN ({texts(words)}) THEN {column} END"


def within(rows: str, start: int, end: int) -> str:
    return f"(SELECT * FROM {rows} WHERE timestamp >= {start} AND timestamp < {end})"


def measure_days(session: Session, events: str) -> dict[int, Day]:
    day, columns = day_of("timestamp"), EVENT_COLUMNS.names
    opens = f"timestamp - {day} * {DAY} < {CLOCK_SKEW}"
    rows = session.sql(f"""
        SELECT {day}, count(*), {digest_of(*columns)}, {digest_of(*columns, where=opens)},
               min(timestamp), max(timestamp)
        FROM {events} GROUP BY 1
    """).fetchall()
    return {number: Day(*facts) for number, *facts in rows}


def added(parts: Iterable[Mapping[int, Day]]) -> dict[int, Day]:
    found: dict[int, list[Day]] = {}
    for days in parts:
        for number, day in days.items():
            found.setdefault(number, []).append(day)
    return {number: reduce(Day.__add__, found[number]) for number in sorted(found)}


def days_within(days: Mapping[int, Day], start: int, end: int) -> dict[int, Day]:
    """Those that may have an event in the period."""
    return {number: day for number, day in days.items() if day.latest >= start and day.earliest < end}
