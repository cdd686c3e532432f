"""The users and days that an experiment needs, from a profile of the traffic."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile

from pusula import phrasing
from pusula.actions.foresight.planning.needs import Course, Progress, Size
from pusula.actions.foresight.planning.profile import MetricProfile, Spread, TrafficProfile
from pusula.actions.foresight.planning.rehearsal import NO_TRAFFIC, Basis, refuse_unlogged
from pusula.data.engine.users.scope import Scope
from pusula.errors import InputError
from pusula.methods.definition import units
from pusula.methods.definition.credit import credited, why_uncreditable
from pusula.methods.definition.metrics import find_metric
from pusula.methods.definition.spec import ExperimentSpec, TestName
from pusula.methods.ranking.lists import Run
from pusula.methods.ranking.overlap import Overlap, overlap_of
from pusula.methods.stats.power import POWER
from pusula.methods.verdicts.sides import FEWEST_DECIDED

_MOST_DAYS_BY_WEEK = 42
_BY_COMMAND = "Once it runs, its result says how long it needs. Before that, pusula plan FILE does."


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
    # The test that was sized.
    test: TestName
    users_needed: int | None
    days_needed: int | None
    extrapolated: bool
    # The power that the experiment's own dates give, and the earliest end that gives enough.
    power_at_end: float | None
    end_needed: datetime | None
    sizes: list[Size]
    designs: list[Need]

    @property
    def milestones(self) -> list[Size]:
        """A few of the sizes: the first and the last, whole weeks, and the one that is needed."""
        step = 7 * math.ceil(self.sizes[-1].days / _MOST_DAYS_BY_WEEK)
        chosen = (self.sizes[0].days, self.sizes[-1].days, self.days_needed)
        return [size for size in self.sizes if size.days % step == 0 or size.days in chosen]

    @property
    def is_too_short(self) -> bool:
        return self.power_at_end is not None and self.power_at_end < self.power


def estimate(
    profile: TrafficProfile, spec: ExperimentSpec, lift: float, power: float = POWER, runs: Sequence[Run] = ()
) -> Plan:
    """As if the experiment had started when the profile does. `runs` are its variants', the control's first.

    Users return, so their number does not grow in step with the days, and each one's variance changes
    as they are watched for longer. Within the profile both are measured. Beyond it, their growth is carried forward.
    """
    if not 0 < lift < 100 or not 0.5 <= power < 1:
        raise InputError("The lift must be above 0 (0.02 or 2%), and the power at least 0.5 and below 1.")
    if spec.test_design.has_groups and not (spec.shares[spec.names[0]] and sum(list(spec.shares.values())[1:])):
        raise InputError("The control and one other variant need a weight above 0.")
    if profile.period is None:
        raise InputError(NO_TRAFFIC)
    if profile.unit != spec.unit:
        raise InputError(f"Only tests that are split by user are measured ahead. {_BY_COMMAND}")
    start, end = profile.period
    profile = _of_its_surfaces(profile, spec)
    metric = _primary(profile, spec)
    sizer = _Sizer(spec, metric, lift, power)
    designs = [sizer.ab()]
    if not (why_uncreditable(metric.definition) or spec.has_units) and any(each.per_user for each in metric.by_day):
        overlaps = [overlap_of(runs[0], each, profile.click_shares) for each in runs[1:]]
        known = [each for each in overlaps if each]
        hardest = min(known, key=lambda each: each.credited and each.lead**2 / each.credited, default=None)
        if hardest is None or hardest.credited:
            designs.insert(1 if spec.test_design.has_groups else 0, sizer.interleaving(hardest))
        elif not spec.test_design.has_groups:
            raise InputError("The two runs list the same items in the same order, so no click would credit either.")
    elif not spec.test_design.has_groups:
        raise InputError(f"{spec.online.metric} has no actions in the stored traffic that interleaving could credit.")
    course, own = designs[0]
    power_at_end = _power_at_the_end(course)
    end_needed = spec.start + timedelta(days=own.days_needed) if spec.start and own.days_needed else None
    return Plan(
        metric=spec.online.metric,
        value=metric.value,
        users=metric.users,
        unit=spec.unit,
        start=start,
        end=end,
        simulated=profile.simulated,
        summary=f"{own.summary} {_on_the_dates(course, power_at_end, end_needed)}".strip(),
        surfaces=profile.surfaces,
        counted=metric.counted,
        lift=lift,
        power=power,
        test=spec.test,
        users_needed=own.users_needed,
        days_needed=own.days_needed,
        extrapolated=own.extrapolated,
        power_at_end=power_at_end,
        end_needed=end_needed,
        sizes=own.sizes,
        designs=[need for _, need in designs],
    )


def _power_at_the_end(course: Course) -> float | None:
    spec = course.spec
    if spec.start is None or spec.end is None:
        return None
    days = round((spec.end - spec.start) / timedelta(days=1))
    return [0.0, *(size.power for size in takewhile(lambda size: size.days <= days, course.sizes()))][-1]


def _on_the_dates(course: Course, power_at_end: float | None, end_needed: datetime | None) -> str:
    spec = course.spec
    if spec.start and spec.end and power_at_end is not None:
        days = phrasing.count(math.ceil((spec.end - spec.start) / timedelta(days=1)), "day")
        chance = f"in {days}, the chance to find it is {phrasing.chance(power_at_end)}"
        if power_at_end >= course.power:
            return f"Its dates are long enough: {chance}."
        remedy = f"An end of {phrasing.moment(end_needed)} would do." if end_needed else "No end would do."
        return f"Its dates are too short: {chance}. {remedy}"
    said = f"From its start, an end of {phrasing.moment(end_needed)} would do." if end_needed else ""
    if course.test != "hybrid" or spec.end or course.needed()[1] is None:
        return said
    _, days_with_no_end = replace(course, test="sequential").needed()
    longer = f"about {phrasing.count(days_with_no_end, 'day')}" if days_with_no_end else "over two years"
    return f"{said} If it is registered with no end, the test is sequential, and needs {longer}.".strip()


@dataclass(frozen=True)
class _Sizer:
    spec: ExperimentSpec
    metric: MetricProfile
    lift: float
    power: float

    def ab(self) -> tuple[Course, Need]:
        spec = self.spec
        even = [1 / len(spec.names)] * len(spec.names)
        control, *treatments = spec.shares.values() if spec.test_design.has_groups else even
        smallest = min(filter(None, treatments))
        pair = control + smallest

        def variance(spread: Spread) -> float:
            return (spread.variance_with_cuped if spec.cuped else spread.variance) * (pair / control + pair / smallest)

        subject = f"{'A' if spec.test_design.has_groups else 'In an A/B test, a'} lift of {self._gain}"
        assumes = f"It assumes that {units.plural(spec.unit)} come and vary as in the stored traffic."
        return self._need("ab", self._course(variance, pair), subject, assumes)

    def interleaving(self, known: Overlap | None) -> tuple[Course, Need]:
        """A user's lead varies as the number of their credits. Its mean follows from the clicks gained."""
        overlap = known or Overlap()
        lanes = list(filter(None, self.spec.model_copy(update={"design": "interleaving"}).shares.values()))

        def variance(spread: Spread) -> float:
            return overlap.credited / overlap.lead**2 / spread.per_user if spread.per_user else 0.0

        actions = credited(self.metric.definition)
        assumes = (
            f"By the two runs, {overlap.credited:.0%} of the {actions} would credit a model. It assumes that the new "
            "model gains where it ranks differently, and can be off by a factor of two."
            if known
            else "With no runs to compare, it assumes that the two lists have no item in common. That is cautious: "
            "similar models need far fewer users."
        )
        fewest = FEWEST_DECIDED / min(overlap.credited * self.metric.by_day[-1].per_user or 1, 0.5)
        subject = f"With interleaving, a model that gains {self._gain}"
        course = replace(self._course(variance, min(lanes)), fewest=fewest)
        return self._need("interleaving", course, subject, f"{assumes} It shows a preference, and no lift.")

    @property
    def _gain(self) -> str:
        return f"{phrasing.percent(self.lift)} in {self.spec.online.metric}"

    def _course(self, variance: Callable[[Spread], float], share: float) -> Course:
        """`variance` is in units of lift, for one user of the `share` who take part in the smallest comparison."""
        spec = self.spec
        measured = [
            Progress(
                days=spread.days,
                entered=spread.entered,
                compared=spread.counted * share,
                variance=variance(spread) / (spread.counted * share),
                freedom_of_one=spread.freedom_of_one,
            )
            for spread in filter(variance, self.metric.by_day)
        ]
        if not measured:
            raise InputError(
                f"{spec.online.metric} does not vary in the stored traffic, so no size can be worked out from it."
            )
        return Course(spec, spec.test, measured, self.lift, self.power)

    def _need(self, design: str, course: Course, subject: str, assumes: str) -> tuple[Course, Need]:
        users, days = course.needed()
        stored_days = course.measured[-1].days
        return course, Need(
            design=design,
            users_needed=users,
            days_needed=days,
            extrapolated=days is None or days > stored_days,
            sizes=list(takewhile(lambda size: size.days <= max(stored_days, days or 0), course.sizes())),
            summary=f"{subject} {_in_words(self.spec, users, days)}",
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


def _in_words(spec: ExperimentSpec, users: int | None, days: int | None) -> str:
    if users is None:
        return "is too small to detect."
    need = f"needs about {phrasing.roughly(users):,} {units.plural(spec.unit)} with the {spec.test} test"
    if days:
        return f"{need}: about {phrasing.count(days, 'day')} of all your traffic."
    return f"{need}, which your traffic would not bring within two years."
