"""Page times with 1,000 simulated experiments, before and after a million more events are stored.

python -m benchmarks.page_speed
"""

import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import httpx2

from benchmarks.measuring import PUSULA, measure
from pusula.actions.track_record.track_record import update_track_record
from pusula.data.store import experiments, results
from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from pusula.times import utc_now
from tests.processes import serving

EXPERIMENTS, REPEATS = 1000, 15
PAGES = (
    "/", "/?q=best&page=2", "/experiments/best-sellers", "/experiments/best-sellers/why",
    "/experiments/best-sellers/segments", "/track-record", "/leaderboard", "/leaderboard/query?truth=holdout",
    "/register", "/data", "/jobs", "/glossary",
)  # fmt: skip


def multiply(workspace: Workspace) -> None:
    """Copies of the demo's experiments, each with its stored analysis."""
    with workspace.database.write() as connection:
        originals = experiments.every(connection)
        for number in range(len(originals), EXPERIMENTS):
            original = originals[number % len(originals)]
            analysis, key = results.current_analysis(connection, original.spec.key), f"{original.spec.key}-{number}"
            experiments.save(connection, replace(original, spec=original.spec.model_copy(update={"key": key})))
            observation = analysis["observation"] and analysis["observation"] | {"experiment": key}
            copied = analysis | {"experiment": key, "observation": observation}
            results.save_analysis(connection, key, results.Stamp("", utc_now()), "worker", copied)
    update_track_record(workspace.database, utc_now())


def milliseconds(client: httpx2.Client, page: str) -> float:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        client.get(page).raise_for_status()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        measure(*PUSULA, "demo", "--no-serve", home=folder)
        measure(sys.executable, "-m", "benchmarks.traffic", folder, "--events", 10**6, "--format", "csv")
        os.environ["PUSULA_HOME"] = str(folder / "demo")
        with Workspace(load_settings()) as workspace:
            multiply(workspace)
        with serving("serve", "--no-worker") as (_, address), httpx2.Client(base_url=address) as client:
            before = {page: milliseconds(client, page) for page in PAGES}
            measure(*PUSULA, "import", "events", folder / "events.csv", home=folder / "demo")
            for page in PAGES:
                print(f"{page}: {before[page]:.0f} ms, then {milliseconds(client, page):.0f} ms")


if __name__ == "__main__":
    main()
