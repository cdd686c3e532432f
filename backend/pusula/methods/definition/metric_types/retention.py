"""The share of users who come back after their first day."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import ShareOfUsers
from pusula.methods.definition.tallies import Tally
from pusula.times import DAY

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class RetentionType(ShareOfUsers):
    name = "retention"
    label = "Retention: the share of users who come back"
    place = 40
    needs = ("days",)
    allows = ("of",)
    takes_cuped = False
    uncreditable = "every user sees both models, so a return belongs to neither"

    def numerator(self, metric: "OnlineMetric") -> Tally:
        return replace(metric.tally(metric.of, "any"), opens=DAY)

    def define(self, metric: "OnlineMetric") -> str:
        return f"The share of users with {metric.of or 'any'} event from 1 to {metric.days} days after first exposure."

    def total_in_words(self, name: str, metric: "OnlineMetric", *, from_events: bool) -> str:
        return "users who come back"


TYPE = RetentionType()
