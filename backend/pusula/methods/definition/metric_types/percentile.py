"""A percentile of a number over events, such as latency."""

from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import MetricType
from pusula.methods.definition.tallies import Tally, event_and_property

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class PercentileType(MetricType):
    name = "percentile"
    label = "Percentile of a number"
    place = 50
    needs = ("of", "percentile")
    allows = ("window",)
    adds_up = False
    splits_over_time = False
    takes_cuped = False
    finds_nothing = "no such events"

    def numerator(self, metric: "OnlineMetric") -> Tally:
        event, amount = event_and_property(metric.of or "")
        return metric.tally(event, "value", amount)

    def denominator(self, metric: "OnlineMetric") -> Tally:
        return metric.tally(metric.numerator.event, "count")

    def quantile(self, metric: "OnlineMetric") -> float:
        return (metric.percentile or 0) / 100

    def check(self, metric: "OnlineMetric") -> None:
        if event_and_property(metric.of or "")[1] is None:
            raise ValueError("a percentile is of a number, so write of as PROPERTY(TYPE), such as latency_ms(response)")

    def define(self, metric: "OnlineMetric") -> str:
        return f"Percentile {metric.percentile:g} of {metric.of}, over events."


TYPE = PercentileType()
