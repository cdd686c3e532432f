import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from pusula.errors import InputError
from pusula.methods.definition.filters import parse_filter
from tests.actions.exploration.slow_way import DAY, METRICS, attributed, explored, messy_log
from tests.samples import START, analyse, event, load_events, row, spec_file, traffic, write

FILTERS = {
    "platform=ios,web": ("platform", lambda column: column.isin(["ios", "web"])),
    "platform!=web": ("platform", lambda column: column.ne("web")),
    "plan=paid": ("plan", lambda column: column == "paid"),
    "surface=search": ("surface", lambda column: column == "search"),
    "position<=2": ("position", lambda column: column <= 2),
    "category=toys": ("category", lambda column: column == "toys"),
    "dwell_ms>=1000": ("dwell_ms", lambda column: column >= 1000),
}
BREAKDOWNS = [None, "platform", "plan", "surface", "position", "category"]


def agrees(pusula, log, metrics, filters, **question):
    where = dict(FILTERS[each] for each in filters)
    if not {question["by"], *where} <= {None, "plan", "platform"}:
        # Orders have no surface, position or category.
        metrics = [name for name in metrics if "order" not in name]
    options = [f"--{name}={question[name]}" for name in ("by", "since", "until") if question[name]]
    options += [*(f"-m{name}" for name in metrics), *(f"--where={each}" for each in filters)]
    rows = pusula.json("explore", *filter(None, [question["key"]]), *options)["rows"]
    for metric in metrics:
        expected = explored(log, metric, where=where, **question)
        found = {(r["group"], r["variant"]): r for r in rows if r["metric"] == metric and r["value"] is not None}
        values = ({cell: each["value"] for cell, each in found.items()}, {c: each[0] for c, each in expected.items()})
        ours, theirs = ({cell: value for cell, value in each.items() if value} for each in values)
        assert ours == approx(theirs), (metric, options)
        for cell, (value, error) in expected.items():
            if value and error and error > 0:
                assert found[cell]["ci"][1] == approx(value + stats.t.ppf(0.975, found[cell]["users"] - 1) * error)


@pytest.mark.parametrize("seed", range(2))
def test_random_questions_equal_pandas(pusula, seed):
    rng, (log, plans) = np.random.default_rng(seed), messy_log(seed)
    pusula("experiment", "apply", spec_file())
    pusula("import", "users", write("u.csv", plans))
    load_events(pusula, log)
    whole = attributed(log, plans)
    for by in BREAKDOWNS:
        filters = {FILTERS[each][0]: each for each in rng.choice(list(FILTERS), rng.integers(3))}.values()
        since, until = (START + days * DAY if rng.random() < 0.4 else None for days in (2, 9))
        agrees(
            pusula, whole, list(METRICS), filters, key=[None, "feed"][rng.integers(2)], by=by, since=since, until=until
        )


def test_a_lake_gives_the_same(engine, pusula, monkeypatch):
    log, plans = messy_log(9)
    log.to_parquet("lake.parquet")
    pusula("experiment", "apply", spec_file(exclude={"users": {"platform": "tv"}}))
    pusula("import", "users", write("u.csv", plans))
    monkeypatch.setenv("PUSULA_LAKE", "lake.parquet")
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    metrics, question = ["ctr", "clicks_per_user", "p90:dwell_ms(click)"], {"by": "plan", "since": None, "until": None}
    agrees(pusula, attributed(log, plans), metrics, ["platform=ios,web"], key="feed", **question)


def on_platforms(log):
    return log.assign(platform=np.where(log.user_id.str[1:].astype(int) % 2, "ios", "web"))


def test_it_gives_the_analysiss_numbers_and_leaves_the_analysis_alone(pusula, workspace):
    names = ["ctr", "saves_per_user", "return_7d", "click_mrr"]
    analysis = analyse(
        pusula, on_platforms(traffic(rates=(0.2, 0.26))), online={"secondary": names[1:]}, segments=["platform"]
    )
    numbers = ("value", "lift", "lift_ci", "p")
    for found in pusula.json("explore", "feed", *(f"-m{name}" for name in names))["rows"][1::2]:
        assert [found[name] for name in numbers] == [approx(row(analysis, found["metric"])[name]) for name in numbers]
    by_platform = pusula.json("explore", "feed", "--by", "platform")
    segments = {each["value"]: each["online"][0] for each in analysis["segments"][0]["values"]}
    treated = by_platform["rows"][1::2]
    assert {each["group"]: each["lift"] for each in treated} == approx(
        {n: each["lift"] for n, each in segments.items()}
    )
    assert min(each["p_adjusted"] for each in treated) == approx(2 * min(each["p"] for each in treated))
    assert (by_platform["exploratory"], by_platform["influenced_by_variant"]) == (True, [])
    assert sum(each["users"] for each in by_platform["rows"]) == sum(a["users"] for a in analysis["variants"].values())
    with workspace.database.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM analyses").scalar() == 1


def test_a_breakdown_that_the_variant_can_influence_says_so(pusula):
    log = traffic()
    log["layout"] = np.where((log.variant == "b") & (log.user_id < "u5"), "grid", "list")
    log["mood"] = np.where(log.request_id % 2, "calm", "busy")
    log["button"] = np.where(log.type == "click", "red", None)
    pusula("experiment", "apply", spec_file())
    load_events(pusula, log)
    for by in ("position", "layout", "mood", "button"):
        assert pusula.json("explore", "feed", "--by", by)["influenced_by_variant"] == [by]
        assert by == "button" or pusula.json("explore", "--by", by)["warnings"] == []
    assert "The variant can influence mood" in pusula("explore", "feed", "--by", "mood")


def test_events_with_no_such_property_take_their_users(pusula):
    shown = [event(user, "impression", platform=platform) for user, platform in (("ann", "ios"), ("bob", "web"))]
    load_events(pusula, [*shown, event("ann", "order", hours=1, value=30), event("bob", "order", hours=1, value=8)])
    found = pusula.json("explore", "-m", "value(order)/order", "--by", "platform")
    assert {each["group"]: each["value"] for each in found["rows"]} == {"ios": 30, "web": 8}


def test_clicks_whose_impressions_were_lost_are_told_of(pusula):
    log = traffic()
    load_events(pusula, log[(log.type != "impression") | (log.timestamp >= START) | (log.position == 1)])
    assert "follow no logged impression" in pusula.json("explore")["warnings"][0]
    assert pusula.json("explore", "--since", "2025-03-04")["warnings"] == []


@pytest.mark.parametrize(
    ("condition", "words"),
    [("platform!=iOS", "Did you mean ios?"), ("platform=ios,wbe", '"wbe"'), ("platform=ios,os=x", "on its own")],
)
def test_a_value_that_nothing_has_is_told_of(pusula, condition, words):
    load_events(pusula, on_platforms(traffic(users=20)))
    assert words in pusula.json("explore", "--where", condition)["warnings"][0]


def test_a_version_is_text_and_a_servers_exposure_hides_no_platform(pusula):
    log = traffic(rates=(0.2, 0.3))
    version = pd.Series(np.where(log.user_id < "u3", "5.1", "5.10"))
    first = log[log.variant.notna()].sort_values("timestamp").drop_duplicates("user_id")
    exposures = first[["user_id", "experiment", "variant"]].assign(
        type="exposure", timestamp=first.timestamp - DAY / 86_400
    )
    analyse(pusula, pd.concat([log.assign(version=version.where(log.type == "impression")), exposures]))
    found = pusula.json("explore", "feed", "-mctr", "-mclick/user", "--by", "version")
    own = log.assign(version=version).query("variant == 'b' and timestamp < '2025-03-17'")
    counts, users = own.groupby(["type", "version"]).size(), own.groupby("version").user_id.nunique()
    for metric, expected, outcome in (("ctr", counts["impression"], "better"), ("click/user", users, "higher")):
        rows = [each for each in found["rows"] if (each["metric"], each["variant"]) == (metric, "b")]
        assert {each["group"]: each["value"] for each in rows} == approx((counts["click"] / expected).to_dict())
        assert outcome in {each["outcome"] for each in rows}
    assert all("does not clearly differ by version" in each for each in found["findings"])


def test_what_only_clicks_have_splits_them_over_all_impressions(pusula):
    shown = [event(f"u{n}", "impression", seconds=9) for n in range(10)]
    load_events(pusula, [*shown, event("u0", "click", button="red"), event("u1", "click", seconds=20, button="blue")])
    assert {
        each["group"]: each["value"] for each in pusula.json("explore", "--by", "button")["rows"] if each["value"]
    } == {"red": 0.1, "blue": 0.1}


def test_beyond_twenty_values_the_rest_are_one_group(pusula):
    load_events(pusula, traffic())
    rows = pusula.json("explore", "-m", "clicks_per_user", "--by", "item_id")["rows"]
    whole = pusula.json("explore", "-m", "clicks_per_user")["rows"][0]["value"]
    assert (rows[20]["group"], sum(each["value"] for each in rows)) == ("(other)", approx(whole))


def test_imported_outcomes_break_down_by_their_columns(pusula):
    table = pd.DataFrame({"variant": list("abab") * 30, "os": list("xxyy") * 30, "spent": range(120)})
    pusula("experiment", "apply", spec_file(start=None, end=None, online={"metric": "spent"}))
    pusula("import", "outcomes", "feed", write("o.csv", table))
    rows = pusula.json("explore", "feed", "--by", "os", "--where", "spent>=40")["rows"]
    expected = table[table.spent >= 40].groupby(["os", "variant"]).spent.mean()
    assert {(each["group"], each["variant"]): each["value"] for each in rows} == approx(expected.to_dict())
    assert "no times" in pusula.refuses("explore", "feed", "--since", "2025-03-04")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--by", "platfrom"], "Did you mean platform?"),
        (["--where", "platfrom!=ios"], "Did you mean platform?"),
        (["--by", "platform", "--by", "surface", "--by", "day"], "two properties"),
        (["-m", "ctrr"], "Did you mean ctr?"),
        (["-m", "p100:value(save)"], "less than 100"),
        (["--since", "2025-03-09", "--until", "2025-03-09"], "must end after it starts"),
        (["--since", "2026-03-09"], "No event is stored for that period"),
        (["nothing"], "nothing"),
    ],
)
def test_a_mistake_is_named(pusula, options, words):
    load_events(pusula, on_platforms(traffic(users=20)))
    assert words in pusula.refuses("explore", *options)


def test_conditions_as_they_are_typed():
    found = parse_filter(['city = "Ankara, TR", İzmir', "age>=18", "age <= 30", "age!=20", "url=/?a=b"])
    assert (found["city"], found["url"]) == (["Ankara, TR", "İzmir"], ["/?a=b"])
    assert found["age"].model_dump() == {"not": ["20"], "min": 18, "max": 30}
    for lines in (["age>18"], ["age"], ["age="], ["age>=old"], ["a=1", "a=2"], ["a=>1"]):
        with pytest.raises(InputError):
            parse_filter(lines)
