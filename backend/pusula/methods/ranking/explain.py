"""One query's list, rank by rank, from the same terms that the metrics add up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pusula.errors import NotFoundError, suggestion
from pusula.methods.ranking.judged import JudgedRun
from pusula.methods.ranking.metrics import Metric, SummedMeasure, discount, gain, lists_for


@dataclass(frozen=True)
class Step:
    rank: int
    item: str
    # None for an unjudged item.
    grade: float | None
    hit: bool
    tied: bool
    precision: float
    discount: float
    gain: float
    # What this rank adds to each metric's sum.
    terms: dict[str, float]


@dataclass(frozen=True)
class Calculation:
    metric: str
    definition: str
    total: float
    divisor: float
    value: float


@dataclass(frozen=True)
class Explanation:
    query: str
    relevant: int
    steps: list[Step]
    # Relevant items that are not among the steps; and the ranks of those that come further down the list.
    missed: list[str]
    workings: list[Calculation]
    below: dict[str, int]


def explain(lists: JudgedRun, query_id: str, metrics: Sequence[Metric]) -> Explanation:
    """Down to the deepest cut-off, or with no cut-off to the last judged item."""
    truth = lists.truth
    query = truth.queries.index(query_id).as_py()
    if query < 0:
        hint = suggestion(query_id, truth.queries[:10_000].to_pylist())
        raise NotFoundError(f'The ground truth has no query "{query_id}".{hint}')
    if all(metric.settings.get("judged") == "only" for metric in metrics):
        lists = lists.condensed
    run = lists.run

    workings = []
    terms = {}
    for metric in metrics:
        if isinstance(metric.measure, SummedMeasure):
            own = lists_for(metric, lists)
            each, divisors = metric.measure.parts(own, metric)
            mine = own.query == query
            terms[metric.name] = dict(zip(own.run.item[own.row[mine]].tolist(), each[mine].tolist(), strict=True))
            total = float(each[mine].sum())
            divisor = float(divisors[query])
            value = total / divisor if divisor else 0.0
            workings.append(Calculation(metric.name, metric.measure.description, total, divisor, value))

    mine = lists.query == query
    grades = dict(zip(lists.row[mine].tolist(), lists.grade[mine].tolist(), strict=True))
    depth = max([metric.k or max(lists.rank[mine].max(initial=0), 10) for metric in metrics])
    rows = np.flatnonzero((lists.truth_query[run.query] == query) & (run.rank <= depth))
    grade = np.array([grades.get(row, np.nan) for row in rows.tolist()])
    hit = truth.is_relevant(grade)
    gains = gain(
        np.nan_to_num(grade), next((m for m in metrics if "gain" in m.measure.parameters), metrics[0]), lists.truth
    )
    discounts = discount(run.rank[rows])
    precisions = np.cumsum(hit) / run.rank[rows]
    steps = [
        Step(
            rank=int(run.rank[row]),
            item=run.items[run.item[row]].as_py(),
            grade=grades.get(row),
            hit=bool(hit[i]),
            tied=bool(run.tied[row] or (i > 0 and run.tied[row - 1])),
            precision=float(precisions[i]),
            discount=float(discounts[i]),
            gain=float(gains[i]),
            terms={name: by_item.get(int(run.item[row]), 0.0) for name, by_item in terms.items()},
        )
        for i, row in enumerate(rows.tolist())
    ]
    wanted = truth.items.take(truth.item[(truth.query == query) & truth.is_relevant(truth.grade)]).to_pylist()
    shown = {step.item for step in steps}
    later = np.sort(lists.row[mine & lists.hit & (lists.rank > depth)])
    below = dict(zip(run.items.take(run.item[later]).to_pylist(), run.rank[later].tolist(), strict=True))
    return Explanation(query_id, len(wanted), steps, [item for item in wanted if item not in shown], workings, below)
