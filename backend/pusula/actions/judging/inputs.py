"""A stored ground truth with its labels, its draws and some of its runs, loaded for judging."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from pydantic import Field, field_validator

from pusula import phrasing
from pusula.actions.analysis.inputs.stored_lists import stored_run, truth_of
from pusula.data.guides import guide_of
from pusula.data.store import datasets, draws, labels
from pusula.data.store.datasets import Dataset, split_reference
from pusula.data.store.labels import required_truth
from pusula.data.workspace import Workspace
from pusula.errors import InputError, NotFoundError, suggestion
from pusula.methods.definition.fields import Definition, Name
from pusula.methods.judging.comparing import compare_pools
from pusula.methods.judging.pool import Collection, PairValues, Pool
from pusula.methods.judging.results import JudgedComparison
from pusula.methods.judging.sample import Draw
from pusula.methods.offline.matching import mismatch
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.lists import Ints, Mask, build_pairs, places
from pusula.methods.ranking.metrics import Metric
from pusula.methods.ranking.names import parse_metric

USUAL_METRIC = "nDCG@10"
MetricName = Annotated[
    Name | None, Field(description=f"By default that of these runs' latest draw, or else {USUAL_METRIC}.")
]


class RunsRequest(Definition):
    truth: Name = Field(description="A stored ground truth.")
    runs: list[Name] = Field(min_length=2, max_length=50, description="Stored models. The first is the baseline.")

    @field_validator("runs")
    @classmethod
    def _differ(cls, runs: list[str]) -> list[str]:
        if len(set(runs)) < len(runs):
            raise ValueError("a run is given twice")
        return runs


def named_runs(connection: sa.Connection, truth: str, names: Sequence[str]) -> dict[str, Dataset]:
    """A model's newest run, or the version that is named as in `bm25@2`."""
    required_truth(connection, truth)
    stored = [each for each in datasets.named(connection, truth) if each.kind == "run"]
    found = {}
    for name in names:
        model, version = split_reference(name)
        own = [each for each in stored if each.model == model and version in (None, each.version)]
        if not own:
            models = sorted({each.model for each in stored})
            known = f" It has runs of {phrasing.some(models, 10)}." if models else " Import one."
            raise NotFoundError(f'"{name}" has no run under "{truth}".{suggestion(model, models) or known}')
        found[name] = own[-1]
    return found


@dataclass(frozen=True)
class _DrawRows:
    stored: draws.StoredDraw
    # What labels had added to the imported version by then.
    added: pa.Table | None
    base: Dataset
    pairs: pa.Table


class JudgingData:
    """It has every label up to now, also those that no version of the ground truth holds yet."""

    def __init__(self, workspace: Workspace, truth: str, runs: Mapping[str, Dataset]) -> None:
        self._workspace = workspace
        self.runs = runs
        with workspace.database.read() as connection:
            self.base = required_truth(connection, truth)
            self.extension = labels.extension(connection, self.base)
            self.model_labels = labels.current(connection, truth, by_model=True).drop_null()
            run_ids = {each.id for each in runs.values()}
            own = [each for each in draws.of_truth(connection, truth) if run_ids & set(each.runs)]
            self._draws = [_rows_of(connection, each) for each in own]
        self.guide = guide_of(workspace, truth)
        rows = datasets.overlaid(workspace.copy.rows(self.base), self.extension.grades)
        lists = {name: stored_run(workspace, dataset) for name, dataset in runs.items()}
        self.collection = Collection(truth_of(rows, self.base), lists)

    @classmethod
    def of(cls, workspace: Workspace, request: RunsRequest) -> "JudgingData":
        with workspace.database.read() as connection:
            runs = named_runs(connection, request.truth, request.runs)
        data = cls(workspace, request.truth, runs)
        for name, run in data.collection.runs.items():
            if fault := mismatch(name, judge_run(data.collection.truth, run)):
                raise InputError(fault)
        return data

    def metric(self, name: str | None) -> Metric:
        run_ids = {each.id for each in self.runs.values()}
        drawn_for = [each.stored.metric for each in self._draws if run_ids <= set(each.stored.runs)]
        return parse_metric(name or [USUAL_METRIC, *drawn_for][-1])

    def keys_of(self, rows: pa.Table) -> Ints:
        return self.collection.keys_of(build_pairs(rows))

    def pools(self, metric: Metric, names: Sequence[str] | None = None) -> list[Pool]:
        """The first run with each of the others."""
        baseline, *others = names or list(self.runs)
        return [Pool(self.collection, (baseline, other), metric, self.guide.values) for other in others]

    def compare(self, metric: Metric, names: Sequence[str] | None = None, family: int = 0) -> list[JudgedComparison]:
        return compare_pools(self.pools(metric, names), self.draws, self.by_model, family)

    @cached_property
    def by_model(self) -> PairValues:
        """If several models labelled a pair, their mean."""
        rows = self.model_labels.group_by(labels.PAIR).aggregate([("grade", "mean")])
        return PairValues.of(self.keys_of(rows), rows["grade_mean"].to_numpy())

    @cached_property
    def draws(self) -> list[Draw]:
        bases = {each.base.id: each.base for each in self._draws}
        of_bases = {number: self._graded(self._workspace.copy.rows(base)) for number, base in bases.items()}
        found = []
        for each in self._draws:
            keys, has_query = of_bases[each.base.id]
            if each.added is not None:
                more_keys, more_queries = self._graded(each.added)
                keys = np.append(keys, more_keys)
                has_query = has_query | more_queries
            # A third run's pairs have no key here, and say nothing of these runs.
            drawn = self.keys_of(each.pairs)
            found.append(
                Draw(
                    runs=[name for name, run in self.runs.items() if run.id in each.stored.runs],
                    depth=parse_metric(each.stored.metric).depth,
                    keys=drawn[drawn >= 0],
                    chances=each.pairs["chance"].to_numpy()[drawn >= 0],
                    graded=PairValues.of(keys, np.zeros(len(keys))),
                    has_query=has_query,
                )
            )
        return found

    def _graded(self, rows: pa.Table) -> tuple[Ints, Mask]:
        """The keys of the pairs that have a grade, and which of today's queries the rows have."""
        has_query = places(self.collection.truth.queries, pc.unique(rows["query_id"])) >= 0
        return self.keys_of(rows.filter(pc.field("grade") >= 0)), has_query


def _rows_of(connection: sa.Connection, stored: draws.StoredDraw) -> _DrawRows:
    version = datasets.get(connection, stored.dataset_id)
    return _DrawRows(
        stored=stored,
        added=datasets.own_rows(connection, version.id, "truth") if version.extends else None,
        base=datasets.get(connection, version.extends) if version.extends else version,
        pairs=draws.pairs(connection, [stored.id]),
    )
