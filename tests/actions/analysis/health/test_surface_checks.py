import pandas as pd
import pytest
from pytest import approx

from tests.samples import OFFLINE, analyse, check, load_offline, row, spec_file, traffic


def with_a_widget(*, tagged, rates=(0.15, 0.3)):
    """A busy feed that hardly differs, and a widget that one user in five sees once."""
    feed = traffic(users=3000, days=(0, 13), rates=(0.2, 0.19)).assign(surface="feed")
    widget = traffic(users=3000, days=(0, 13), rates=rates).assign(surface="widget")
    firsts = widget.groupby("user_id").request_id.min()[::5]
    widget = widget[widget.request_id.isin(firsts)]
    log = pd.concat([feed, widget.assign(request_id=-1 - widget.request_id)])
    exposures = log.sort_values("timestamp").drop_duplicates("user_id")[
        ["timestamp", "user_id", "experiment", "variant"]
    ]
    counts = widget.groupby(["type", "variant"]).size()
    events = pd.concat(
        [exposures.assign(type="exposure"), log if tagged else log.drop(columns=["experiment", "variant"])]
    )
    return events.convert_dtypes(), list(counts["click"] / counts["impression"])


@pytest.mark.parametrize("tagged", [False, True])
def test_a_diluted_metric_is_never_flat_and_is_given_for_each_surface(pusula, tagged):
    log, rates = with_a_widget(tagged=tagged)
    load_offline(pusula, old=0.3, new=0.6)
    fields = {"offline": OFFLINE, "online": {"margin": "15%"}}
    analysis = analyse(pusula, log, **fields)
    assert max(map(abs, row(analysis, "ctr")["lift_ci"])) < 0.15
    assert (analysis["verdict"]["state"], check(analysis, "surfaces")["withholds_advice"]) == ("inconclusive", True)
    widget = next(each for each in analysis["by_surface"] if each["surface"] == "widget")
    assert ([widget["control_value"], widget["value"]], widget["outcome"]) == (approx(rates), "better")

    pusula("experiment", "apply", spec_file(**fields, surface="all"), "--amend", "It changes both")
    declared = pusula.json("analyze", "feed")
    assert (declared["verdict"]["state"], declared["by_surface"]) == ("offline_only", [])


def test_neither_a_guardrail_nor_an_exploration_rules_out_an_effect_on_unknown_surfaces(pusula):
    log, _ = with_a_widget(tagged=False, rates=(0.2, 0.2))
    analysis = analyse(pusula, log, online={"margin": "30%", "guardrails": ["save_rate", "saves_per_user"]})
    assert [each["status"] for each in analysis["verdict"]["guardrails"]] == ["unknown", "within_margin"]
    assert pusula.json("explore", "feed")["rows"][1]["outcome"] == "unclear"
    assert pusula.json("explore", "feed", "--where", "surface=feed")["rows"][1]["outcome"] == "flat"
