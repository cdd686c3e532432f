"""The share of users who have an event."""

from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import ShareOfUsers
from pusula.methods.definition.tallies import Tally

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class ProportionType(ShareOfUsers):
    name = "proportion"
    label = "Proportion: the share of users with an event"
    place = 30
    needs = ("of",)
    allows = ("window",)

    def numerator(self, metric: "OnlineMetric") -> Tally:
        return metric.tally(metric.of, "any")

    def define(self, metric: "OnlineMetric") -> str:
        return f"The share of users with at least one {metric.of} event."

    def total_in_words(self, name: str, metric: "OnlineMetric", *, from_events: bool) -> str:
        return f'users with "{metric.of}"'


TYPE = ProportionType()
