import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from tests.samples import OFFLINE, TWO, analyse, load_offline, spec_file, traffic, write


def history(experiments):
    """Two in three win online. MRR is wrong only about the first; nDCG always says win."""
    rows = []
    for n in range(experiments):
        lift = (0.05 + n / 1000) * (1 if n % 3 else -1)
        rows.append((f"e{n}", "online", "ctr", lift, lift - 0.02, lift + 0.02))
        rows.append((f"e{n}", "offline", "mrr", 2 * lift if n else 0.1, None, None))
        rows.append((f"e{n}", "offline", "ndcg@10", 0.1 + n % 7, None, None))
    return pd.DataFrame(rows, columns=["experiment", "side", "metric", "lift", "low", "high"])


def record(pusula, table):
    pusula("import", "history", write("h.csv", table))
    return pusula.json("track-record")["records"][0]


@pytest.mark.usefixtures("each_database")
def test_the_numbers(pusula):
    table = history(45)
    result = record(pusula, table)
    mrr, ndcg = result["predictors"]
    assert (result["best"], mrr["right"], ndcg["right"], mrr["baseline_right"], mrr["decided"]) == (
        "MRR",
        44,
        30,
        30,
        45,
    )
    assert mrr["interval"] == approx(list(stats.binomtest(44, 45).proportion_ci(method="wilson")))
    lifts = table.pivot(index="experiment", columns="metric", values="lift")
    assert mrr["kendall_tau"] == approx(stats.kendalltau(lifts.mrr, lifts.ctr).statistic)
    assert (mrr["lift_lost"], ndcg["lift_lost"]) == approx((0.05 / 45, -lifts.ctr.clip(upper=0).mean()))
    assert "Added 0 rows" in pusula("import", "history", "h.csv")
    told = pusula("experiment", "apply", spec_file(offline={"truth": "t", "metric": "ndcg_cut_10"}))
    assert "nDCG@10 pointed the same way as ctr in 30 of 45" in told
    assert "MRR has done better" in told


@pytest.mark.parametrize(("experiments", "standing"), [(9, "counts_only"), (19, "provisional")])
def test_a_short_history_names_no_best(pusula, experiments, standing):
    result = record(pusula, history(experiments))
    assert (result["standing"], result["best"]) == (standing, None)
    assert (result["predictors"][0]["rate"] is None) == (standing == "counts_only")


def test_only_an_interval_decides_and_percentages_are_read(pusula):
    rows = "experiment;side;metric;lift;low;high\n" + "".join(
        f"{name};Offline;MRR;10%;;\n{name};online;CTR;{cells}\n"
        for name, cells in {
            "won": "5,5%;2%;9%",
            "unclear": "3%;-1%;7%",
            "flat": "0,5%;0,1%;0,9%",
            "bare": "8%;;",
        }.items()
    )
    result = record(pusula, rows)
    assert (result["experiments"], result["decided"]) == (4, 1)
    assert pusula.json("track-record")["observations"][-1]["online"]["ctr"]["lift"] == approx(0.055)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("e,sideways,ctr,0.1,,", "neither offline nor online"),
        ("e,online,ctr,0.5,0.1,0.2", "outside its own interval"),
        ("e,online,ctr,0.1,0.05,", "both ends"),
        ("first,online,ctr,0.2,,", "another ctr on line 2"),
    ],
)
def test_bad_rows(pusula, row, words):
    file = write("h.csv", f"experiment,side,metric,lift,low,high\nfirst,online,ctr,0.1,,\n{row}\n")
    assert words in pusula.refuses("import", "history", file)


def test_percentages_without_their_sign_are_refused(pusula):
    rows = "experiment,side,metric,lift\ne,offline,MRR,12{0}\ne,online,ctr,-3{0}\n"
    assert "above 100%" in pusula.refuses("import", "history", write("h.csv", rows.format("")))
    assert "Added 2 rows" in pusula("import", "history", write("h.csv", rows.format("%")))


def test_an_ended_experiment_is_one_observation_of_its_verdicts_pair(pusula):
    load_offline(pusula, old=0.3, new=0.6, newest=0.9)
    fields = {"variants": [*TWO, {"name": "c", "model": "newest"}], "offline": OFFLINE, "test": "sequential"}
    log = traffic(users=900, rates=(0.2, 0.3, 0.1))
    assert analyse(pusula, log, end=None, **fields)["observation"] is None
    analysis = analyse(pusula, log, **fields)
    (observation,) = pusula.json("track-record")["observations"]
    pair = analysis["verdict"]["pairs"][0]
    assert (pair["variant"], pair["against"], pair["state"]) == ("c", "b", "reversal")
    assert observation["offline"]["MRR"] == approx(pair["offline"]["lift"])
    assert observation["online"]["ctr"] == {"lift": approx(pair["online"]["lift"]), "outcome": "worse"}
