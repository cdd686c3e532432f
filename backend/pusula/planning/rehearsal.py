"""The latest traffic, tallied as if an experiment with one variant had run on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from pusula.engine import timeline, traffic
from pusula.engine.clicks import attribute_clicks
from pusula.engine.cohort import Enrolment, Window, enrol
from pusula.engine.tallies import Tallied, tally_users
from pusula.experiments.metrics import OnlineMetric
from pusula.sources.sql import Session
from pusula.stats.moments import Moments
from pusula.times import DAY, SECOND, to_micros

NO_TRAFFIC = "No exposures or impressions are stored. Load some with: pusula import events FILE"
_EVERYONE = "everyone"


@dataclass(frozen=True, kw_only=True)
class Basis:
    """The stretch of stored traffic that stands in for the experiment."""

    metric: str
    value: float
    users: int
    start: datetime
    end: datetime
    simulated: bool
    summary: str


@dataclass(frozen=True)
class Replay:
    window: Window
    metrics: Mapping[str, OnlineMetric]
    enrolment: Enrolment
    tallied: Tallied

    def everyone(self, name: str) -> Moments:
        return self.tallied.population.arms(self.tallied.columns[name])[_EVERYONE][0]

    def by_day(self, name: str) -> dict[int, Moments]:
        """Everyone as they stood at the end of each day, counted from 1."""
        window, tallied = self.window, self.tallied
        days = timeline.by_day(
            timeline.Steps(tallied.population, window), self.metrics[name], tallied.columns[name], window.end - 1
        )
        return {day - window.start // DAY + 1: arms[_EVERYONE][0] for day, arms in days.items()}

    def in_buckets(self, name: str, buckets: int) -> list[Moments]:
        groups = self.tallied.population.arms_by(self.tallied.columns[name], f"user_key % {buckets}")
        return [arms[_EVERYONE][0] for arms in groups.values()]


def replay(
    session: Session, metrics: Mapping[str, OnlineMetric], days: int, allowance_seconds: int, now: datetime
) -> Replay | None:
    """None when nobody has been shown anything."""
    period = traffic.period(session, to_micros(now))
    if period is None:
        return None
    first, last = (time // DAY for time in period)
    start, end = max(first, last - days + 1) * DAY, min((last + 1) * DAY, to_micros(now))
    window = Window(None, [_EVERYONE], start, end, allowance_seconds * SECOND)
    enrolment = enrol(session, window)
    if any(metric.is_of_lists for metric in metrics.values()):
        attribute_clicks(session, window, metrics.values())
    return Replay(window, metrics, enrolment, tally_users(session, window, metrics))
