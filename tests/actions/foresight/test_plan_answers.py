from itertools import islice

import numpy as np
import pandas as pd
from pytest import approx
from scipy import stats

from pusula.methods.ranking.overlap import Overlap, overlap_of_lists
from pusula.methods.stats.growth import carried_forward
from tests.samples import OFFLINE, TRUTH, event, load_events, spec_file, traffic, write

CLICKED = {"metrics": {"clicked": {"type": "proportion", "of": "click"}}, "online": {"metric": "clicked"}}


def test_a_plan_names_its_test_and_the_end_that_would_do(pusula):
    # 200 new users a day, of whom 30% click.
    shown = [event(f"u{n}", "exposure", days=n // 200, seconds=n % 200) for n in range(2000)]
    load_events(pusula, shown + [event(f"u{n}", "click", days=n // 200, hours=1) for n in range(2000) if n % 10 < 3])

    def users(level):
        return 4 * 0.3 * 0.7 * ((stats.norm.isf(level / 2) + stats.norm.ppf(0.8)) / 0.03) ** 2

    plans = {
        test: pusula.json("plan", spec_file(test=test, **CLICKED), "--lift", "10%") for test in ("fixed", "hybrid")
    }
    assert [(each["test"], each["users_needed"]) for each in plans.values()] == [
        ("fixed", approx(users(0.05), rel=0.01)),
        ("hybrid", approx(users(0.04), rel=0.01)),
    ]
    short = plans["hybrid"]
    assert short["days_needed"] == np.ceil(users(0.04) / 200) == 40
    z = 0.03 / (4 * 0.21 / 2800) ** 0.5
    assert (short["power_at_end"], short["end_needed"][:10]) == (
        approx(stats.norm.cdf(z - 2.054), abs=0.01),
        "2025-04-12",
    )
    assert "too short" in short["summary"]

    enough = pusula.json("plan", spec_file(test="hybrid", end="2025-04-12", **CLICKED), "--lift", "10%")
    assert enough["power_at_end"] == approx(0.81, abs=0.01)
    assert "long enough" in enough["summary"]
    assert "with no end, the test is sequential" in pusula(
        "plan", spec_file(test="hybrid", end=None, **CLICKED), "--lift", "10%"
    )


def test_interleaving_is_sized_from_the_runs_and_candidates_take_the_lift(pusula):
    load_events(pusula, traffic(users=400))
    pusula("import", "truth", "march", write("truth.csv", TRUTH))
    draft = spec_file(design="interleaving", offline=OFFLINE, test="hybrid")
    unknown = pusula.json("plan", draft, "--lift", "1%")
    for model, items in {"old": ["x", "hit", "y"], "new": ["hit", "x", "y"]}.items():
        run = [(query, item, rank) for query in TRUTH.query_id for rank, item in enumerate(items, 1)]
        rows = pd.DataFrame(run, columns=["query_id", "item_id", "rank"])
        pusula("import", "run", model, write("run.csv", rows), "--truth", "march")

    known = pusula.json("plan", draft, "--lift", "1%")
    assert known["sizes"][13]["detectable_lift"] < unknown["sizes"][13]["detectable_lift"] / 4
    (candidate,) = pusula.json("candidates", "march", "--production", "old", "--lift", "1%")["candidates"]
    assert (candidate["planned_lift"], candidate["design"]) == (0.01, "interleaving")
    assert candidate["needs"][1]["users_needed"] == known["users_needed"]


def test_a_swap_shows_more_in_interleaving_than_in_an_ab_test():
    # b draws 2d more clicks than a. An A/B test gains (0.5 − 0.3) × 2d, and the lead is (0.5 + 0.3) / 2 × 2d.
    found = overlap_of_lists([(list("abc"), list("bac"))] * 50, [0.5, 0.3, 0.2])
    assert (found.credited, found.lead) == approx((0.8, 1.1 * 0.4 / 0.2))
    assert overlap_of_lists([(list("abc"), list("abc"))], [0.5, 0.3, 0.2]) == Overlap(credited=0)


def test_growth_goes_on_in_step_with_the_days_or_slows():
    def after_28(measured):
        return next(islice(carried_forward(measured), 13, None))

    assert after_28({day: 100.0 * day for day in range(1, 15)}) == approx(2800)
    assert after_28({day: 100.0 * (day - 7) for day in range(8, 15)}) == approx(2100)
    assert after_28(dict.fromkeys(range(1, 15), 500.0)) == 500
    assert 14**0.5 < after_28({day: day**0.5 for day in range(1, 15)}) < 28**0.5
