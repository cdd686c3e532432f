"""Importing and analysing simulated events, each beside its peer.

python -m benchmarks.event_speed [--events 10000000] [--repeats 3] [--no-peers]

Run it at two sizes, with --no-peers, to see how time and memory grow.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import PUSULA, measure, median

PEER_IMPORT = """
import sqlite3, sys, pandas
events = pandas.read_csv(sys.argv[1], dtype={"position": "Int32"})
with sqlite3.connect(sys.argv[2]) as connection:
    connection.execute(f"CREATE TABLE events ({', '.join(events.columns)}, UNIQUE (event_id))")
    events.to_sql("events", connection, if_exists="append", index=False, chunksize=100_000)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, formats = Path(scratch), ["csv"] if given.no_peers else ["csv", "parquet"]
        measure(sys.executable, "-m", "benchmarks.traffic", folder, "--events", given.events, "--format", *formats)
        spec = json.loads((folder / "experiment.json").read_text())

        def pusula(*arguments: object):
            return measure(*PUSULA, *arguments, home=folder / "home")

        ours = pusula("import", "events", folder / "events.csv")
        if given.no_peers:
            print(f"import: {ours}", flush=True)
        else:
            peer = measure(sys.executable, "-c", PEER_IMPORT, folder / "events.csv", folder / "peer.db")
            print(f"read_csv and to_sql: {peer}\nimport: {ours.beside(peer)}", flush=True)
        pusula("import", "users", folder / "users.csv")
        pusula("import", "truth", "holdout", folder / "truth.csv")
        for model in (variant["model"] for variant in spec["variants"]):
            pusula("import", "run", model, folder / f"{model}.csv", "--truth", "holdout")
        pusula("experiment", "apply", folder / "experiment.json")
        print(f"first analysis: {pusula('analyze', spec['key'])}", flush=True)

        # Before each of our timed runs, another part of the latest events arrives.
        header, *late = (folder / "late.csv").read_text().splitlines(keepends=True)
        parts = [late[start :: 2 * given.repeats] for start in range(2 * given.repeats)]
        costs = {"peer": [], "headline": [], "everything": []}
        for _ in range(given.repeats):
            for name, flags in (("headline", ["--headline"]), ("everything", [])):
                (folder / "part.csv").write_text(header + "".join(parts.pop()))
                pusula("import", "events", folder / "part.csv")
                costs[name].append(pusula("analyze", spec["key"], "--json", *flags))
            if not given.no_peers:
                period = (spec["key"], spec["start"], spec["end"])
                costs["peer"].append(
                    measure(sys.executable, "-m", "benchmarks.peer_analysis", folder / "events.parquet", *period)
                )
        headline, everything = median(costs["headline"]), median(costs["everything"])
        if given.no_peers:
            print(f"analysis: {everything}\nheadline: {headline}")
            return
        peer = median(costs["peer"])
        for theirs, row in zip(*(json.loads(cost.output)["online"] for cost in (peer, everything)), strict=True):
            if not math.isclose(theirs["diff"], row["diff"], rel_tol=0.01):
                raise SystemExit(f"The two disagree on {row['metric']}: {theirs['diff']} and {row['diff']}")
        print(f"pandas and tea-tasting: {peer}\nanalysis: {everything.beside(peer)}\nheadline: {headline.beside(peer)}")


if __name__ == "__main__":
    main()
