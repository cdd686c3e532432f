"""A finished test, held as one row for each user."""

import json
import re
from collections import Counter
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from shlex import quote
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.actions.imports.repeats import firsts
from pusula.actions.imports.spool import Spool
from pusula.actions.imports.totals import refuse_totals
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.actions.imports.versions import Content
from pusula.actions.imports.visitors import with_visitors
from pusula.data.readers.layouts import OUTCOMES, fold
from pusula.data.readers.offline.inputs import rejecting
from pusula.data.readers.placeholders import without
from pusula.data.readers.problems import quoted
from pusula.data.readers.table import OTHER, Reader
from pusula.data.readers.values import NO, YES, parse_numbers
from pusula.data.store import experiments
from pusula.data.store.datasets import Details, Label
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.definition.lifecycle import Change, Experiment
from pusula.methods.ranking.lists import RowFault
from pusula.times import utc_now

# A column that is mostly numbers is a metric with some bad cells, not a segment.
_MOSTLY = 0.8
_NUMERAL = re.compile(r"[-+]?(\d+([.,\s'’]\d{3})*)?([.,]\d+)?([eE][-+]?\d+)?")

# How a report or a spreadsheet writes an empty cell.
_DASHES = ("-", "–", "—")

Blank = Literal["zero", "skip"]
_Kinds = dict[str, Literal["metric", "segment"]]


def import_outcomes(workspace: Workspace, key: str, path: Path, blank: Blank | None, options: ImportOptions) -> Report:
    with workspace.database.read() as connection:
        spec = experiments.get(connection, key).spec
    spec.require_ab("A file of outcomes")
    variants = spec.names
    with Importing(workspace, "outcomes", options) as importing:
        reader, rows = importing.load(OUTCOMES, path)
        kinds = _kinds(rows, reader)
        # An id is text, though it may look like a number.
        kinds |= {spec.unit: "segment"} if spec.unit in kinds else {}
        typed = importing.spool()
        for table in with_visitors(rows, reader):
            typed.add(_typed(table, kinds, reader))
        importing.problems.check()
        importing.require_rows(typed)
        metrics = [name for name in kinds if kinds[name] == "metric"]
        segments = [name for name in kinds if kinds[name] == "segment"]
        refuse_totals(typed, reader.name, metrics, segments)
        _require_one_currency(typed, reader.name, segments)
        importing.report.notes += _blank_notes(typed, reader.name, metrics, blank)

        content, found = Content(importing), set()
        has_users = "user_id" in reader.theirs or "anonymous_id" in reader.theirs
        packed = importing.spool()
        for table in typed:
            unit = table[OTHER + spec.unit].fill_null("") if spec.unit in kinds else pa.repeat("", len(table))
            packed.add(_packed(table, kinds, blank).append_column("unit", unit))
        for table in packed.grouped(["user_id"], ["variant", "unit", "line"]) if has_users else packed:
            if has_users:
                reject = rejecting(table, reader.name, importing.problems)
                table = firsts(table, ["user_id", "variant", "unit"], ["cells"], reject, "this user has other outcomes")
            content.add(table.drop_columns(["line", "unit"]))
            found.update(table["variant"].unique().to_pylist())
        if found.isdisjoint(variants):
            raise InputError(
                f"{path.name} has the variants {', '.join(sorted(found)[:10])}, but {key} has {', '.join(variants)}."
            )

        if unknown := sorted(found - set(variants)):
            importing.report.notes.append(
                f"Users in {phrasing.some(unknown)} will be left out: {key} has no such variant."
            )
        for heading, names in (("Metrics", metrics), ("Segments", segments)):
            if names:
                importing.report.notes.append(f"{heading}: {', '.join(names)}.")
        settings = {"experiment": key, "blank": blank}
        with importing.transaction(settings, experiments.LOCK) as (connection, import_id):
            if content.store(connection, import_id, Label("outcomes", key), Details(columns=tuple(kinds.items()))):
                before, now = experiments.get(connection, key), utc_now()
                if warning := outcomes_warning(before, now):
                    importing.report.notes.insert(0, f"{warning} To take that back, undo the import.")
                change = Change(
                    "changed" if before.has_outcomes else "stopped", now, [f"outcomes imported from {path.name}"]
                )
                experiments.save(connection, replace(before, has_outcomes=True).noting(change))
        return importing.report


def outcomes_warning(experiment: Experiment, now: datetime) -> str | None:
    """For one that was set up to count events."""
    key = experiment.spec.key
    if experiment.has_outcomes or experiment.spec.start is None:
        return None
    if experiment.has_ended(now) or experiment.decision:
        return f"With outcomes, the result of {key} comes from them, and no longer from its events."
    state = "is running" if experiment.has_started(now) else "has not started yet"
    planned = experiment.end_planned_at(experiment.spec.start) if experiment.spec.test == "hybrid" else None
    forfeit = f" Outcomes from before {phrasing.moment(planned)} forfeit its final look." if planned else ""
    return (
        f"{key} {state}, and outcomes end it. Users are no longer split between its variants, "
        f"and its events no longer count.{forfeit}"
    )


def _kinds(rows: Spool, reader: Reader) -> _Kinds:
    numbers: Counter[str] = Counter()
    words: Counter[str] = Counter()
    answers: dict[str, bool] = {}
    for table in rows:
        for name in table.column_names:
            if name.startswith(OTHER):
                column = _cells(table, name.removeprefix(OTHER), reader)
                answers[name] = answers.get(name, True) and _as_answers(column).null_count == column.null_count
                reader.watch_numbers(name.removeprefix(OTHER), column)
                parsed = parse_numbers(column)
                numbers[name] += len(table) - parsed.values.null_count
                # A number that is refused for its separators is still a number, and not a segment's name.
                cells = column.take(pa.array(list(parsed.causes), pa.int64())).to_pylist()
                named = sum(not _NUMERAL.fullmatch(cell) for cell in cells)
                numbers[name] += len(cells) - named
                words[name] += named
    kinds: _Kinds = {
        name.removeprefix(OTHER): "metric"
        if (words[name] and answers[name]) or (count and count >= _MOSTLY * (count + words[name]))
        else "segment"
        for name, count in numbers.items()
    }
    if "metric" not in kinds.values():
        raise InputError(
            f"{reader.name} has no column of numbers, of true and false or of yes and no to use as a metric."
        )
    return kinds


def _cells(table: pa.Table, name: str, reader: Reader) -> pa.Array:
    return reader.without_currency(name, without(table[OTHER + name].combine_chunks(), _DASHES))


def _as_answers(column: pa.Array) -> pa.Array:
    """Yes as 1 and no as 0, and null for any other text."""
    place = pc.index_in(pc.utf8_lower(column), pa.array([*YES, *NO]))
    return pc.if_else(pc.less(place, len(YES)), "1", "0")


def _typed(table: pa.Table, kinds: _Kinds, reader: Reader) -> pa.Table:
    """The good rows, with their metrics as numbers."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    faults: dict[int, RowFault] = {}
    for name in (name for name in kinds if kinds[name] == "metric"):
        cells = _cells(table, name, reader)
        cells = pc.coalesce(_as_answers(cells), cells)
        parsed = parse_numbers(cells, reader.decimal_mark(name, cells, table["line"]))
        faults |= {row: RowFault(row, name, cause.rstrip(".")) for row, cause in parsed.causes.items()}
        columns[OTHER + name] = parsed.values
    as_read = table.rename_columns(
        [name.removeprefix(OTHER) if name != OTHER + "line" else name for name in table.column_names]
    )
    for fault in faults.values():
        rejecting(as_read, reader.name, reader.problems)(fault)
    return pa.table(columns).filter(~np.isin(np.arange(len(table)), list(faults)))


def _require_one_currency(rows: Spool, file: str, segments: list[str]) -> None:
    for name in (name for name in segments if fold(name) in ("currency", "currencycode")):
        found = {each for table in rows for each in pc.utf8_upper(table[OTHER + name]).drop_null().unique().to_pylist()}
        if len(found) > 1:
            raise InputError(
                f"{file}: the column {quoted(name)} has {phrasing.some(sorted(found))}, and amounts in different "
                f"currencies cannot be added. Convert them to one. If they already are, pass --ignore {quote(name)}."
            )


def _blank_notes(rows: Spool, file: str, metrics: list[str], blank: Blank | None) -> list[str]:
    """An empty cell may be a user who bought nothing, or one who was not measured. Only the file's owner knows."""
    counts: Counter[str] = Counter()
    for table in rows:
        counts.update({name: table[OTHER + name].null_count for name in metrics})
    empty = [f"{count:,} in {quoted(name)}" for name, count in counts.items() if count]
    if not empty:
        return []
    found = f"{file} has cells with no value: {phrasing.some(empty)}."
    if blank is None:
        raise InputError(
            f"{found} If they mean 0, as for a user who bought nothing, pass --blank zero. If the value is unknown, "
            "pass --blank skip, which leaves those users out of that metric."
            + (" If the columns differ in this, write the zeros into the file first." if empty[1:] else "")
        )
    return [f"{found} {'They count as 0' if blank == 'zero' else 'Those users are left out of that metric'}."]


def _packed(table: pa.Table, kinds: _Kinds, blank: Blank | None) -> pa.Table:
    """With each row's metrics and segments as one JSON list, `cells`."""
    columns = (
        table[OTHER + name].fill_null(0.0) if kind == "metric" and blank == "zero" else table[OTHER + name]
        for name, kind in kinds.items()
    )
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    cells = pa.array([json.dumps(row, ensure_ascii=False) for row in rows], pa.string())
    return table.select([name for name in table.column_names if not name.startswith(OTHER)]).append_column(
        "cells", cells
    )
