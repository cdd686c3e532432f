"""Past experiments, for the track record."""

import statistics
from pathlib import Path

import pyarrow as pa

from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.data.readers.layouts import HISTORY
from pusula.data.readers.problems import quoted
from pusula.data.store import bulk, history, tables
from pusula.data.store.history import PastResult
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.definition.metrics import built_in
from pusula.methods.ranking.names import canonical_name


def import_history(workspace: Workspace, path: Path, options: ImportOptions) -> Report:
    with Importing(workspace, "history", options) as importing:
        reader, rows = importing.load(HISTORY, path)
        read: dict[tuple[str, str, str], tuple[PastResult, int]] = {}
        for row in (row for table in rows for row in table.to_pylist()):
            line, side = row.pop("line"), row["side"].lower()
            metric = canonical_name(row["metric"]) if side == "offline" else row["metric"]
            if side == "online" and built_in(metric.lower()):
                metric = metric.lower()
            result = PastResult(row["experiment"], side, metric, row["lift"], row.get("low"), row.get("high"))
            key = result.experiment, side, metric
            fault = _fault(result)
            if not fault and read.setdefault(key, (result, line))[0] != result:
                earlier = importing.problems.place(reader.name, read[key][1])
                fault = "lift", f"this experiment has another {metric} on {earlier}. Give one treatment for each."
            if fault:
                importing.problems.add(reader.name, line, *fault, row)

        results = [result for result, _ in read.values()]
        if bare := sum(result.side == "online" and result.low is None for result in results):
            importing.report.notes.append(f"{bare:,} online lifts have no interval, so they count as undecided.")
        if results and statistics.median(abs(result.lift) for result in results) > 1:
            raise InputError(
                f"Most lifts in {reader.name} are above 100%, so nothing was stored. Write 5% as 0.05 or 5%, and not "
                "as 5. If they are right, import them in one file with your other experiments."
            )
        with importing.transaction({}, "history") as (connection, import_id):
            stored = set(history.rows(connection))
            new = pa.Table.from_pylist([vars(result) for result in results if result not in stored])
            importing.report.added = bulk.insert(connection, tables.history, new, import_id=import_id)
            importing.report.duplicates = len(results) - new.num_rows
        return importing.report


def _fault(result: PastResult) -> tuple[str, str] | None:
    if result.side not in ("offline", "online"):
        return "side", f"{quoted(result.side)} is neither offline nor online."
    if result.low is None or result.high is None:
        return None if result.low is result.high else ("low", "give both ends of the interval, or neither.")
    return None if result.low <= result.lift <= result.high else ("lift", "the lift lies outside its own interval.")
