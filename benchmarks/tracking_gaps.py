"""Is a broken day of tracking noticed, and a sound experiment left alone?

python -m benchmarks.tracking_gaps [--worlds 200]

Each world is analysed as it is, and again with one day of one variant's events dropped or logged twice.
"""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.worlds import DAYS, World, analyse_online, day

# The event types that are hit, and the share of them that is logged.
FAULTS = {
    "no clicks": (["click"], 0),
    "a fifth of the clicks": (["click"], 0.2),
    "clicks twice": (["click"], 2),
    "impressions twice": (["impression"], 2),
}


def broken(world, events, fault):
    (kinds, share), rng = FAULTS[fault], world.rng
    start, time = day(rng.integers(DAYS)), events["timestamp"].to_numpy()
    is_hit = (time >= start) & (time < start + 86_400) & np.isin(events["type"].to_numpy(), kinds)
    is_hit &= world.arm[events["user"].to_numpy()] == rng.integers(2)
    if share > 1:
        return pa.concat_tables([events, events.filter(is_hit)])
    return events.filter(~is_hit | (rng.random(len(events)) < share))


def read(events):
    """The sign of a significant difference or else 0, and the check's status."""
    with tempfile.TemporaryDirectory() as folder:
        analysis = analyse_online(events, Path(folder))
    row, check = analysis.online[0], next(each for each in analysis.health.checks if each.code == "tracking_gap")
    return np.sign(row.diff) * (row.p < 0.05), check.status


def run(seed):
    world, fault = World(seed), list(FAULTS)[seed % len(FAULTS)]
    # True lifts near the edge of significance, where one day can change the outcome.
    world.better(world.rng.uniform(1.0, 1.4))
    events = world.events()
    (outcome, sound), (after, status) = read(events), read(broken(world, events, fault))
    return fault, sound, outcome != after, status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=200)
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(run, range(parser.parse_args().worlds)))
    print(
        "| fault | planted | named | changed the outcome | of those, named | as an alarm |\n|:--|--:|--:|--:|--:|--:|"
    )
    for fault in FAULTS:
        every = Counter(status for name, _, _, status in results if name == fault)
        deciding = Counter(status for name, _, changed, status in results if name == fault and changed)
        counts = [n for each in (every, deciding) for n in (each.total(), each["warning"] + each["alarm"])]
        print(f"| {fault} | {' | '.join(map(str, counts))} | {deciding['alarm']} |")
    false = sum(sound in ("warning", "alarm") for _, sound, _, _ in results)
    caught = [status in ("warning", "alarm") for _, _, changed, status in results if changed]
    print(f"\nRaised in {false} of {len(results)} sound experiments. Caught {sum(caught)} of {len(caught)}.")
    if false > 0.01 * len(results) or sum(caught) < 0.95 * len(caught):
        sys.exit("That misses the targets of 1% and 95%.")


if __name__ == "__main__":
    main()
