"""A candidate's offline result, where the ground truth lacks grades for some of the listed items."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pusula import phrasing
from pusula.actions.analysis.result import Row
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.offline.outcomes import PairedTest, may_hide_a_gain, outcome_of
from pusula.methods.offline.wording import labelling_advice
from pusula.methods.ranking.unjudged import GradedLists
from pusula.methods.track_record.forecast import Forecast, History
from pusula.methods.verdicts.sides import Outcome

UNJUDGED = "unjudged_items"


@dataclass(frozen=True)
class MissingLabels:
    """They keep the ground truth from saying whether a candidate is better than the model in production."""

    # The candidate's offline result, which is unsettled if it was significant.
    row: Row
    evidence: str

    def among(self, causes: list[Cause]) -> list[Cause]:
        """The causes, with unjudged items as the first that was found."""
        own = next(cause for cause in causes if cause.code == UNJUDGED)
        found = Cause(
            code=UNJUDGED,
            status="found",
            evidence=self.evidence,
            next_step=labelling_advice([self.row.metric]),
            question=own.question,
        )
        return [found, *(cause for cause in causes if cause is not own)]

    @staticmethod
    def forecast(history: History) -> Forecast:
        reason = "It needs an offline lift that unjudged items do not distort."
        return Forecast(
            online_metric=history.online,
            offline_metric=history.offline,
            experiments=history.points.shape[1],
            reason=reason,
            summary=f"There is no forecast. {reason}",
        )


def missing_labels(side: OfflineSide, row: Row, control: str, labels: Mapping[str, str]) -> MissingLabels | None:
    """None if the labels are enough for this comparison, or if it rests on reported scores."""
    metric = side.metric
    if metric is None or not {control, row.variant} <= side.lists.keys():
        return None
    truth = side.lists[control].truth
    if not truth.has_rejections or len(side.queries) != len(truth.queries):
        return None
    production, candidate = (GradedLists.of(side.lists[name]) for name in (control, row.variant))
    test = PairedTest(alpha=side.evidence.rules.procedure.alpha, weights=side.evidence.weights)
    if row.outcome in (Outcome.BETTER, Outcome.WORSE):
        if outcome_of(1 if (row.diff or 0) > 0 else -1, metric, production, candidate, test) != "unsettled":
            return None
        row = replace(row, outcome=Outcome.UNSETTLED)
    elif not may_hide_a_gain(metric, production, candidate, test):
        return None
    depth = metric.k or 10
    own, theirs = (phrasing.percent(lists.judged_share(depth)) for lists in (candidate, production))
    return MissingLabels(
        row,
        f"{own} of {labels[row.variant]}'s top {depth} is judged, against {theirs} of {labels[control]}'s. "
        "The labels do not settle which is better.",
    )
