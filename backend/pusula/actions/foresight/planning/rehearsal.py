"""The latest traffic, tallied as if an experiment with one variant had run on it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from pusula import phrasing
from pusula.actions.analysis.inputs.inputs import window_of
from pusula.actions.analysis.sides.counted import place_of
from pusula.data.descriptions import item_table
from pusula.data.engine.breakdowns.positions import DEEPEST_POSITION
from pusula.data.engine.breakdowns.timeline import Timeline, timeline_facts
from pusula.data.engine.breakdowns.unit_timeline import timeline_of
from pusula.data.engine.days.log import Log, open_log
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio, tally_users
from pusula.data.engine.users.census import Census
from pusula.data.engine.users.cohort import enrol
from pusula.data.engine.users.members import by_member
from pusula.data.engine.users.scope import Scope, experiment_scope, surfaces_naming
from pusula.data.engine.users.units import enrol_by_unit
from pusula.data.engine.whole_log import traffic
from pusula.data.engine.window import Window
from pusula.data.sources.snapshot import Snapshot
from pusula.data.workspace import Workspace
from pusula.errors import InputError, suggestion
from pusula.methods.definition.metrics import OnlineMetric
from pusula.methods.definition.spec import ALLOWANCE_SECONDS, ExperimentSpec
from pusula.methods.definition.units import USER
from pusula.methods.stats.moments import Moments
from pusula.methods.stats.resplit import Arm, arm_from
from pusula.times import DAY, SECOND, to_micros

NO_TRAFFIC = "No exposures or impressions are stored. Import some events first."
_EVERYONE = "everyone"
# For a log with too few clicks that have a position.
USUAL_CLICK_SHARES = [position**-0.7 for position in range(1, 11)]
_FEWEST_CLICKS = 200


@dataclass(frozen=True, kw_only=True)
class Basis:
    """The stretch of stored traffic that stands in for the experiment."""

    metric: str
    value: float
    # Where the experiment has a unit, every number of users is a number of units.
    users: int
    unit: str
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

    @property
    def unit(self) -> str:
        units = self.tallied.population.units
        return units.name if units else USER

    def click_shares(self) -> list[float]:
        """Of the clicks, at each position from the top."""
        cohort = self.tallied.cohort
        clicked = f"type = 'click' AND position BETWEEN 1 AND {DEEPEST_POSITION} AND {self.tallied.scope.condition}"
        query = f"SELECT position, count(*) FROM {cohort.of_users(cohort.log.others)} WHERE {clicked} GROUP BY 1"
        clicks = dict(cohort.session.sql(query).fetchall())
        if (every := sum(clicks.values())) < _FEWEST_CLICKS:
            return USUAL_CLICK_SHARES
        return [clicks.get(position, 0) / every for position in range(1, max(clicks) + 1)]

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
                for day, arms in timeline_of(Timeline(tallied, daily, metric, tallied.columns[name]))
                .by_day((window.end - 1) // DAY)
                .items()
            }
            for name, metric in self.metrics.items()
        }

    def in_buckets(self, name: str, buckets: int) -> tuple[Arm, int]:
        """How to make an arm from some buckets of users, and their number. A unit is never divided."""
        population = self.tallied.population
        columns = self.tallied.columns[name]
        if found := population.clusters({name: columns}):
            clusters = next(iter(found.values()))[name]
            return lambda chosen: clusters[chosen].moments(), len(clusters.units)
        groups = [arms[_EVERYONE][0] for arms in population.arms_by(columns, f"user_key % {buckets}").values()]
        return arm_from(groups), len(groups)


def set_stage(
    workspace: Workspace, snapshot: Snapshot, spec: ExperimentSpec | None, days: int, now: datetime
) -> Stage | None:
    """None when nobody has been shown anything."""
    period = traffic.latest_days(snapshot, days, to_micros(now))
    if period is None:
        return None
    start, end = period[0] * DAY, min((period[1] + 1) * DAY, to_micros(now))
    window = Window(None, [_EVERYONE], start, end, ALLOWANCE_SECONDS * SECOND)
    if spec:
        window = replace(window_of(spec, start, end), experiment=None, variants=[_EVERYONE])
    log = open_log(snapshot, window.earliest, end, attributes=True, items=partial(item_table, workspace))
    return Stage(by_member(log, spec.unit) if spec else log, window, spec)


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
    enrolling = partial(enrol, shown=scope.condition, exposed=Scope(scope.surfaces, unplaced=False).condition)
    cohort, census = enrol_by_unit(log, window, enrolling, enrolling)
    surfaces = f"SELECT surface FROM {log.showings} WHERE surface IS NOT NULL AND timestamp >= {window.start}"
    logged = [name for (name,) in log.session.sql(f"{surfaces} GROUP BY 1 ORDER BY sum(events) DESC, 1").fetchall()]
    refuse_unlogged(scope, logged)
    for name in cohort.enrolment.unknown_properties:
        raise InputError(
            f'exclude.users: no user has the property "{name}".{suggestion(name, cohort.properties.names())}'
        )
    if spec and spec.has_units and not cohort.enrolment.entries:
        hint = suggestion(spec.unit, enrolling(log, window).properties.names())
        raise InputError(f'The unit is "{spec.unit}", and no user of the latest days has that property.{hint}')
    return Rehearsal(metrics, tally_users(cohort, census.last, scope, metrics), census, logged)


def refuse_unlogged(scope: Scope, logged: list[str]) -> None:
    for name in (name for name in scope.surfaces or () if name not in logged):
        has = (
            f"They name {phrasing.some(sorted(logged))}.{suggestion(name, logged)}"
            if logged
            else "They name no surface."
        )
        raise InputError(f'No impression of the latest days is on the surface "{name}". {has}')
