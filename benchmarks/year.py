"""A year of simulated traffic, experiments and reports under a controlled clock, with retention on.

python -m benchmarks.year [--days 364] [--keep 60] [--visits 1000]

Each day's events come as HTTP batches, and the worker then does all that is due. Every other week a test of two weeks
starts, and the one before last is decided. It fails unless the home's size and the time of a refresh level off.
"""

import argparse
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import sqlalchemy as sa

from pusula import times
from pusula.actions.analysis.stored import find_analysis
from pusula.actions.experiments import record
from pusula.actions.experiments.registry import store_definition
from pusula.actions.imports.events import receive_events
from pusula.actions.imports.offline import import_run, import_truth
from pusula.actions.imports.transaction import ImportOptions
from pusula.data.store import imports, job_runs, reports, tables
from pusula.data.workspace import Workspace
from pusula.methods.definition import lifecycle
from pusula.methods.definition.revision import Revision
from pusula.methods.definition.spec import ExperimentSpec
from pusula.settings import Settings
from pusula_jobs.worker import Worker

FIRST_DAY = datetime(2025, 1, 6, tzinfo=UTC)
USERS, ITEMS, SHOWN, BATCH, TEST_DAYS, PERIOD = 5000, 500, 8, 250, 14, 28
MODELS = ("old", "new")


class Clock(datetime):
    present = FIRST_DAY

    @classmethod
    def now(cls, tz=None):
        return cls.present


def key_on(day):
    return f"test-{day // TEST_DAYS}"


def visits(rng, day, count):
    """Lists on two surfaces, and clicks that name only their item."""
    for n, user in enumerate(rng.integers(USERS, size=count).tolist()):
        at, items = (
            FIRST_DAY + timedelta(days=day, seconds=int(rng.integers(86_000))),
            rng.choice(ITEMS, SHOWN, replace=False),
        )
        arm, surface = hash((user, day // TEST_DAYS)) // 7 % 2, ("home", "search")[n % 3 == 0]
        seen = {"timestamp": at.isoformat(), "user_id": f"u{user}"}
        named = {"experiment": key_on(day), "variant": MODELS[arm]} if surface == "home" else {}
        yield (
            seen
            | named
            | {"type": "impression", "surface": surface, "request_id": f"{day}-{n}", "items": items.tolist()}
        )
        for item in items[rng.random(SHOWN) < 0.1 + 0.01 * arm].tolist():
            yield seen | {"type": "click", "item_id": item}


def load_offline(workspace, rng):
    path, users = workspace.scratch / "rows.csv", range(500)
    path.write_text("user_id,item_id\n" + "".join(f"u{user},{rng.integers(20)}\n" for user in users))
    import_truth(workspace, "holdout", path, None, None, ImportOptions())
    for model in MODELS:
        rows = (f"u{user},{item},{rank}\n" for user in users for rank, item in enumerate(rng.permutation(20)[:10], 1))
        path.write_text("user_id,item_id,rank\n" + "".join(rows))
        import_run(workspace, model, path, "holdout", None, ImportOptions())


def turn_over(workspace, day):
    """Start a test, and decide the one before last."""
    now, variants = Clock.present, [{"name": name} for name in MODELS]
    fields = {"key": key_on(day), "start": now, "end": now + timedelta(days=TEST_DAYS), "variants": variants}
    store_definition(workspace.database, ExperimentSpec(**fields, offline={"truth": "holdout"}), now, Revision())
    if day >= 2 * TEST_DAYS:
        decision = lifecycle.Decision("ship", "new", "Simulated.", now)
        record.change(workspace.database, key_on(day - 2 * TEST_DAYS), lambda each: lifecycle.decide(each, decision))


def sizes(workspace):
    """In MiB: the whole home, and the results and reports in it, which are kept for good."""
    workspace.database.empty_log()
    kept = [tables.analyses.c.result, *(tables.reports.c[name] for name in ("html", "markdown", "pdf"))]
    with workspace.database.read() as connection:
        record = sum(connection.scalar(sa.select(sa.func.sum(sa.func.length(each)))) or 0 for each in kept)
    return sum(path.stat().st_size for path in workspace.home.rglob("*") if path.is_file()) / 2**20, record / 2**20


def live(workspace, days, daily_visits):
    """Yields a row for every four weeks."""
    rng, worker, seconds, sent, first_result = np.random.default_rng(0), Worker(workspace), [], 0, None
    load_offline(workspace, rng)
    worker.sign_in()
    for day in range(days):
        Clock.present = FIRST_DAY + timedelta(days=day)
        if day % TEST_DAYS == 0:
            turn_over(workspace, day)
        Clock.present += timedelta(hours=23, minutes=59)
        events = list(visits(rng, day, daily_visits))
        sent += sum(
            receive_events(workspace, events[n : n + BATCH], "web")[0].added for n in range(0, len(events), BATCH)
        )
        worker.sign_in()
        began = time.process_time()
        worker.tick()
        seconds.append(time.process_time() - began)
        if (day + 1) % PERIOD == 0:
            with workspace.database.read() as connection:
                first_result = first_result or find_analysis(connection, key_on(0))
                if job_runs.failing(connection) or find_analysis(connection, key_on(0)) != first_result:
                    sys.exit(f"A job failed, or the first result changed: {job_runs.failing(connection)}")
                stored, issued = imports.events_stored(connection), len(reports.issued_weeks(connection))
            yield day + 1, sent, stored, issued, *sizes(workspace), statistics.median(seconds[-PERIOD:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=364)
    parser.add_argument("--keep", type=int, default=60, help="PUSULA_RETENTION_DAYS")
    parser.add_argument("--visits", type=int, default=1000, help="lists a day")
    given, rows = parser.parse_args(), []
    print("| day | events sent | stored | reports | home, MiB | of that, results and reports | a refresh, s of CPU |")
    print("|--:" * 7 + "|")
    with tempfile.TemporaryDirectory() as home, mock.patch.object(times, "datetime", Clock):
        settings = Settings(home=Path(home), retention_days=given.keep, database_url=None, lake=None)
        with Workspace(settings) as workspace:
            for row in live(workspace, given.days, given.visits):
                rows.append(row)
                print(
                    "| "
                    + " | ".join(f"{each:,.1f}" if isinstance(each, float) else f"{each:,}" for each in row)
                    + " |",
                    flush=True,
                )
    if settled := [row for row in rows if row[0] >= given.keep + PERIOD]:
        first, last = settled[0], settled[-1]
        size, refresh = (last[4] - last[5]) / (first[4] - first[5]), last[6] / first[6]
        print(f"\nSince day {first[0]}: {size:.2f} of the size, results apart, and {refresh:.2f} of the time.")
        if size > 1.15 or refresh > 1.3:
            sys.exit("That has not levelled off.")


if __name__ == "__main__":
    main()
