"""The online side of an experiment: every metric's moments, from events or from outcomes."""

from dataclasses import dataclass, replace

from pusula.agreement.sides import Hold, OnlineEvidence, PreferenceEvidence, Rules
from pusula.analysis.counted import FROM_OUTCOMES, what_was_counted, what_was_credited, with_exclusions
from pusula.analysis.metric_notes import metric_notes
from pusula.analysis.online_data import (
    FromEvents,
    FromInterleaving,
    OnlineData,
    from_events,
    from_interleaving,
    from_outcomes,
)
from pusula.analysis.opening import Opened
from pusula.analysis.result import Counted
from pusula.engine.cohort import Enrolment
from pusula.engine.population import Arms, Columns
from pusula.engine.tallies import Tallied
from pusula.experiments.credit import credited
from pusula.experiments.metrics import OnlineMetric, find_metric
from pusula.experiments.spec import ExperimentSpec
from pusula.stats.procedure import Procedure

_STANDARD = ("ctr", "clicks_per_user", "save_rate", "saves_per_user", "return_7d")


@dataclass(frozen=True)
class OnlineSide:
    data: OnlineData
    metrics: dict[str, OnlineMetric]
    # The registered metrics, and then the standard ones on which there is anything to count.
    every: dict[str, OnlineEvidence]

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

    def counted(self, spec: ExperimentSpec) -> Counted:
        counted = what_was_counted(self.events, spec, self.metrics) if self.events else FROM_OUTCOMES
        if self.interleaving:
            counted = replace(counted, summary=what_was_credited(self.interleaving, self.metrics))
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

    def invalidated(self) -> "OnlineSide":
        return replace(self, every={name: replace(e, hold=Hold.INVALID_EXPERIMENT) for name, e in self.every.items()})

    def notes(self) -> list[str]:
        metrics = self.metrics.items() if self.enrolment.entries else ()
        tallied = self.interleaving.plain if self.interleaving else self.tallied
        arms = tallied.arms() if self.interleaving else {name: each.arms for name, each in self.every.items()}
        notes = (metric_notes(name, metric, tallied, arms[name]) for name, metric in metrics)
        return list(dict.fromkeys(note for each in notes for note in each))


def measure_online(opened: Opened, *, registered_only: bool = False) -> OnlineSide:
    inputs = opened.inputs
    spec, metrics = inputs.experiment.spec, inputs.metrics()
    registered_only = registered_only or spec.is_interleaved
    standard = {name: find_metric(name, inputs.defined) for name in _STANDARD if not registered_only}
    data: OnlineData
    if inputs.outcomes:
        data = from_outcomes(opened, inputs.outcomes, metrics, standard)
    elif opened.users:
        data = from_events(spec, *opened.users, metrics, standard)
        data = from_interleaving(data, metrics) if spec.is_interleaved else data
    arms = data.tallied.arms()
    evidence = {
        name: (PreferenceEvidence if spec.is_interleaved else OnlineEvidence)(
            Rules(
                name,
                inputs.procedure,
                spec.online.margin,
                metric.lower_is_better,
                spec.online.expected_lift,
                credited(metric) if spec.is_interleaved else None,
            ),
            arms[name],
            cuped=spec.cuped,
            hold=Hold.FIXED_TEST_RUNNING if spec.test == "fixed" and inputs.is_running else None,
        )
        for name, metric in (metrics | standard).items()
        if name in arms
    }
    every = {name: each for name, each in evidence.items() if name in metrics or any(each.values().values())}
    return OnlineSide(data, metrics, every)
