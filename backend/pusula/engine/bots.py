"""Users who are too active, or too regular, to be people."""

from dataclasses import dataclass

from pusula.engine.facts import ACTIVITY, Fact
from pusula.engine.log import Log
from pusula.engine.tallies import TalliedEvents
from pusula.experiments.metrics import Tally
from pusula.sources.sql import one_row, table

SHOWN, CLICKS = BOT_FACTS = Fact(Tally("impression")), Fact(Tally("click"))
FEWEST_USERS = 100
MOST_NAMED = 200

# In multiples of the events of a user at the 95th percentile.
_VERY_ACTIVE, _BEYOND_ANYONE = 4, 25
_FEWEST_EVENTS = 200
_FEWEST_EXPECTED_CLICKS = 20


@dataclass(frozen=True)
class Bots:
    users: int
    share_of_events: float
    # Of the most active first.
    ids: list[str]


def likely_bots(tallied: TalliedEvents) -> Bots:
    events, shown, clicks = (tallied.per_user[fact] for fact in (ACTIVITY, SHOWN, CLICKS))
    cohort = tallied.cohort
    return _among(cohort.log, cohort.window.start, str(tallied.population.table), events, shown, clicks)


def bots_shown(log: Log, start: int, impressions: str) -> Bots:
    """Among the users of some impressions, each of which says whether it was `clicked`."""
    totals = f"SELECT user_key, count(*) AS shown, CAST(sum(clicked) AS BIGINT) AS clicks FROM {impressions} GROUP BY 1"
    users = table(log.session, "viewers", totals)
    if one_row(log.session, f"SELECT count(*) FROM {users}")[0] < FEWEST_USERS:
        return Bots(0, 0, [])
    return _among(log, start, users, "(shown + clicks)", "shown", "clicks")


def _among(log: Log, start: int, users: str, events: str, shown: str, clicks: str) -> Bots:
    """Those far beyond everyone else, and very active ones who click next to nothing or nearly everything."""
    session = log.session
    high, every = one_row(session, f"SELECT quantile_disc({events}, 0.95), sum({events}) FROM {users}")
    least = max(_VERY_ACTIVE * high, _FEWEST_EVENTS)
    usual = one_row(session, f"SELECT sum({clicks}) / nullif(sum({shown}), 0) FROM {users} WHERE {events} <= {least}")[
        0
    ]
    expected = f"{shown} * {float(usual or 0)!r}::DOUBLE"
    is_odd = f"{expected} >= {_FEWEST_EXPECTED_CLICKS} AND {clicks} * 20 <= {expected}"
    is_odd += f" OR ({shown} > 0 AND {clicks} * 5 >= {shown} * 4 AND {clicks} >= 5 * {expected})"
    bots = f"(SELECT * FROM {users} WHERE {events} > {least} AND ({events} > {_BEYOND_ANYONE * high} OR {is_odd}))"
    count, theirs = one_row(session, f"SELECT count(*), sum({events}) FROM {bots}")
    if not count:
        return Bots(0, 0, [])
    parts = (f"SELECT user_key, user_id FROM {log.events(part, start)}" for part in ("impressions", "others"))
    named = f"""
        SELECT user_id, max({events}) AS events FROM ({" UNION ALL ".join(parts)}) JOIN {bots} USING (user_key)
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {MOST_NAMED}
    """
    return Bots(count, theirs / every, [user_id for user_id, _ in session.sql(named).fetchall()])
