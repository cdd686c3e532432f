from tests.samples import spec_file


def test_the_demo_shows_each_kind_of_verdict_in_a_home_of_its_own(demo, pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_HOME", str(demo / "home"))
    monkeypatch.setenv("PUSULA_DATABASE_URL", "not a database")
    first = (demo / "said.txt").read_text(encoding="utf-8")
    assert first.endswith(pusula("demo", "--no-serve"))
    assert [path.name for path in (demo / "home").iterdir()] == ["demo"]

    monkeypatch.delenv("PUSULA_DATABASE_URL")
    monkeypatch.setenv("PUSULA_HOME", str(demo / "home" / "demo"))
    listed = pusula.json("experiment", "list")["items"]
    assert {each["key"]: (each["status"], each["verdict"]["state"]) for each in listed} == {
        "best-sellers": ("stopped", "reversal"),
        "nightly-refit": ("stopped", "reversal"),
        "slow-model": ("stopped", "reversal"),
        "new-app": ("stopped", "invalid"),
        "simpler-model": ("running", "inconclusive"),
        "product-page": ("stopped", "agree"),
        "similar-items": ("stopped", "agree"),
        "personal-feed-screen": ("stopped", "reversal"),
        "personal-feed": ("stopped", "reversal"),
        "semantic-search": ("stopped", "reversal"),
    }
    where = pusula.json("analyze", "semantic-search")["by_query"]
    outcomes = {row["group"]: row["outcome"] for row in where["groups"] + where["classes"]}
    assert [outcomes[name] for name in ("better", "not_in_truth", "part number")] == ["better", "worse", "worse"]
    assert [row["query_id"] for row in where["queries"] if row["state"] == "reversal"] == ["blue rug"]
    assert pusula.json("analyze", "best-sellers")["verdict"]["harmed_guardrails"] == ["saves_per_user"]
    causes = {"best-sellers": "popularity_bias", "nightly-refit": "leakage", "slow-model": "serving_mismatch"}
    causes["personal-feed-screen"] = "popularity_bias"
    assert {key: pusula.json("analyze", key)["causes"][0]["code"] for key in causes} == causes
    assert "lost offline, won in interleaving and won in the A/B test" in pusula("analyze", "personal-feed")
    before = pusula.json("candidates", "holdout", "--production", "item-knn", "--surface", "home")["candidates"]
    warned = {each["model"]: each["warnings"][0].partition(":")[0] for each in before if each["warnings"]}
    assert (warned["popularity"], warned["refitted"]) == ("Popularity bias", "Leakage")
    widget = pusula.json("analyze", "product-page")
    assert (widget["surfaces"], len(widget["counted"]["impressions"])) == (["product-page"], 3)
    assert [each["code"] for each in widget["health"]["checks"] if each["advice"]] == []
    assert pusula.json("track-record")["records"][0]["best"] == "MRR@10"
    for command in (["analyze", "best-sellers"], ["leaderboard", "holdout"], ["plan", "--lift", "5%"]):
        assert pusula(*command).startswith("Simulated data.")


def test_the_demo_never_writes_into_real_data(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_HOME", "demo")
    pusula("experiment", "apply", spec_file())
    monkeypatch.setenv("PUSULA_HOME", ".")
    assert "holds real data" in pusula.refuses("demo", "--no-serve")
