"""Evaluate any number of runs, and compare each with the first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from pusula.methods.offline.notebook import comparison_table
from pusula.methods.offline.outcomes import PairedTest
from pusula.methods.offline.results import Summary, Test
from pusula.methods.offline.scoring import ScoredRun, checked, score_run
from pusula.methods.offline.summary import summarise_runs
from pusula.methods.ranking.catalogue import known_catalogue
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.lists import Floats, GroundTruth, Interactions, Run
from pusula.methods.ranking.metrics import Metric, SummedMeasure, gain_note
from pusula.methods.ranking.raters import Raters


@dataclass(frozen=True, kw_only=True)
class Evaluation(Summary):
    """Several runs on one ground truth. `per_query` has the columns run, query_id and one for each metric."""

    per_query: pa.Table = field(repr=False, compare=False)

    def _repr_html_(self) -> str:
        return comparison_table(self)


def evaluate_runs(
    truth: GroundTruth,
    runs: Iterable[tuple[str, Run]],
    metrics: Sequence[Metric],
    *,
    training: Interactions | None = None,
    judged_only: bool = False,
    test: Test = "t",
    seed: int = 0,
    curves: bool = True,
    notes: Sequence[str] = (),
    weights: Floats | None = None,
    raters: Raters | None = None,
) -> Evaluation:
    beyond_accuracy = any(not isinstance(metric.measure, SummedMeasure) for metric in metrics)
    catalogue = known_catalogue(truth, training) if beyond_accuracy else None

    def scored_run(name: str, run: Run) -> ScoredRun:
        lists = judge_run(truth, run)
        return checked(
            name, lists, score_run(lists, metrics, catalogue, judged_only=judged_only, curves=curves, weights=weights)
        )

    scored = {name: scored_run(name, run) for name, run in runs}
    paired = PairedTest(kind=test, seed=seed, weights=weights)
    summary = summarise_runs(scored, metrics, catalogue, paired, min_grade=truth.min_grade, judged_only=judged_only)
    tables = [
        pa.table(
            {
                "run": pa.repeat(name, len(truth.queries)),
                "query_id": truth.queries,
                **{metric: pa.array(values, from_pandas=True) for metric, values in run.values.items()},
            }
        )
        for name, run in scored.items()
    ]
    every_note = [*notes, *summary.notes, *gain_note(metrics, truth.min_grade, truth.least_positive)]
    return Evaluation(**vars(replace(summary, notes=every_note, raters=raters)), per_query=pa.concat_tables(tables))
