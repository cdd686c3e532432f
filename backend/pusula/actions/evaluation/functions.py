"""`pusula.evaluate` and `pusula.compare`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, get_args

import pyarrow as pa

from pusula.background import both
from pusula.data.readers.offline.inputs import Source, load_rated_truth, load_runs, load_training, load_weights
from pusula.data.readers.raw import Ranks, ReadOptions
from pusula.data.readers.typed_pairs import grades_of
from pusula.errors import InputError
from pusula.methods.offline.evaluation import Evaluation, evaluate_runs
from pusula.methods.offline.notebook import run_table
from pusula.methods.offline.results import RunResult, Score, Test
from pusula.methods.ranking.names import CORE, canonical_name, parse_metrics


@dataclass(frozen=True, kw_only=True)
class RunEvaluation(RunResult):
    """One run on one ground truth. `per_query` has the column query_id and one for each metric."""

    notes: list[str]
    per_query: pa.Table = field(repr=False, compare=False)

    def __getitem__(self, metric: str) -> Score:
        """A metric's score under any of its spellings."""
        return self.metrics[canonical_name(metric)]

    def _repr_html_(self) -> str:
        return run_table(self, self.notes)


def evaluate(
    truth: Source,
    run: Source,
    metrics: str | Iterable[str] = CORE,
    *,
    min_grade: float | None = None,
    judged_only: bool = False,
    training: Source | None = None,
    weights: Source | Mapping[Any, float] | None = None,
    grades: Mapping[str, float | None] | None = None,
    ranks: Ranks | None = None,
) -> RunEvaluation:
    """Score one run against a ground truth.

    Each input is a path, a pandas or Arrow table with the file's columns, or a dictionary:
    `{query: {item: grade}}` or `{query: [relevant items]}` for the ground truth, and
    `{query: {item: score}}` or `{query: [items, best first]}` for the run. `training` supplies
    the popularity and catalogue for the metrics beyond accuracy. `weights` gives each query's
    traffic, as `{query: weight}` or a table. `grades` gives the number for each word that stands
    for a grade. `ranks` says what gaps in the ranks mean, as `--ranks` does. Bad input raises `InputError`.
    """
    result = compare(
        truth,
        {"the run": run},
        metrics,
        min_grade=min_grade,
        judged_only=judged_only,
        training=training,
        weights=weights,
        grades=grades,
        ranks=ranks,
    )
    return RunEvaluation(
        **vars(result.runs["the run"]), notes=result.notes, per_query=result.per_query.drop_columns("run")
    )


def compare(
    truth: Source,
    runs: Mapping[str, Source],
    metrics: str | Iterable[str] = CORE,
    *,
    min_grade: float | None = None,
    judged_only: bool = False,
    training: Source | None = None,
    test: Test = "t",
    seed: int = 0,
    weights: Source | Mapping[Any, float] | None = None,
    grades: Mapping[str, float | None] | None = None,
    ranks: Ranks | None = None,
) -> Evaluation:
    """Score named runs, and compare each with the first, query by query.

    Inputs are as for `evaluate`. `test` is the paired t test or a randomisation test drawn from `seed`;
    p-values are adjusted across runs by Holm's method. Act on each comparison's `outcome`, not on its p-value:
    a significant difference is `unsettled` if it may come from unjudged items.
    """
    parsed = parse_metrics([metrics] if isinstance(metrics, str) else metrics)
    if not parsed:
        raise InputError("Name at least one metric.")
    if not isinstance(runs, Mapping) or not runs:
        raise InputError('Give the runs as a dictionary, such as {"baseline": run_a, "new": run_b}.')
    if test not in get_args(Test):
        raise InputError(f'Unknown test "{test}". Use "t" or "randomisation".')
    if ranks not in (None, *get_args(Ranks)):
        raise InputError(f'Unknown ranks "{ranks}". Use "exact", "order" or "rows".')
    options = ReadOptions(grades=grades_of(f"{word}={grade}" for word, grade in (grades or {}).items()), ranks=ranks)
    loaded = load_runs({str(name): source for name, source in runs.items()}, options, [])
    rated_truth, first = both(lambda: load_rated_truth(truth, min_grade, options), lambda: next(loaded))
    ground_truth, notes, raters = rated_truth
    of_queries, on_weights = (None, []) if weights is None else load_weights(weights, ground_truth)
    return evaluate_runs(
        ground_truth,
        chain([first], loaded),
        parsed,
        training=None if training is None else load_training(training, options),
        judged_only=judged_only,
        test=test,
        seed=seed,
        curves=len(runs) > 1,
        notes=[*notes, *on_weights],
        weights=of_queries,
        raters=raters,
    )
