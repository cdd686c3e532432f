"""How often a comparison names the wrong run when only some lists are labelled, on real TREC runs.

    python -m benchmarks.incomplete_labels ../shared/data

Each run in turn stands for the model in production: only its top items keep their grades. Every pair of runs is then
compared on those labels. A call is wrong if all the labels put the two runs in the other order.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import pyarrow as pa

from pusula.data.readers.offline.inputs import load_run, load_truth
from pusula.methods.offline.evaluation import evaluate_runs
from pusula.methods.offline.results import Comparison
from pusula.methods.ranking.lists import Run
from pusula.methods.ranking.names import CORE, parse_metrics

Key = tuple[str, str, str]


@dataclass(frozen=True)
class Collection:
    name: str
    grades: pa.Table
    runs: Mapping[str, Run]

    def labels_of(self, *names: str, depth: int = 10) -> pa.Table:
        """The grades of these runs' top items. One that the assessors did not judge gets 0."""
        tops = [self.runs[name].keeping(self.runs[name].rank <= depth).table() for name in names]
        listed = pa.concat_tables(tops).group_by(["query_id", "item_id"]).aggregate([])
        asked = listed.join(self.grades.group_by("query_id").aggregate([]), "query_id", join_type="left semi")
        graded = asked.join(self.grades, ["query_id", "item_id"])
        return graded.set_column(2, "grade", graded["grade"].fill_null(0))

    def comparisons(
        self, grades: pa.Table, metrics: Sequence[str] = CORE, min_grade: float | None = None, judged_only: bool = False
    ) -> dict[Key, Comparison]:
        """Each pair by itself, so that no correction for the other pairs hides a wrong call."""
        truth, _ = load_truth(grades, min_grade)
        found = {}
        for pair in combinations(self.runs, 2):
            runs = [(name, self.runs[name]) for name in pair]
            result = evaluate_runs(truth, runs, parse_metrics(metrics), judged_only=judged_only, curves=False)
            found |= {(*pair, each.metric): each for each in result.comparisons}
        return found


def collections(data: Path) -> Iterator[Collection]:
    def grades(path: Path) -> pa.Table:
        return load_truth(path)[0].table().select(["query_id", "item_id", "grade"])

    runs = {path.name.removesuffix(".csv.gz"): load_run(path) for path in sorted((data / "dl21" / "runs").iterdir())}
    yield Collection("DL 2021, NIST", grades(data / "dl21" / "nist.csv.gz"), runs)
    yield Collection("DL 2021, GPT-4", grades(data / "dl21" / "gpt4.csv.gz"), runs)
    runs = {name: load_run(data / "cast19" / f"{name}.trec.gz") for name in ("raw", "cv", "oracle")}
    yield Collection("CAsT 2019", grades(data / "cast19" / "qrels.txt.gz"), runs)


def tally(found: Mapping[Key, Comparison], full: Mapping[Key, Comparison]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for key, each in found.items():
        if each.outcome == "unclear":
            continue
        is_wrong = each.diff * full[key].diff < 0
        counts["significant"] += 1
        counts["wrong by p alone"] += is_wrong
        counts["unsettled"] += each.outcome == "unsettled"
        counts["called wrongly"] += is_wrong and each.outcome != "unsettled"
    return counts


def rows(collection: Collection) -> Iterator[tuple[str, Counter[str]]]:
    full = collection.comparisons(collection.grades)
    yield "all", tally(full, full)
    parts = (collection.labels_of(*others) for others in combinations(collection.runs, len(collection.runs) - 1))
    yield "the top 10 of all runs but one", sum((tally(collection.comparisons(p), full) for p in parts), Counter())
    deep = ["MRR", "MAP", "nDCG@20", "R@100"]
    cases = {
        "one run's top 10": (10, CORE, None, False),
        "the same, `--min-grade 2`": (10, CORE, 2, False),
        "the same, `--judged-only`": (10, CORE, None, True),
        f"the same, on {', '.join(deep)}": (10, deep, None, False),
        "one run's top 3": (3, CORE, None, False),
    }
    for label, (depth, metrics, min_grade, judged_only) in cases.items():
        full = collection.comparisons(collection.grades, metrics, min_grade)
        parts = (collection.labels_of(run, depth=depth) for run in collection.runs)
        found = (collection.comparisons(part, metrics, min_grade, judged_only) for part in parts)
        yield label, sum((tally(each, full) for each in found), Counter())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="The folder that has dl21 and cast19.")
    columns = ("significant", "wrong by p alone", "unsettled", "called wrongly")
    data = parser.parse_args().data
    print(f"| data | labels | {' | '.join(columns)} |\n|:--|:--|{'--:|' * len(columns)}")
    for collection in collections(data):
        for place, (label, counts) in enumerate(rows(collection)):
            cells = ["" if place else collection.name, label, *(f"{counts[column]:,}" for column in columns)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
