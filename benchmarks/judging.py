"""How well a drawn sample of labels settles a comparison, on real TREC runs with the assessors' grades as the rater.

    python -m benchmarks.judging ../shared/data

Each run in turn stands for the model in production: only its top 10 keep their grades. It is compared with each
other run. The reference is the same comparison with both top 10s labelled in full.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.incomplete_labels import collections
from pusula.data.readers.offline.inputs import load_truth
from pusula.methods.judging.comparing import compare_pools
from pusula.methods.judging.drawing import draw_pairs, priorities
from pusula.methods.judging.pool import Collection, PairValues, Pool
from pusula.methods.judging.results import JudgedComparison
from pusula.methods.judging.sample import Draw
from pusula.methods.ranking.lists import Floats, GroundTruth, Ints, Run, build_run, build_truth
from pusula.methods.ranking.names import parse_metric

NAMES = ("old", "new")
CALLS = ("better", "worse")
NO_LABELS = PairValues(np.zeros(0, np.int64), np.zeros(0))


class Trial:
    """One comparison, from the first draw on."""

    def __init__(self, truth: GroundTruth, old: Run, new: Run, metric: str, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.metric = parse_metric(metric)
        self.collection = Collection(truth, dict(zip(NAMES, (old, new), strict=True)))
        self.scale = np.unique(truth.grade.clip(0))
        self.keys = self.pool().keys
        # A pair that the assessors did not judge gets 0.
        self.answers = PairValues(self.keys, np.nan_to_num(self.collection.grades.at(self.keys)))
        self.draws: list[Draw] = []
        self.by_model = NO_LABELS
        self.collection.grades = self.answers
        self.reference = self.result()
        self.collection.grades = NO_LABELS
        self.label(self.collection.top("old", 10)[0])

    def pool(self) -> Pool:
        return Pool(self.collection, NAMES, self.metric, self.scale)

    def label(self, keys: Ints) -> None:
        known = np.union1d(self.collection.grades.keys, keys)
        self.collection.grades = PairValues(known, self.answers.at(known))

    def draw(self, count: int) -> Ints:
        candidates = priorities([self.pool()], self.draws, self.by_model)
        keys, chances = draw_pairs(candidates, count, int(self.rng.integers(2**31)))
        everywhere = np.ones(len(self.collection.truth.queries), np.bool_)
        graded = self.collection.grades
        self.draws.append(
            Draw(runs=NAMES, depth=self.metric.depth, keys=keys, chances=chances, graded=graded, has_query=everywhere)
        )
        return keys

    def result(self) -> JudgedComparison:
        return compare_pools([self.pool()], self.draws, self.by_model)[0]


def honest(trial: Trial, keys: Ints) -> None:
    trial.label(keys)


def skipping_at_random(trial: Trial, keys: Ints) -> None:
    trial.label(keys[trial.rng.random(len(keys)) > 0.05])


def skipping_misses(trial: Trial, keys: Ints) -> None:
    trial.label(keys[trial.answers.at(keys) > 0])


def adding_the_best(trial: Trial, keys: Ints) -> None:
    trial.label(np.append(keys, trial.keys[trial.answers.values >= 2]))


@dataclass(frozen=True)
class Case:
    name: str
    metric: str = "nDCG@10"
    min_grade: float | None = None
    # The labels of each round. 0 is as many as the result asks for.
    rounds: tuple[int, ...] = (100,)
    model: Callable[[Trial], Floats] | None = None
    rater: Callable[[Trial, Ints], None] = honest
    # Each query's two lists are swapped at random, so that neither run is better.
    is_null: bool = False


def _swapped(one: Run, other: Run, rng: np.random.Generator) -> list[Run]:
    chosen = one.queries.filter(rng.random(len(one.queries)) < 0.5)
    tables = [run.table() for run in (one, other)]
    inside = pa.compute.field("query_id").isin(chosen)
    mixed = (pa.concat_tables([first.filter(inside), second.filter(~inside)]) for first, second in permutations(tables))
    return [build_run(table, print) for table in mixed]


def tally(truth: GroundTruth, runs: list[Run], case: Case, trials: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    pairs = list(permutations(runs, 2))
    for seed in range(trials):
        old, new = pairs[seed % len(pairs)]
        if case.is_null:
            old, new = _swapped(old, new, np.random.default_rng([1, seed]))
        trial = Trial(replace(truth, min_grade=case.min_grade), old, new, case.metric, seed)
        if case.model:
            trial.by_model = PairValues(trial.keys, case.model(trial))
        needed = 0
        for count in case.rounds:
            case.rater(trial, trial.draw(count or needed))
            found = trial.result()
            needed = found.labels_needed or 0
            if found.outcome != "unsettled":
                break
        reference = trial.reference
        is_called = found.outcome in CALLS
        counts["trials"] += 1
        counts["clear"] += reference.outcome in CALLS
        counts["called"] += is_called and found.outcome == reference.outcome
        counts["beyond"] += is_called and reference.outcome not in CALLS
        counts["wrong way"] += is_called and found.diff * reference.diff < 0
        counts["gave up"] += found.outcome == "unclear" and reference.outcome in CALLS
        counts["open"] += found.outcome == "unsettled"
        counts["covered"] += found.ci is not None and found.ci[0] <= reference.diff <= found.ci[1]
        counts["squares"] += round(1e8 * (found.diff - reference.diff) ** 2)
    return counts


def cases(gpt4: GroundTruth) -> Iterator[Case]:
    def of_gpt4(trial: Trial) -> Floats:
        return trial.collection.grades_in(gpt4).at(trial.keys)

    def noise(trial: Trial) -> Floats:
        return trial.rng.integers(4, size=len(trial.keys)).astype(np.float64)

    def partisan(trial: Trial) -> Floats:
        return 3.0 * (trial.pool().side > 0)

    def flattering(trial: Trial) -> Floats:
        return (of_gpt4(trial) + (trial.pool().side == 1)).clip(max=3)

    yield Case("100 labels")
    yield Case("with GPT-4's labels", model=of_gpt4)
    yield Case("with a model of pure noise", model=noise)
    yield Case("with a model that gives the new run 3, and the old 0", model=partisan)
    yield Case("with GPT-4's labels, plus 1 for the new run", model=flattering)
    yield Case("5 rounds of 20", rounds=(20,) * 5)
    yield Case("5 rounds of 50", rounds=(50,) * 5)
    yield Case("50, then `labels_needed` more", rounds=(50, 0))
    yield Case("5% skipped at random", rater=skipping_at_random)
    yield Case("every 0 left blank", rater=skipping_misses)
    yield Case("all good items labelled beside the draw", rater=adding_the_best)
    for metric in ("DCG@10", "P@10", "MRR@10", "MAP@10"):
        yield Case(f"{metric}, relevant from 2", metric=metric, min_grade=2)


def _row(data: str, case: Case, counts: Counter[str]) -> str:
    cells = [
        data,
        case.name,
        f"{counts['trials']:,}",
        f"{counts['called']} of {counts['clear']} ({counts['called'] / max(counts['clear'], 1):.0%})",
        f"{counts['beyond']} ({counts['beyond'] / counts['trials']:.1%})",
        str(counts["wrong way"]),
        str(counts["gave up"]),
        f"{counts['open'] / counts['trials']:.0%}",
        f"{counts['covered'] / counts['trials']:.1%}",
        f"{(counts['squares'] / 1e8 / counts['trials']) ** 0.5:.3f}",
    ]
    return f"| {' | '.join(cells)} |"


def _null_row(data: str, case: Case, counts: Counter[str]) -> str:
    shares = (each / counts["trials"] for each in (counts["called"] + counts["beyond"], counts["clear"]))
    return f"| {data} | {case.name} | {counts['trials']:,} | {' | '.join(f'{each:.1%}' for each in shares)} |"


def large_collection(queries: int) -> tuple[GroundTruth, list[Run]]:
    """Simulated. The runs share 3 of their 10 items, and the old one's are labelled."""
    rng = np.random.default_rng(0)
    query, rank = (each.ravel() for each in np.indices((queries, 10)))

    def listed(shift: int) -> pa.Table:
        ids = {"query_id": query, "item_id": query * 20 + rank + shift}
        return pa.table({name: pa.array(each).cast(pa.string()) for name, each in ids.items()} | {"rank": rank + 1.0})

    both = pa.concat_tables([listed(0), listed(7).filter(rank >= 3)])
    truth = build_truth(both.append_column("grade", [rng.integers(4, size=len(both)) * 1.0]), None, print)
    return truth, [build_run(listed(shift), print) for shift in (0, 7)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="The folder that has dl21 and cast19.")
    parser.add_argument("--trials", type=int, default=168, help="For each row. A multiple of 56 uses each pair alike.")
    parser.add_argument("--only", default="", help="Only the rows whose name matches this pattern.")
    options = parser.parse_args()
    nist, by_gpt4, cast = collections(options.data)
    truths = {each.name: load_truth(each.grades)[0] for each in (nist, by_gpt4, cast)}
    plain = [Case("100 labels"), Case("5 rounds of 50", rounds=(50,) * 5)]
    nulls = [Case(f"no difference, 5 rounds of {size}", rounds=(size,) * 5, is_null=True) for size in (20, 50)]
    tables = (
        (
            "| data | case | trials | clear ones called | calls beyond them | wrong way | wrongly `unclear` "
            "| `unsettled` | interval holds | error |\n|:--|:--|--:|--:|--:|--:|--:|--:|--:|--:|",
            _row,
            [(nist, each, 1) for each in cases(truths[by_gpt4.name])] + [(cast, each, 1 / 3) for each in plain],
        ),
        (
            "\n| data | case | trials | a winner is named | by all labels |\n|:--|:--|--:|--:|--:|",
            _null_row,
            [(data, each, 4 / 3) for data in (nist, cast) for each in nulls],
        ),
    )
    for header, row, planned in tables:
        print(header)
        for data, case, share in planned:
            if re.search(options.only, f"{data.name} {case.name}"):
                counts = tally(truths[data.name], list(data.runs.values()), case, round(options.trials * share))
                print(row(data.name, case, counts), flush=True)
    if re.search(options.only, "speed"):
        truth, (old, new) = large_collection(100_000)
        trial = Trial(truth, old, new, "nDCG@10", seed=0)
        for name, step in (("A draw", lambda: trial.label(trial.draw(200))), ("A result", trial.result)):
            start = time.process_time()
            step()
            print(f"\n{name} on 100,000 simulated queries: {time.process_time() - start:.1f} s of CPU.")


if __name__ == "__main__":
    main()
