"""Before an experiment: its size from the stored traffic, and an A/A check on the team's own users."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from pusula import phrasing
from pusula.agreement.sides import FEWEST_NONZERO
from pusula.analysis.outlook import FURTHEST_DAYS, entry_rate
from pusula.engine import timeline, traffic
from pusula.engine.clicks import attribute_clicks
from pusula.engine.cohort import Enrolment, Window, enrol
from pusula.engine.tallies import Tallied, tally_users
from pusula.errors import InputError
from pusula.experiments.metrics import OnlineMetric, find_metric
from pusula.experiments.spec import ExperimentSpec
from pusula.stats.difference import Interval
from pusula.stats.moments import Moments
from pusula.stats.power import Sensitivity
from pusula.stats.procedure import Procedure
from pusula.stats.resplit import false_positives, wilson
from pusula.stats.two_sample import residual_variance
from pusula.store import experiments, properties
from pusula.times import DAY, SECOND, from_micros, to_micros
from pusula.workspace import Workspace

_EVERYONE = "everyone"
_BUCKETS = 2000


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
class Size:
    days: int
    users: int
    detectable_lift: float


@dataclass(frozen=True, kw_only=True)
class Plan(Basis):
    lift: float
    power: float
    users_needed: int | None
    days_needed: int | None
    # True when the answer lies beyond the stored traffic.
    extrapolated: bool
    sizes: list[Size]


@dataclass(frozen=True, kw_only=True)
class AACheck(Basis):
    splits: int
    alpha: float
    false_positive_rate: float
    interval: Interval
    passed: bool


@dataclass(frozen=True)
class _Replay:
    window: Window
    metric: OnlineMetric
    enrolment: Enrolment
    tallied: Tallied
    everyone: Moments
    simulated: bool

    def basis(self, name: str, summary: str) -> Basis:
        start, end = from_micros(self.window.start), from_micros(self.window.end)
        value, users = self.everyone.ratio() or 0.0, self.everyone.users
        return Basis(
            metric=name,
            value=value,
            users=users,
            start=start,
            end=end,
            simulated=self.simulated,
            summary=summary,
        )


def plan(workspace: Workspace, spec: ExperimentSpec, lift: float, power: float, days: int, now: datetime) -> Plan:
    """Replay the last `days` of traffic as if the experiment had started then.

    Users return, so their number does not grow in step with the days, and each one's variance changes
    as they are watched for longer. Within the replay both are measured; beyond it, the last week's new
    users and the last variance are carried forward.
    """
    if not 0 < lift < 100 or not 0.5 <= power < 1:
        raise InputError("The lift must be above 0 (0.02 or 2%), and the power at least 0.5 and below 1.")
    control, *treatments = spec.shares.values()
    smallest = min((share for share in treatments if share), default=0)
    if not control or not smallest:
        raise InputError("The control and one other variant need a weight above 0.")
    procedure = Procedure(spec.alpha, spec.sequential_users if spec.test == "sequential" else None)
    name, pair = spec.online.metric, control + smallest

    def sensitivity(users: Moments) -> Sensitivity | None:
        """In units of lift, for the users of the control and the smallest treatment."""
        value = users.ratio()
        variance = residual_variance(users, cuped=spec.cuped) if value and users.users > 2 else 0
        unit = variance / value**2 * (pair / control + pair / smallest) if value else 0
        return Sensitivity(unit, procedure, len(treatments), power) if unit else None

    with _replay(workspace, spec, days, now) as replay:
        window, tallied = replay.window, replay.tallied
        daily = timeline.by_day(tallied.population, window, replay.metric, tallied.columns[name], window.end - 1)
    entered = replay.enrolment.by_day()
    sizes, last = [], None
    for day, arms in daily.items():
        if found := sensitivity(arms[_EVERYONE][0]):
            last, users = found, sum(count for entry, count in entered.items() if entry <= day)
            sizes.append(Size(day - window.start // DAY + 1, users, found.detectable(arms[_EVERYONE][0].users * pair)))
    if last is None:
        raise InputError(f"{name} does not vary in the stored traffic, so no size can be worked out from it.")

    rate = entry_rate(entered, window.start, window.end)
    enough = next((size for size in sizes if size.detectable_lift <= lift), None)
    users_needed, days_needed = (enough.users, enough.days) if enough else (None, None)
    if enough is None and (needed := last.needed(lift)):
        users_needed = math.ceil(needed / pair)
        more_days = (users_needed - replay.everyone.users) / rate if rate else math.inf
        days_needed = sizes[-1].days + math.ceil(more_days) if more_days <= FURTHEST_DAYS else None
    summary = f"A lift of {phrasing.percent(lift)} in {name} "
    if users_needed is None:
        summary += "is too small to detect."
    else:
        summary += f"needs about {phrasing.roughly(users_needed):,} users"
        if days_needed:
            summary += f": about {phrasing.count(days_needed, 'day')} of all your traffic."
        else:
            summary += f", and the last week of the stored traffic brought {7 * (rate or 0):,.0f} new ones."
    return Plan(
        **vars(replay.basis(name, summary)),
        lift=lift,
        power=power,
        users_needed=users_needed,
        days_needed=days_needed,
        extrapolated=enough is None,
        sizes=sizes,
    )


def check_aa(workspace: Workspace, spec: ExperimentSpec, splits: int, days: int, seed: int, now: datetime) -> AACheck:
    """Split the same users at random again and again. Any difference that the test then finds is false."""
    name = spec.online.metric
    with _replay(workspace, spec, days, now) as replay:
        buckets = replay.tallied.population.arms_by(replay.tallied.columns[name], f"user_key % {_BUCKETS}")
    if replay.everyone.nonzero < 2 * FEWEST_NONZERO:
        raise InputError(
            f"Only {phrasing.count(replay.everyone.nonzero, 'user')} had a non-zero {name}: too few to test."
        )
    groups = [arms[_EVERYONE][0] for arms in buckets.values()]
    control, treatment = list(spec.shares.values())[:2]
    share = treatment / (control + treatment) if control and treatment else 0.5
    found, tested = false_positives(
        groups, share, Procedure(spec.alpha), splits, np.random.default_rng(seed), cuped=spec.cuped
    )
    if not tested:
        raise InputError(f"{name} does not vary in the stored traffic, so it cannot be tested.")
    # Three standard errors, so that a sound test is very seldom said to fail.
    passed = wilson(found, tested, z=3)[0] <= spec.alpha
    summary = (
        f"{found:,} of {tested:,} random splits ({phrasing.percent(found / tested)}) showed a difference in {name}, "
        f"where {phrasing.percent(spec.alpha)} is expected of a single look. "
        + (
            "The test can be trusted on these users."
            if passed
            else "That is too many: cap the metric, or split evenly."
        )
    )
    return AACheck(
        **vars(replay.basis(name, summary)),
        splits=tested,
        alpha=spec.alpha,
        false_positive_rate=found / tested,
        interval=wilson(found, tested),
        passed=passed,
    )


@contextmanager
def _replay(workspace: Workspace, spec: ExperimentSpec, days: int, now: datetime) -> Iterator[_Replay]:
    name = spec.online.metric
    with workspace.session() as session:
        with workspace.copy.snapshot(session) as connection:
            metric = find_metric(name, experiments.shared_metrics(connection) | spec.metrics)
            simulated = properties.is_simulated(connection)
        period = traffic.period(session, to_micros(now))
        if period is None:
            raise InputError("No exposures or impressions are stored. Load some with: pusula import events FILE")
        start = max(period[0] // DAY, period[1] // DAY - days + 1) * DAY
        window = Window(
            None,
            [_EVERYONE],
            start,
            min((period[1] // DAY + 1) * DAY, to_micros(now)),
            spec.allowance_seconds * SECOND,
        )
        enrolment = enrol(session, window)
        if metric.is_of_lists:
            attribute_clicks(session, window, [metric])
        tallied = tally_users(session, window, {name: metric})
        everyone = tallied.population.arms(tallied.columns[name])[_EVERYONE][0]
        yield _Replay(window, metric, enrolment, tallied, everyone, simulated)
