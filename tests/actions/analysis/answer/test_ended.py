"""Sentences fit an experiment that has ended, and a reader who has no command line."""

import re

import pytest

from tests.samples import OFFLINE, analyse, event, leaves, load_offline, traffic

UNFINISHED = re.compile(r"\b(so far|yet|still (running|unclear)|keep test|keep the test running|look again)", re.I)
OPTION = re.compile(r"(^|\s)--[a-z]|\bpusula [a-z]|\b(offline|online|exclude)\.[a-z]")
GUARDED = {"metric": "ctr", "guardrails": ["save_rate"], "secondary": ["return_30d"]}
CASES = {
    "unclear": (lambda: traffic(users=200), {"online": GUARDED}),
    "too few users": (lambda: traffic(users=20), {"online": GUARDED}),
    "no users": (lambda: [event("nobody", "click")], {}),
    "an open question": (lambda: traffic(users=200), {"surface": "hmoe"}),
    "an uneven split": (lambda: traffic(rates=(0.2,) * 4).replace({"variant": {"c": "a", "d": "a"}}), {}),
}


def saying(analysis, pattern):
    return [text for _, text in leaves(analysis) if isinstance(text, str) and pattern.search(text)]


@pytest.mark.parametrize("case", CASES)
def test_no_sentence_waits_for_more_or_names_an_option(pusula, case):
    events, fields = CASES[case]
    load_offline(pusula, old=0.3, new=0.6)
    analysis = analyse(pusula, events(), offline=OFFLINE, **fields)
    assert saying(analysis, UNFINISHED) == []
    assert saying(analysis, OPTION) == []
    assert UNFINISHED.findall(pusula("analyze", "feed")) == []
    report = pusula("report", "--week", "2025-W12")
    assert [line for line in report.splitlines() if UNFINISHED.search(line) and "track record" not in line] == []


def test_a_running_experiment_says_so_far(pusula):
    analysis = analyse(pusula, traffic(users=200), end=None, test="sequential", surface="all")
    assert "so far" in analysis["verdict"]["summary"]
