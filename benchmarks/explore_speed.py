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
        pairs = [
            (
                measure(*PUSULA, *QUESTION, home=home),
                measure(sys.executable, "-m", "benchmarks.peer_exploration", events),
            )
            for _ in range(given.repeats)
        ]
    ours, peer = (median(each) for each in zip(*pairs, strict=True))
    found, expected = ({row["group"]: row for row in json.loads(each.output)["rows"]} for each in (ours, peer))
    for group, row in expected.items():
        numbers = zip((row["value"], *row["ci"]), (found[group]["value"], *found[group]["ci"]), strict=True)
        if not all(math.isclose(*pair, rel_tol=1e-4) for pair in numbers):
            raise SystemExit(f"The two disagree on {group}: {row} and {found[group]}")
    print(f"pandas: {peer}\nexplore: {ours.beside(peer)}")


if __name__ == "__main__":
    main()
