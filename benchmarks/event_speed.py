"""Importing and analysing simulated events, each beside its peer and beside release 0.1.0.

python -m benchmarks.event_speed [--events 10000000] [--repeats 3] [--no-peers]

Run it at two sizes, with --no-peers, to see how time and memory grow. It needs a git checkout.
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measuring import PUSULA, Cost, measure, median
from benchmarks.traffic import END, KEY, MODELS, OTHER_KEYS, SPEC, START

ROOT, RELEASE = Path(__file__).parents[1], "ca005ba"


@dataclass
class Installation:
    folder: Path
    home: Path
    # Another version's source; None for this one.
    source: Path | None = None

    def __call__(self, *arguments: object) -> Cost:
        return measure(*PUSULA, *arguments, home=self.home, source=self.source)

    def load(self) -> Cost:
        """Returns the cost of importing the events."""
        cost = self("import", "events", self.folder / "events.csv")
        self("import", "users", self.folder / "users.csv")
        self("import", "truth", "holdout", self.folder / "truth.csv")
        for model in MODELS:
            self("import", "run", model, self.folder / f"{model}.csv", "--truth", "holdout")
        self("experiment", "apply", self.folder / "experiment.json")
        return cost

    def after_new_events(self, late: Iterator[str], *arguments: object) -> Cost:
        (self.folder / "part.csv").write_text(next(late))
        self("import", "events", self.folder / "part.csv")
        return self(*arguments)

    def add_experiments(self) -> None:
        self("import", "events", self.folder / "exposures.csv")
        for key in OTHER_KEYS:
            (self.folder / "other.json").write_text(json.dumps(SPEC | {"key": key}))
            self("experiment", "apply", self.folder / "other.json")


def late_parts(folder: Path, parts: int) -> Iterator[str]:
    header, *late = (folder / "late.csv").read_text().splitlines(keepends=True)
    return (header + "".join(late[start::parts]) for start in range(parts))


def released(folder: Path) -> Installation:
    (source := folder / "release").mkdir()
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    compileall.compile_dir(source, quiet=1)
    return Installation(folder, folder / "release-home", source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    # As an installed package is, and as the peer's libraries are.
    for package in ("backend", "jobs"):
        compileall.compile_dir(ROOT / package, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder, formats = Path(scratch), ["csv"] if given.no_peers else ["csv", "parquet"]
        measure(sys.executable, "-m", "benchmarks.traffic", folder, "--events", given.events, "--format", *formats)
        ours, late = Installation(folder, folder / "home"), late_parts(folder, 3 * given.repeats + 2)
        imported = ours.load()
        print(f"import: {imported}\nfirst analysis: {ours('analyze', KEY)}", flush=True)

        costs = {"peer": [], "headline": [], "analysis": []}
        for _ in range(given.repeats):
            costs["headline"].append(ours.after_new_events(late, "analyze", KEY, "--headline"))
            costs["analysis"].append(ours.after_new_events(late, "analyze", KEY, "--json"))
            if not given.no_peers:
                peer = ("-m", "benchmarks.peer_analysis", folder / "events.parquet", KEY, START, END)
                costs["peer"].append(measure(sys.executable, *peer))
        headline, analysis = median(costs["headline"]), median(costs["analysis"])
        if given.no_peers:
            print(f"analysis: {analysis}\nheadline: {headline}")
            return
        peer = median(costs["peer"])
        for theirs, row in zip(*(json.loads(cost.output)["online"] for cost in (peer, analysis)), strict=True):
            # The peer's file also has the late events that are still to be imported.
            if abs(theirs["diff"] - row["diff"]) > 0.2 * row["se"]:
                raise SystemExit(f"The two disagree on {row['metric']}: {theirs['diff']} and {row['diff']}")
        print(f"pandas and tea-tasting: {peer}\nanalysis: {analysis.beside(peer)}", flush=True)
        print(f"headline: {headline.beside(peer)}", flush=True)

        longer = Installation(folder, folder / "longer-home")
        subprocess.run(["cp", "-r", ours.home, longer.home], check=True)
        longer("import", "events", folder / "older.csv")
        longer("analyze", KEY)
        pairs = []
        for _ in range(given.repeats):
            part = next(late)
            pairs.append([each.after_new_events(iter([part]), "analyze", KEY) for each in (ours, longer)])
        shorter, lengthened = (median(each) for each in zip(*pairs, strict=True))
        print(f"with three times the history again before it: {lengthened.beside(shorter)}", flush=True)

        old = released(folder)
        print(f"import beside 0.1.0: {imported.beside(old.load())}", flush=True)
        for each in (ours, old):
            each.add_experiments()
        ours("worker", "--once")
        # The release analyses all 20 again whatever arrives, so only its other jobs need be out of the way.
        for job in ("leaderboard", "traffic"):
            old("job", "run", job)
        new, before = (each.after_new_events(late, "worker", "--once") for each in (ours, old))
        print(f"20 experiments: {new.cpu_seconds:.0f} s of CPU, {new.cpu_seconds / before.cpu_seconds:.2f} of 0.1.0's")


if __name__ == "__main__":
    main()
