"""Large files of simulated traffic: two weeks of history, then an experiment of two weeks.

python -m benchmarks.traffic FOLDER [--events 10000000] [--users N] [--format csv parquet]

Lists of 10 are shown on two surfaces, and the experiment changes one of them. It writes events (in time order, a day
at a time, so memory stays small), the latest ones apart as late.csv, users.csv, truth.csv, two runs and
experiment.json. exposures.csv enrols users in 19 other experiments, and young.csv enrols the users of a few of those
again, within the last two days. The last two hours of all the experiments are only in hour-1.csv and hour-2.csv.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

KEY, START, END = "simulated", "2025-03-03", "2025-03-17"
VARIANTS, MODELS = ("control", "treatment"), ("item-knn", "two-tower")
EVENTS_PER_USER, LATE_EVENTS = 25, 10_000
SPEC = {
    "key": KEY,
    "title": "Simulated traffic",
    "start": START,
    "end": END,
    "variants": [{"name": name, "model": model} for name, model in zip(VARIANTS, MODELS, strict=True)],
    "offline": {"truth": "holdout", "metric": "nDCG@10"},
    "online": {"metric": "ctr", "guardrails": ["saves_per_user"], "secondary": ["return_7d"]},
    "segments": ["tenure"],
    "test": "fixed",
}
# With no end, and with the default test.
RUNNING_SPEC = {name: value for name, value in SPEC.items() if name not in ("end", "test")}
# Each has the users of the other experiment with its number.
YOUNG_KEYS, YOUNG_START = [f"young-{number}" for number in range(1, 5)], "2025-03-15"

OTHER_KEYS = [f"other-{number}" for number in range(1, 20)]
# The treatment's true lift of ctr.
LIFT = -0.03
# The experiment is on the first.
SURFACES = ("home", "search")

_DAYS, _ITEMS, _SHOWN, _LISTED, _JUDGED = 14, 50_000, 10, 20, 5
_CLICK_RATE, _SAVE_RATE = 0.08, 0.25
_DEVICES, _COUNTRIES = ("web", "ios", "android"), ("TR", "DE", "US", "BR", "JP", "IN", "GB", "FR")
_OFFLINE_USERS = 20_000
_DAY = 86_400_000_000
_START = int(np.datetime64(START, "us").astype(np.int64))
_LAST_HOURS = [_START + _DAYS * _DAY - hours * _DAY // 24 for hours in (2, 1, 0)]
_PLAIN = csv.WriteOptions(quoting_style="none", quoting_header="none")


def write_traffic(folder: Path, events: int, users: int, formats: list[str], *, properties: bool = False) -> None:
    """events.csv lacks the last few events of events.parquet, which late.csv has."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        writers = {}
        for day, table in enumerate(_days(events, users, range(-_DAYS, _DAYS), properties=properties)):
            if not writers:
                for kind in formats:
                    path = folder / f"events.{kind}"
                    writer = (
                        csv.CSVWriter(path, table.schema, write_options=_PLAIN)
                        if kind == "csv"
                        else pq.ParquetWriter(path, table.schema)
                    )
                    writers[kind] = files.enter_context(writer)
            kept = len(table)
            if day == 2 * _DAYS - 1:
                last_day = table
                table = _between(last_day, 0, _LAST_HOURS[0])
                kept = max(len(table) - LATE_EVENTS, 0)
            for kind, writer in writers.items():
                writer.write_table(table[:kept] if kind == "csv" else table)
        csv.write_csv(table[kept:], folder / "late.csv", _PLAIN)
    if not properties:
        _write_overlap(folder, users, last_day)
    _write_users(folder, users)
    _write_offline(folder, min(users, _OFFLINE_USERS))
    (folder / "experiment.json").write_text(json.dumps(SPEC))


def write_lake(folder: Path, events: int, users: int) -> None:
    """The same traffic as a lake, with a file for each day. Its segments come from a property of the events."""
    for day, table in enumerate(_days(events, users, range(-_DAYS, _DAYS), properties=True)):
        partition = folder / "lake" / str(np.datetime64(START) + day - _DAYS)
        partition.mkdir(parents=True, exist_ok=True)
        repeating = [name for name in table.column_names if not name.endswith(("_id", "timestamp"))]
        pq.write_table(table, partition / "events.parquet", use_dictionary=repeating, write_statistics=False)
    _write_offline(folder, min(users, _OFFLINE_USERS))
    (folder / "experiment.json").write_text(json.dumps(SPEC | {"segments": ["country"]}))


def _between(events: pa.Table, start: int, end: int) -> pa.Table:
    time = events["timestamp"].cast(pa.int64()).to_numpy()
    return events.filter((time >= start) & (time < end))


def _days(events: int, users: int, days: range, *, properties: bool = False) -> Iterator[pa.Table]:
    """Every user sees the experiment once. Their other visits follow a skewed rate, and go to either surface."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 1, users).cumsum()
    taste, arm, sure_day = rng.gamma(4, 0.25, users), rng.integers(2, size=users), rng.integers(_DAYS, size=users)
    visits = events / (_SHOWN * (1 + _CLICK_RATE * (1 + _SAVE_RATE)))
    requests = rows = 0
    for day in days:
        drawn = np.searchsorted(activity, rng.random(max(round((visits - users) / (2 * _DAYS)), 1)) * activity[-1])
        visitor = np.concatenate([drawn, np.flatnonzero(sure_day == day)])
        visit, slot = np.divmod(np.arange(len(visitor) * _SHOWN), _SHOWN)
        time = (_START + day * _DAY + rng.integers(_DAY // 1000, size=len(visitor)) * 1000)[visit]
        surface = np.append(rng.integers(2, size=len(drawn)), np.zeros(len(visitor) - len(drawn), int))[visit]
        in_test = (surface == 0) & (day >= 0)
        user, treated = visitor[visit], arm[visitor][visit] * in_test
        item = _listed(user + surface * users, treated, slot + _SHOWN * (rng.random(len(visitor)) < 0.1)[visit])
        chance = _CLICK_RATE * taste[user] * (1 + LIFT * treated) * (1.45 - 0.1 * slot)
        clicked = np.flatnonzero(rng.random(len(user)) < chance)
        saved = clicked[rng.random(len(clicked)) < _SAVE_RATE]
        row = np.concatenate([np.arange(len(user)), clicked, saved])
        kind = np.repeat([0, 1, 2], [len(user), len(clicked), len(saved)])
        time = time[row] + kind * 7_000_000
        order = np.argsort(time, kind="stable")
        row, kind, outside = row[order], kind[order], ~in_test[row[order]]
        table = pa.table(
            {
                "event_id": _named("e", rows + np.arange(len(row))),
                "timestamp": pa.array(time[order], pa.timestamp("us", "UTC")),
                "user_id": _named("u", user[row]),
                "type": pa.array(["impression", "click", "save"]).take(kind),
                "item_id": _named("i", item[row]),
                "position": pa.array(slot[row] + 1, pa.int32(), mask=kind > 0),
                "request_id": _named("r", requests + visit[row]),
                "surface": pa.array(SURFACES).take(surface[row]),
                "experiment": pa.array([KEY]).take(pa.array(np.zeros(len(row), int), mask=outside)),
                "variant": pa.array(VARIANTS).take(pa.array(treated[row], mask=outside)),
                "model": pa.array(MODELS).take(pa.array(treated[row], mask=kind > 0)),
            }
        )
        if properties:
            # A user has one country, and one visit in ten is from another device than usual.
            device = (visitor + (np.random.default_rng(day + 99).random(len(visitor)) < 0.1))[visit][row] % len(
                _DEVICES
            )
            for name, values, which in (
                ("device", _DEVICES, device),
                ("country", _COUNTRIES, user[row] // 3 % len(_COUNTRIES)),
            ):
                table = table.append_column(name, pa.array(values).take(pa.array(which, mask=kind > 0)))
        yield table
        requests, rows = requests + len(visitor), rows + len(row)


def _listed(user: np.ndarray, model: np.ndarray | int, place: np.ndarray) -> np.ndarray:
    """The item that a model puts at a place in a user's list. Each place draws on items of its own."""
    drawn = ((user * 2654435761 + (place * 2 + model) * 40503 * (user + 1)) % 1_000_003) / 1_000_003
    return (drawn**3 * (_ITEMS // _LISTED)).astype(np.int64) * _LISTED + place


def _write_overlap(folder: Path, users: int, last_day: pa.Table) -> None:
    """Each of the other experiments has a tenth of the users, and no effect."""
    rng = np.random.default_rng(3)
    test, user = np.nonzero(rng.random((len(OTHER_KEYS), users)) < 0.1)
    columns = {
        "timestamp": pa.array(_START + rng.integers(_DAYS * _DAY, size=len(user)), pa.timestamp("us", "UTC")),
        "user_id": _named("u", user),
        "type": pa.repeat("exposure", len(user)),
        "experiment": pa.array(OTHER_KEYS).take(test),
        "variant": pa.array(VARIANTS).take(rng.integers(2, size=len(user))),
    }
    exposures = pa.table(columns)
    csv.write_csv(_between(exposures, 0, _LAST_HOURS[0]), folder / "exposures.csv", _PLAIN)
    for number, hour in enumerate(pairwise(_LAST_HOURS), 1):
        both = pa.concat_tables([_between(each, *hour) for each in (last_day, exposures)], promote_options="default")
        csv.write_csv(both, folder / f"hour-{number}.csv", _PLAIN)

    is_again = test < len(YOUNG_KEYS)
    start = int(np.datetime64(YOUNG_START, "us").astype(np.int64))
    times = pa.array(rng.integers(start, _LAST_HOURS[1], is_again.sum()), pa.timestamp("us", "UTC"))
    young = {name: column.filter(is_again) for name, column in columns.items()}
    young |= {"timestamp": times, "experiment": pa.array(YOUNG_KEYS).take(test[is_again])}
    csv.write_csv(pa.table(young), folder / "young.csv", _PLAIN)


def _write_users(folder: Path, users: int) -> None:
    rng = np.random.default_rng(1)
    columns = {
        "user_id": _named("u", np.arange(users)),
        "tenure": pa.array(["new", "casual", "loyal"]).take(rng.integers(3, size=users)),
        "platform": pa.array(["web", "ios", "android"]).take(rng.integers(3, size=users)),
    }
    csv.write_csv(pa.table(columns), folder / "users.csv", _PLAIN)


def _write_offline(folder: Path, users: int) -> None:
    """The ground truth leans to the treatment's lists, so it wins offline and loses online."""
    rng = np.random.default_rng(2)
    user, place = np.divmod(np.arange(users * _LISTED), _LISTED)
    for model, name in enumerate(MODELS):
        run = {"query_id": _named("u", user), "item_id": _named("i", _listed(user, model, place)), "rank": place + 1}
        csv.write_csv(pa.table(run), folder / f"{name}.csv", _PLAIN)
    user = np.repeat(np.arange(users), _JUDGED)
    place = rng.random((users, _LISTED)).argsort(axis=1)[:, :_JUDGED].ravel()
    truth = {
        "query_id": _named("u", user),
        "item_id": _named("i", _listed(user, rng.random(len(user)) < 0.55, place)),
        "timestamp": pa.array(_START - rng.integers(1, 7 * _DAY, len(user)), pa.timestamp("us", "UTC")),
    }
    csv.write_csv(pa.table(truth), folder / "truth.csv", _PLAIN)


def _named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--users", type=int, help=f"by default one for every {EVENTS_PER_USER} events")
    parser.add_argument("--format", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    parser.add_argument("--properties", action="store_true", help="give impressions a device and a country")
    given = parser.parse_args()
    write_traffic(
        given.folder,
        given.events,
        given.users or given.events // EVENTS_PER_USER,
        given.format,
        properties=given.properties,
    )


if __name__ == "__main__":
    main()
