"""The users and days that an experiment needs, from a profile of the traffic."""

import math
from dataclasses import dataclass

from pusula import phrasing
from pusula.analysis.outlook import FURTHEST_DAYS
from pusula.errors import InputError
from pusula.experiments.metrics import find_metric
from pusula.experiments.spec import ExperimentSpec
from pusula.planning.profile import MetricProfile, TrafficProfile
from pusula.planning.rehearsal import NO_TRAFFIC, Basis
from pusula.stats.power import POWER, Sensitivity
from pusula.stats.procedure import Procedure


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


def estimate(profile: TrafficProfile, spec: ExperimentSpec, lift: float, power: float = POWER) -> Plan:
    """As if the experiment had started when the profile does.

    Users return, so their number does not grow in step with the days, and each one's variance changes
    as they are watched for longer. Within the profile both are measured; beyond it, the last week's new
    users and the last variance are carried forward.
    """
    if not 0 < lift < 100 or not 0.5 <= power < 1:
        raise InputError("The lift must be above 0 (0.02 or 2%), and the power at least 0.5 and below 1.")
    control, *treatments = spec.shares.values()
    smallest = min((share for share in treatments if share), default=0)
    if not control or not smallest:
        raise InputError("The control and one other variant need a weight above 0.")
    if profile.period is None:
        raise InputError(NO_TRAFFIC)
    procedure = Procedure(spec.alpha, spec.sequential_users if spec.test == "sequential" else None)
    name, metric, pair = spec.online.metric, _primary(profile, spec), control + smallest

    sizes, last = [], None
    for spread in metric.by_day:
        if variance := spread.variance_with_cuped if spec.cuped else spread.variance:
            # In units of lift, for the users of the control and the smallest treatment.
            last = Sensitivity(variance * (pair / control + pair / smallest), procedure, len(treatments), power)
            sizes.append(Size(spread.days, spread.entered, last.detectable(spread.counted * pair)))
    if last is None:
        raise InputError(f"{name} does not vary in the stored traffic, so no size can be worked out from it.")

    rate = profile.new_users_per_day
    enough = next((size for size in sizes if size.detectable_lift <= lift), None)
    users_needed, days_needed = (enough.users, enough.days) if enough else (None, None)
    if enough is None and (needed := last.needed(lift)):
        users_needed = math.ceil(needed / pair)
        more_days = (users_needed - metric.users) / rate if rate else math.inf
        days_needed = sizes[-1].days + math.ceil(more_days) if more_days <= FURTHEST_DAYS else None
    return Plan(
        metric=name,
        value=metric.value,
        users=metric.users,
        start=profile.period[0],
        end=profile.period[1],
        simulated=profile.simulated,
        summary=f"A lift of {phrasing.percent(lift)} in {name} {_need(users_needed, days_needed, rate)}",
        surfaces=profile.surfaces,
        counted=metric.counted,
        lift=lift,
        power=power,
        users_needed=users_needed,
        days_needed=days_needed,
        extrapolated=enough is None,
        sizes=sizes,
    )


def _primary(profile: TrafficProfile, spec: ExperimentSpec) -> MetricProfile:
    name = spec.online.metric
    wanted = find_metric(name, {each: metric.definition for each, metric in profile.metrics.items()} | spec.metrics)
    if name not in profile.metrics or profile.metrics[name].definition != wanted:
        raise InputError(f"Only built-in and shared metrics are measured ahead. For {name}, run: pusula plan FILE")
    return profile.metrics[name]


def _need(users: int | None, days: int | None, rate: float | None) -> str:
    if users is None:
        return "is too small to detect."
    need = f"needs about {phrasing.roughly(users):,} users"
    if days:
        return f"{need}: about {phrasing.count(days, 'day')} of all your traffic."
    return f"{need}, and the last week of the stored traffic brought {7 * (rate or 0):,.0f} new ones."
