"""Offline evaluation beside pytrec-eval-terrier, on simulated lists.

python -m benchmarks.offline_speed [--queries 100000] [--items 1000000] [--repeats 3] [--only WORD...]
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import measuring

DEPTH, JUDGMENTS = 100, 10
OURS = ("P@10", "R@10", "MRR", "MAP", "nDCG@10")

PYTREC_MEANS = """
names = ("P_10", "recall_10", "recip_rank", "map", "ndcg_cut_10")
values = pytrec_eval.RelevanceEvaluator(truth, set(names)).evaluate(run)
means = [sum(query[name] for query in values.values()) / len(values) for name in names]
"""
PEER_FILES = f"""
import json, sys, pytrec_eval
truth, run = pytrec_eval.parse_qrel(open(sys.argv[1])), pytrec_eval.parse_run(open(sys.argv[2]))
{PYTREC_MEANS}
print(json.dumps({{"means": means}}))
"""
# For inputs that are already in memory, the clock starts once they are there.
FRAMES = """
import json, sys, time, pandas, pusula, pytrec_eval
pusula.evaluate
ids = {"query_id": "str", "item_id": "str"}
truth = pandas.read_csv(sys.argv[1], sep=" ", usecols=[0, 2, 3], names=[*ids, "grade"], dtype=ids)
run = pandas.read_csv(sys.argv[2], sep=" ", usecols=[0, 2, 4], names=[*ids, "score"], dtype=ids)
def nested(frame):
    result = {}
    for query, item, value in zip(*(frame[column].tolist() for column in frame)):
        result.setdefault(query, {})[item] = value
    return result
"""
NEST = "truth, run = nested(truth), nested(run)\n"
OUR_MEANS = f"means = [score.mean for score in pusula.evaluate(truth, run, {OURS}).metrics.values()]\n"
START = "start = time.perf_counter()\n"
STOP = 'print(json.dumps({"means": means, "seconds": time.perf_counter() - start}))\n'


def write_inputs(folder: Path, queries: int, catalogue: int) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv

    rng = np.random.default_rng(0)
    # Steps that add up to less than the catalogue keep a query's items distinct.
    steps = rng.integers(1, catalogue // (2 * DEPTH), (queries, 2 * DEPTH))
    items = rng.permuted((rng.integers(catalogue, size=(queries, 1)) + steps.cumsum(axis=1)) % catalogue, axis=1)
    judged = np.take_along_axis(items, rng.random(items.shape).argsort(axis=1)[:, :JUDGMENTS], axis=1)
    scores = (rng.integers(1, 2000, (queries, DEPTH)).cumsum(axis=1)[:, ::-1] / 10_000).ravel()

    def table(item: np.ndarray, marker: str, *rest: object) -> pa.Table:
        query = np.repeat(np.arange(queries), item.shape[1])
        q, d = (
            pc.binary_join_element_wise(p, pa.array(n).cast("str"), "") for p, n in (("q", query), ("d", item.ravel()))
        )
        return pa.table([q, pa.repeat(marker, len(q)), d, *rest], list("abcdef")[: 3 + len(rest)])

    ranks = np.tile(np.arange(1, DEPTH + 1), queries)
    run = table(items[:, :DEPTH], "Q0", ranks, scores, pa.repeat("simulated", len(ranks)))
    files = {
        "qrels": table(judged, "0", rng.integers(4, size=judged.size)),
        "sorted": run,
        "shuffled": run.take(rng.permutation(len(run))),
    }
    for name, rows in files.items():
        csv.write_csv(rows, folder / name, csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none"))


def measure(command: list[str]) -> tuple[float, float, list[float]]:
    """Seconds, peak MiB and the five means."""
    cost = measuring.measure(sys.executable, *command)
    result = json.loads(cost.output)
    means = result.get("means") or [s["mean"] for run in result["runs"].values() for s in run["metrics"].values()]
    return result.get("seconds", cost.seconds), cost.mebibytes, means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=[""], help="the inputs whose names have one of these words")
    parser.add_argument("--write", type=Path, help="only write the input files, into this folder")
    arguments = parser.parse_args()
    if arguments.write:
        write_inputs(arguments.write, arguments.queries, arguments.items)
        return
    with tempfile.TemporaryDirectory() as folder:
        # A child inherits its parent's peak memory, so the inputs are made in a process of their own.
        measuring.measure(
            sys.executable,
            "-m",
            __spec__.name,
            "--queries",
            arguments.queries,
            "--items",
            arguments.items,
            "--write",
            folder,
        )
        evaluate = ["-m", "pusula_jobs", "eval", "--json", *(f"--metric={name}" for name in OURS)]
        cases = {
            "TREC files, in rank order": ("sorted", evaluate, ["-c", PEER_FILES]),
            "TREC files, rows shuffled": ("shuffled", evaluate, ["-c", PEER_FILES]),
            "pandas tables": (
                "sorted",
                ["-c", FRAMES + START + OUR_MEANS + STOP],
                ["-c", FRAMES + START + NEST + PYTREC_MEANS + STOP],
            ),
            "dictionaries": (
                "sorted",
                ["-c", FRAMES + NEST + START + OUR_MEANS + STOP],
                ["-c", FRAMES + NEST + START + PYTREC_MEANS + STOP],
            ),
        }
        print("| input | Pusula | pytrec_eval | time ratio | memory ratio |\n|:--|--:|--:|--:|--:|")
        for name, (run, *commands) in cases.items():
            if not any(word in name for word in arguments.only):
                continue
            files = [f"{folder}/qrels", f"{folder}/{run}"]
            ours, theirs = zip(
                *([measure([*c, *files]) for c in commands] for _ in range(arguments.repeats)), strict=True
            )
            if max(abs(a - b) for a, b in zip(ours[0][2], theirs[0][2], strict=True)) > 1e-9:
                sys.exit(f"The two disagree on {name}: {ours[0][2]} and {theirs[0][2]}")
            (t1, m1), (t2, m2) = (
                [statistics.median(each[i] for each in side) for i in (0, 1)] for side in (ours, theirs)
            )
            if "files" in name:
                print(
                    f"| {name} | {t1:.1f} s, {m1:,.0f} MiB | {t2:.1f} s, {m2:,.0f} MiB "
                    f"| {t1 / t2:.2f} | {m1 / m2:.2f} |",
                    flush=True,
                )
            else:
                print(f"| {name} | {t1:.1f} s | {t2:.1f} s | {t1 / t2:.2f} | |", flush=True)


if __name__ == "__main__":
    main()
