"""Ground truths, runs, and scores that were computed elsewhere."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.imports.matching import unmatched_runs
from pusula.actions.imports.names import check_name, check_versioned_name
from pusula.actions.imports.repeats import firsts, repeats_previous
from pusula.actions.imports.summary_rows import without_summaries
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.actions.imports.versions import LOCK, Content
from pusula.data.readers import layouts
from pusula.data.readers.offline import ranks
from pusula.data.readers.offline.inputs import acted_on, check_grades, grade_note, rejecting
from pusula.data.readers.offline.repeated_grades import RepeatedGrades
from pusula.data.store import datasets, labels
from pusula.data.store.datasets import Details, Label
from pusula.data.workspace import Workspace
from pusula.errors import suggestion
from pusula.methods.ranking.lists import build_interactions
from pusula.methods.ranking.names import canonical_name
from pusula.methods.ranking.splits import Split
from pusula.times import utc_now


def import_truth(
    workspace: Workspace,
    name: str,
    path: Path,
    min_grade: float | None,
    training: Path | None,
    options: ImportOptions,
) -> Report:
    check_versioned_name("ground truth", name)
    options = replace(options, read=replace(options.read, shared=training is not None))
    with Importing(workspace, "truth", options) as importing:
        reader, rows = importing.load(layouts.TRUTH, path)
        check_grades(reader, min_grade)
        importing.report.notes += grade_note(reader, rows.rows)
        content, relevant = Content(importing), 0
        repeated = RepeatedGrades(reader, min_grade)
        for table in rows.grouped(["query_id"], ["line"]):
            truth = repeated.truth(table, rejecting(table, reader.name, importing.problems))
            content.add(truth.table())
            relevant += int(truth.relevant_counts.sum())
        importing.report.notes += repeated.notes()
        if not relevant:
            importing.report.notes.append("No item is relevant, so every run will score 0. Check --min-grade.")
        training_side = None
        if training:
            training_side = Content(importing)
            # The columns that were named are the ground truth's.
            importing.options = replace(options, read=replace(options.read, columns=()))
            for table in importing.load(layouts.INTERACTIONS, training)[1].grouped(["query_id"], ["item_id", "line"]):
                if (acts := acted_on(table)).num_rows:
                    training_side.add(build_interactions(acts).table())
        return _store_truth(importing, name, content, training_side, Details(min_grade=min_grade), repeated.opinions())


def import_split(workspace: Workspace, name: str, split: Split, origin: str, options: ImportOptions) -> Report:
    check_versioned_name("ground truth", name)
    with Importing(workspace, "truth", options) as importing:
        importing.files.append(origin)
        truth, training = Content(importing), Content(importing)
        truth.add(split.truth.table())
        training.add(split.training.table())
        details = Details(min_grade=split.protocol.min_grade, protocol=split.protocol)
        return _store_truth(importing, name, truth, training, details)


def import_run(
    workspace: Workspace,
    model: str,
    path: Path,
    truth: str,
    trained_until: datetime | None,
    options: ImportOptions,
) -> Report:
    check_versioned_name("model", model)
    check_versioned_name("ground truth", truth)
    with Importing(workspace, "run", options) as importing:
        reader, rows = importing.reader(layouts.RUN, path.name), importing.spool()
        for table in importing.read(reader, path):
            rows.add(ranks.numbered(table, rows.rows) if options.read.ranks == "rows" else table)
        importing.require_rows(rows)
        content = Content(importing)
        top = ranks.top_rank(rows) if "rank" in reader.theirs else 1
        for table in rows.grouped(["query_id"], ["line"]):
            content.add(
                ranks.ordered_run(table, reader, top, rejecting(table, reader.name, importing.problems)).table()
            )
        importing.problems.check()
        importing.require_rows(content.spool)
        with importing.transaction({"truth": truth, "model": model}, LOCK) as (connection, import_id):
            newest, label = datasets.newest(datasets.named(connection, truth)), Label("run", truth, model)
            if label in newest and newest[label].digest == content.digest:
                trained_until = trained_until or newest[label].details.trained_until
            if Label("truth", truth) not in newest:
                hint = suggestion(truth, set(datasets.truth_names(connection)) - {truth})
                importing.report.notes.append(f'No ground truth "{truth}" is stored yet; the run waits for it.{hint}')
            content.store(connection, import_id, label, Details(trained_until=trained_until))
            importing.report.notes += unmatched_runs(connection, truth, model)
        return importing.report


def import_scores(workspace: Workspace, path: Path, truth: str, options: ImportOptions) -> Report:
    """Each model's scores on each metric have versions of their own, so files can add to one another."""
    check_versioned_name("ground truth", truth)
    with Importing(workspace, "scores", options) as importing:
        reader, rows = importing.reader(layouts.SCORES, path.name), importing.spool()
        for table in map(layouts.SCORES.completed, importing.read(reader, path)):
            spellings = pc.unique(table["metric"])
            names = pa.array([canonical_name(spelling) for spelling in spellings.to_pylist()])
            table = table.set_column(1, "metric", names.take(pc.index_in(table["metric"], spellings)))
            # trec_eval gives the mean as one more query, named "all".
            queries = pc.if_else(pc.equal(table["query_id"], "all"), None, table["query_id"])
            rows.add(table.select(["model", "metric", "value", "line"]).append_column("query_id", queries))
        importing.require_rows(rows)
        rows = without_summaries(importing, rows)
        with importing.transaction({"truth": truth}, LOCK) as (connection, import_id):
            for table in rows.grouped(["model", "metric"], ["query_id", "line"]):
                for group in _slices(table, ["model", "metric"]):
                    model, metric = group["model"][0].as_py(), group["metric"][0].as_py()
                    check_versioned_name("model", model)
                    check_name("metric", metric)
                    content = Content(importing)
                    reject = rejecting(group, reader.name, importing.problems)
                    cause = f"{model} has another value for {metric}"
                    if "query_id" not in reader.theirs:
                        cause = f"each query's value needs a query_id, or --map query_id=THEIR_NAME: {cause}"
                    scores = firsts(group, ["metric", "query_id"], ["value"], reject, cause)
                    content.add(scores.select(["query_id", "value"]))
                    content.store(connection, import_id, Label("scores", truth, model, metric), Details())
        return importing.report


def _store_truth(
    importing: Importing,
    name: str,
    truth: Content,
    training: Content | None,
    details: Details,
    opinions: pa.Table | None = None,
) -> Report:
    details = replace(details, training=training.digest if training else None)
    with importing.transaction({"truth": name}, LOCK) as (connection, import_id):
        if truth.store(connection, import_id, Label("truth", name), details) and training:
            training.store(connection, import_id, Label("training", name), Details())
        if opinions is not None and (version := labels.imported_version(connection, name)):
            stored = datasets.own_rows(connection, version.id, "truth")["query_id"]
            labels.keep_opinions(
                connection, version, opinions.filter(pc.is_in(opinions["query_id"], pc.unique(stored)))
            )
        if importing.report.added and (newest := labels.extend(connection, name, utc_now())) and newest.extends:
            importing.report.notes.append(f"With its earlier labels for other pairs, it is {newest.reference}.")
        importing.report.notes += unmatched_runs(connection, name)
    return importing.report


def _slices(table: pa.Table, by: list[str]) -> list[pa.Table]:
    starts = np.flatnonzero(~repeats_previous(table, by)).tolist()
    return [table[start:end] for start, end in zip(starts, [*starts[1:], len(table)], strict=True)]
