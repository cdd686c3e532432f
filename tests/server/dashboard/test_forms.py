import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import FormData

from pusula import phrasing
from pusula.errors import InputError
from pusula.methods.definition.spec import ExperimentSpec
from pusula.server.app import create_app
from pusula.server.dashboard.forms import experiment_fields, typed
from pusula.server.dashboard.forms.experiment import Draft, FaultyError
from tests.samples import analyse, exposed, spec, spec_file, traffic, write

EVERYTHING = spec(
    title="A, b",
    hypothesis="One\nTwo",
    start="2025-03-03T09:30:00.5+03:00",
    variants=[{"name": "a, b", "model": "old@2", "weight": 0.1}, {"name": "c", "weight": 1000}],
    surface=["home", 'say "x", y'],
    offline={
        "truth": "t",
        "metric": "RMSE",
        "margin": "1.1%",
        "lower_is_better": True,
        "query": "item",
        "weights": "traffic",
    },
    online={
        "metric": "m",
        "margin": 0,
        "expected_lift": 0.07,
        "guardrails": ["g"],
        "guardrail_margins": {"g": 0.05},
        "secondary": ["s"],
    },
    metrics={
        "m": {
            "type": "ratio",
            "of": "v(x)",
            "per": "y",
            "where": {"p": {"not": ["a,b"], "min": 1}},
            "window": "7d",
            "cap": 99.9,
        }
    },
    exclude={"users": [{"traffic": ["bot"]}, {"age": {"max": 12}}], "dates": ["2025-03-05"]},
    segments=["new_user"],
    owner="Search",
    cuped=False,
    alpha=0.01,
    sequential_users=12_000,
    allowance_seconds=0,
)
BARE = [("key", "k"), ("variant_name", "a"), ("variant_name", "b")]


@pytest.fixture
def site(workspace):
    return TestClient(create_app(workspace), "http://127.0.0.1")


def test_the_form_has_every_field_of_the_file_and_loses_none():
    stored = ExperimentSpec.model_validate(EVERYTHING)
    paths = {each.path.split(".")[0] for each in experiment_fields.FIELDS}
    assert paths | {"variants", "metrics"} == set(ExperimentSpec.model_fields)
    for part in ("offline", "online", "exclude"):
        own = {each.path.split(".")[1] for each in experiment_fields.FIELDS if each.path.startswith(f"{part}.")}
        assert own == set(type(getattr(stored, part)).model_fields)
    draft = Draft.of(stored)
    assert draft.spec(stored) == stored
    assert Draft.of(draft.spec()) == draft


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["0,5", "50%"], [50, 50]),
        (["99%", "1"], [99, 1]),
        (["%25", "75 %"], [25, 75]),
        (["1", "3"], [1, 3]),
        (["33%"] * 3, [33] * 3),
    ],
)
def test_weights_as_people_type_them(texts, expected):
    assert typed.weights(texts) == expected


@pytest.mark.parametrize("texts", [["1,000", "1"], ["50%", "3"], ["50%", "5%"], ["half", "1"], ["nan", "1"]])
def test_weights_in_doubt_are_refused(texts):
    with pytest.raises(InputError):
        typed.weights(texts)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"alpha": "5"}, "Error rate (alpha): It must be at most 20%."),
        ({"start": "2025-03-03", "end": "2025-03-01"}, "End: End must be later than start."),
        ({"segments": "a, a"}, "Segments: "),
        ({"variant_name": "a"}, 'Variants: The variant "a" is listed 2 times.'),
        ({"guardrail_margins": "g=2"}, 'Harm accepted in each guardrail: It has "g"'),
        (
            {"own_name": "m", "own_type": "ratio", "own_of": "click"},
            'Own metric 1, per: A metric of type ratio needs "per"',
        ),
        ({"own_name": "ctr", "own_type": "mrr"}, "Own metric 1, name: "),
        ({"own_of": "click"}, "Own metric 1, name: It is needed."),
        ({"own_name": "m"}, "Own metric 1, type: It is needed."),
        ({"own_name": "m", "own_type": "mrr", "own_window": "week"}, "Own metric 1, window: Write it in hours or days"),
        ({"exclude_users": "bots"}, "Users to leave out: "),
        ({"query": "item"}, "Ground truth: The other offline fields need one."),
    ],
)
def test_a_refusal_names_its_field(fields, said):
    with pytest.raises(FaultyError) as refusal:
        Draft.sent(FormData([*BARE, *fields.items()])).spec()
    assert str(refusal.value).startswith(said)


@given(st.lists(st.text("ab", min_size=1, max_size=6), unique=True), st.integers(0, 60), st.integers(0, 60))
def test_shortened_names_stay_apart(middles, before, after):
    short = phrasing.told_apart(["x" * before + each + "y" * after for each in middles], 20)
    assert (len(set(short.values())), all(len(each) <= 21 for each in short.values())) == (len(middles), True)


def test_a_form_that_is_sent_many_times_at_once_acts_once(site, pusula):
    form = {"name": "app", "scope": "read", "form_id": "1"}
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: site.post("/settings/keys", data=form, follow_redirects=False), range(4)))
    assert (len({each.headers["set-cookie"] for each in replies}), len(pusula.json("key", "list"))) == (1, 1)
    assert ["Copy it now" in site.get("/settings").text for _ in range(2)] == [True, False]
    site.post("/settings/keys", data=form | {"form_id": "2"})
    assert len(pusula.json("key", "list")) == 2


def test_a_forms_own_address_and_a_stale_button_lead_back_to_a_page(site):
    assert site.get("/settings/accounts/role").url.path == "/settings"
    page = "http://127.0.0.1/settings/subscriptions"
    reply = site.post(f"{page}/remove", data={"subscription_id": 7}, headers={"referer": page})
    assert (str(reply.url), "There is no subscription 7" in reply.text) == (page, True)


def test_only_an_experiment_that_no_one_entered_can_be_deleted(pusula):
    analyse(pusula, exposed("a", 2))
    pusula("experiment", "apply", spec_file(key="fede"))
    assert "Users have entered" in pusula.refuses("experiment", "delete", "feed")
    pusula("experiment", "delete", "fede")
    assert [each["key"] for each in pusula.json("experiment", "list")["items"]] == ["feed"]


def test_a_renamed_variant_is_still_the_one_that_was_shipped(site, pusula):
    pusula("experiment", "apply", spec_file())
    assert "no result for b" in pusula("experiment", "decide", "feed", "--ship", "b", "--reason", "Cheaper.")
    pusula("experiment", "apply", spec_file(variants=[{"name": "a"}, {"name": "b2"}]))
    assert site.get("/api/v1/experiments/feed/assignment?user_id=u").json()["variant"] == "b2"


def test_any_pair_over_time_equals_an_experiment_of_those_two(site, pusula):
    log = traffic(users=600, rates=(0.2, 0.3, 0.25))
    analyse(pusula, log, variants=[{"name": name} for name in "abc"])
    found = site.get("/experiments/feed?variant=c&against=b&export=by-day&format=json").json()["rows"]
    pusula(
        "experiment",
        "apply",
        spec_file(variants=[{"name": "b"}, {"name": "c"}]),
        "--amend",
        "Two.",
        "--correct-weights",
    )
    expected = pusula.json("analyze", "feed")["by_day"]
    assert [each["lift"] for each in found[2:]] == pytest.approx([each["lift"] for each in expected[2:]])


def test_health_fills_in_the_exclusion_that_it_advises(site, pusula):
    log = traffic(users=1000)
    is_lost = (log.type == "click") & (log.variant == "b") & (log.timestamp.dt.day == 8)
    analyse(pusula, log[~is_lost])
    link = re.search(r'href="([^"#]+exclude=tracking_gap)', site.get("/experiments/feed/health").text)[1]
    assert 'value="2025-03-08"' in site.get(link).text


def test_every_body_is_described_and_its_example_works(site, pusula):
    paths, seen = site.get("/openapi.json").json()["paths"], set()
    bodies = [(m, path, each) for path, own in paths.items() for m, each in own.items() if "requestBody" in each]
    order = ("/events", "/experiments", "/stop", "/resume", "/decision", "/withdraw", "/truth", "/run")
    bodies.sort(key=lambda body: next((n for n, end in enumerate(order) if body[1].endswith(end)), len(order)))
    for method, path, operation in bodies:
        if path.endswith("/candidates"):
            pusula("import", "run", "item-knn", write("r.csv", "user,item,rank\nu17,i9,1\n"), "--truth", "october")
        media, content = next(iter(operation["requestBody"]["content"].items()))
        assert content["schema"] != {"type": "object"}
        example = content["example"]
        given = {"key": "home-feed", "job": "analysis", "subscription_id": 1, "kind": "track", "name": "october"}
        given |= {"truth": "october", "model": "two-tower", "experiment": "home-feed"}
        query = {
            p["name"]: given[p["name"]] for p in operation.get("parameters", []) if p["in"] == "query" and p["required"]
        }
        body = example if isinstance(example, str) else json.dumps(example)
        reply = site.request(method, path.format(**given), params=query, content=body, headers={"content-type": media})
        # There is no tracking gap to accept.
        assert reply.status_code == 409 if path.endswith("/accept") else reply.is_success, (path, reply.text)
        assert not reply.json().get("rejected"), path
        seen.add(path)
    assert len(seen) > 25
    assert "Shared by the impressions of one list." in site.get("/docs").text


def test_the_glossarys_example_has_the_usual_values(site):
    page = site.get("/glossary").text
    assert re.findall(r"@5 = ([\d.]+)", page) == ["0.60", "0.75", "1.00", "0.60", "0.75"]
