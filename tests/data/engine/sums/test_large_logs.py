"""The ways in which a large or varied log is summed give the numbers that a small one gets."""

import numpy as np
import pytest

from pusula.data.engine import user_sums
from pusula.data.engine.sums import property_lookup
from tests.samples import assert_same, load_events, spec_file, traffic

QUESTION = ("--metric", "ctr", "--metric", "clicks_per_user", "--where", "device=ios", "--by", "country")


@pytest.fixture
def described(pusula):
    log = traffic(users=120)
    is_shown = log.type == "impression"
    log["device"] = np.where(is_shown, np.where(log.request_id % 3, "ios", "web"), None)
    log["country"] = np.where(is_shown, log.user_id.str[-1].map(lambda digit: "TR" if digit < "4" else "DE"), None)
    load_events(pusula, log)
    pusula("experiment", "apply", spec_file(segments=["country"]))


@pytest.mark.usefixtures("described")
def test_properties_that_seldom_repeat_are_parsed_for_each_row(pusula, monkeypatch):
    commands = [("explore", *QUESTION), ("explore", "feed", *QUESTION)]
    looked_up = [pusula.json(*command) for command in commands]
    assert {row["group"] for row in looked_up[0]["rows"]} == {"TR", "DE"}
    monkeypatch.setattr(property_lookup, "_MOST_SETS", 0)
    for command, expected in zip(commands, looked_up, strict=True):
        assert_same(pusula.json(*command), expected, "computed_at")


@pytest.mark.usefixtures("described")
def test_many_users_are_summed_a_range_at_a_time(pusula, monkeypatch):
    at_once = pusula.json("explore", "feed", *QUESTION)
    monkeypatch.setattr(user_sums, "_CELLS_AT_ONCE", 500)
    assert_same(pusula.json("explore", "feed", *QUESTION), at_once, "computed_at")
