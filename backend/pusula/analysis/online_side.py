"""The online side of an experiment: every metric's moments, from events or from outcomes."""

from dataclasses import dataclass, replace

from pusula.agreement.sides import OnlineEvidence, Rules
from pusula.analysis.inputs import Inputs
from pusula.engine.clicks import ClickCounts, attribute_clicks
from pusula.engine.cohort import Enrolment, enrol
from pusula.engine.outcomes import tally_outcomes
from pusula.engine.population import Arms, Columns
from pusula.engine.sql import Session
from pusula.engine.tallies import Tallied, tally_users
from pusula.experiments.metrics import OnlineMetric
from pusula.workspace import Workspace


@dataclass(frozen=True)
class OnlineSide:
    enrolment: Enrolment
    tallied: Tallied
    metrics: dict[str, OnlineMetric]
    evidence: dict[str, OnlineEvidence]
    # None with outcomes.
    clicks: ClickCounts | None

    @property
    def primary(self) -> OnlineEvidence:
        return next(iter(self.evidence.values()))

    @property
    def primary_columns(self) -> Columns:
        return self.tallied.columns[self.primary.rules.metric]

    def within(self, arms: Arms) -> OnlineEvidence:
        """The primary metric on a part of the users or of the time."""
        return replace(self.primary, arms=arms)

    def notes(self) -> list[str]:
        notes = []
        for name, metric in self.metrics.items() if self.enrolment.entries else ():
            phases = [moments for arm in self.evidence[name].arms.values() for moments in arm]
            if metric.closes and not any(moments.users for moments in phases):
                notes.append(f"{name} counts users whose window has closed, and there are none yet.")
            elif not any(moments.nonzero for moments in phases):
                wanted = f' Are there "{metric.numerator.event}" events?' if metric.of and self.clicks else ""
                if metric.type in ("mrr", "ndcg"):
                    wanted = " It needs impressions with a position, and clicks with an item or a request id."
                notes.append(f"{name} is 0 for every user.{wanted}")
            elif metric.cap and self.tallied.columns[name].during.caps[0] is None:
                notes.append(f"{name} is not capped: its {metric.cap:g}th percentile lies among the zeros.")
        return notes


def measure_online(workspace: Workspace, session: Session, inputs: Inputs) -> OnlineSide:
    spec, metrics = inputs.experiment.spec, inputs.metrics()
    clicks = None
    if inputs.outcomes:
        rows = workspace.copy.rows(inputs.outcomes)
        enrolment, tallied = tally_outcomes(session, rows, inputs.outcomes.details, spec.names, metrics)
    else:
        enrolment = enrol(session, inputs.window)
        clicks = attribute_clicks(session, inputs.window)
        tallied = tally_users(session, inputs.window, metrics)
    evidence = {
        name: OnlineEvidence(
            Rules(name, inputs.procedure, spec.online.margin, metric.lower_is_better, spec.online.expected_lift),
            tallied.population.arms(tallied.columns[name]),
            cuped=spec.cuped,
            awaits_end=spec.test == "fixed" and inputs.is_running,
        )
        for name, metric in metrics.items()
    }
    return OnlineSide(enrolment, tallied, metrics, evidence, clicks)
