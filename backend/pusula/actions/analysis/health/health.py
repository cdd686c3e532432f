"""Checks on the experiment itself. Each says what it saw and what to do about it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pusula import phrasing
from pusula.actions.analysis.breakdowns.segments import SegmentResults
from pusula.actions.analysis.health import metric_checks, surface_checks, unit_checks, user_checks
from pusula.actions.analysis.health.bot_check import check_bots
from pusula.actions.analysis.health.calendar import CalendarFindings, over_days
from pusula.actions.analysis.health.checks import HealthFinding, share_seen
from pusula.actions.analysis.health.outlier_check import check_outliers
from pusula.actions.analysis.health.team_checks import TeamChecks
from pusula.actions.analysis.health.tracking import Tracking, check_tracking
from pusula.actions.analysis.health.uneven_tracking import alarm_procedure, uneven_tracking, weighed
from pusula.actions.analysis.health.unknown_user_check import unknown_users
from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.result import Health, HealthCheck
from pusula.actions.analysis.sides.effects import Effects
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.data.engine.users.bots import bot_ids
from pusula.methods.definition import units
from pusula.methods.stats.moments import NUMERATOR, pool_phases
from pusula.methods.stats.sample_ratio import ALARM, SampleRatio, VariantSplit, sample_ratio
from pusula.methods.stats.two_sample import compare_arms
from pusula.times import DAY, HOUR, date_of, from_micros

_MULTI_VARIANT_ALARM = 0.1
_MULTI_VARIANT_WARNING = 0.01
_FEWEST_EXPECTED = 5
# With interleaving the other checks do not apply: whatever happens to a user happens to both teams.
_OF_LANES = ("sample_ratio", "multi_variant_users")
_OF_ANY_DESIGN = (
    "changed_over_time",
    "tracking_gap",
    "outlier_users",
    "empty_lists",
    "likely_bots",
    "unknown_users",
    "exclusions",
    "undated_events",
    "stale_data",
    "metric_values",
)

# Users by phase and variant.
_Counts = Mapping[tuple[int, str], int]


@dataclass(frozen=True)
class Examination:
    effects: Effects
    segmented: SegmentResults

    @property
    def inputs(self) -> Inputs:
        return self.effects.inputs

    @property
    def online(self) -> OnlineSide:
        return self.effects.online

    @cached_property
    def over_days(self) -> CalendarFindings:
        return over_days(self.effects, self._tracking.passing_days)

    @cached_property
    def _tracking(self) -> Tracking:
        return check_tracking(self.effects)

    def health(self) -> Health:
        spec = self.inputs.experiment.spec
        events = self.online.events
        metrics = self.online.metrics
        tracking = self._tracking
        bots = check_bots(self.effects)
        outliers = check_outliers(self.effects)
        without_unit = ("Events with no unit", partial(unit_checks.events_without_unit, self.effects))
        checks: dict[str, tuple[str, Callable[[], HealthFinding | str]]] = {
            # These come first, since the wrong unit, or leaving people out for bots, would also upset the split.
            "unit": ("What variants were dealt to", partial(unit_checks.dealt_to_groups, self.effects)),
            **({"events_without_unit": without_unit} if spec.has_units else {}),
            "likely_bots": ("Likely bots", lambda: bots.seen),
            "sample_ratio": ("Split between variants", self._sample_ratio),
            "changed_over_time": ("The effect over time", lambda: self.over_days.seen),
            "tracking_gap": ("Tracking on each day", lambda: tracking.seen),
            "sample_ratio_by_day": ("Split on each day", self._sample_ratio_by_day),
            "sample_ratio_by_segment": ("Split in each segment", self._sample_ratio_by_segment),
            "multi_variant_users": ("Users in several variants", self._multi_variant),
            "unknown_users": ("Events with no known user", partial(unknown_users, self.effects)),
            "unknown_variants": ("Unknown variants", self._unknown_variants),
            "imbalance_before_exposure": ("Balance before exposure", self._imbalance),
            "clicks_without_impression": ("Clicks with no impression", self._clicks_without_impression),
            "events_before_exposure": ("Events before exposure", self._events_before_exposure),
            "repeated_events": ("Events logged twice", partial(metric_checks.repeats, self.effects)),
            "outlier_users": ("Outlier users", lambda: outliers.seen),
            "empty_lists": ("Empty lists", partial(metric_checks.empty_lists, self.effects)),
            "exclusions": ("Exclusions", partial(user_checks.exclusions, self.online, spec)),
            "undated_events": ("Events with only a date", partial(user_checks.undated_events, self.online)),
            "missing_numbers": ("Events with no number", partial(metric_checks.numbers, self.effects)),
            "stale_data": ("Age of the data", self._freshness),
            "surfaces": ("Surfaces counted", partial(surface_checks.surfaces, self.effects)),
            "actions_without_surface": (
                "Actions with no surface",
                partial(surface_checks.actions_without_surface, events, metrics),
            ),
            "metric_values": ("Metrics with a value", partial(metric_checks.metric_values, self.effects)),
        }
        if self.online.team_data:
            teams = TeamChecks(self.inputs, self.online.team_data, self.online.test)
            kept = (*(_OF_LANES if spec.names[2:] else ()), *_OF_ANY_DESIGN)
            checks = {
                "team_leads": ("Which team leads", teams.leads),
                "team_impressions": ("Each team's impressions", teams.impressions),
                "teams": ("Teams logged", teams.teams),
                "uncredited_actions": ("Actions with no impression", teams.uncredited),
                **({"lanes": ("Lanes logged", teams.lanes)} if spec.names[2:] else {}),
            } | {code: checks[code] for code in kept}
        uneven = uneven_tracking(self.effects)
        results = [_reported(code, title, uneven.get(code) or check()) for code, (title, check) in checks.items()]
        enrolment = self.online.enrolment
        newest = self.online.newest
        overall = self._ratio(self._counts)
        return Health(
            srm_p=overall.p,
            srm_sequential_p=overall.sequential_p,
            multi_variant_users=enrolment.multi_variant,
            unknown_variant_users=enrolment.in_no_variant,
            newest_event=None if newest is None else from_micros(newest),
            checks=results,
            daily=list(tracking.rates),
            gap_days=list(tracking.gap_days),
            likely_bots=bot_ids(events.tallied.cohort.log, enrolment.bots) if events else [],
            with_bots=bots.with_bots,
            without_outliers=outliers.without,
            losing_since=turn.since.date() if (turn := self.over_days.turn) and turn.loses else None,
        )

    @property
    def _dealt(self) -> str:
        """What was split between the variants, such as "users"."""
        return units.plural(self.inputs.experiment.spec.unit)

    @cached_property
    def _counts(self) -> _Counts:
        phases = range(self.inputs.window.phases)
        names = self.inputs.experiment.spec.names
        return {(phase, name): self.online.enrolment.users(name, phase) for phase in phases for name in names}

    def _splits(self, counts: _Counts) -> list[VariantSplit]:
        experiment = self.inputs.experiment
        phases = experiment.phases[-1:] if self.inputs.outcomes else experiment.phases
        names = experiment.spec.names
        return [
            VariantSplit(
                [counts.get((place, name), 0) for name in names],
                [phase.shares.get(name, 0) for name in names],
            )
            for place, phase in enumerate(phases)
        ]

    def _ratio(self, counts: _Counts) -> SampleRatio:
        return sample_ratio(self._splits(counts))

    def _uneven(self, groups: Mapping[str, _Counts], *, running: bool) -> list[str] | None:
        """The groups whose split raises the alarm, allowing for their number. None if none is large enough."""
        p_values = {}
        for name, counts in groups.items():
            splits = [split for split in self._splits(counts) if _is_large(split)]
            if (p := sample_ratio(splits).deciding_p(running=running)) is not None:
                p_values[name] = p
        return [name for name, p in p_values.items() if p * len(p_values) < ALARM] if p_values else None

    def _sample_ratio(self) -> HealthFinding | str:
        p = self._ratio(self._counts).deciding_p(running=self.inputs.is_running)
        if p is None:
            return "Needs users, and two variants with a weight."
        if p >= ALARM and not any(map(_is_large, self._splits(self._counts))):
            return f"Needs {_FEWEST_EXPECTED} {self._dealt} due in each variant."
        if p >= ALARM:
            return HealthFinding(f"{self._dealt.capitalize()} are split as registered (p {phrasing.p_value(p)}).")
        splits = self._splits(self._counts)
        names = self.inputs.experiment.spec.names
        due = [sum(sum(s.users) * s.weights[place] for s in splits) for place in range(len(names))]
        seen = [self.online.enrolment.users(name) for name in names]
        worst = min(range(len(names)), key=lambda place: (seen[place] - due[place]) / max(due[place], 1) ** 0.5)
        return HealthFinding(
            f'{self._dealt.capitalize()} are not split as registered: "{names[worst]}" has {seen[worst]:,} where about '
            f"{due[worst]:,.0f} were due (p {phrasing.p_value(p)}).",
            "Something is dropping or misassigning users, and those who remain are not comparable. Check the "
            "registered weights, then assignment and logging. If the weights changed, record when they did. "
            "Otherwise fix the fault, and run the experiment again.",
            "alarm",
        )

    def _sample_ratio_by_day(self) -> HealthFinding | str:
        days: dict[str, dict[tuple[int, str], int]] = {}
        for (phase, day, variant), users in sorted(self.online.enrolment.entries.items()):
            days.setdefault(str(date_of(day)), {})[phase, variant] = users
        uneven = None if self.inputs.outcomes else self._uneven(days, running=False)
        if uneven is None:
            return "Needs days with enough new users."
        if not uneven:
            return HealthFinding(f"Each day's new {self._dealt} are split as registered.")
        return HealthFinding(
            f"New {self._dealt} are not split as registered on {phrasing.some(uneven)}.",
            "Look for a release or an outage then. If the weights changed, record when they did.",
        )

    def _sample_ratio_by_segment(self) -> HealthFinding | str:
        groups = {f"{attribute} = {value}": counts for (attribute, value), counts in self.segmented.sizes.items()}
        uneven = self._uneven(groups, running=self.inputs.is_running)
        if uneven is None:
            return "Needs segments with enough users."
        if not uneven:
            return HealthFinding("Each segment is split as registered.")
        return HealthFinding(
            f"{self._dealt.capitalize()} are not split as registered where {phrasing.some(uneven)}.",
            "Check whether a variant fails for these users, or whether the attribute was set after exposure.",
        )

    def _multi_variant(self) -> HealthFinding | str:
        several = self.online.enrolment.multi_variant
        everyone = several + self.online.enrolment.entries.total()
        if not several:
            return HealthFinding("Nobody was seen in more than one variant.") if everyone else "No user has entered."
        share = several / everyone
        unit = self.inputs.experiment.spec.unit
        return HealthFinding(
            f"{units.count(several, unit)} ({phrasing.percent(share)}) appeared in several variants.",
            f"They are left out. Assignment must give one {units.singular(unit)} the same variant every time: check "
            "the id that it hashes. If variants are dealt by another id, such as a session's, make that the "
            "experiment's unit."
            if share >= _MULTI_VARIANT_WARNING
            else None,
            "alarm" if share >= _MULTI_VARIANT_ALARM else "warning",
        )

    def _unknown_variants(self) -> HealthFinding | str:
        unknown = self.online.enrolment.unknown_variants
        names = self.inputs.experiment.spec.names
        weightless: Counter[str] = Counter()
        for split in self._splits(self._counts):
            weightless.update(
                {name: n for name, n, w in zip(names, split.users, split.weights, strict=True) if n and not w}
            )
        if weightless and not unknown:
            return HealthFinding(
                f"{phrasing.count(weightless.total(), 'user')} entered {phrasing.some(weightless)} "
                "while it had no weight.",
                "They count, but their split cannot be checked. Correct the weights, or record when they changed.",
            )
        if not unknown:
            has_users = self.online.enrolment.entries or self.online.enrolment.multi_variant
            return HealthFinding("Every variant in the data is registered.") if has_users else "No user has entered."
        return HealthFinding(
            "Some users had a variant that is not registered: "
            f"{phrasing.some(f'{name} ({users:,})' for name, users in unknown.items())}.",
            "Such an event enrols nobody. Names are compared as text, so check the spelling, or add the variant "
            "to the experiment.",
        )

    def _imbalance(self) -> HealthFinding | str:
        primary = self.online.primary
        control, *treatments = primary.arms
        procedure = alarm_procedure(self.effects)
        before = {}
        for variant in treatments:
            base, other = pool_phases(primary.arms[control], primary.arms[variant])
            if (difference := compare_arms(base.earlier(), other.earlier(), procedure, cuped=False)).p is not None:
                before[variant] = difference
        if not before:
            return f"Needs {primary.rules.metric} from the 14 days before exposure."
        variant, worst = min(before.items(), key=lambda item: item[1].p or 0)
        if (worst.p or 0) * len(before) >= ALARM:
            return HealthFinding(f"The variants' users had a similar {primary.rules.metric} before exposure.")
        finding = HealthFinding(
            f'Before exposure, {primary.rules.metric} was already {phrasing.number(worst.value)} in "{variant}" '
            f"against {phrasing.number(worst.control_value)} in the control (p {phrasing.p_value(worst.p)}).",
            "Assignment may reuse an earlier experiment's split, or exposure may be logged after the variant "
            "took effect. Use a new seed, and check the start date.",
        )
        # CUPED takes chance out of a fair split. It takes only a part of a bias out of an unfair one.
        factor = (worst.control_value or 0) / worst.value if worst.value else 0
        if factor <= 0:
            return finding
        arms = {**primary.arms, variant: [phase.scaled(NUMERATOR, factor) for phase in primary.arms[variant]]}
        corrected = self.online.every | {primary.rules.metric: replace(primary, arms=arms, cuped=False)}
        return weighed(self.effects, "imbalance_before_exposure", finding, corrected)

    def _clicks_without_impression(self) -> HealthFinding | str:
        acted = self.online.events.census.acted if self.online.events else []
        if not (clicks := [each for each in acted if each.type == "click" and each.names_item]):
            return "Needs clicks that name an item."
        return share_seen(
            sum(each.events for each in clicks if not each.is_tied),
            sum(each.events for each in clicks),
            "clicks are on an item that was not logged as shown to that user in the 24 hours before",
            "They count, and raise click-through. Check that every list is logged, and that a click has the same "
            "item, request and surface as its impression.",
        )

    def _events_before_exposure(self) -> HealthFinding | str:
        census = self.online.events.census if self.online.events else None
        if census is None or not census.tagged:
            return "Needs clicks or other events that name the experiment and a variant."
        return share_seen(
            census.before_exposure,
            census.tagged,
            "clicks and other events that name a variant came before the user's first exposure, or without one",
            "They do not count. Log the exposure when the variant is first served, or allow more time before it.",
        )

    def _freshness(self) -> HealthFinding | str:
        window = self.inputs.window
        newest = self.online.newest
        if self.inputs.outcomes or window.end - window.start <= (DAY if newest is None else 0):
            return "Applies once events are expected."
        advice = "Check that events still arrive, and that they name this experiment and a variant."
        if newest is None:
            return HealthFinding("No exposure or impression has named this experiment since its start.", advice)
        last = f"The newest event is from {phrasing.moment(from_micros(newest))}"
        if self.online.events and (reach := self.online.events.tallied.reach) and reach.last > newest:
            last = (
                f"Apart from a very few users' later events, the newest is from {phrasing.moment(from_micros(newest))}"
            )
        if any(0 <= end - newest <= DAY for end in (window.end, *self.online.enrolment.horizons)):
            return HealthFinding(f"{last}.")
        hours = (window.end - newest) // HOUR
        gap = phrasing.count(hours // 24, "day") if hours >= 48 else f"{hours} hours"
        if self.inputs.is_running:
            return HealthFinding(f"{last}, {gap} ago.", advice)
        return HealthFinding(
            f"{last}, {gap} before the end.",
            "Check that its last events are loaded, and that they name this experiment and a variant.",
        )


def _reported(code: str, title: str, seen: HealthFinding | str) -> HealthCheck:
    if isinstance(seen, str):
        return HealthCheck(code, "not_checked", title, seen)
    return HealthCheck(
        code=code,
        status=seen.level if seen.advice else "ok",
        title=title,
        explanation=seen.explanation,
        advice=seen.advice,
        exclude=seen.exclude,
        withholds_advice=seen.withholds_advice,
        can_be_accepted=seen.can_be_accepted,
    )


def invalidating_fault(health: Health) -> str | None:
    """The first alarm, worded to follow a colon."""
    alarm = next((check.explanation for check in health.checks if check.status == "alarm"), None)
    return alarm and alarm[0].lower() + alarm[1:].rstrip(".").replace(": ", "; ", 1)


def _is_large(split: VariantSplit) -> bool:
    """χ² needs a handful of users due in every arm."""
    return sum(split.users) * min((weight for weight in split.weights if weight), default=0) >= _FEWEST_EXPECTED
