"""How high in a list all its clicks are."""

from typing import TYPE_CHECKING

from pusula.methods.definition.metric_type import ListScore

if TYPE_CHECKING:
    from pusula.methods.definition.metrics import OnlineMetric


class NdcgType(ListScore):
    name = "ndcg"
    label = "nDCG of the lists shown"
    place = 70
    score = "ndcg"
    lists = "ranked_lists"
    action = "click"

    def define(self, metric: "OnlineMetric") -> str:
        return "The mean nDCG of the lists shown, with clicks as gains."


TYPE = NdcgType()
