"""Does the analysis find a planted cause, and none where none was planted?

python -m benchmarks.planted_causes [--repeats 4] [--clean 100] [--verbose] [--before]
"""

import argparse
import sys
import tempfile
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.mechanisms import CLEAN, PLANTED
from benchmarks.worlds import World


def run(mechanism, strength, repeat=0):
    world = World(zlib.crc32(f"{mechanism.__name__} {strength} {repeat}".encode()))
    mechanism(world, strength)
    with tempfile.TemporaryDirectory() as folder:
        return world.analyse(Path(folder))


def before_and_after(mechanism, strength, repeat):
    """The analysis, and what the view of candidates said before the test."""
    world = World(zlib.crc32(f"{mechanism.__name__} {strength} {repeat}".encode()))
    mechanism(world, strength)
    with tempfile.TemporaryDirectory() as folder:
        return run(mechanism, strength, repeat), world.assess(Path(folder))


def warnings_table(plan):
    counts = {}
    with ProcessPoolExecutor() as pool:
        results = pool.map(before_and_after, *list(zip(*plan, strict=True))[1:])
        for (code, *_), (analysis, before) in zip(plan, results, strict=True):
            pair = analysis.verdict.pairs[0]
            if pair.offline.outcome == "better" and (
                pair.state == "reversal" or (code, pair.state) == ("none", "agree")
            ):
                row = "sound wins" if pair.state == "agree" else f"reversals: {code}"
                counts.setdefault(row, []).append(
                    (bool(before.warnings), bool(before.found), before.replayed == "worse")
                )
    print("| | experiments | warned of | by a cause | by the replay |\n|:--|--:|--:|--:|--:|")
    counts["all reversals"] = [each for row, listed in counts.items() if row != "sound wins" for each in listed]
    for row, listed in sorted(counts.items(), key=lambda each: not each[0].startswith("reversals")):
        print(f"| {row} | {len(listed)} | {' | '.join(str(sum(column)) for column in zip(*listed, strict=True))} |")


def found(analysis):
    return [cause.code for cause in analysis.causes if cause.status == "found"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4, help="for each mechanism and strength")
    parser.add_argument("--clean", type=int, default=100)
    parser.add_argument("--first", type=int, default=300, help="the first repeat's number, which seeds it")
    parser.add_argument("--verbose", action="store_true")
    parser.add_argument("--before", action="store_true", help="count what was warned of before each test")
    given = parser.parse_args()
    repeats = range(given.first, given.first + given.repeats)
    plan = [
        (code, m, s, r) for code, mechanisms in PLANTED.items() for m in mechanisms for s in (0, 1) for r in repeats
    ]
    plan += [("none", CLEAN[n % len(CLEAN)], n // len(CLEAN) % 2, given.first + n) for n in range(given.clean)]
    if given.before:
        warnings_table(plan)
        return
    results, gaps = {}, 0
    with ProcessPoolExecutor() as pool:
        analyses = pool.map(run, *list(zip(*plan, strict=True))[1:])
        for (code, mechanism, strength, _), analysis in zip(plan, analyses, strict=True):
            results.setdefault(code, []).append(found(analysis))
            gaps += bool(analysis.health.gap_days)
            if given.verbose:
                print(code, mechanism.__name__, strength, found(analysis), analysis.verdict.summary, file=sys.stderr)

    print("| planted | experiments | found first | among the first two | other causes found |\n|:--|--:|--:|--:|:--|")
    for code, lists in results.items():
        others = Counter(cause for each in lists for cause in each if cause != code)
        hits = [sum(code in each[:n] for each in lists) if code in PLANTED else "" for n in (1, 2)]
        also = ", ".join(f"{cause} {count}" for cause, count in others.most_common())
        print(f"| {code} | {len(lists)} | {hits[0]} | {hits[1]} | {also} |")
    first, two = ([code in each[:n] for code in PLANTED for each in results.get(code, [])] for n in (1, 2))
    alarms = [bool(each) for each in results.get("none", [])]
    print(
        f"\nFirst: {sum(first)} of {len(first)}. Among the first two: {sum(two)}. "
        f"Sound with any cause: {sum(alarms)} of {len(alarms)}. With a tracking gap: {gaps} of {len(plan)}."
    )
    if sum(first) < 0.85 * len(first) or sum(two) < 0.95 * len(two) or sum(alarms) > 0.05 * len(alarms):
        sys.exit("That misses the targets of 85%, 95% and 5%.")


if __name__ == "__main__":
    main()
