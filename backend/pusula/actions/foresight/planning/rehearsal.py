"""The latest traffic, tallied as if an experiment with one variant had run on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from pusula import phrasing
from pusula.actions.analysis.inputs.inputs import window_of
from pusula.actions.analysis.sides.counted import place_of
from pusula.data.engine.breakdowns.timeline import Timeline, timeline_facts
from pusula.data.engine.days.log import Log, open_log
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio, tally_users
from pusula.data.engine.users.census import Census, counted_cohort
from pusula.data.engine.users.cohort import enrol
from pusula.data.engine.users.scope import Scope, experiment_scope, surfaces_naming
from pusula.data.engine.whole_log import traffic
from pusula.data.engine.window import Window
from pusula.data.sources.snapshot import Snapshot
from pusula.errors import InputError, suggestion
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ALLOWANCE_SECONDS, ExperimentSpec
from pusula.methods.stats.moments import Moments
from pusula.times import DAY, SECOND, to_micros

NO_TRAFFIC = "No exposures or impressions are stored. Import some events first."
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
    # The experiment's surfaces, None for all; and what the metric counted, in words.
    surfaces: list[str] | None
    counted: str


@dataclass(frozen=True)
class Stage:
    """The latest days, opened for a rehearsal."""

    log: Log
    window: Window
    spec: ExperimentSpec | None


@dataclass(frozen=True)
class Rehearsal:
    metrics: Mapping[str, OnlineMetric]
    tallied: EventMetricTable
    census: Census
    # The surfaces that impressions name, the largest first.
    logged: list[str]

    @property
    def window(self) -> Window:
        return self.tallied.cohort.window

    @property
    def surfaces(self) -> list[str] | None:
        return None if self.tallied.scope.surfaces is None else list(self.tallied.scope.surfaces)

    def counted(self, name: str) -> str:
        surfaces = self.tallied.scope.surfaces
        entering = f"an item on {phrasing.some(surfaces)}" if surfaces else "an item"
        place = place_of(self.metrics[name], self.tallied.scope, self.logged)
        return f"{name} counts {place}. Everyone who is shown {entering} is taken to enter."

    def everyone(self, name: str) -> Moments:
        return self.tallied.population.arms({name: self.tallied.columns[name]})[name][_EVERYONE][0]

    def by_day(self) -> dict[str, dict[int, Moments]]:
        """For each metric, everyone as they stood at the end of each day, counted from 1."""
        window, tallied = self.window, self.tallied
        ratios = (FactRatio.of(metric, tallied.scope) for metric in self.metrics.values())
        daily = tallied.gatherer.by_user_and_day(fact for ratio in ratios for fact in timeline_facts(ratio))
        return {
            name: {
                day - window.start // DAY + 1: arms[_EVERYONE][0]
                for day, arms in Timeline(tallied, daily, metric, tallied.columns[name])
                .by_day((window.end - 1) // DAY)
                .items()
            }
            for name, metric in self.metrics.items()
        }

    def in_buckets(self, name: str, buckets: int) -> list[Moments]:
        groups = self.tallied.population.arms_by(self.tallied.columns[name], f"user_key % {buckets}")
        return [arms[_EVERYONE][0] for arms in groups.values()]


def set_stage(snapshot: Snapshot, spec: ExperimentSpec | None, days: int, now: datetime) -> Stage | None:
    """None when nobody has been shown anything."""
    period = traffic.latest_days(snapshot, days, to_micros(now))
    if period is None:
        return None
    start, end = period[0] * DAY, min((period[1] + 1) * DAY, to_micros(now))
    window = Window(None, [_EVERYONE], start, end, ALLOWANCE_SECONDS * SECOND)
    if spec:
        window = replace(window_of(spec, start, end), experiment=None, variants=[_EVERYONE])
    return Stage(open_log(snapshot, window.earliest, end, attributes=True), window, spec)


def rehearse(stage: Stage, metrics: Mapping[str, OnlineMetric]) -> Rehearsal:
    """The surfaces are the file's; or else, as in an analysis, those where impressions already name its key."""
    log, window, spec, scope = stage.log, stage.window, stage.spec, Scope()
    for name in (name for name, metric in metrics.items() if not metric.kind.adds_up):
        raise InputError(
            f"{name} is a {metrics[name].type}. Plans and A/A checks take means, ratios and shares of users."
        )
    if spec:
        named = Window(spec.key, spec.names, window.start, window.end, window.allowance)
        scope = experiment_scope(spec.surface, [] if spec.surface else surfaces_naming(enrol(log, named)))
    # Another test's exposure, which names no surface, says nothing of who comes to these.
    cohort = enrol(log, window, scope.condition, Scope(scope.surfaces, unplaced=False).condition)
    surfaces = f"SELECT surface FROM {log.showings} WHERE surface IS NOT NULL AND timestamp >= {window.start}"
    logged = [name for (name,) in log.session.sql(f"{surfaces} GROUP BY 1 ORDER BY sum(events) DESC, 1").fetchall()]
    refuse_unlogged(scope, logged)
    for name in cohort.enrolment.unknown_properties:
        raise InputError(
            f'exclude.users: no user has the property "{name}".{suggestion(name, cohort.properties.names())}'
        )
    cohort, census = counted_cohort(cohort)
    return Rehearsal(metrics, tally_users(cohort, census.last, scope, metrics), census, logged)


def refuse_unlogged(scope: Scope, logged: list[str]) -> None:
    for name in (name for name in scope.surfaces or () if name not in logged):
        has = (
            f"They name {phrasing.some(sorted(logged))}.{suggestion(name, logged)}"
            if logged
            else "They name no surface."
        )
        raise InputError(f'No impression of the latest days is on the surface "{name}". {has}')
