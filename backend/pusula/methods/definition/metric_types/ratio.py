"""One total over another, such as clicks over impressions."""

from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import MetricType
from pusula.methods.definition.tallies import Tally

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class RatioType(MetricType):
    name = "ratio"
    label = "Ratio: one total over another"
    place = 10
    needs = ("of", "per")
    joins_sums = True

    def numerator(self, metric: "OnlineMetric") -> Tally:
        return metric.sum_of(metric.of or "")

    def denominator(self, metric: "OnlineMetric") -> Tally:
        return metric.sum_of(metric.per or "", filtered=not metric.is_share)

    def define(self, metric: "OnlineMetric") -> str:
        return f"The total of {metric.of} over the total of {metric.per}."

    def total_in_words(self, name: str, metric: "OnlineMetric", *, from_events: bool) -> str | None:
        if metric.averaged:
            return None
        if metric.where:
            return f"in the numerator of {name}"
        if metric.numerator.measure == "value" or not from_events:
            return f"in {metric.of}"
        return metric.numerator.events_in_words


TYPE = RatioType()
