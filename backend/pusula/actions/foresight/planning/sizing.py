"""The users and days that an experiment needs, from a profile of the traffic."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from pusula import phrasing
from pusula.actions.analysis.answer.outlook import FURTHEST_DAYS
from pusula.actions.foresight.planning.profile import MetricProfile, Spread, TrafficProfile
from pusula.actions.foresight.planning.rehearsal import NO_TRAFFIC, Basis, refuse_unlogged
from pusula.data.engine.users.scope import Scope
from pusula.errors import InputError
from pusula.methods.definition.credit import credited, why_uncreditable
from pusula.methods.definition.metrics import find_metric
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.stats.power import POWER, Sensitivity
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import FEWEST_DECIDED

_BY_COMMAND = "Once it runs, its result says how long it needs. Before that, pusula plan FILE does."


@dataclass(frozen=True)
class Size:
    days: int
    users: int
    detectable_lift: float


@dataclass(frozen=True, kw_only=True)
class Need:
    """What one design needs."""

    design: str
    users_needed: int | None
    days_needed: int | None
    # True when the answer lies beyond the stored traffic.
    extrapolated: bool
    sizes: list[Size]
    summary: str
    assumes: str


@dataclass(frozen=True, kw_only=True)
class Plan(Basis):
    """The first figures are those of the experiment's own design, which is the first of the `designs`."""

    lift: float
    power: float
    users_needed: int | None
    days_needed: int | None
    extrapolated: bool
    sizes: list[Size]
    designs: list[Need]


def estimate(
    profile: TrafficProfile, spec: ExperimentSpec, lift: float, power: float = POWER, teamed: float = 1.0
) -> Plan:
    """As if the experiment had started when the profile does. `teamed` is the share of slots that would have a team.

    Users return, so their number does not grow in step with the days, and each one's variance changes
    as they are watched for longer. Within the profile both are measured; beyond it, the last week's new
    users and the last variance are carried forward.
    """
    if not 0 < lift < 100 or not 0.5 <= power < 1:
        raise InputError("The lift must be above 0 (0.02 or 2%), and the power at least 0.5 and below 1.")
    if spec.test_design.has_groups and not (spec.shares[spec.names[0]] and sum(list(spec.shares.values())[1:])):
        raise InputError("The control and one other variant need a weight above 0.")
    if profile.period is None:
        raise InputError(NO_TRAFFIC)
    period, profile = profile.period, _of_its_surfaces(profile, spec)
    metric = _primary(profile, spec)
    sizer = _Sizer(spec, metric, profile.new_users_per_day, lift, power)
    designs = [sizer.ab()]
    if not why_uncreditable(metric.definition) and any(spread.per_user for spread in metric.by_day):
        designs.insert(1 if spec.test_design.has_groups else 0, sizer.interleaving(teamed))
    elif not spec.test_design.has_groups:
        raise InputError(f"{spec.online.metric} has no actions in the stored traffic that interleaving could credit.")
    own = designs[0]
    return Plan(
        metric=spec.online.metric,
        value=metric.value,
        users=metric.users,
        start=period[0],
        end=period[1],
        simulated=profile.simulated,
        summary=own.summary,
        surfaces=profile.surfaces,
        counted=metric.counted,
        lift=lift,
        power=power,
        users_needed=own.users_needed,
        days_needed=own.days_needed,
        extrapolated=own.extrapolated,
        sizes=own.sizes,
        designs=designs,
    )


@dataclass(frozen=True)
class _Sizer:
    spec: ExperimentSpec
    metric: MetricProfile
    new_users_per_day: float | None
    lift: float
    power: float

    def ab(self) -> Need:
        spec = self.spec
        even = [1 / len(spec.names)] * len(spec.names)
        control, *treatments = spec.shares.values() if spec.test_design.has_groups else even
        pair = control + (smallest := min(filter(None, treatments)))

        def variance(spread: Spread) -> float:
            return (spread.variance_with_cuped if spec.cuped else spread.variance) * (pair / control + pair / smallest)

        subject = f"{'A' if spec.test_design.has_groups else 'In an A/B test, a'} lift of {self._gain}"
        return self._need(
            "ab", variance, pair, subject, "It assumes that users come and vary as in the stored traffic."
        )

    def interleaving(self, teamed: float) -> Need:
        """A user's lead varies as the number of their credits. Its mean is their actions times half the lift."""
        lanes = list(filter(None, self.spec.model_copy(update={"design": "interleaving"}).shares.values()))

        def variance(spread: Spread) -> float:
            return 4 * teamed / spread.per_user if spread.per_user else 0.0

        lists = "the two lists have no item in common" if teamed == 1 else f"{teamed:.0%} of the slots have a team"
        assumes = (
            f"It assumes that {lists}, and that the new model's items draw {phrasing.percent(self.lift)} more "
            f"{credited(self.metric.definition)}. That is cautious: similar models often need far fewer users. "
            "It shows a preference, and no lift."
        )
        fewest = FEWEST_DECIDED / min(teamed * self.metric.by_day[-1].per_user or 1, 0.5)
        subject = f"With interleaving, a model that gains {self._gain}"
        return self._need("interleaving", variance, min(lanes), subject, assumes, fewest)

    @property
    def _gain(self) -> str:
        return f"{phrasing.percent(self.lift)} in {self.spec.online.metric}"

    def _need(
        self,
        design: str,
        variance: Callable[[Spread], float],
        share: float,
        subject: str,
        assumes: str,
        fewest: float = 0,
    ) -> Need:
        """`variance` is in units of lift, for one user of the `share` who take part in the smallest comparison."""
        spec, metric, rate = self.spec, self.metric, self.new_users_per_day
        procedure = Procedure(spec.alpha, spec.sequential_users if spec.test == "sequential" else None)
        sizes, last = [], None
        for spread in filter(variance, metric.by_day):
            last = Sensitivity(variance(spread), procedure, len(spec.names) - 1, self.power)
            sizes.append(Size(spread.days, spread.entered, last.detectable(spread.counted * share)))
        if last is None:
            raise InputError(
                f"{spec.online.metric} does not vary in the stored traffic, so no size can be worked out from it."
            )
        enough = next((s for s in sizes if s.detectable_lift <= self.lift and s.users * share >= fewest), None)
        users, days = (enough.users, enough.days) if enough else (None, None)
        if enough is None and (needed := last.needed(self.lift)):
            users = math.ceil(max(needed, fewest) / share)
            more_days = (users - metric.users) / rate if rate else math.inf
            days = sizes[-1].days + math.ceil(more_days) if more_days <= FURTHEST_DAYS else None
        return Need(
            design=design,
            users_needed=users,
            days_needed=days,
            extrapolated=enough is None,
            sizes=sizes,
            summary=f"{subject} {_in_words(users, days, rate)}",
            assumes=assumes,
        )


def _of_its_surfaces(profile: TrafficProfile, spec: ExperimentSpec) -> TrafficProfile:
    scope = Scope.named(spec.surface) if spec.surface else Scope()
    if scope.surfaces is None or list(scope.surfaces) in (profile.surfaces, sorted(profile.logged)):
        return profile
    refuse_unlogged(scope, profile.logged)
    if scope.surfaces[1:] or scope.surfaces[0] not in profile.by_surface:
        raise InputError(f"Only the largest surfaces are measured ahead, each on its own. {_BY_COMMAND}")
    return profile.by_surface[scope.surfaces[0]]


def _primary(profile: TrafficProfile, spec: ExperimentSpec) -> MetricProfile:
    name = spec.online.metric
    wanted = find_metric(name, {each: metric.definition for each, metric in profile.metrics.items()} | spec.metrics)
    if name not in profile.metrics or profile.metrics[name].definition != wanted:
        raise InputError(f"Only built-in and shared metrics are measured ahead. {_BY_COMMAND}")
    return profile.metrics[name]


def _in_words(users: int | None, days: int | None, rate: float | None) -> str:
    if users is None:
        return "is too small to detect."
    need = f"needs about {phrasing.roughly(users):,} users"
    if days:
        return f"{need}: about {phrasing.count(days, 'day')} of all your traffic."
    return f"{need}, and the last week of the stored traffic brought {7 * (rate or 0):,.0f} new ones."
