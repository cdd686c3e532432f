"""Play out the shop's history, and write it as the files that a real team would have."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from pyarrow import csv

from pusula.actions.evaluation.split_files import write_split
from pusula.demo.history import past_experiments
from pusula.demo.models import MODELS, matrix_factorisation
from pusula.demo.panel import write_panel
from pusula.demo.shop import ITEMS, USERS, Ints, Scores, Shop, Visits
from pusula.methods.ranking.lists import Interactions
from pusula.methods.ranking.splits import Split, SplitProtocol, split
from pusula.times import DAY, to_micros

TRUTH = "holdout"
_SEED = 2026
# Days before today.
_LOG_STARTS, _HOLDOUT_STARTS, _TESTS_START = 49, 28, 21
_TESTS_END = 7
_RUN_DEPTH = 12
# Fitted on the whole log, the holdout's week included.
_REFITTED = "refitted"
# Of a test that still runs.
_PLANNED_DAYS = 21


@dataclass(frozen=True)
class _Test:
    key: str
    title: str
    models: tuple[str, str]
    starts: int = _TESTS_START
    # None while it runs.
    ends: int | None = _TESTS_END
    # Things that go wrong in the treatment: the share of visits that time out and get the newest items,
    # and the share of shoppers whose app logs nothing.
    timeouts: float = 0
    unlogged: float = 0
    follows: str | None = None


_TESTS = (
    _Test("best-sellers", "Best-sellers on the home page", ("item-knn", "popularity")),
    _Test("similar-items", "Similar items in place of new arrivals", ("newest-first", "item-knn")),
    _Test("slow-model", "Similar items, computed live", ("matrix-factorisation", "item-knn"), timeouts=0.5),
    _Test("nightly-refit", "Matrix factorisation, refitted", ("item-knn", _REFITTED)),
    _Test("new-app", "Best-sellers in the new app", ("newest-first", "popularity"), unlogged=0.35),
    _Test("simpler-model", "Similar items in place of factorisation", ("matrix-factorisation", "item-knn"), 6, None),
)
_PRODUCT_PAGE = _Test("product-page", "Personal picks on the product page", ("newest-first", "matrix-factorisation"))
# Two stages, on shoppers who are in no other test of the feed on those days.
_SCREEN = _Test("personal-feed-screen", "A personal feed, by interleaving", ("popularity", "matrix-factorisation"), 14)
_CONFIRMATION = _Test(
    "personal-feed", "A personal feed in place of best-sellers", _SCREEN.models, 6, 1, follows=_SCREEN.key
)


def write_files(folder: Path, today: datetime, seed: int = _SEED) -> tuple[Split, dict[str, datetime]]:
    """Write the events, users, items, history, split, runs and experiments. Returns when each model's data ends."""
    rng = np.random.default_rng(seed)
    shop, midnight = Shop(rng), to_micros(today)
    log = pa.concat_tables(
        shop.feed(shop.visits(midnight - ago * DAY, np.arange(USERS)), shop.browse, pages=1)[0]
        for ago in range(_LOG_STARTS, _TESTS_START, -1)
    )
    interactions = _with_ids(log).rename_columns({"user_id": "query_id"})
    holdout = split(interactions, SplitProtocol(test_from=today - timedelta(days=_HOLDOUT_STARTS)))
    write_split(holdout, folder)

    seen = _matrix(holdout.training)
    # Rounding, then a trace of popularity, orders the lists alike on every machine and serves new shoppers.
    fallback = 1e-9 * seen.sum(axis=0) + 1e-12 * np.arange(ITEMS)
    scores = {name: fit(seen).round(5) + fallback for name, fit in MODELS.items()}
    trained_until = dict.fromkeys(scores, today - timedelta(days=_HOLDOUT_STARTS))
    everything = np.maximum(seen, _matrix(holdout.truth))
    scores[_REFITTED] = matrix_factorisation(everything, factors=60).round(5) + fallback
    trained_until[_REFITTED] = today - timedelta(days=_TESTS_START)
    for name, each in scores.items():
        top = np.argsort(-np.where(seen > 0, -np.inf, each), axis=1, kind="stable")[:, :_RUN_DEPTH]
        user, rank = np.indices(top.shape)
        run = pa.table({"user": user.ravel(), "item": top.ravel(), "rank": rank.ravel() + 1})
        csv.write_csv(_with_ids(run), folder / f"run-{name}.csv")

    # The feed's experiments share out the shoppers. All of them are in the product page's at the same time.
    crowds = np.array_split(rng.permutation(USERS), len(_TESTS))
    on_product_page = rng.integers(2, size=USERS)
    tests = [
        _run_test(test, shop, np.sort(crowd), on_product_page, scores, midnight, rng)
        for test, crowd in zip(_TESTS, crowds, strict=True)
    ]
    history = past_experiments(rng)
    for ago in range(_SCREEN.starts, _SCREEN.ends or 0, -1):
        visits = shop.visits(midnight - ago * DAY, np.sort(crowds[-1]))
        mixed = shop.interleaved(visits, *(scores[model].__getitem__ for model in _SCREEN.models))
        tests.append(_tagged(mixed, _SCREEN, 1, None))
    tests.append(_run_test(_CONFIRMATION, shop, np.sort(crowds[1]), on_product_page, scores, midnight, rng))
    # Shoppers keep coming after their test has ended, and get its control.
    for test, crowd in zip(_TESTS, crowds, strict=True):
        busy = _days(test) | (_days(_CONFIRMATION) if crowd is crowds[1] else set())
        for ago in sorted(set(range(1, _TESTS_END + 1)) - busy, reverse=True):
            tests += _usual_day(shop, shop.visits(midnight - ago * DAY, np.sort(crowd)), test.models[0], scores)
    # The shop kept only clicks and saves from before the experiments.
    log = log.filter(pc.not_equal(log["type"], "impression"))
    events = _with_ids(pa.concat_tables([log, *tests], promote_options="default")).sort_by("timestamp")
    times = events["timestamp"].cast(pa.timestamp("us")).cast(pa.timestamp("s"))
    csv.write_csv(events.set_column(0, "timestamp", times), folder / "events.csv")
    habit = np.where(shop.visits_a_day > 0.25, "frequent", "occasional")
    csv.write_csv(_with_ids(pa.table({"user": np.arange(USERS), "habit": habit})), folder / "users.csv")
    for test in (*_TESTS, _PRODUCT_PAGE, _SCREEN, _CONFIRMATION):
        (folder / f"{test.key}.yaml").write_text(yaml.safe_dump(_definition(test, today), sort_keys=False))
    csv.write_csv(_with_ids(pa.table({"item": np.arange(ITEMS), "title": shop.titles})), folder / "items.csv")
    csv.write_csv(history, folder / "history.csv")
    write_panel(folder, shop, scores, seen, rng)
    return holdout, trained_until


def _run_test(
    test: _Test,
    shop: Shop,
    crowd: Ints,
    on_product_page: Ints,
    scores: Mapping[str, Scores],
    midnight: int,
    rng: np.random.Generator,
) -> pa.Table:
    arm = rng.integers(len(test.models), size=len(crowd))
    is_logged = (arm == 0) | (rng.random(len(crowd)) >= test.unlogged)
    days = []
    for ago in range(test.starts, test.ends or 0, -1):
        timed_out = (arm == 1) & (rng.random(len(crowd)) < test.timeouts)
        groups = [
            (0, test.models[0], arm == 0),
            (1, test.models[1], (arm == 1) & ~timed_out),
            (1, "newest-first", timed_out),
        ]
        for place, model, shoppers in groups:
            visits = shop.visits(midnight - ago * DAY, crowd[shoppers & is_logged])
            feed, opened = shop.feed(visits, scores[model].__getitem__)
            days += [_tagged(feed, test, place, model), shop.search(visits)]
            is_tested = _PRODUCT_PAGE.starts >= ago > (_PRODUCT_PAGE.ends or 0)
            for side, picker in enumerate(_PRODUCT_PAGE.models):
                theirs = opened.later(on_product_page[opened.users] * is_tested == side)
                row = shop.product_page(theirs, scores[picker].__getitem__)
                days.append(_tagged(row, _PRODUCT_PAGE, side, picker) if is_tested else row)
    return pa.concat_tables(days, promote_options="default")


def _days(test: _Test) -> set[int]:
    """The days before today on which it runs."""
    return set(range(test.starts, test.ends or 0, -1))


def _usual_day(shop: Shop, visits: Visits, model: str, scores: Mapping[str, Scores]) -> list[pa.Table]:
    feed, opened = shop.feed(visits, scores[model].__getitem__)
    served_by = pc.if_else(pc.equal(feed["type"], "impression"), model, pa.scalar(None, pa.string()))
    row = shop.product_page(opened, scores[_PRODUCT_PAGE.models[0]].__getitem__)
    return [feed.append_column("model", served_by), shop.search(visits), row]


def _tagged(events: pa.Table, test: _Test, place: int, model: str | None) -> pa.Table:
    """Only impressions say which variant served them."""
    is_shown = pc.equal(events["type"], "impression")
    for column, value in (("experiment", test.key), ("variant", _variant(place)), ("model", model)):
        events = events.append_column(
            column, pc.if_else(is_shown, pa.scalar(value, pa.string()), pa.scalar(None, pa.string()))
        )
    return events


def _definition(test: _Test, today: datetime) -> dict[str, object]:
    return {
        "key": test.key,
        "title": f"{test.title} (simulated)",
        "owner": "Home page team" if test.models[1] == "popularity" else "Recommendations team",
        "start": (today - timedelta(days=test.starts)).date(),
        "end": (today - timedelta(days=test.ends or test.starts - _PLANNED_DAYS)).date(),
        "variants": [{"name": _variant(place), "model": model} for place, model in enumerate(test.models)],
        "offline": {"truth": TRUTH, "metric": "nDCG@10", "query": "user"},
        "online": {
            "metric": "ctr",
            "guardrails": ["saves_per_user"],
            "secondary": ["click_mrr", "return_7d"],
        },
        "segments": ["habit"],
        **({"follows": test.follows} if test.follows else {}),
        **(
            {"design": "interleaving", "online": {"metric": "ctr", "secondary": ["save_rate"]}}
            if test is _SCREEN
            else {}
        ),
    }


def _variant(place: int) -> str:
    return "treatment" if place else "control"


def _with_ids(table: pa.Table) -> pa.Table:
    """Shopper 7 becomes u7, and item 7 becomes i7."""
    for name in {"user", "item"} & set(table.column_names):
        ids = pc.binary_join_element_wise(name[0], table[name].cast(pa.string()), "")
        table = table.set_column(table.column_names.index(name), f"{name}_id", ids)
    return table


def _matrix(training: Interactions) -> Scores:
    users, items = (pc.utf8_slice_codeunits(ids, 1).cast(pa.int64()).to_numpy() for ids in training.ids().values())
    matrix = np.zeros((USERS, ITEMS))
    matrix[users, items] = 1
    return matrix
