import json
import math

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pytest import approx

from pusula.server.app import create_app
from tests.samples import OFFLINE, TRUTH, analyse, load_offline, ranked, row, spec_file, traffic, write

X, Y = np.arange(8) * 0.02, np.array([-1, 1, 0, 2, 1, 3, 2, 4]) / 100
ASKED = ("forecast", "--offline", "MRR", "--online", "ctr", "--lift")


def load_history(pusula, x=X, y=Y, prefix="e"):
    rows = []
    for n, (a, b) in enumerate(zip(x, y, strict=True)):
        low, lift, high = np.expm1([b - 0.0196, b, b + 0.0196])
        rows += [
            (f"{prefix}{n}", "offline", "mrr", math.expm1(a), None, None),
            (f"{prefix}{n}", "online", "ctr", lift, low, high),
        ]
    pusula(
        "import",
        "history",
        write("h.csv", pd.DataFrame(rows, columns=["experiment", "side", "metric", "lift", "low", "high"])),
    )


def test_the_worked_example(pusula):
    load_history(pusula)
    found = pusula.json(*ASKED, math.expm1(0.1), "--measured", math.expm1(0.06), "--se", 0.02 * math.exp(0.06))
    figures = np.log1p([found["lift"], *found["interval_80"], found["shrunk"]["lift"]])
    assert figures == approx([0.02357, 0.01342, 0.03372, 0.03056], abs=5e-6)
    assert (found["p_win"], found["experiments"], found["extrapolated"]) == (approx(0.9749, abs=5e-5), 8, False)
    assert found["predictive"]


def test_asos_is_reproduced(pusula, shared):
    pusula("import", "history", shared / "asos" / "history.csv")
    for metric, expected in json.loads((shared / "asos" / "expected.json").read_text()).items():
        found = pusula.json(
            "forecast", "--online", metric, "--measured", math.expm1(0.02), "--se", 0.01 * math.exp(0.02)
        )
        assert (found["experiments"], found["predictive"]) == (expected["experiments"], None)
        for ours, theirs in (
            (found, expected["next log lift"]),
            (found["shrunk"], expected["after y = 0.02, s = 0.01"]),
        ):
            figures = [*np.log1p([ours["lift"], *ours["interval_80"], *ours["interval_95"]]), ours["p_win"]]
            assert figures == approx(
                [theirs[name] for name in ("mean", "q0.1", "q0.9", "q0.025", "q0.975", "p_win")], abs=1e-7
            )


@pytest.mark.parametrize(
    ("x", "y", "lift", "opening"),
    [
        (X[:7], Y[:7], "5%", "There is no forecast. It takes 8"),
        (np.full(8, 0.05), Y, "5%", "There is no forecast. Every past experiment had the same lift"),
        (X, Y[[0, 7, 3, 2, 5, 1, 6, 4]], "5%", "Do not rely on this forecast: MRR has not been shown to predict ctr."),
        (X, Y, "40%", "Do not rely on this forecast: the offline lift lies outside"),
        (X, -Y, "5%", "In the past, a higher MRR went with a worse ctr."),
    ],
)
def test_what_cannot_be_trusted_says_so_first(pusula, x, y, lift, opening):
    load_history(pusula, x, y)
    assert pusula(*ASKED, lift).startswith(opening)
    assert (pusula.json(*ASKED, lift)["lift"] is None) == opening.startswith("There")


@pytest.mark.parametrize(("lift", "words"), [("-100%", "above −100%"), ("nan", "finite"), ("inf", "finite")])
def test_a_lift_with_no_logarithm_is_refused(pusula, lift, words):
    assert words in pusula.refuses(*ASKED[:-1], f"--lift={lift}")


@pytest.mark.usefixtures("each_database")
def test_a_forecast_is_recorded_once_then_scored_and_the_win_is_shrunk(pusula, workspace):
    load_offline(pusula, old=0.5, new=0.6)
    load_history(pusula)
    analysis = analyse(pusula, traffic(rates=(0.2, 0.3)), offline=OFFLINE, test="sequential")
    api, ctr, offline = (
        TestClient(create_app(workspace), "http://localhost"),
        row(analysis, "ctr"),
        analysis["offline"][0]["lift"],
    )
    first = api.get("/api/v1/experiments/feed/forecast").json()
    # The standard error itself is kept, and not the wider sequential interval.
    assert analysis["observation"]["errors"]["ctr"] == approx(ctr["lift_se"] / (1 + ctr["lift"]))
    recorded, (shrunk,) = first["recorded"]["forecasts"]["b"], first["shrunk"]
    assert (recorded["experiments"], recorded["offline_lift"]) == (8, approx(offline))
    assert recorded["lift"] < shrunk["lift"] < shrunk["measured"] == ctr["lift"]
    load_history(pusula, y=-Y, prefix="later")
    pusula("experiment", "apply", spec_file(offline=OFFLINE, test="sequential", cuped=False))
    assert "expect about" in pusula("analyze", "feed")
    assert api.get("/api/v1/experiments/feed/forecast").json()["recorded"] == first["recorded"]
    (scored,) = pusula.json("track-record")["forecasts"]["experiments"]
    assert (scored["forecast"], scored["is_inside"], scored["is_late"]) == (recorded["lift"], False, True)
    pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "More clicks")
    (total,), now = pusula.json("shipped")["totals"], api.get("/api/v1/experiments/feed/forecast").json()["shrunk"][0]
    assert (total["lift"], total["measured"]) == approx((now["lift"], now["measured"]))
    assert pusula.json("shipped", "--until", "2025-01-01")["launches"] == []
    assert "The forecast for new" in api.get("/experiments/feed").text
    assert "1 launch measured a gain" in api.get("/track-record/shipped").text
    page = api.get("/track-record", params={"offline": "MRR", "online": "ctr", "lift": "5"}).text
    assert all(
        words in page for words in ("How did the forecasts do?", "The likely improvement in ctr", "the band has")
    )


def test_a_test_with_no_offline_side_counts_and_an_invalid_or_running_one_does_not(pusula):
    load_history(pusula, X[:7], Y[:7])
    log = traffic()
    for fields, experiments in (({"end": None, "test": "sequential"}, 7), ({"test": "sequential"}, 8)):
        analyse(pusula, log, **fields)
        assert pusula.json("forecast")["experiments"] == experiments
    uneven = [{"name": "a", "weight": 9}, {"name": "b", "weight": 1}]
    pusula("experiment", "apply", spec_file(variants=uneven, test="sequential"), "--amend", "It was uneven")
    pusula("analyze", "feed")
    assert pusula.json("forecast")["experiments"] == 7


@pytest.mark.parametrize("odd", [(1.93, -0.19), (0.1, -0.6), (1.93, 0.9)])
def test_one_odd_test_leaves_the_forecast_as_it_was(pusula, odd):
    load_history(pusula)
    before = pusula.json(*ASKED, "10%")
    load_history(pusula, [*X, odd[0]], [*Y, odd[1]])
    after = pusula.json(*ASKED, "10%")
    assert (after["outliers"], after["lift"]) == (["e8"], approx(before["lift"]))
    assert (after["p_win"], after["predictive"]) == (approx(before["p_win"], abs=0.02), True)


def test_a_leaked_offline_result_joins_no_track_record(pusula):
    pusula("import", "truth", "march", write("truth.csv", TRUTH.assign(timestamp="2025-02-01")))
    for seed, (model, hits) in enumerate((("old", 0.3), ("new", 0.9))):
        run = write("run.csv", ranked(seed, hits))
        pusula("import", "run", model, run, "--truth", "march", "--trained-until", "2025-02-20")
    observation = analyse(pusula, traffic(rates=(0.3, 0.2)), offline=OFFLINE)["observation"]
    assert (observation["offline"], observation["online"]["ctr"]["outcome"]) == ({}, "worse")
    assert pusula.json("track-record")["records"] == []
