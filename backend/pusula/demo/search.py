"""A test of the shop's search box, on guests who are in no other test.

The new model understands phrases, and the labels agree. But it cannot find part numbers, which nobody labelled.
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml
from pyarrow import csv

from pusula.demo.shop import Ints, Scores
from pusula.times import DAY, HOUR, SECOND, to_micros

LABELS = "search-labels"
SEARCH_MODELS = ("keyword-search", "semantic-search")

_KEY = "semantic-search"
_SEED = 7
_GUESTS = 2400
# Days before today.
_STARTS, _ENDS = 21, 7
_THINGS = ("teapot", "rug", "lamp", "scarf", "tile", "lantern", "towel", "bowl")
_LOOKS = ("blue", "copper", "small", "striped", "hand-painted", "green", "antique", "plain", "large", "white")
_PHRASES = [f"{look} {thing}" for look in _LOOKS for thing in _THINGS]
_QUERIES = np.array([*_PHRASES, *(f"kt-{number}" for number in range(1000, 1600))])
# The share of searches that are for a part number.
_PART_NUMBERS = 0.38
# Each query has its own items, which a rater would grade so. A list shows some of them.
_GRADES = np.array([3, 2, 2, 1, 0, 0, 0])
_SLOTS = 4
# For this phrase, the item that raters like best is a collector's piece that few can afford.
_OVERRATED = _PHRASES.index("blue rug")


def write_search(folder: Path, today: datetime) -> None:
    """Write the labels, runs, descriptions, events and definition."""
    rng = np.random.default_rng(_SEED)
    lists = _rankings(rng)
    phrase, choice = np.indices((len(_PHRASES), len(_GRADES))).reshape(2, -1)
    ids = {"query_id": _QUERIES[phrase], "item_id": _item_ids(phrase, choice)}
    csv.write_csv(pa.table(ids | {"grade": _GRADES[choice]}), folder / "search-labels.csv")
    titles = [f"{_PHRASES[each].capitalize()} no. {number + 1}" for each, number in zip(phrase, choice, strict=True)]
    titles[_OVERRATED * len(_GRADES)] = "Blue silk rug, collector's piece"
    csv.write_csv(pa.table({"item_id": ids["item_id"], "title": titles}), folder / "search-items.csv")
    for model, ranked in zip(SEARCH_MODELS, lists, strict=True):
        run = ids | {"item_id": _item_ids(phrase, ranked[phrase, choice]), "rank": choice + 1}
        csv.write_csv(pa.table(run), folder / f"run-{model}.csv")
    kinds = np.where(np.arange(len(_QUERIES)) < len(_PHRASES), "phrase", "part number")
    csv.write_csv(pa.table({"query_id": _QUERIES, "kind": kinds}), folder / "queries.csv")
    csv.write_csv(_events(lists, to_micros(today), rng), folder / "search-events.csv")
    definition = {
        "key": _KEY,
        "title": "Semantic search in place of keywords (simulated)",
        "owner": "Search team",
        "start": (today - timedelta(days=_STARTS)).date(),
        "end": (today - timedelta(days=_ENDS)).date(),
        "variants": [
            {"name": name, "model": model} for name, model in zip(("control", "treatment"), SEARCH_MODELS, strict=True)
        ],
        "offline": {"truth": LABELS, "metric": f"nDCG@{_SLOTS}", "query": "search"},
    }
    (folder / f"{_KEY}.yaml").write_text(yaml.safe_dump(definition, sort_keys=False))


def _rankings(rng: np.random.Generator) -> Ints:
    """For each model and query, its items in order."""
    is_phrase = np.arange(len(_QUERIES)) < len(_PHRASES)
    noise = np.where(is_phrase, [[5.0], [0.8]], [[0.3], [20.0]])
    scores = _GRADES + noise[..., None] * rng.normal(size=(2, len(_QUERIES), len(_GRADES)))
    lists = np.argsort(-scores, axis=2)
    # The new model leaves one phrase in five to the old one.
    lists[1, 4 : len(_PHRASES) : 5] = lists[0, 4 : len(_PHRASES) : 5]
    lists[:, _OVERRATED] = [[1, 2, 3, 4, 5, 6, 0], [0, 3, 1, 4, 2, 5, 6]]
    return lists


def _events(lists: Ints, midnight: int, rng: np.random.Generator) -> pa.Table:
    guest = np.repeat(np.arange(_GUESTS), 1 + rng.poisson(3, _GUESTS))
    arm = rng.integers(2, size=_GUESTS)[guest]
    demand = [
        _long_tail(len(_PHRASES), 1) * (1 - _PART_NUMBERS),
        _long_tail(len(_QUERIES) - len(_PHRASES), 40) * _PART_NUMBERS,
    ]
    query = rng.choice(len(_QUERIES), len(guest), p=np.concatenate(demand))
    seconds = (midnight - _STARTS * DAY + rng.integers((_STARTS - _ENDS) * DAY - HOUR, size=len(guest))) // SECOND
    search, slot = np.indices((len(guest), _SLOTS)).reshape(2, -1)
    choice = lists[arm[search], query[search], slot]
    # Someone who types a part number wants that part alone.
    appeal = np.where(query[search] < len(_PHRASES), 0.02 + 0.04 * _GRADES[choice] ** 2, 0.01 + 0.85 * (choice == 0))
    appeal[(query[search] == _OVERRATED) & (choice == 0)] = 0.01
    is_clicked = rng.random(len(search)) < appeal / (slot + 1) ** 0.7
    rows = np.concatenate([np.arange(len(search)), np.flatnonzero(is_clicked)])
    is_click = np.arange(len(rows)) >= len(search)
    search = search[rows]
    typed = _QUERIES[query[search]]
    columns = {
        "timestamp": pa.array(seconds[search] + 5 * is_click, pa.timestamp("s")),
        "user_id": np.char.add("guest", guest[search].astype(str)),
        "type": np.where(is_click, "click", "impression"),
        "query_id": np.where(guest[search] % 4 == 0, np.char.capitalize(typed), typed),
        "item_id": _item_ids(query[search], choice[rows]),
        "position": slot[rows] + 1,
        "request_id": np.char.add("search", search.astype(str)),
        "surface": pa.repeat("search-box", len(rows)),
        "experiment": pa.repeat(_KEY, len(rows)),
        "variant": np.where(arm[search], "treatment", "control"),
        "model": np.array(SEARCH_MODELS)[arm[search]],
    }
    return pa.table(columns)


def _long_tail(queries: int, flatness: int) -> Scores:
    demand = 1 / (np.arange(queries) + flatness)
    return np.asarray(demand / demand.sum(), np.float64)


def _item_ids(query: Ints, choice: Ints) -> pa.Array:
    return pa.array([f"s{number}" for number in query * len(_GRADES) + choice])
