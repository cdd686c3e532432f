"""A total for each user, such as orders or revenue."""

from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import MetricType
from pusula.methods.definition.tallies import Tally

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class MeanType(MetricType):
    name = "mean"
    label = "Mean: a total for each user"
    place = 20
    needs = ("of",)
    joins_sums = True

    def numerator(self, metric: "OnlineMetric") -> Tally:
        return metric.sum_of(metric.of or "")

    def define(self, metric: "OnlineMetric") -> str:
        return f"The mean of {metric.of} for each user."

    def total_in_words(self, name: str, metric: "OnlineMetric", *, from_events: bool) -> str:
        if metric.numerator.measure == "value" or metric.where or not from_events:
            return f"in {name}"
        return metric.numerator.events_in_words


TYPE = MeanType()
