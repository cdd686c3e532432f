"""Import labels. People's extend a ground truth, and a model's only help to predict them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.imports.label_ids import IdsError, KnownIds
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.actions.imports.versions import LOCK
from pusula.data.guides import grade_words, guide_of
from pusula.data.readers.layouts import LABELS
from pusula.data.readers.offline.inputs import rejecting
from pusula.data.readers.offline.repeated_grades import RepeatedGrades
from pusula.data.readers.table import Reader
from pusula.data.store import datasets, draws, labels, properties
from pusula.data.store.datasets import Dataset
from pusula.data.store.labels import required_truth
from pusula.data.workspace import Workspace
from pusula.methods.judging.scale import Guide
from pusula.methods.ranking.lists import RowFault
from pusula.methods.ranking.raters import Opinions
from pusula.phrasing import NO_ITEM
from pusula.times import utc_now

_UNNAMED_MODEL = "a model"


def import_labels(
    workspace: Workspace, truth: str, path: Path, options: ImportOptions, *, rater: str | None, by_model: bool
) -> Report:
    """`rater` is for the rows that name none. A rater's new grade of a pair replaces their earlier one."""
    guide = guide_of(workspace, truth)
    read = replace(options.read, grades=options.read.grades or grade_words(workspace, truth))
    with Importing(workspace, "labels", replace(options, read=read)) as importing:
        reader, spool = importing.load(LABELS, path)
        rows = LABELS.completed(pa.concat_tables(spool))
        rows = rows.filter(pc.and_(rows["grade"].is_valid(), pc.not_equal(rows["item_id"], NO_ITEM)))
        names = rows["rater"].fill_null(rater or (_UNNAMED_MODEL if by_model else ""))
        rows = rows.drop_columns("rater").append_column("rater", names)
        with workspace.database.read() as connection:
            base = required_truth(connection, truth)
            rows = _without_erased(importing, connection, truth, rows)
        rows = _on_scale(base, rows, guide, reader)
        rows = _with_true_ids(workspace, base, rows, reader, importing.report.notes, by_model=by_model)
        rows = RepeatedGrades(reader, None).latest_opinions(rows, rejecting(rows, reader.name, reader.problems))
        settings = {"truth": truth, "rater": rater, "by_model": by_model}
        with importing.transaction(settings, LOCK) as (connection, import_id):
            rows = _without_erased(importing, connection, truth, rows)
            _count(importing.report, rows, labels.current(connection, truth, by_model=by_model))
            # Repeated rows are stored too, so that they stay if the import that first brought them is undone.
            labels.add(connection, truth, import_id, rows, by_model=by_model)
            if by_model:
                importing.report.notes.append(
                    "These are model-labelled. They predict grades, and settle nothing alone."
                )
            elif importing.report.added:
                importing.report.notes += _replacements(connection, base, rows)
                version = labels.extend(connection, truth, utc_now())
                importing.report.versions += [version.reference] if version else []
        return importing.report


def _without_erased(importing: Importing, connection: sa.Connection, truth: str, rows: pa.Table) -> pa.Table:
    erased = importing.erased_ids(connection) if properties.queries_are_users(connection, truth) else None
    gone = list(erased.find(pc.unique(rows["query_id"]).to_pylist())) if erased else []
    kept = rows.filter(pc.invert(pc.is_in(rows["query_id"], pa.array(gone, pa.string()))))
    importing.report.erased += len(rows) - len(kept)
    return kept


def _on_scale(base: Dataset, rows: pa.Table, guide: Guide, reader: Reader) -> pa.Table:
    grades = rows["grade"].to_numpy()
    is_on_scale = np.isin(grades, guide.values)
    reject = rejecting(rows, reader.name, reader.problems)
    for row in np.flatnonzero(~is_on_scale).tolist():
        cause = (
            f"{grades[row]:g} is not on the scale of {base.name}, which has {guide.listed}. "
            "If that is not your scale, set it with pusula judge guide"
        )
        reject(RowFault(row, "grade", cause))
    return rows.filter(is_on_scale)


def _with_true_ids(
    workspace: Workspace, base: Dataset, rows: pa.Table, reader: Reader, notes: list[str], *, by_model: bool
) -> pa.Table:
    """A person's label of an unknown query would add one on which every run scores 0. A model's does no harm."""
    with workspace.database.read() as connection:
        drawn = draws.pairs(connection, [each.id for each in draws.of_truth(connection, base.name)])
        runs = [each for each in datasets.newest(datasets.named(connection, base.name)).values() if each.kind == "run"]
    is_drawn = pc.is_in(rows["pair"], drawn["pair"].combine_chunks())
    listed = _listed(workspace, [base, *runs], rows.filter(pc.invert(is_drawn))["query_id"])
    known = KnownIds(drawn, listed, takes_any_query=by_model)
    reject = rejecting(rows, reader.name, reader.problems)
    found = {}
    unlisted = 0
    cells = (rows[name].to_pylist() for name in ("pair", "query_id", "item_id"))
    for row, (pair, query_id, item_id) in enumerate(zip(*cells, strict=True)):
        try:
            found[row] = known.resolved(pair, (query_id, item_id))
        except IdsError as error:
            reject(RowFault(row, "item_id", str(error)))
        else:
            unlisted += not known.is_listed(pair, found[row])
    if unlisted and not by_model:
        notes.append(f"{phrasing.count(unlisted, 'label is', 'labels are')} of items that no run lists for that query.")
    kept = rows.drop_columns(labels.PAIR).take(pa.array(list(found), pa.int64()))
    for place, name in enumerate(labels.PAIR):
        kept = kept.append_column(name, pa.array([ids[place] for ids in found.values()], pa.string()))
    return kept


def _listed(workspace: Workspace, versions: Sequence[Dataset], queries: pa.ChunkedArray) -> pa.Table:
    """The stored pairs of these queries, and of those that a spreadsheet could have turned into them."""

    def stem(ids: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.replace_substring_regex(ids, r"^'?0*(\d{1,15})\d*(?:\.0+)?$|^'", r"\1")

    parts = [pa.table({name: pa.array([], pa.string()) for name in labels.PAIR})]
    for version in versions if len(queries) else ():
        own = workspace.copy.rows(version).select(labels.PAIR)
        distinct = pc.unique(own["query_id"])
        meant = distinct.filter(pc.is_in(stem(distinct), pc.unique(stem(queries))))
        parts.append(own.filter(pc.is_in(own["query_id"], meant)))
    return pa.concat_tables(parts)


def _count(report: Report, rows: pa.Table, stored: pa.Table) -> None:
    new = rows.join(stored.select(labels.OPINION), labels.OPINION, join_type="left anti")
    report.added = len(new)
    report.duplicates = len(rows) - len(new)
    key = [*labels.PAIR, "rater"]
    if changed := len(new.join(stored.drop_null().select(key), key, join_type="left semi")):
        report.notes.append(
            f"{phrasing.count(changed, 'grade replaces', 'grades replace')} an earlier one of the same rater. "
            "If these are another person's, undo this import and name them with --rater."
        )


def _replacements(connection: sa.Connection, base: Dataset, rows: pa.Table) -> list[str]:
    """What the labels change in the imported ground truth, and how well its raters agree now."""
    extension = labels.extension(connection, base)
    own = extension.grades.join(rows.select(labels.PAIR), labels.PAIR, join_type="left semi")
    stored = datasets.own_rows(connection, base.id, "truth")
    before = stored.filter(pc.field("grade") >= 0)
    both = own.join(before.select([*labels.PAIR, "grade"]), labels.PAIR, join_type="inner", right_suffix="_before")
    changed = len(both.filter(pc.field("grade") != pc.field("grade_before")))
    told = [f"{phrasing.count(changed, 'pair')} had another grade in {base.reference}."] if changed else []
    if added := pc.is_in(pc.unique(rows["query_id"]), pc.unique(stored["query_id"])).false_count:
        told.append(f"{phrasing.count(added, 'query is', 'queries are')} not in {base.reference}, and will now count.")
    return told + Opinions(extension.opinions).raters().sentences()
