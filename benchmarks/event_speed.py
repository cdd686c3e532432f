"""Importing, analysing and refreshing simulated events, beside a peer and beside release 0.2.0.

python -m benchmarks.event_speed [--events 10000000] [--repeats 3] [--figures import analysis refresh ages] [--keep DIR]

Twenty experiments are running, with every default. It needs a git checkout.
"""

import argparse
import compileall
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import PUSULA, Cost, measure, median
from benchmarks.traffic import END, KEY, MODELS, OTHER_KEYS, START

ROOT = Path(__file__).parents[1]
RELEASE = "adc0df8"
FIGURES = ("import", "analysis", "refresh", "ages")


@dataclass(frozen=True)
class Installation:
    files: Path
    home: Path
    # Another version's source; None for this one.
    source: Path | None = None

    def __call__(self, *arguments: object) -> Cost:
        return measure(*PUSULA, *arguments, home=self.home, source=self.source)

    def step(self, *arguments: object) -> Cost:
        return measure(sys.executable, "-m", "benchmarks.refreshing", *arguments, home=self.home, source=self.source)

    def add_events(self, name: str) -> Cost:
        return self("import", "events", self.files / name)

    def load(self) -> tuple[Cost, Cost]:
        """Returns the cost of importing the events, and that of their first analysis."""
        self.step("register")
        self("import", "truth", "holdout", self.files / "truth.csv")
        for model in MODELS:
            self("import", "run", model, self.files / f"{model}.csv", "--truth", "holdout")
        self("import", "users", self.files / "users.csv")
        return self.add_events("events.csv"), self("analyze", KEY)

    def refresh(self) -> Cost:
        """The cost of a new worker's round after one more hour, when every experiment has a result."""
        self.add_events("exposures.csv")
        self.step("round", 0)
        self.add_events("hour-1.csv")
        cost = self.step("round", 1)
        if int(cost.output) != 1 + len(OTHER_KEYS):
            raise SystemExit(f"The round analysed {cost.output.strip()} experiments.")
        return cost


def generated(folder: Path, events: int) -> Path:
    files = folder / f"traffic-{events}"
    # It is written last.
    if not (files / "experiment.json").exists():
        measure(sys.executable, "-m", "benchmarks.traffic", files, "--events", events)
    return files


def released(folder: Path) -> Path:
    source = folder / "release"
    source.mkdir()
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    return source


def show(title: str, cost: Cost, peer: Cost) -> None:
    cpu = cost.cpu_seconds / peer.cpu_seconds
    print(f"{title}: {cost.beside(peer)}, {cpu:.2f} of the CPU time (the other: {peer})", flush=True)


def compare_analysis(ours: Installation, repeats: int) -> None:
    """Each analysis follows an import of a few more events."""
    header, *late = (ours.files / "late.csv").read_text().splitlines(keepends=True)
    parts = (header + "".join(late[start :: 2 * repeats]) for start in range(2 * repeats))
    part = ours.home / "part.csv"
    costs = {"--headline": [], "--json": [], "peer": []}
    for _ in range(repeats):
        for option in ("--headline", "--json"):
            part.write_text(next(parts))
            ours("import", "events", part)
            costs[option].append(ours("analyze", KEY, option))
        events = ours.files / "events.parquet"
        costs["peer"].append(measure(sys.executable, "-m", "benchmarks.peer_analysis", events, KEY, START, END))
    headline, analysis, peer = map(median, costs.values())
    for theirs, row in zip(*(json.loads(cost.output)["online"] for cost in (peer, analysis)), strict=True):
        if abs(theirs["diff"] - row["diff"]) > 0.2 * row["se"]:
            raise SystemExit(f"The two disagree on {row['metric']}: {theirs['diff']} and {row['diff']}")
    show("whole analysis, beside pandas and tea-tasting", analysis, peer)
    show("headline, beside pandas and tea-tasting", headline, peer)


def compare_ages(ours: Installation) -> None:
    ours.step("register-young")
    ours.add_events("young.csv")
    ours.step("ages")
    ours.add_events("hour-2.csv")
    young, old = map(statistics.median, zip(*json.loads(ours.step("ages").output), strict=True))
    print(f"one refresh at 14 days: {old:.2f} s, {old / young:.2f} of that at 2 days with the same users", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="of the figure `analysis`")
    parser.add_argument("--figures", nargs="+", choices=FIGURES, default=FIGURES)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the generated files for the next run")
    given = parser.parse_args()
    figures = set(given.figures)
    # As the command line sets it, for the steps that do not go through that.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = generated(given.keep or folder, given.events)
        ours = Installation(files, folder / "home")
        old = Installation(files, folder / "release-home", released(folder))
        # As an installed package is, and as the peer's libraries are.
        for source in (ROOT, old.source):
            for package in ("backend", "jobs"):
                compileall.compile_dir(source / package, quiet=1)

        imported, first = ours.load()
        print(f"import: {imported}\nfirst analysis: {first}", flush=True)
        if "analysis" in figures:
            compare_analysis(ours, given.repeats)
        if figures & {"import", "refresh"}:
            old_imported, old_first = old.load()
            show("import, beside 0.2.0", imported, old_imported)
            show("first analysis, beside 0.2.0", first, old_first)
            show("import and first analysis, beside 0.2.0", imported + first, old_imported + old_first)
        if figures & {"refresh", "ages"}:
            refreshed = ours.refresh()
            print(f"refresh of 20 experiments: {refreshed}", flush=True)
        if "refresh" in figures:
            show("refresh, beside 0.2.0", refreshed, old.refresh())
        if "ages" in figures:
            compare_ages(ours)


if __name__ == "__main__":
    main()
