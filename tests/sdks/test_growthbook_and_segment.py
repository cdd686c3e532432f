"""The vendors' own packages, against a server on loopback."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import httpx2
import pytest
from fastapi.testclient import TestClient
from growthbook import GrowthBook
from segment.analytics import Client

from pusula.data.store import experiments
from pusula.methods.definition import assignment
from pusula.server.app import create_app
from tests.processes import eventually, serving
from tests.samples import OFFLINE, load_offline, spec_file


@pytest.fixture(scope="module")
def vectors(shared):
    return json.loads((shared / "growthbook" / "hash_vectors.json").read_text())


def test_the_hash_matches_growthbooks_vectors(vectors):
    cases = [case for case in vectors["hash"] if case[2] == 2]
    assert len(cases) == 7
    assert [assignment.bucket(seed, value) for seed, value, _, _ in cases] == [case[3] for case in cases]


@pytest.mark.parametrize(
    "steps",
    [[(90, 5, 5), (50, 25, 25), (34, 33, 33)], [(40, 30, 30), (80, 10, 10), (0, 50, 50)], [(1, 0, 0), (2, 1, 1)]],
)
def test_a_ramp_moves_nobody_between_treatments_and_the_sdk_agrees(pusula, workspace, steps):
    site, users, seen = TestClient(create_app(workspace), "http://127.0.0.1"), [f"u{n}" for n in range(1500)], []
    for day, weights in enumerate(steps):
        variants = [{"name": name, "weight": weight} for name, weight in zip("abc", weights, strict=True)]
        pusula(
            "experiment",
            "apply",
            spec_file(end=None, variants=variants),
            *(["--phase-start", f"2025-03-1{day}"] if day else []),
        )
        features = site.get("/api/features/any").json()["features"]
        seen.append(
            [GrowthBook(attributes={"id": user}, features=features).get_feature_value("feed", "") for user in users]
        )
        with workspace.database.read() as connection:
            experiment = experiments.get(connection, "feed")
        assert seen[-1] == [assignment.assign(experiment, user, datetime.now(UTC)).variant for user in users]
        assert [seen[-1].count(name) / 1500 for name in "abc"] == pytest.approx(
            [each / sum(weights) for each in weights], abs=0.04
        )
    assert not [
        move for before, after in pairwise(seen) for move in zip(before, after, strict=True) if set(move) == {"b", "c"}
    ]


def test_an_experiment_from_assignment_to_verdict(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_WORKER_SECONDS", "0.5")
    monkeypatch.setenv("PUSULA_EVENT_NAMES", '{"Song Played": "click"}')
    monkeypatch.setenv("PUSULA_ADMIN_PASSWORD", "a long enough password")
    load_offline(pusula, old=0.3, new=0.6)
    pusula("account", "ensure", "ada")
    ingest, write = (pusula.key(scope) for scope in ("ingest", "write"))
    start, chance, errors = datetime.now(UTC) - timedelta(days=3), random.Random(1), []
    variants = [{"name": "a", "model": "old", "weight": 3}, {"name": "b", "model": "new", "weight": 2}]
    file = spec_file(start=start.isoformat(), end=None, variants=variants, offline=OFFLINE, test="sequential")

    with serving("serve") as (_, address), httpx2.Client(base_url=f"{address}/api/v1") as api:
        assert "PUSULA_API_KEY" in pusula.refuses("experiment", "apply", file, "--server", address)
        monkeypatch.setenv("PUSULA_API_KEY", write)
        assert "feed is registered" in pusula("experiment", "apply", file, "--server", address)
        api.headers["Authorization"] = f"Bearer {write}"
        segment = Client(ingest, host=address, gzip=True, on_error=lambda error, _: errors.append(error))
        given = {}
        clickers = []
        for n in range(400):
            user, when = f"müşteri-{n}", start + timedelta(minutes=n + 1)

            def exposed(experiment, result, user_context, user=user, when=when):
                arm = {"experiment_id": experiment.key, "variation_id": result.key}
                segment.track(user, "Experiment Viewed", arm, timestamp=when)

            flags = GrowthBook(
                api_host=address, client_key=ingest, attributes={"id": user}, on_experiment_viewed=exposed
            )
            flags.load_features()
            given[user] = flags.get_feature_value("feed", None)
            flags.destroy()
            products = [{"product_id": item} for item in "xyz"]
            segment.track(user, "Product List Viewed", {"products": products}, timestamp=when)
            # The click comes from a device that is only later known to be theirs.
            if chance.random() < {"a": 0.6, "b": 0.2}[given[user]]:
                clickers.append(given[user])
                segment.track(anonymous_id=f"phone-{n}", event="Song Played", properties={"sku": "x"}, timestamp=when)
                segment.identify(user, anonymous_id=f"phone-{n}")
        segment.track("someone", "Product Clicked", {"position": -1})
        segment.shutdown()
        assert errors == []
        for user in list(given)[:30]:
            asked = api.get("/experiments/feed/assignment", params={"user_id": user}).json()
            assert (asked["variant"], asked["model"]) == (given[user], {"a": "old", "b": "new"}[given[user]])

        def settled():
            analysis = api.get("/experiments/feed/analysis").json()
            return analysis if analysis.get("online") == expected["online"] else None

        expected = pusula.json("analyze", "feed")
        analysis = eventually(settled)
    assert {name: arm["users"] for name, arm in analysis["variants"].items()} == {
        name: list(given.values()).count(name) for name in "ab"
    }
    assert analysis["verdict"]["state"] == "reversal"
    assert analysis["online"][0]["control_value"] == pytest.approx(
        clickers.count("a") / (3 * analysis["variants"]["a"]["users"])
    )
    assert sum(each["set_aside"] for each in pusula.json("imports", "list")) == 1
