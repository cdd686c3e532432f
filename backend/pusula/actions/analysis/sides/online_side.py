"""The online side of an experiment: every metric's moments, from events or from outcomes."""

from dataclasses import dataclass, field, replace

from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.inputs.ramps import what_moves_left_out
from pusula.actions.analysis.result import Counting, Row
from pusula.actions.analysis.sides.counted import FROM_OUTCOMES, what_was_counted, what_was_credited, with_exclusions
from pusula.actions.analysis.sides.metric_notes import UNSEEN, metric_notes
from pusula.actions.analysis.sides.online_data import Declaration, EventData, OnlineData, from_events
from pusula.actions.analysis.sides.outcome_data import from_outcomes
from pusula.actions.analysis.sides.rows import family_rows
from pusula.actions.analysis.sides.team_data import TeamData, from_interleaving
from pusula.data.engine.sums.population import Arms, MetricColumns
from pusula.data.engine.sums.tallies import MetricTable
from pusula.data.engine.users.cohort import Enrolment
from pusula.methods.definition.looks import TestInForce
from pusula.methods.definition.metrics import BUILT_IN, EMPTY_RATE, OnlineMetric, find_metric
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.stats.moments import total
from pusula.methods.stats.multiplicity import holm
from pusula.methods.verdicts.sides import Hold, OnlineEvidence, Outcome, Rules

_STANDARD = ("ctr", "clicks_per_user", "save_rate", "saves_per_user", "return_7d")


@dataclass(frozen=True)
class OnlineSide:
    data: OnlineData
    test: TestInForce
    metrics: dict[str, OnlineMetric]
    # The registered metrics, and then the standard ones on which there is anything to count.
    every: dict[str, OnlineEvidence]
    # The primary metric on each surface, where several count and the experiment names none.
    by_surface: dict[str, Arms] = field(default_factory=dict)

    @property
    def enrolment(self) -> Enrolment:
        return self.data.enrolment

    @property
    def tallied(self) -> MetricTable:
        return self.data.tallied

    @property
    def events(self) -> EventData | None:
        """For what only events can tell."""
        return self.data if isinstance(self.data, EventData) else None

    @property
    def groups(self) -> EventData | None:
        """For what needs events, and users of its own for each variant."""
        return self.events if self.data.has_groups else None

    @property
    def team_data(self) -> TeamData | None:
        """For what only teams have."""
        return self.data if isinstance(self.data, TeamData) else None

    @property
    def newest(self) -> int | None:
        """How far the data reaches."""
        return self.events.tallied.reach.newest if self.events and self.events.tallied.reach else None

    @property
    def surfaces(self) -> list[str] | None:
        return list(surfaces) if self.events and (surfaces := self.events.tallied.scope.surfaces) else None

    @property
    def has_searches(self) -> bool:
        """Whether the primary metric is a rate of lists that answer a query."""
        metric = self.metrics[self.primary.rules.metric]
        if self.events is None or not metric.is_per_impression:
            return False
        scope = self.events.tallied.scope.of(metric)
        return any(each.names_query and scope.has(each.surface) for each in self.events.census.shown)

    def counted(self, spec: ExperimentSpec) -> Counting:
        counted = what_was_counted(self.events, spec, self.metrics) if self.events else FROM_OUTCOMES
        if self.team_data:
            counted = replace(counted, summary=what_was_credited(self.team_data, self.metrics))
        if self.events and (moves := what_moves_left_out(self.events.tallied.cohort)):
            counted = replace(counted, summary=f"{counted.summary} {moves}")
        return with_exclusions(
            counted, spec, self.enrolment, self.events.census.on_excluded_days if self.events else None
        )

    @property
    def primary(self) -> OnlineEvidence:
        return next(iter(self.every.values()))

    @property
    def primary_columns(self) -> MetricColumns:
        return self.tallied.columns[self.primary.rules.metric]

    def within(self, arms: Arms) -> OnlineEvidence:
        """The primary metric for a group of the users."""
        return self.primary.within(arms)

    def surface_rows(self) -> dict[str, list[Row]]:
        rules = replace(self.primary.rules, is_diluted=False)
        family = {name: replace(self.primary, rules=rules, arms=arms) for name, arms in self.by_surface.items()}
        return family_rows(family, list(self.primary.arms), holm)

    def invalidated(self) -> "OnlineSide":
        return replace(self, every={name: replace(e, hold=Hold.INVALID_EXPERIMENT) for name, e in self.every.items()})

    def counted_plainly(self) -> tuple[MetricTable, dict[str, Arms]]:
        """Each metric as an A/B test counts it, which shows whether it has anything to count."""
        if self.team_data:
            return self.team_data.plain, self.team_data.plain.arms()
        return self.tallied, {name: {v: list(m) for v, m in each.arms.items()} for name, each in self.every.items()}

    def notes(self) -> list[str]:
        metrics = self.metrics.items() if self.enrolment.entries else ()
        tallied, arms = self.counted_plainly()
        notes = (metric_notes(name, metric, tallied, arms[name]) for name, metric in metrics)
        is_blind = self.events and self.has_searches and self.events.tallied.is_blind_to(BUILT_IN[EMPTY_RATE])
        return list(dict.fromkeys([*(note for each in notes for note in each), *([UNSEEN] if is_blind else [])]))


def measure_online(opened: ExperimentData, declare: Declaration | None = None) -> OnlineSide:
    """Measure the registered metrics. With `declare`, also the standard ones and the facts that it asks for."""
    inputs = opened.inputs
    spec = inputs.experiment.spec
    metrics = inputs.metrics()
    has_groups = spec.test_design.has_groups
    standard = {name: find_metric(name, inputs.defined) for name in _STANDARD} if declare and has_groups else {}
    watches_lists = has_groups and _can_watch_lists(opened) and EMPTY_RATE not in metrics
    if watches_lists:
        metrics[EMPTY_RATE] = BUILT_IN[EMPTY_RATE]

    data: OnlineData
    if inputs.outcomes:
        data = from_outcomes(opened, inputs.outcomes, metrics, standard)
    elif opened.users:
        cohort, census = opened.users
        events = from_events(spec, cohort, census, metrics, standard, declare)
        data = events if has_groups else from_interleaving(events, metrics)
    arms = data.tallied.arms()
    if watches_lists and all(total(phases).ratio() is None for phases in arms[EMPTY_RATE].values()):
        del metrics[EMPTY_RATE]

    evidence = {
        name: data.evidence(metric, _evidence(opened, name, metric, arms[name]))
        for name, metric in (metrics | standard).items()
        if name in arms
    }
    every = {name: each for name, each in evidence.items() if name in metrics or any(each.values().values())}
    online = OnlineSide(data=data, test=opened.test, metrics=metrics, every=every)
    return online if spec.surface else _with_surfaces(online)


def _evidence(opened: ExperimentData, name: str, metric: OnlineMetric, arms: Arms) -> OnlineEvidence:
    experiment = opened.inputs.experiment
    spec = experiment.spec
    test = opened.test
    is_guardrail = experiment.watching([name]).roles.get(name) == "guardrail"
    rules = Rules(
        metric=name,
        procedure=test.for_guardrails if is_guardrail and not test.awaits_its_end else test.procedure,
        at_the_end=test.at_the_end if test.at_the_end != test.procedure else None,
        unit=spec.unit,
        margin=spec.online.margin,
        lower_is_better=metric.lower_is_better,
        expected_lift=spec.online.expected_lift,
        has_absolute_margin=metric.kind.has_absolute_margin,
    )
    hold = Hold.FIXED_TEST_RUNNING if test.awaits_its_end else None
    return OnlineEvidence(rules=rules, arms=arms, cuped=spec.cuped, hold=hold)


def _can_watch_lists(opened: ExperimentData) -> bool:
    """Whether `empty_rate` can be a guardrail by default."""
    inputs = opened.inputs
    if opened.users is None or EMPTY_RATE in inputs.defined:
        return False
    return opened.users[0].log.empty_lists is not None


def _with_surfaces(online: OnlineSide) -> OnlineSide:
    """Impressions may name an experiment on surfaces that it does not change. A lift on one of them shows that."""
    events = online.groups
    primary = online.primary
    metric = online.metrics[primary.rules.metric]
    if events is None or len(events.surfaces) < 2 or not metric.follows_the_experiment:
        return online
    online = replace(online, by_surface=events.on_each_surface(metric))
    outcomes = {row.outcome for rows in online.surface_rows().values() for row in rows}
    if outcomes.isdisjoint({Outcome.BETTER, Outcome.WORSE}):
        return online
    diluted = replace(primary, rules=replace(primary.rules, is_diluted=True))
    return replace(online, every=online.every | {primary.rules.metric: diluted})
