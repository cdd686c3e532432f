import json

import pytest
from fastapi.testclient import TestClient

from pusula.server.app import create_app
from tests.samples import spec, spec_file, write

DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (DOUBLING + "*a59 : 1\n", "over 100,000 values"),
        ("a: &a [x]\n*a : 1\n", "line 1: not valid YAML or JSON: a field's name must be text"),
        ("key: &a [*a]\n", "over 100,000 values"),
        ("key: " + "[" * 5000, "nested more than 32 levels"),
        ("[" * 5000 + "]" * 5000, "nested more than 32 levels"),
        ("key: !!int many\n", "does not fit its tag"),
        ("key: " + "a" * (2 << 20), "over 1 MiB"),
        (json.dumps(spec(start="\ud800")), "is not a time"),
        (json.dumps(spec(start="0001-01-01T00:00+03:00")), "the year 1 is out of range"),
    ],
    ids=range(9),
)
def test_a_definition_that_grows_or_nests_without_end_is_refused(pusula, text, words):
    assert words in pusula.refuses("experiment", "apply", write("e.yaml", text))


def test_an_ordinary_alias_works(pusula):
    text = "key: feed\nvariants: [{name: a, weight: &half 50}, {name: b, weight: *half}]\n"
    assert "registered" in pusula("experiment", "apply", write("e.yaml", text))


@pytest.mark.parametrize("depth", [500, 100_000])
def test_deep_nesting_over_http_is_bad_input(workspace, depth):
    body = json.dumps(spec(title="deep")).replace('"deep"', "[" * depth + "]" * depth)
    client = TestClient(create_app(workspace), "http://localhost")
    for route in ("experiments", "explore", "candidates"):
        reply = client.post(f"/api/v1/{route}", content=body, headers={"Content-Type": "application/json"})
        assert reply.status_code in (400, 422)


@pytest.mark.usefixtures("each_database")
def test_the_first_and_the_last_day_can_have_any_offset(pusula):
    pusula("experiment", "apply", spec_file(start="1970-01-01T00:00+03:00", end="2999-12-31T23:00-05:00"))
    assert pusula.json("analyze", "feed")["provenance"]["spec"]["start"] == "1969-12-31T21:00:00Z"
    assert "feed" in pusula("experiment", "list")
