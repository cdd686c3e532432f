"""The online side of an experiment: every metric's moments, from events or from outcomes."""

from dataclasses import dataclass, field, replace

from pusula.actions.analysis.inputs.opening import Opened
from pusula.actions.analysis.inputs.ramps import what_moves_left_out
from pusula.actions.analysis.result import Counted, Row
from pusula.actions.analysis.sides.counted import FROM_OUTCOMES, what_was_counted, what_was_credited, with_exclusions
from pusula.actions.analysis.sides.metric_notes import UNSEEN, metric_notes
from pusula.actions.analysis.sides.online_data import (
    FromEvents,
    FromInterleaving,
    OnlineData,
    from_events,
    from_interleaving,
    from_outcomes,
)
from pusula.actions.analysis.sides.rows import family_rows
from pusula.data.engine.sums.population import Arms, Columns
from pusula.data.engine.sums.tallies import Tallied
from pusula.data.engine.users.cohort import Enrolment
from pusula.methods.definition.credit import credited
from pusula.methods.definition.metrics import BUILT_IN, EMPTY_RATE, OnlineMetric, find_metric
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.stats.moments import total
from pusula.methods.stats.multiplicity import holm
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import Hold, OnlineEvidence, Outcome, PreferenceEvidence, Rules

_STANDARD = ("ctr", "clicks_per_user", "save_rate", "saves_per_user", "return_7d")


@dataclass(frozen=True)
class OnlineSide:
    data: OnlineData
    metrics: dict[str, OnlineMetric]
    # The registered metrics, and then the standard ones on which there is anything to count.
    every: dict[str, OnlineEvidence]
    # The primary metric on each surface, where several count and the experiment names none.
    by_surface: dict[str, Arms] = field(default_factory=dict)

    @property
    def enrolment(self) -> Enrolment:
        return self.data.enrolment

    @property
    def tallied(self) -> Tallied:
        return self.data.tallied

    @property
    def events(self) -> FromEvents | None:
        """For what only events can tell."""
        return self.data if isinstance(self.data, FromEvents) else None

    @property
    def interleaving(self) -> FromInterleaving | None:
        return self.data if isinstance(self.data, FromInterleaving) else None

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

    def counted(self, spec: ExperimentSpec) -> Counted:
        counted = what_was_counted(self.events, spec, self.metrics) if self.events else FROM_OUTCOMES
        if self.interleaving:
            counted = replace(counted, summary=what_was_credited(self.interleaving, self.metrics))
        if self.events and (moves := what_moves_left_out(self.events.tallied.cohort)):
            counted = replace(counted, summary=f"{counted.summary} {moves}")
        return with_exclusions(
            counted, spec, self.enrolment, self.events.census.on_excluded_days if self.events else None
        )

    def objectives(self, procedure: Procedure) -> dict[str, OnlineEvidence]:
        """One metric each for clicks, saves and returns."""
        choices = (("ctr", "clicks_per_user"), ("save_rate", "saves_per_user"), ("return_7d",))
        chosen = (next((name for name in names if name in self.every), None) for names in choices)
        return {n: self.every[n].tested_by(procedure) for n in chosen if n}

    @property
    def primary(self) -> OnlineEvidence:
        return next(iter(self.every.values()))

    @property
    def primary_columns(self) -> Columns:
        return self.tallied.columns[self.primary.rules.metric]

    def within(self, arms: Arms) -> OnlineEvidence:
        """The primary metric on a part of the users or of the time."""
        return replace(self.primary, arms=arms)

    def surface_rows(self) -> dict[str, list[Row]]:
        rules = replace(self.primary.rules, is_diluted=False)
        family = {name: replace(self.primary, rules=rules, arms=arms) for name, arms in self.by_surface.items()}
        return family_rows(family, list(self.primary.arms), holm)

    def invalidated(self) -> "OnlineSide":
        return replace(self, every={name: replace(e, hold=Hold.INVALID_EXPERIMENT) for name, e in self.every.items()})

    def counted_plainly(self) -> tuple[Tallied, dict[str, Arms]]:
        """Each metric as an A/B test counts it, which shows whether it has anything to count."""
        if self.interleaving:
            return self.interleaving.plain, self.interleaving.plain.arms()
        return self.tallied, {name: {v: list(m) for v, m in each.arms.items()} for name, each in self.every.items()}

    def notes(self) -> list[str]:
        metrics = self.metrics.items() if self.enrolment.entries else ()
        tallied, arms = self.counted_plainly()
        notes = (metric_notes(name, metric, tallied, arms[name]) for name, metric in metrics)
        is_blind = self.events and self.has_searches and self.events.tallied.is_blind_to(BUILT_IN[EMPTY_RATE])
        return list(dict.fromkeys([*(note for each in notes for note in each), *([UNSEEN] if is_blind else [])]))


def measure_online(opened: Opened, *, registered_only: bool = False) -> OnlineSide:
    inputs = opened.inputs
    spec, metrics = inputs.experiment.spec, inputs.metrics()
    registered_only = registered_only or spec.is_interleaved
    standard = {name: find_metric(name, inputs.defined) for name in _STANDARD if not registered_only}
    watches_lists = _watches_lists(opened) and EMPTY_RATE not in metrics
    metrics |= {EMPTY_RATE: BUILT_IN[EMPTY_RATE]} if watches_lists else {}
    data: OnlineData
    if inputs.outcomes:
        data = from_outcomes(opened, inputs.outcomes, metrics, standard)
    elif opened.users:
        data = from_events(spec, *opened.users, metrics, standard)
        data = from_interleaving(data, metrics) if spec.is_interleaved else data
    arms = data.tallied.arms()
    if watches_lists and all(total(phases).ratio() is None for phases in arms[EMPTY_RATE].values()):
        del metrics[EMPTY_RATE]
    is_unknown = isinstance(data, FromEvents) and data.tallied.scope.is_unknown and not spec.is_interleaved
    evidence = {
        name: (PreferenceEvidence if spec.is_interleaved else OnlineEvidence)(
            Rules(
                name,
                inputs.procedure,
                spec.online.margin,
                metric.lower_is_better,
                spec.online.expected_lift,
                credited(metric) if spec.is_interleaved else None,
                is_diluted=is_unknown and metric.follows_the_experiment,
                has_absolute_margin=metric.type == "empty",
            ),
            arms[name],
            cuped=spec.cuped,
            hold=Hold.FIXED_TEST_RUNNING if spec.test == "fixed" and inputs.is_running else None,
        )
        for name, metric in (metrics | standard).items()
        if name in arms
    }
    every = {name: each for name, each in evidence.items() if name in metrics or any(each.values().values())}
    online = OnlineSide(data, metrics, every)
    return online if spec.surface or spec.is_interleaved else _with_surfaces(online)


def _watches_lists(opened: Opened) -> bool:
    """Whether `empty_rate` can be a guardrail by default."""
    inputs = opened.inputs
    if opened.users is None or inputs.experiment.spec.is_interleaved or EMPTY_RATE in inputs.defined:
        return False
    return opened.users[0].log.empty_lists is not None


def _with_surfaces(online: OnlineSide) -> OnlineSide:
    """Impressions may name an experiment on surfaces that it does not change. A lift on one of them shows that."""
    events, primary = online.events, online.primary
    metric = online.metrics[primary.rules.metric]
    if events is None or len(events.surfaces) < 2 or not metric.follows_the_experiment:
        return online
    online = replace(online, by_surface=events.on_each_surface(metric))
    outcomes = {row.outcome for rows in online.surface_rows().values() for row in rows}
    if outcomes.isdisjoint({Outcome.BETTER, Outcome.WORSE}):
        return online
    diluted = replace(primary, rules=replace(primary.rules, is_diluted=True))
    return replace(online, every=online.every | {primary.rules.metric: diluted})
