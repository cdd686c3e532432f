"""Scenarios for benchmarks.error_rates: forecasts from simulated histories, and replays of simulated logs."""

import math

import duckdb
import numpy as np
import pyarrow as pa

from pusula.actions.foresight.replay.candidates import Candidate
from pusula.actions.foresight.replay.run import Selection, replay_impressions
from pusula.data.engine.whole_log.replay import POLICY
from pusula.methods.track_record.forecast import History
from pusula.methods.track_record.predictors import Observation, OnlineResult
from pusula.methods.verdicts.sides import Outcome

# The slope, and the noise that the offline lift does not explain.
HISTORIES = {
    "a good metric": (0.4, lambda rng, n: rng.normal(0, 0.01, n)),
    "a weak metric, heavy tails": (0.15, lambda rng, n: 0.015 * rng.standard_t(3, n)),
    "a useless metric": (0.0, lambda rng, n: rng.normal(0.005, 0.025, n)),
    "a useless metric, most effects 0": (0.0, lambda rng, n: rng.normal(0, 0.04, n) * (rng.random(n) < 0.3)),
}


def _forecast(rng, kind, experiments):
    slope, noise = HISTORIES[kind]
    x, errors = rng.normal(0.03, 0.05, experiments + 1), rng.lognormal(math.log(0.012), 0.5, experiments)
    true = slope * x + noise(rng, experiments + 1)
    past = [
        Observation(
            str(n),
            {"off": math.expm1(a)},
            {"on": OnlineResult(math.expm1(rng.normal(b, s)), Outcome.UNCLEAR)},
            {"on": s},
        )
        for n, (a, b, s) in enumerate(zip(x, true, errors, strict=False))
    ]
    return History(past, "on", "off").forecast(math.expm1(x[-1])), math.expm1(true[-1])


def forecast_coverage(rng, kind, level):
    for experiments in (8, 20, 50):
        found, true = _forecast(rng, kind, experiments)
        low, high = found.interval_80 if level == 80 else found.interval_95
        yield f"{experiments} experiments", low <= true <= high


def called_predictive(rng, kind):
    for experiments in (8, 20, 50):
        yield f"{experiments} experiments", _forecast(rng, kind, experiments)[0].predictive


USERS, ITEMS, SLOTS = 1500, 10, 4
_SESSION = duckdb.connect(config={"threads": 1})


def _replayed(rng, appeal, shown, propensity, candidate, looks):
    """`shown` has each list's items, and `candidate` each user's. Also gives the true rates of both."""
    user = np.repeat(np.arange(USERS), len(shown) // USERS)
    chance = np.take_along_axis(appeal[user], shown, axis=1) * looks
    columns = {
        "user": np.repeat(user, SLOTS),
        "item": shown.ravel(),
        "position": np.tile(np.arange(1, SLOTS + 1), len(user)),
    }
    columns |= {
        "propensity": pa.array(propensity.ravel(), from_pandas=True),
        "clicked": 1 * (rng.random(chance.shape) < chance).ravel(),
    }
    query, rank = np.indices(candidate.shape).reshape(2, -1)
    policy = pa.table([query, candidate.ravel(), rank + 1, np.ones(len(rank))], POLICY.names).cast(POLICY)
    with _SESSION.cursor() as session:
        session.register("log", pa.table(columns))
        session.execute("""
            CREATE TEMP TABLE shown AS SELECT user AS user_key, user::VARCHAR AS query_id,
            item::VARCHAR AS item_id, position, NULL::VARCHAR AS surface, 0 AS timestamp, propensity, clicked FROM log
        """)
        found = replay_impressions(session, "shown", {"new": Candidate(policy)}, Selection(query="query_id"))
    return found, float((np.take_along_axis(appeal, candidate, axis=1) * looks).mean()), float(chance.mean())


def _world(rng):
    quality = rng.normal(size=(USERS, ITEMS)) + rng.normal(0, 0.5, ITEMS)
    appeal = rng.gamma(3, 0.1, (USERS, 1)).clip(max=1) / (1 + np.exp(1 - quality))
    return quality, appeal, 1 / np.arange(1, SLOTS + 1) ** rng.uniform(0.3, 1.2)


def _top(scores):
    return np.argsort(-scores, axis=1)[:, :SLOTS]


def _is_wrong(found, true, logged):
    outcome = found.comparisons[0].outcome
    return outcome is (Outcome.WORSE if true > logged else Outcome.BETTER)


def _with_propensities(rng):
    """A personalised ranker, whose list is replaced by a random one for a share of the requests."""
    (quality, appeal, looks), share, visits = _world(rng), rng.uniform(0.3, 0.8), rng.integers(2, 6)
    ranked = np.repeat(_top(quality + rng.normal(size=quality.shape)), visits, axis=0)
    shown = np.where(rng.random((len(ranked), 1)) < share, _top(rng.random((len(ranked), ITEMS))), ranked)
    candidate = _top(quality + rng.uniform(0.5, 6) * rng.normal(size=quality.shape))
    return _replayed(rng, appeal, shown, share / ITEMS + (1 - share) * (shown == ranked), candidate, looks)


def replay_coverage(rng):
    while not (estimate := (replayed := _with_propensities(rng))[0].runs["new"]).usable:
        continue
    yield "rate", estimate.ci[0] <= replayed[1] <= estimate.ci[1]


def _without_propensities(rng, new_items):
    """A personalised ranker's log, and a candidate that puts its items in another order, or also takes others."""
    quality, appeal, looks = _world(rng)
    scores = quality + rng.normal(size=quality.shape)
    ranked, changed = (
        _top(scores),
        scores + rng.uniform(-0.6, 1.5) * quality + rng.uniform(0, 1.5) * rng.normal(size=quality.shape),
    )
    is_shown = (np.arange(ITEMS) == ranked[:, :, None]).any(axis=1)
    candidate = _top(changed + is_shown * (rng.uniform(0, 2) if new_items else 100))
    shown = np.repeat(ranked, 8, axis=0)
    return _replayed(rng, appeal, shown, np.full(shown.shape, np.nan), candidate, looks)


LOGS = {
    "with propensities": _with_propensities,
    "personalised, a new order": lambda rng: _without_propensities(rng, False),
    "personalised, some new items": lambda rng: _without_propensities(rng, True),
}


def wrong_winners(rng, kind):
    found, true, logged = LOGS[kind](rng)
    yield "a wrong winner", _is_wrong(found, true, logged)
    yield "any winner (no promise)", found.comparisons[0].outcome is not Outcome.UNCLEAR
