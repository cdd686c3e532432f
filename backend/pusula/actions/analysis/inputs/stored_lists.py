"""Stored ground truths, runs and scores, loaded for the metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa

from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace
from pusula.methods.ranking.lists import (
    Floats,
    GroundTruth,
    Ints,
    RowFault,
    Run,
    build_pairs,
    build_truth,
    encode,
    places,
)


@dataclass(frozen=True)
class QueryValues:
    queries: pa.Array
    values: Floats


@dataclass(frozen=True)
class Items:
    ids: pa.Array
    released: Ints
    titles: Mapping[str, str]


def stored_items(workspace: Workspace, files: Sequence[Dataset]) -> Items:
    """A later file overrides an earlier one, wherever it gives a value."""
    titles: dict[str, str] = {}
    released: dict[str, int] = {}
    for table in map(workspace.copy.rows, files):
        for name, known in (("title", titles), ("released", released)):
            known.update(zip(*table.select(["item_id", name]).drop_null().to_pydict().values(), strict=True))
    return Items(pa.array(list(released), pa.string()), np.array(list(released.values()), np.int64), titles)


def stored_truth(workspace: Workspace, dataset: Dataset) -> GroundTruth:
    return truth_of(workspace.copy.rows(dataset), dataset)


def truth_of(table: pa.Table, dataset: Dataset) -> GroundTruth:
    def damaged(fault: RowFault) -> NoReturn:
        raise RuntimeError(f"The stored ground truth {dataset.reference} is damaged: {fault.cause}.")

    return build_truth(table, dataset.details.min_grade, damaged)


def stored_run(workspace: Workspace, dataset: Dataset) -> Run:
    return run_of(workspace.copy.rows(dataset))


def run_of(table: pa.Table) -> Run:
    pairs = build_pairs(table)
    rank = table["rank"].to_numpy()
    order = np.argsort((pairs.query.astype(np.int64) << 32) + rank, kind="stable")
    tied = table["tied"].to_numpy()
    return Run(pairs.queries, pairs.items, pairs.query[order], pairs.item[order], rank[order], tied[order])


def stored_scores(workspace: Workspace, dataset: Dataset) -> QueryValues | float:
    """The values for each query where there are any, else the reported mean."""
    table = workspace.copy.rows(dataset)
    each = table.drop_null()
    if not each.num_rows:
        return float(table["value"][0].as_py())
    return QueryValues(each["query_id"].combine_chunks(), each["value"].to_numpy())


def on_shared_queries(scores: Mapping[str, QueryValues], missing: float) -> tuple[pa.Array, dict[str, Floats]]:
    """Every query that any of them has. One that a model lacks takes the value `missing`."""
    first = next(iter(scores.values()), None)
    if first and all(each.queries is first.queries for each in scores.values()):
        return first.queries, {name: each.values for name, each in scores.items()}
    queries, _ = encode(pa.chunked_array([each.queries for each in scores.values()], pa.string()), ordered=True)
    return queries, {
        name: np.append(each.values, missing)[places(queries, each.queries)] for name, each in scores.items()
    }
