"""The primary metric's lift on each calendar day and with each build of a model, and whether it turned."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import compress

import numpy as np

from pusula.actions.analysis.health.checks import HealthFinding
from pusula.actions.analysis.result import Period
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.online_data import EARLY_DAYS, EventData
from pusula.actions.analysis.sides.rows import metric_rows
from pusula.data.engine.breakdowns.calendar import Build, builds_served
from pusula.methods.causes.case import TurnFinding
from pusula.methods.ranking.lists import Ints
from pusula.methods.stats import turns
from pusula.methods.stats.difference import Difference, Effect
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.turns import DailyLifts, Days, Turn
from pusula.methods.verdicts.sides import FEWEST_NONZERO, Hold, Outcome, Side
from pusula.times import DAY, date_of, from_micros

# The chance of finding a turn in an experiment that has none.
TURN_ALPHA = 0.02
_LONGEST_DAYS = 366
_MOST_BUILDS_A_DAY = 2
# In standard errors. It takes more to blame the date where age is known to matter, since the day was searched for.
_CLEAR_Z = 2
_VERY_CLEAR_Z = 3
# A step that comes later than this after the start is not how novelty fades.
_NOVELTY_DAYS = 7
_NEEDS = f"{turns.FEWEST_DAYS} days of events, and {2 * turns.FEWEST_NONZERO} users' days with a non-zero value"


@dataclass(frozen=True)
class CalendarFindings:
    seen: HealthFinding | str = f"Needs {_NEEDS}."
    turn: TurnFinding | None = None
    days: list[Period] = field(default_factory=list)
    builds: list[Period] = field(default_factory=list)


def over_days(effects: Effects, gap_days: Collection[date]) -> CalendarFindings:
    """Days with a tracking gap that passed say nothing of a turn."""
    events = effects.online.events
    if events is None or (reach := events.tallied.reach) is None or not events.enrolment.entries:
        return CalendarFindings()
    last = reach.newest // DAY
    first = min(min(events.enrolment.by_day()), last)
    return _Calendar(effects, events, range(max(first, last - _LONGEST_DAYS), last + 1)).read(gap_days)


@dataclass(frozen=True)
class _Calendar:
    effects: Effects
    events: EventData
    days: range

    def read(self, gap_days: Collection[date]) -> CalendarFindings:
        counted = self._counted & np.array([date_of(start // DAY) not in gap_days for start in self._starts.tolist()])
        found = [
            self._finding(name, lifts, turn, counted)
            for name, lifts in self._lifts.items()
            if (turn := lifts.turn(counted, self._procedure))
        ]
        shown = CalendarFindings()
        if self.events.has_groups and self.events.plan.metric.kind.adds_up:
            shown = CalendarFindings(days=list(self._each_day()), builds=list(self._each_build()))
        if not found:
            return shown
        gravest = min(found, key=lambda each: (not each.overturns, each.p))
        return replace(shown, seen=self._seen(gravest), turn=gravest)

    @cached_property
    def _builds(self) -> list[Build]:
        """The treatments'. More than a few a day are no builds."""
        events = self.events
        if not events.has_groups or not any(each.model and each.arm for each in events.census.shown):
            return []
        builds = [each for each in builds_served(events.tallied.cohort, events.lists.condition) if each.arm]
        return builds if len({each.start for each in builds}) <= _MOST_BUILDS_A_DAY * len(self.days) else []

    @cached_property
    def _starts(self) -> Ints:
        """Of each step."""
        builds = (each.start for each in self._builds if each.start // DAY in self.days)
        return np.array(sorted({*(day * DAY for day in self.days), *builds}))

    @cached_property
    def _counted(self) -> Days:
        return ~np.isin(self._starts // DAY, self.events.tallied.cohort.window.excluded_days)

    @property
    def _procedure(self) -> Procedure:
        return self.effects.online.test.for_checks

    @cached_property
    def _lifts(self) -> dict[str, DailyLifts]:
        """Each treatment against the control."""
        return self.events.daily_lifts([*self._starts.tolist(), self.days.stop * DAY])

    def _models(self, variant: str) -> list[str | None]:
        """The build that served at each step."""
        arm = self.effects.inputs.experiment.spec.names.index(variant)
        own = [each for each in self._builds if each.arm == arm]
        models: list[str | None] = [None, *(each.model for each in own)]
        return [models[place] for place in np.searchsorted([each.start for each in own], self._starts, "right")]

    def _each_day(self) -> Iterator[Period]:
        for name in self._lifts:
            models = self._models(name)
            for day in np.unique(self._starts[self._counted] // DAY):
                steps = self._starts // DAY == day
                served = dict.fromkeys(filter(None, compress(models, steps)))
                yield self._period(name, steps, ", ".join(served) or None)

    def _each_build(self) -> Iterator[Period]:
        for name in self._lifts:
            models = self._models(name)
            if len(builds := dict.fromkeys(filter(None, compress(models, self._counted)))) > 1:
                for build in builds:
                    yield self._period(name, self._counted & np.array([each == build for each in models]), build)

    def _period(self, variant: str, steps: Days, model: str | None) -> Period:
        lifts = self._lifts[variant]
        days = (self._starts[steps] // DAY).tolist()
        found = lifts.compare(steps, Procedure(self._procedure.alpha))
        return Period(
            **{name: getattr(found, name) for name in vars(Effect())},
            variant=variant,
            first_day=date_of(days[0]),
            last_day=date_of(days[-1]),
            model=model,
            hold=Hold.TOO_LITTLE_DATA if lifts.nonzero(steps) < FEWEST_NONZERO else None,
        )

    def _finding(self, variant: str, lifts: DailyLifts, turn: Turn, counted: Days) -> TurnFinding:
        spec = self.effects.inputs.experiment.spec
        primary = self.effects.online.primary
        is_later = np.arange(len(self._starts)) >= turn.day
        before, after = (lifts.compare(counted & days, self._procedure) for days in (~is_later, is_later))
        p = min(turn.p * len(self._lifts), 1.0)
        is_real = p < TURN_ALPHA and 2 * abs(turn.change.size) >= spec.online.margin
        whole = next(row for row in metric_rows(replace(primary, hold=None), spec.names) if row.variant == variant)
        with_age = (lifts.with_age(counted, age) for age in EARLY_DAYS)
        fades = any(each and each.z * np.sign(turn.change.size) > _VERY_CLEAR_Z for each in with_age)
        earlier, later = self._models(variant)[turn.day - 1 : turn.day + 1]
        since = int(self._starts[turn.day])
        follows_the_date = _follows_the_date(turn, fades=fades, days_in=since // DAY - self.days[0])
        return TurnFinding(
            name=spec.labels[variant],
            metric=("" if self.events.plan.metric.kind.adds_up else "the mean behind ") + primary.rules.metric,
            since=from_micros(since),
            before=self.events.lift_as_shown(before),
            after=self.events.lift_as_shown(after),
            build=later if follows_the_date and later != earlier else None,
            p=p,
            is_real=is_real,
            follows_the_date=follows_the_date,
            fades_with_age=fades,
            loses=is_real and self._gain(turn.change.size) < 0 and self._gain(after.diff) < 0,
            overturns=is_real and self._overturns(whole, turn, after),
        )

    def _gain(self, difference: float | None) -> float:
        return self.effects.online.primary.rules.direction * (difference or 0)

    def _overturns(self, whole: Side, turn: Turn, after: Difference) -> bool:
        """Whether what is served now calls for other advice than the whole test does."""
        wins_now = self._gain(after.diff) > 0 and after.p is not None and after.p < self._procedure.alpha
        if self._gain(turn.change.size) > 0:
            return wins_now and whole.outcome is not Outcome.BETTER
        return self._gain(after.diff) < 0 or (whole.outcome is Outcome.BETTER and not wins_now)

    def _seen(self, turn: TurnFinding) -> HealthFinding:
        if not turn.is_real:
            return HealthFinding(f"The effect on {turn.metric} has not clearly changed on any day.")
        if not turn.overturns:
            return HealthFinding(f"{turn.describe()} The days since then do not contradict the whole test.")
        advice = "Users may be getting used to it, or something may have changed then. Find out which."
        if turn.follows_the_date:
            advice = (
                "Find out what changed then, such as a build, its data or the tracking. If that is a fault, fix it and "
                "test again. To judge only what is served now, amend the experiment to start at that time."
            )
        return HealthFinding(turn.describe(), advice, withholds_advice=True)


def _follows_the_date(turn: Turn, *, fades: bool, days_in: int) -> bool:
    """Novelty follows a user's days in the test, so among users of one age it leaves no change."""
    same_age = turn.at_the_same_age
    half = abs(turn.change.size) / 2
    if same_age:
        size = same_age.size * np.sign(turn.change.size)
        if size >= max(half, (_VERY_CLEAR_Z if fades else _CLEAR_Z) * same_age.error):
            return True
        if size + _CLEAR_Z * same_age.error < 2 * half:
            return False
    return not fades and days_in > _NOVELTY_DAYS
