import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from tests.samples import row, spec_file, write


def outcomes(users=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"user_id": range(users), "variant": ["a", "b"] * (users // 2)})
    table["impressions"] = 1 + rng.poisson(20, users)
    table["clicks"] = rng.binomial(table.impressions, 0.2)
    table["spend"] = rng.gamma(2, 5, users).round(2)
    table["kept"] = rng.random(users) < 0.5
    return table.assign(country=rng.choice(["TR", "NA"], users))


@pytest.fixture
def analyse(pusula):
    def run(table, *options, **fields):
        pusula("experiment", "apply", spec_file(start=None, end=None, **fields))
        pusula("import", "outcomes", "feed", write("o.csv", table), *options)
        return pusula.json("analyze", "feed")

    return run


@pytest.mark.usefixtures("each_database")
def test_columns_become_metrics_and_segments(pusula, analyse):
    table = outcomes()
    table.loc[:9, "spend"] = None
    online = {"metric": "spend", "secondary": ["kept", "ctr"]}
    analysis = analyse(table, "--blank", "skip", online=online, segments=["country"])
    a, b = (table[table.variant == name] for name in "ab")
    assert row(analysis, "spend")["p"] == approx(
        stats.ttest_ind(a.spend.dropna(), b.spend.dropna(), equal_var=False).pvalue
    )
    assert row(analysis, "kept")["value"] == approx(b.kept.mean())
    assert row(analysis, "ctr")["value"] == approx(b.clicks.sum() / b.impressions.sum())
    assert {v["value"]: v["users"] for v in analysis["segments"][0]["values"]} == table.country.value_counts().to_dict()
    assert row(analysis, "spend")["hold"] is None
    assert pusula.json("experiment", "show", "feed")["status"] == "stopped"
    assert "Added 0 rows" in pusula("import", "outcomes", "feed", "o.csv", "--blank", "skip")


def test_a_user_counts_once_and_not_at_all_if_in_two_variants(analyse):
    table = outcomes()
    analysis = analyse(pd.concat([table, table[:1], table[2:3].assign(variant="b")]), online={"metric": "spend"})
    assert [arm["users"] for arm in analysis["variants"].values()] == [199, 200]
    assert analysis["health"]["multi_variant_users"] == 1


def test_without_user_ids_every_row_is_a_user(analyse):
    analysis = analyse(outcomes()[["variant", "kept"]], online={"metric": "kept"})
    assert [arm["users"] for arm in analysis["variants"].values()] == [200, 200]


def test_refusals(pusula):
    table = outcomes().astype({"spend": object})
    assert "no experiment" in pusula.refuses("import", "outcomes", "feed", write("o.csv", table))
    assert "not known yet" in pusula("experiment", "apply", spec_file(start=None, end=None, online={"metric": "spent"}))
    assert "but feed has a, b" in pusula.refuses(
        "import", "outcomes", "feed", write("o.csv", table.assign(variant="x"))
    )
    assert "other outcomes on line 2" in pusula.refuses(
        "import", "outcomes", "feed", write("o.csv", table.assign(user_id=1))
    )
    table.loc[3, "spend"] = "lots"
    assert 'line 5, column "spend": "lots" is not a number' in pusula.refuses(
        "import", "outcomes", "feed", write("o.csv", table)
    )
    pusula("import", "outcomes", "feed", "o.csv", "--skip-bad")
    assert "Did you mean spend?" in pusula.refuses("analyze", "feed")


@pytest.mark.parametrize("of", ["spend", "value(refund)"])
def test_a_shared_metric_keeps_its_direction_on_a_column_of_its_name(pusula, analyse, of):
    pusula("metrics", "apply", write("m.yaml", f"metrics: {{spend: {{type: mean, of: {of}, lower_is_better: true}}}}"))
    table = outcomes()
    table.loc[table.variant == "b", "spend"] *= 2
    assert row(analyse(table, online={"metric": "spend"}), "spend")["outcome"] == "worse"


def test_thousands_are_not_taken_for_decimals(pusula):
    pusula("experiment", "apply", spec_file(start=None, end=None))
    assert "--decimal" in pusula.refuses(
        "import", "outcomes", "feed", write("o.tsv", "variant\tspend\na\t900\nb\t1,101\n")
    )


def test_identical_users_decide_nothing(analyse):
    kept = row(analyse(outcomes().assign(kept=True), online={"metric": "kept"}), "kept")
    assert (kept["outcome"], kept["reason"]) == ("unclear", "no_variance")


def test_clicks_and_saves_in_columns_are_checked_for_a_mismatch(analyse):
    table = outcomes()
    is_b = table.variant == "b"
    causes = analyse(table.assign(clicks=table.clicks + 2 * is_b, saves=table.clicks + 2 * ~is_b))["causes"]
    assert (causes[0]["code"], causes[0]["status"]) == ("objective_mismatch", "found")


def test_a_rise_from_a_negative_mean_is_a_positive_lift(analyse):
    table = pd.DataFrame({"variant": ["a", "b"] * 200, "margin": [-3, -2, -1, 0] * 100})
    found = row(analyse(table, online={"metric": "margin"}), "margin")
    assert (found["lift"], found["outcome"]) == (approx(0.5), "better")
