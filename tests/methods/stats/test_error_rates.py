"""A small run of the simulations whose full table is in docs/reference/benchmarks.md."""

import pytest

from benchmarks.error_rates import SCENARIOS


@pytest.mark.parametrize(
    "scenario",
    [s for s in SCENARIOS if "power" not in s.table.lower() and s.table != "Deciding: plans"],
    ids=lambda s: f"{s.table}: {s.name}",
)
def test_rates_keep_their_promise(scenario):
    is_slow = (
        scenario.table in ("False wins", "A best metric is named", "Interleaving", "Forecast")
        or "28 looks" in scenario.name
        or scenario.name.startswith("12")
    )
    replicates = 40 if scenario.table.startswith(("Replay", "Deciding")) else 120 if is_slow else 600
    rates = scenario.rates(replicates)
    assert not scenario.broken(rates, replicates), rates


def test_the_simulation_can_tell_a_misused_test_and_finds_a_real_lift():
    by_name = {(s.table, s.name): s for s in SCENARIOS}
    assert by_name["False wins", "ctr"].rates(60)["fixed, misused at every look"] > 0.15
    assert by_name["Power", "ctr, true lift 20%"].rates(20)["sequential, any of 28 looks"] > 0.7
