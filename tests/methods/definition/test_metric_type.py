from pytest import approx

from pusula.methods.definition import metric_types as package
from pusula.methods.definition.metric_type import metric_types
from tests.extending import added_module
from tests.samples import analyse, event, exposed, row, spec_file

SHARE = """
from pusula.methods.definition.metric_type import MetricType


class ShareOfEvents(MetricType):
    name = "event_share"
    label = "Share of all events"
    place = 500
    needs = ("of",)

    def numerator(self, metric):
        return metric.tally(metric.of, "count")

    def denominator(self, metric):
        return metric.tally(None, "count")

    def define(self, metric):
        return f"The share of events that are {metric.of} events."


TYPE = ShareOfEvents()
"""


def test_one_module_adds_a_type_of_metric(pusula):
    actions = {"a": ["order", "click", "click", "click"], "b": ["order", "click"]}
    events = [*exposed("a", 30), *exposed("b", 30)]
    for variant, kinds in actions.items():
        events += [event(f"{variant}{n}", kind, hours=hour) for n in range(30) for hour, kind in enumerate(kinds, 1)]
    with added_module(package, metric_types, SHARE):
        incomplete = spec_file(metrics={"orders": {"type": "event_share"}})
        assert 'needs "of"' in pusula.refuses("experiment", "apply", incomplete)
        metrics = {"orders": {"type": "event_share", "of": "order"}}
        orders = row(analyse(pusula, events, metrics=metrics, online={"metric": "orders"}), "orders")
    assert (orders["control_value"], orders["value"]) == approx((1 / 4, 1 / 2))
