import numpy as np
from fastapi.testclient import TestClient
from pytest import approx

from pusula.actions.analysis.causes import known
from pusula.actions.analysis.causes.registry import checks
from pusula.server.app import create_app
from tests.extending import added_module
from tests.samples import analyse, traffic

SLOW_LISTS = """
from pusula.actions.analysis.causes.check import Check
from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.tallies import FactRatio
from pusula.methods.causes.findings import CauseFinding, Figure
from pusula.methods.definition.tallies import Tally
from pusula.methods.stats.two_sample import compare_arms

LATENCY = FactRatio(Fact(Tally("impression", "value", amount="latency_ms")), Fact(Tally("impression")))


def judge(case, arms):
    found = compare_arms(arms[1], arms[0], case.procedure, cuped=False)
    figures = [Figure(name, arm.ratio()) for name, arm in zip(case.names, arms)]
    return CauseFinding(evidence="One variant is slower.", material=abs(found.lift) > 0.5, p=found.p, figures=figures)


CHECK = Check(
    code="slow_lists",
    name="Sluggish lists",
    place=500,
    question="Is one variant slower?",
    next_step="Make it as fast as the other.",
    doubts=("loss",),
    needs_groups=True,
    declare=lambda plan: LATENCY.facts,
    gather=lambda inquiry: inquiry.pooled(inquiry.groups.tallied.arms_of(LATENCY)),
    judge=judge,
)
"""


def test_one_module_adds_a_cause_with_facts_of_its_own(pusula, workspace):
    log = traffic(rates=(0.3, 0.1), days=(0, 14))
    log["latency_ms"] = np.where(log.variant == "b", 300, 100) + log.request_id % 20
    latency = log[log.type == "impression"].groupby("variant").latency_ms.mean()
    assert analyse(pusula, log, surface="all")["verdict"]["advice"] == "keep"

    with added_module(known, checks, SLOW_LISTS):
        analysis = pusula.json("analyze", "feed")
        site = TestClient(create_app(workspace), "http://localhost")
        pages = [site.get(path).text for path in ("/experiments/feed/why", "/glossary")]
    cause = analysis["causes"][0]
    assert (cause["code"], cause["status"], analysis["verdict"]["advice"]) == ("slow_lists", "found", "check")
    assert [each["value"] for each in cause["figures"]] == approx([latency["b"], latency["a"]], rel=1e-3)
    assert all("Sluggish lists" in page for page in pages)
