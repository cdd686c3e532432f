"""A filtered breakdown of ctr on simulated events, beside a pandas script that does the same from Parquet.

python -m benchmarks.explore_speed [--events 10000000] [--repeats 5]
"""

import argparse
import compileall
import json
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.event_speed import ROOT
from benchmarks.measuring import PUSULA, measure, median

PEERS = ("rule", "shortcut")
QUESTION = ("explore", "--metric", "ctr", "--where", "device=ios", "--by", "country", "--json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    for package in ("backend", "jobs"):
        compileall.compile_dir(ROOT / package, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        events, home = Path(scratch) / "events.parquet", Path(scratch) / "home"
        options = ("--events", given.events, "--format", "parquet", "--properties")
        measure(sys.executable, "-m", "benchmarks.traffic", scratch, *options)
        measure(*PUSULA, "import", "events", events, home=home)
        print(f"the first, which also builds the day summaries: {measure(*PUSULA, *QUESTION, home=home)}", flush=True)
        peer = (sys.executable, "-m", "benchmarks.peer_exploration", events)
        rounds = [
            (measure(*PUSULA, *QUESTION, home=home), *(measure(*peer, way) for way in PEERS))
            for _ in range(given.repeats)
        ]
    ours, *peers = (median(each) for each in zip(*rounds, strict=True))
    found = {row["group"]: row for row in json.loads(ours.output)["rows"]}
    for way, theirs in zip(PEERS, peers, strict=True):
        for row in json.loads(theirs.output)["rows"]:
            own = found[row["group"]]
            numbers = zip((row["value"], *row["ci"]), (own["value"], *own["ci"]), strict=True)
            if not all(math.isclose(*pair, rel_tol=1e-4) for pair in numbers):
                raise SystemExit(f"The two disagree: {row} and {own}")
        print(f"pandas, by {way}: {theirs}")
        print(f"explore: {ours.beside(theirs)}, {ours.cpu_seconds / theirs.cpu_seconds:.2f} of the CPU time")


if __name__ == "__main__":
    main()
