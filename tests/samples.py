"""Small inputs, written into the test's own folder. All of them are simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pusula.data.engine.days.log import open_log
from pusula.data.sources.source import LATEST, PARTS
from pusula.times import utc_now
from pusula_jobs.jobs import scheduled_jobs
from pusula_jobs.worker import Worker

START = pd.Timestamp("2025-03-03")
TWO = [{"name": "a", "model": "old"}, {"name": "b", "model": "new"}]


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        content.to_csv(path, index=False)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def spec(**fields):
    return {"key": "feed", "start": "2025-03-03", "end": "2025-03-17", "variants": TWO, "test": "fixed", **fields}


def spec_file(**fields):
    return write("experiment.json", json.dumps(spec(**fields)))


def event(user, kind, variant=None, **after):
    """`after` holds the time since START, in days, hours and seconds, and any other columns."""
    offset = pd.Timedelta(**{unit: after.pop(unit, 0) for unit in ("days", "hours", "seconds")})
    named = {"experiment": "feed", "variant": variant} if variant else {}
    return {"timestamp": START + offset, "user_id": user, "type": kind, **named, **after}


def exposed(variant, users, prefix=None, **after):
    return [event(f"{prefix or variant}{n}", "exposure", variant, **after) for n in range(users)]


def traffic(seed=0, users=600, rates=(0.2, 0.2), days=(-16, 15)):
    """Skewed users who get lists of three before, during and after the experiment's two weeks."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), 1 + rng.poisson(4 * rng.lognormal(0, 0.7, users)))
    arm = rng.integers(len(rates), size=users)[user]
    seconds = rng.integers(days[0] * 86_400, days[1] * 86_400, len(user))
    during = seconds >= 0
    visits = pd.DataFrame(
        {
            "timestamp": START + pd.to_timedelta(seconds, "s"),
            "user_id": [f"u{n}" for n in user],
            "request_id": np.arange(len(user)),
            "surface": rng.choice(["home", "search"], len(user)),
            "experiment": np.where(during, "feed", None),
            "variant": np.where(during, np.array(list("abcdefghijkl"))[arm], None),
            "chance": np.where(during, np.array(rates)[arm], 0.2) * rng.gamma(4, 0.25, users)[user],
        }
    )
    shown = visits.merge(pd.DataFrame({"position": [1, 2, 3]}), how="cross").assign(type="impression")
    shown["item_id"] = (shown.request_id * 3 + shown.position) % 50
    clicks = shown[rng.random(len(shown)) < shown.chance].assign(type="click")
    clicks["timestamp"] += pd.Timedelta(seconds=7)
    saves = clicks[rng.random(len(clicks)) < 0.4].assign(type="save")
    saves["value"] = rng.lognormal(2, 1, len(saves)).round(2)
    return pd.concat([shown, clicks, saves], ignore_index=True).drop(columns="chance")


def ranked(seed, hit_rate, queries=200):
    """A run for `TRUTH`, which has the one relevant item first with chance `hit_rate`, and else third."""
    first = np.random.default_rng(seed).random(queries) < hit_rate
    lists = [["hit", "x", "y"] if hit else ["x", "y", "hit"] for hit in first]
    rows = [(f"u{q}", item, rank) for q, items in enumerate(lists) for rank, item in enumerate(items, 1)]
    return pd.DataFrame(rows, columns=["query_id", "item_id", "rank"])


TRUTH = pd.DataFrame({"query_id": [f"u{q}" for q in range(200)], "item_id": "hit"})
OFFLINE = {"truth": "march", "metric": "MRR"}


def load_offline(pusula, **hit_rates):
    pusula("import", "truth", "march", write("truth.csv", TRUTH))
    for seed, (model, hit_rate) in enumerate(hit_rates.items()):
        pusula("import", "run", model, write("run.csv", ranked(seed, hit_rate)), "--truth", "march")


def load_offline_of_shown_items(pusula, dated):
    """The ground truth and the runs `old` and `new` have the items of `traffic`."""
    truth = TRUTH.assign(item_id=TRUTH.index % 30, timestamp=dated)
    pusula("import", "truth", "march", write("truth.csv", truth))
    for model, rate in (("old", 0.3), ("new", 0.6)):
        lists = ranked(0, rate)
        own = lists.query_id.str[1:].astype(int) % 30
        lists["item_id"] = (own + lists.item_id.map({"hit": 0, "x": 1, "y": 2})) % 50
        pusula("import", "run", model, write("run.csv", lists), "--truth", "march")


def load_events(pusula, events, *options):
    return pusula("import", "events", write("events.csv", pd.DataFrame(events)), *options)


def analyse(pusula, events, **fields):
    pusula("experiment", "apply", spec_file(**fields))
    load_events(pusula, events)
    return pusula.json("analyze", "feed")


def row(analysis, metric, variant="b"):
    (found,) = (r for r in analysis["online"] if (r["metric"], r["variant"]) == (metric, variant))
    return found


def check(analysis, code):
    (found,) = (each for each in analysis["health"]["checks"] if each["code"] == code)
    return found


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}/{name}")
    else:
        yield path, value


def copied(workspace, query):
    """A query on `events` and `attributes`, as the engine gets them."""

    def read(session):
        with workspace.snapshot(session) as snapshot:
            log = open_log(snapshot, 0, LATEST, attributes=True)
            events = " UNION ALL ".join(f"SELECT * FROM {log.events(part)}" for part in PARTS)
            return session.sql(
                f"WITH events AS ({events}), attributes AS (SELECT * FROM {log.attributes}) {query}"
            ).fetchall()

    return workspace.reading(read)


def assert_same(found, expected, *apart):
    found, expected = ({name: each for name, each in whole.items() if name not in apart} for whole in (found, expected))
    close = {at: pytest.approx(v, rel=1e-9, abs=1e-12) if isinstance(v, float) else v for at, v in leaves(expected)}
    assert dict(leaves(found)) == close


def analysis_job(workspace):
    return [job for job in scheduled_jobs(workspace) if job.name == "analysis"]


def run_jobs(workspace, *names, now=None):
    """One round of a worker that has only these jobs. A round of all jobs takes seconds once there are events."""
    jobs = [job for job in scheduled_jobs(workspace) if job.name in names]
    # The clock stands still, so no job rests after a run that a busy machine made long.
    moment = now or utc_now()
    Worker(workspace, jobs, lambda: moment).tick()


def labelled_for_old(queries=60):
    """A ground truth with grades for old's four items alone, and three runs.

    `new` lists four other items, and `turned` has old's in the opposite order, which puts the bad ones first.
    """
    rng = np.random.default_rng(0)
    grades = {
        q: dict(zip("abcd", (2, int(rng.integers(3)), int(rng.integers(2)), 0), strict=True)) for q in range(queries)
    }
    truth = [(f"q{q}", item, grade) for q, own in grades.items() for item, grade in own.items()]
    runs = {
        name: pd.DataFrame(
            [(f"q{q}", item, rank) for q in grades for rank, item in enumerate(items, 1)],
            columns=["query_id", "item_id", "rank"],
        )
        for name, items in {"old": "abcd", "new": "wxyz", "turned": "dcba"}.items()
    }
    return pd.DataFrame(truth, columns=["query_id", "item_id", "grade"]), runs


def load_labelled_for_old(pusula):
    truth, runs = labelled_for_old()
    pusula("import", "truth", "labels", write("truth.csv", truth))
    for name, run in runs.items():
        pusula("import", "run", name, write(f"{name}.csv", run), "--truth", "labels")
