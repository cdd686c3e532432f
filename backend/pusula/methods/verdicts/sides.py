"""One side (offline or online) of a pair of variants, read as better, worse, flat or unclear."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pusula.methods.definition.units import USER
from pusula.methods.stats.clusters import FEWEST_UNITS
from pusula.methods.stats.difference import Difference, Interval, Reason, untested
from pusula.methods.stats.moments import Floats, Moments, pool_phases, total
from pusula.methods.stats.paired import UNBOUNDED, bounded, compare_weighted
from pusula.methods.stats.power import Sensitivity
from pusula.methods.stats.preference import compare_teams
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.two_sample import compare_arms

# Below this many users with a non-zero value, the normal approximation cannot be relied on.
FEWEST_NONZERO = 25
# With interleaving: the users who must have favoured one team.
FEWEST_DECIDED = 50


class Outcome(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    FLAT = "flat"
    UNCLEAR = "unclear"
    # Only for a candidate, before any test: its offline difference may come from unjudged items.
    UNSETTLED = "unsettled"


class Hold(StrEnum):
    """Why a side stays unclear whatever its numbers say."""

    TOO_LITTLE_DATA = "too_little_data"
    NO_VARIANCE = "no_variance"
    INVALID_EXPERIMENT = "invalid_experiment"
    FIXED_TEST_RUNNING = "fixed_test_running"

    @property
    def text(self) -> str:
        return {
            Hold.TOO_LITTLE_DATA: f"under {FEWEST_NONZERO} users with a non-zero value",
            Hold.NO_VARIANCE: "the values do not vary",
            Hold.INVALID_EXPERIMENT: "the experiment is invalid",
            Hold.FIXED_TEST_RUNNING: "a fixed test is read after its end",
        }[self]


@dataclass(frozen=True, kw_only=True)
class Side(Difference):
    outcome: Outcome = Outcome.UNCLEAR
    hold: Hold | None = None
    # Further users (online) or queries (offline) that would likely decide an unclear side.
    more_needed: int | None = None
    # Its observations are units, such as accounts.
    has_units: bool = False

    @property
    def doubt(self) -> str | None:
        """Why a number is missing, or why the side stays unclear."""
        if self.is_preference and self.hold is Hold.TOO_LITTLE_DATA and self.diff is not None:
            return f"under {FEWEST_DECIDED} users have favoured either model"
        if self.hold is Hold.TOO_LITTLE_DATA and self.has_units and not self.reason:
            return f"under {FEWEST_NONZERO} users, or under {FEWEST_UNITS} units, with a non-zero value"
        return self.reason.text if self.reason else self.hold.text if self.hold else None


@dataclass(frozen=True)
class Rules:
    """How one side's metric is read."""

    metric: str
    procedure: Procedure
    margin: float = 0.01
    lower_is_better: bool = False
    expected_lift: float | None = None
    # With interleaving: the actions that credit a team, such as "clicks".
    credited: str | None = None
    # It counts surfaces that the experiment may not change, so a small lift does not mean a small effect.
    is_diluted: bool = False
    # As a guardrail, its margin is a difference and not a lift. A few empty lists more can be twice as many.
    has_absolute_margin: bool = False
    # Offline: the lowest and the highest value that the metric can have.
    bounds: Interval = UNBOUNDED
    # The test that a running experiment will be read by at its end, where that is another.
    at_the_end: Procedure | None = None
    # What variants are dealt to.
    unit: str = USER

    @property
    def direction(self) -> int:
        return -1 if self.lower_is_better else 1


class Evidence(Protocol):
    """What one side knows about the variants."""

    @property
    def rules(self) -> Rules: ...

    def values(self) -> dict[str, float]:
        """The point estimate of each variant that has one."""

    def compare(self, variant: str, against: str) -> Side:
        """The comparison, with its hold but not yet an outcome."""


@dataclass(frozen=True)
class OfflineEvidence:
    """Values for the same queries in the same order; a variant with only a reported mean has none.

    A value is NaN where a score that is better when lower was not reported.
    """

    rules: Rules
    means: Mapping[str, float]
    per_query: Mapping[str, Floats]
    weights: Floats | None = None

    @classmethod
    def of(
        cls, rules: Rules, per_query: Mapping[str, Floats], reported: Mapping[str, float], weights: Floats | None = None
    ) -> "OfflineEvidence":
        """The means are over the queries that every variant has, if there are any."""
        means = dict(reported)
        known = {name: ~np.isnan(values) for name, values in per_query.items()}
        shared = np.logical_and.reduce(list(known.values()))
        for name, values in per_query.items():
            counted = (shared if shared.any() else known[name]) * (1.0 if weights is None else weights)
            if counted.any():
                means[name] = float(np.nan_to_num(values) @ counted / counted.sum())
        return cls(rules, means, per_query, weights)

    def weighted(self, weights: Floats) -> "OfflineEvidence":
        reported = {name: mean for name, mean in self.means.items() if name not in self.per_query}
        return self.of(self.rules, self.per_query, reported, weights)

    def on(self, queries: NDArray[np.bool_]) -> "OfflineEvidence":
        part = {name: values[queries] for name, values in self.per_query.items()}
        return self.of(self.rules, part, {}, None if self.weights is None else self.weights[queries])

    def pair_weights(self, variant: str, against: str) -> Floats:
        """0 for a query that either lacks."""
        is_known = ~np.isnan(self.per_query[variant] + self.per_query[against])
        return np.asarray(is_known * (1.0 if self.weights is None else self.weights), np.float64)

    def values(self) -> dict[str, float]:
        return dict(self.means)

    def compare(self, variant: str, against: str) -> Side:
        if variant in self.per_query and against in self.per_query:
            both = self.per_query[against], self.per_query[variant], self.pair_weights(variant, against)
            return Side(**vars(bounded(compare_weighted(*both, self.rules.procedure.alpha), self.rules.bounds)))
        base = self.means.get(against)
        value = self.means.get(variant)
        reason = Reason.NO_DATA if base is None or value is None else Reason.MEANS_ONLY
        return Side(**vars(untested(base, value, 0, reason)))


@dataclass(frozen=True)
class OnlineEvidence:
    """Each variant's moments, one for each phase. The first variant is the control."""

    rules: Rules
    arms: Mapping[str, Sequence[Moments]]
    cuped: bool = False
    # Holds every comparison.
    hold: Hold | None = None

    def tested_by(self, procedure: Procedure) -> "OnlineEvidence":
        return replace(self, rules=replace(self.rules, procedure=procedure))

    def within(self, arms: Mapping[str, Sequence[Moments]]) -> "OnlineEvidence":
        """The same metric for one group of the users, with the test tuned for that group's size."""
        part, whole = (sum(total(phases).users for phases in each.values()) for each in (arms, self.arms))
        return replace(self, arms=arms).tested_by(self.rules.procedure.for_a_group(part / max(whole, 1)))

    def values(self) -> dict[str, float]:
        """The control's value plus each tested difference, so the leader agrees with the intervals."""
        pooled = {variant: total(phases).ratio() for variant, phases in self.arms.items()}
        values = {variant: value for variant, value in pooled.items() if value is not None}
        reference = next(iter(values), "")
        for variant in list(values)[1:]:
            diff = self.compare(variant, reference).diff
            if diff is not None:
                values[variant] = values[reference] + diff
        return values

    def compare(self, variant: str, against: str) -> Side:
        control, treatment = pool_phases(self.arms[against], self.arms[variant])
        difference = compare_arms(control, treatment, self.rules.procedure, cuped=self.cuped)
        hold = self.hold
        # No list may be empty in one variant, and that is no lack of data.
        if (max if self.rules.has_absolute_margin else min)(control.nonzero, treatment.nonzero) < FEWEST_NONZERO:
            hold = Hold.TOO_LITTLE_DATA
        elif difference.reason is Reason.NO_VARIANCE:
            hold = Hold.NO_VARIANCE
        if difference.reason is Reason.NO_DATA and all(total(self.arms[v]).users for v in (variant, against)):
            difference = replace(difference, reason=Reason.NO_SHARED_PHASE)
        return Side(**vars(difference), hold=hold, has_units=self.rules.unit != USER)


@dataclass(frozen=True)
class PreferenceEvidence(OnlineEvidence):
    """From interleaving. A treatment's moments are those of its lane, and the control has none of its own."""

    def values(self) -> dict[str, float]:
        control, *treatments = self.arms
        found = {name: value for name in treatments if (value := total(self.arms[name]).ratio()) is not None}
        return {control: 0.0, **found} if found else {}

    def compare(self, variant: str, against: str) -> Side:
        """One of the two must be the control. Both teams share their users, so phases simply add."""
        is_turned = variant == next(iter(self.arms))
        users = total(self.arms[against if is_turned else variant])
        found = compare_teams(users.negated() if is_turned else users, self.rules.procedure)
        return Side(**vars(found), hold=Hold.TOO_LITTLE_DATA if users.nonzero < FEWEST_DECIDED else self.hold)


def leader(evidence: Evidence, among: Collection[str] | None = None) -> str | None:
    """The variant with the best point estimate; the earliest one on a tie."""
    values = {name: value for name, value in evidence.values().items() if among is None or name in among}
    return max(values, key=lambda name: evidence.rules.direction * values[name], default=None)


def decide(side: Side, rules: Rules, comparisons: int = 1) -> Side:
    """Give a comparison its outcome. `p_adjusted` must already hold its family's correction."""
    outcome = _outcome(side, rules)
    more = _more_needed(side, rules, comparisons) if outcome is Outcome.UNCLEAR and not rules.is_diluted else None
    return replace(side, outcome=outcome, more_needed=more)


def _outcome(side: Side, rules: Rules) -> Outcome:
    if side.hold or side.diff is None:
        return Outcome.UNCLEAR
    pointed = Outcome.BETTER if rules.direction * side.diff > 0 else Outcome.WORSE
    if side.reason is Reason.MEANS_ONLY:
        return pointed if side.diff else Outcome.UNCLEAR
    if side.is_unanimous:
        # Two variants that share one model are flat offline.
        if side.lift is not None and abs(side.lift) < rules.margin:
            return Outcome.FLAT
        return pointed if side.diff else Outcome.UNCLEAR
    if side.lift_ci and max(map(abs, side.lift_ci)) < rules.margin and not rules.is_diluted:
        return Outcome.FLAT
    if side.p_adjusted is not None and side.p_adjusted < rules.procedure.alpha:
        return pointed
    # The margin is a lift, so it never overrules a preference that is beyond chance.
    is_level = side.is_preference and side.diff_ci and max(map(abs, side.diff_ci)) < rules.margin
    return Outcome.FLAT if is_level else Outcome.UNCLEAR


def sensitivity_of(side: Side, procedure: Procedure, comparisons: int) -> Sensitivity:
    """If further users vary as those so far do."""
    freedom = (side.freedom or 0) / max(side.observations - 2, 1) if side.has_units else 1
    return Sensitivity((side.se or 0) ** 2 * side.observations, procedure, comparisons, freedom_of_one=freedom)


def _more_needed(side: Side, rules: Rules, comparisons: int) -> int | None:
    """If the estimate is right, the side ends either apart from zero or inside the margin."""
    if side.hold is Hold.TOO_LITTLE_DATA or not side.se or side.diff is None or side.control_value is None:
        return None
    distance = max(
        abs(side.diff), rules.margin * (1 if side.is_preference else abs(side.control_value)) - abs(side.diff)
    )
    needed = sensitivity_of(side, rules.at_the_end or rules.procedure, comparisons).needed(distance)
    return None if needed is None else max(needed - side.observations, 0)
