"""How the time and memory of an analysis grow with the size of a simulated lake.

python -m benchmarks.lake_scale [--events 2000000 20000000 200000000] [--events-per-user 50] [--keep FOLDER]

Each size is analysed in a new home and in fresh processes: first without its last day, and again once that day has
arrived. It fails unless the analysis reads the whole lake, has all its parts and finds the planted lift, in under
2 GiB.
"""

import argparse
import compileall
import json
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.measuring import PUSULA, Cost, measure
from benchmarks.traffic import KEY, LIFT, MODELS, write_lake

MOST_MEBIBYTES = 2048
# In half-widths of the 95% interval, which makes about four standard errors.
_FURTHEST = 2
# A few clicks come just after the experiment's end.
_LEAST_READ = 0.9999
_PARTS = ("offline", "online", "health", "segments", "by_day", "by_position", "by_query", "causes", "item_spread")
_STEPS = ("first analysis", "after one more day")


@dataclass(frozen=True)
class Trial:
    events: int
    # For each of the _STEPS.
    costs: tuple[Cost, Cost]


def generate(folder: Path, events: int, users: int) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    if not (folder / "experiment.json").exists():
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_lake, folder, events, users).result()


def analyse(folder: Path) -> tuple[Cost, Cost]:
    """The costs of the _STEPS. The lake that Pusula reads is made of links, so that a day can be held back."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        lake = Path(scratch) / "lake"
        home = Path(scratch) / "home"

        def pusula(*arguments: object) -> Cost:
            return measure("env", f"PUSULA_LAKE={lake}", *PUSULA, *arguments, home=home)

        def with_days(days: list[Path]) -> Cost:
            for day in days:
                shutil.copytree(day, lake / day.name, copy_function=lambda file, link: Path(link).hardlink_to(file))
            return pusula("analyze", KEY, "--json")

        lake.mkdir()
        pusula("import", "truth", "holdout", folder / "truth.csv")
        for model in MODELS:
            pusula("import", "run", model, folder / f"{model}.csv", "--truth", "holdout")
        pusula("experiment", "apply", folder / "experiment.json")
        *earlier, last = sorted((folder / "lake").iterdir())
        return with_days(earlier), with_days([last])


def check(analysis: dict, events: int, users: int) -> str:
    """Returns what was found, in words."""
    if lacking := [part for part in _PARTS if not analysis[part]]:
        raise SystemExit(f"The analysis lacks {', '.join(lacking)}.")
    counted = analysis["provenance"]["events"]
    if not _LEAST_READ * events <= counted <= events:
        raise SystemExit(f"The analysis read {counted:,} of the lake's {events:,} events.")
    row = next(each for each in analysis["online"] if each["metric"] == "ctr")
    low, high = row["lift_ci"]
    found = f"ctr {row['lift']:+.2%} ({low:+.2%} to {high:+.2%}), planted {LIFT:+.2%}"
    if abs(row["lift"] - LIFT) > _FURTHEST * (high - low) / 2:
        raise SystemExit(f"The planted lift was missed: {found}.")
    return f"{events:,} events of {users:,} users: {found}"


def run_trial(root: Path, size: int, events_per_user: int) -> Trial:
    users = size // events_per_user
    folder = root / f"{size}-events-{users}-users"
    generate(folder, size, users)
    events = sum(pq.read_metadata(file).num_rows for file in (folder / "lake").glob("*/*.parquet"))
    costs = analyse(folder)
    for step, cost in zip(_STEPS, costs, strict=True):
        print(f"{size:,}, {step}: {cost}, {cost.cpu_seconds:.1f} s of CPU", flush=True)
    print(check(json.loads(costs[-1].output), events, users), flush=True)
    return Trial(events, costs)


def print_ratios(trial: Trial, smaller: Trial) -> None:
    """With linear time, the times for each event have a ratio of 1 or less."""
    growth = trial.events / smaller.events
    for step, cost, base in zip(_STEPS, trial.costs, smaller.costs, strict=True):
        print(
            f"{growth:.1f} times the events, {step}: for each event {cost.seconds / base.seconds / growth:.2f} of the "
            f"time and {cost.cpu_seconds / base.cpu_seconds / growth:.2f} of the CPU time; "
            f"{cost.mebibytes / base.mebibytes:.2f} of the memory"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[2_000_000, 20_000_000, 200_000_000])
    parser.add_argument("--events-per-user", type=int, default=50)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the lakes for the next run")
    given = parser.parse_args()
    for package in ("backend", "jobs"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        root = (given.keep or Path(scratch)).resolve()
        trials = [run_trial(root, size, given.events_per_user) for size in sorted(given.events)]
    for smaller, trial in pairwise(trials):
        print_ratios(trial, smaller)
    peak = max(cost.mebibytes for trial in trials for cost in trial.costs)
    if peak >= MOST_MEBIBYTES:
        raise SystemExit(f"The peak memory was {peak:,.0f} MiB.")


if __name__ == "__main__":
    main()
