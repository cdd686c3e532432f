"""How high in a list the first click is."""

from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import ListScore

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class MrrType(ListScore):
    name = "mrr"
    label = "MRR of the lists shown"
    place = 60
    score = "reciprocal_rank"
    lists = "ranked_lists"
    action = "click"

    def define(self, metric: "OnlineMetric") -> str:
        return "The mean, over lists shown, of 1 over the best clicked position."


TYPE = MrrType()
