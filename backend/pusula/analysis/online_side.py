"""The online side of an experiment: every metric's moments, from events or from outcomes."""

from dataclasses import dataclass, replace

from pusula.agreement.sides import Hold, OnlineEvidence, Rules
from pusula.analysis.inputs import Inputs
from pusula.engine.clicks import ClickCounts, attribute_clicks
from pusula.engine.cohort import Enrolment, enrol
from pusula.engine.outcomes import has_columns_for, tally_outcomes
from pusula.engine.population import Arms, Columns
from pusula.engine.tallies import Tallied, tally_users
from pusula.experiments.metrics import OnlineMetric, find_metric
from pusula.sources.sql import Session
from pusula.stats.moments import total
from pusula.stats.procedure import Procedure
from pusula.workspace import Workspace

_STANDARD = ("ctr", "clicks_per_user", "save_rate", "saves_per_user", "return_7d")


@dataclass(frozen=True)
class OnlineSide:
    enrolment: Enrolment
    tallied: Tallied
    metrics: dict[str, OnlineMetric]
    # The registered metrics, and then the standard ones on which there is anything to count.
    every: dict[str, OnlineEvidence]
    # None with outcomes.
    clicks: ClickCounts | None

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
        notes = []
        for name, metric in self.metrics.items() if self.enrolment.entries else ():
            phases = [moments for arm in self.every[name].arms.values() for moments in arm]
            if metric.closes and not any(moments.users for moments in phases):
                notes.append(f"{name} counts users whose window has closed, and there are none yet.")
            elif not any(moments.nonzero for moments in phases):
                wanted = f' Are there "{metric.numerator.event}" events?' if metric.of and self.clicks else ""
                if metric.is_of_lists:
                    wanted = " It needs impressions with a position, and clicks with an item or a request id."
                notes.append(f"{name} is 0 for every user.{wanted}")
            elif metric.cap and self.tallied.columns[name].during.caps[0] is None:
                rest = " Its denominator still is." if self.tallied.columns[name].during.caps[1] else ""
                notes.append(f"{name} is not capped: its {metric.cap:g}th percentile lies among the zeros.{rest}")
            if (total(next(iter(self.every[name].arms.values()))).ratio() or 0) < 0:
                notes.append(f"{name} is negative in the control, so a rise shows as a negative lift.")
        return notes


def measure_online(
    workspace: Workspace, session: Session, inputs: Inputs, *, registered_only: bool = False
) -> OnlineSide:
    spec, metrics = inputs.experiment.spec, inputs.metrics()
    clicks, standard = None, {name: find_metric(name, inputs.defined) for name in _STANDARD if not registered_only}
    if inputs.outcomes:
        rows = workspace.copy.rows(inputs.outcomes)
        details = inputs.outcomes.details
        tallied_metrics = metrics | {name: m for name, m in standard.items() if has_columns_for(m, details)}
        enrolment, tallied = tally_outcomes(session, rows, details, spec.names, tallied_metrics)
    else:
        enrolment = enrol(session, inputs.window)
        if not registered_only or any(metric.is_of_lists for metric in metrics.values()):
            clicks = attribute_clicks(session, inputs.window, metrics.values())
        tallied_metrics = metrics | standard
        tallied = tally_users(session, inputs.window, tallied_metrics)
    evidence = {
        name: OnlineEvidence(
            Rules(name, inputs.procedure, spec.online.margin, metric.lower_is_better, spec.online.expected_lift),
            tallied.population.arms(tallied.columns[name]),
            cuped=spec.cuped,
            hold=Hold.FIXED_TEST_RUNNING if spec.test == "fixed" and inputs.is_running else None,
        )
        for name, metric in tallied_metrics.items()
    }
    every = {name: each for name, each in evidence.items() if name in metrics or any(each.values().values())}
    return OnlineSide(enrolment, tallied, metrics, every, clicks)
