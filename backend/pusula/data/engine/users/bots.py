"""Users who are too active, or too regular, to be people. One rule finds them for every result."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pusula import phrasing
from pusula.data.engine.days.log import Log
from pusula.data.engine.user_sums import Amounts, UserTable, sum_by_user
from pusula.data.engine.window import LeftOutBots, Window
from pusula.data.sources.source import within
from pusula.data.sources.sql import Session, drop, one_row, table
from pusula.times import DAY

FEWEST_USERS = 100
_MOST_NAMED = 200
# In multiples of the events of a user at the 95th percentile.
_VERY_ACTIVE = 4
_BEYOND_ANYONE = 25
_FEWEST_EVENTS = 200
# It takes more to call a user a bot than to confirm it from their past.
_CLICKS_EXPECTED = 20
_CLICKS_EXPECTED_TO_CONFIRM = 5
_TOTALS = ("events", "shown", "clicks")
# What a summary's row adds to them.
_OF_SHOWINGS = {"events": "events", "shown": "events"}
_OF_OTHERS = {"events": "1", "clicks": "CAST(type = 'click' AS INT)"}
# SQL for the totals before exposure of a user who has none. `long_before` counts the rows from a day or more before.
NO_PAST = ", ".join(f"0 AS {name}" for name in (*(f"earlier_{each}" for each in _TOTALS), "long_before"))


@dataclass(frozen=True)
class Bots:
    """The likely bots that a result leaves out."""

    # Of user_key and events. None if there is none.
    table: str | None = None
    # By arm: all of them, and those of whom nothing before exposure says that they are bots.
    users: Counter[int] = field(default_factory=Counter)
    unsettled: Counter[int] = field(default_factory=Counter)
    share_of_events: float = 0
    # Users who look like bots now, and count because they behaved like people before exposure.
    people: int = 0
    were_sought: bool = False

    @property
    def notes(self) -> list[str]:
        if not self.users:
            return []
        bots = phrasing.count(self.users.total(), "likely bot")
        return [f"It leaves out {bots}, with {phrasing.percent(self.share_of_events)} of the events."]


@dataclass(frozen=True)
class _Period:
    """SQL for a user's totals in one period, and what is usual in it."""

    events: str
    shown: str
    clicks: str
    # The events of a user at the 95th percentile.
    high: int
    click_rate: float

    @property
    def is_bot(self) -> str:
        return f"({self.events} > {_least_events(self.high)} AND {self.is_odd(_CLICKS_EXPECTED)})"

    def is_odd(self, clicks_expected: int) -> str:
        """Far beyond everyone else, or clicking next to nothing, or clicking nearly everything."""
        expected = f"{self.shown} * {self.click_rate!r}::DOUBLE"
        never = f"{expected} >= {clicks_expected} AND {self.clicks} * 20 <= {expected}"
        always = (
            f"{self.shown} > 0 AND {self.clicks} >= greatest({clicks_expected}, 0.8 * {self.shown}, 5 * {expected})"
        )
        return f"({self.events} > {_BEYOND_ANYONE * self.high} OR ({never}) OR ({always}))"


def totals_around_exposure(session: Session, users: str, showings: str, others: str, window: Window) -> str:
    """SQL for what `find_bots` takes. The rows are those that count or are history, beside their users' columns."""

    def amounts(rows: str, adds: Mapping[str, str]) -> Amounts:
        periods = {"": window.during, "earlier_": f"NOT {window.during}"}
        cells = {
            prefix + name: f"CAST({period} AS INT) * {sql}"
            for prefix, period in periods.items()
            for name, sql in adds.items()
        }
        return Amounts(rows, {**cells, "long_before": f"timestamp <= t0 - {DAY}"})

    parts = [amounts(showings, _OF_SHOWINGS), amounts(others, _OF_OTHERS)]
    kinds = {name: "INT" for part in parts for name in part.adds}
    sums = sum_by_user(session, UserTable(f"(SELECT number, user_key, arm FROM {users})"), parts, kinds)
    return f"SELECT * FROM {sums} WHERE events > 0 OR earlier_events > 0"


def totals_in_period(log: Log, start: int, end: int) -> str:
    """The same outside an experiment, where nobody has a past; and the time of each user's first event, `t0`."""
    rows = " UNION ALL ".join(
        f"SELECT user_key, timestamp, {', '.join(f'{adds.get(name, 0)} AS {name}' for name in _TOTALS)} "
        f"FROM {within(each, start, end)}"
        for each, adds in ((log.showings, _OF_SHOWINGS), (log.others, _OF_OTHERS))
    )
    # DuckDB would sum integers in 128 bits, which takes twice the time and the memory.
    sums = ", ".join(f"CAST(sum(CAST({name} AS DOUBLE)) AS BIGINT) AS {name}" for name in _TOTALS)
    return f"SELECT user_key, 0 AS arm, min(timestamp) AS t0, {sums}, {NO_PAST} FROM ({rows}) GROUP BY user_key"


def find_bots(session: Session, totals: str, which: LeftOutBots = "all") -> Bots:
    """A variant's bug can make people look like bots, but it cannot reach back. So a user's past decides first."""
    if which == "none":
        return Bots()
    users = table(session, "user_totals", totals)
    found = _among(session, users, which)
    drop(session, users)
    return found


def without_bots(log: Log, start: int, end: int, which: LeftOutBots = "all") -> tuple[Log, Bots]:
    """Outside an experiment: the log of those who behaved like people in a period."""
    bots = find_bots(log.session, totals_in_period(log, start, end), which)
    return log.without(bots.table) if bots.table else log, bots


def bot_ids(log: Log, bots: Bots) -> list[str]:
    """The most active first. `log` must still have them."""
    if bots.table is None:
        return []
    parts = (f"SELECT user_key, user_id FROM {log.events(part, log.start)}" for part in ("impressions", "others"))
    query = f"""
        SELECT user_id, max(events) FROM ({" UNION ALL ".join(parts)}) JOIN {bots.table} USING (user_key)
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_MOST_NAMED}
    """
    return [user_id for user_id, _ in log.session.sql(query).fetchall()]


def _among(session: Session, users: str, which: LeftOutBots) -> Bots:
    everyone, events, most = one_row(
        session, f"SELECT count(*), sum(events), max(greatest(events, earlier_events)) FROM {users}"
    )
    if everyone < FEWEST_USERS or most <= _FEWEST_EVENTS:
        return Bots(were_sought=everyone >= FEWEST_USERS)
    if (now := _period(session, users, "")) is None:
        return Bots()
    before = _period(session, users, "earlier_") or replace(
        now, events="earlier_events", shown="earlier_shown", clicks="earlier_clicks"
    )
    query = f"""
        SELECT user_key, arm, events,
               CASE WHEN {before.is_odd(_CLICKS_EXPECTED_TO_CONFIRM)} THEN 'bot'
                    WHEN earlier_clicks > 0 OR long_before > 0 THEN 'person' ELSE 'unsettled' END AS past
        FROM {users} WHERE {now.is_bot} OR {before.is_bot}
    """
    suspects = table(session, "suspects", query)
    is_left_out = "past = 'bot'" if which == "settled" else "past <> 'person'"
    rows = session.sql(f"SELECT arm, past, {is_left_out}, count(*), sum(events) FROM {suspects} GROUP BY 1, 2, 3")
    left_out = Counter[int]()
    unsettled = Counter[int]()
    people = their_events = 0
    for arm, past, is_out, count, own_events in rows.fetchall():
        if is_out:
            left_out[arm] += count
            their_events += own_events
        if past == "unsettled":
            unsettled[arm] += count
        if past == "person":
            people += count
    return Bots(
        table=f"(SELECT user_key, events FROM {suspects} WHERE {is_left_out})" if left_out else None,
        users=left_out,
        unsettled=unsettled,
        share_of_events=float(their_events / events),
        people=people,
        were_sought=True,
    )


def _period(session: Session, users: str, prefix: str) -> _Period | None:
    """None if too few users have events in it to say what is usual."""
    events, shown, clicks = (prefix + name for name in _TOTALS)
    # Where crawlers are over one user in twenty, the 95th percentile is theirs. That of users who click is not.
    groups = (
        one_row(session, f"SELECT count(*), quantile_disc({events}, 0.95) FROM {users} WHERE {column} > 0")
        for column in (events, clicks)
    )
    if not (highs := [int(high) for count, high in groups if count >= FEWEST_USERS]):
        return None
    ordinary = f"{users} WHERE {events} <= {_least_events(min(highs))}"
    (rate,) = one_row(session, f"SELECT sum({clicks}) / nullif(sum({shown}), 0) FROM {ordinary}")
    return _Period(events, shown, clicks, min(highs), float(rate or 0))


def _least_events(high: int) -> int:
    return max(_VERY_ACTIVE * high, _FEWEST_EVENTS)
