"""A row of scores that sums up the others, as a spreadsheet's last row does, is neither a model nor a query."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.imports.spool import Spool
from pusula.actions.imports.transaction import Importing
from pusula.data.readers.layouts import fold
from pusula.data.readers.placeholders import is_among
from pusula.data.readers.problems import quoted
from pusula.data.sources.sql import one_row, sent

_TOTAL = re.compile(r"(grand|sub)?totals?|(genel)?toplam|gesamt(ergebnis)?|summe")
_SUM_OR_MEAN = re.compile(r"sum|overall|all|mean|average|avg|ortalama|mittelwert")
# The other rows may have been rounded, and so may the summary.
_IS_SUMMARY = """
    WITH marked AS (SELECT *, {column} IN (SELECT name FROM {names}) AS is_named, is_own FROM {rows}
        LEFT JOIN {names} ON {column} = name),
    groups AS (
        SELECT max(value) FILTER (is_own) AS own, sum(value) FILTER (NOT is_named) AS total,
            count(*) FILTER (NOT is_named) AS others
        FROM marked GROUP BY metric, {beside}
    )
    SELECT bool_and(others > 1 AND (
        least(abs(own - total), abs(own - total / others)) <= abs(own) / 100
        OR own IN (round(total, 2), round(total / others, 2))
    )) FROM groups WHERE own IS NOT NULL
"""


def without_summaries(importing: Importing, rows: Spool) -> Spool:
    """A baseline may be named "mean", and a search "total". So these must also have the values of a summary."""
    for column, beside in (("model", "query_id"), ("query_id", "model")):
        names = sorted(rows.distinct(column))
        named = [name for name in names if _TOTAL.fullmatch(fold(name)) or _SUM_OR_MEAN.fullmatch(fold(name))]
        summaries = [
            name
            for name in (named if len(named) < len(names) else ())
            if (column == "model" and _TOTAL.fullmatch(fold(name))) or _sums_up(rows, column, beside, name, named)
        ]
        if summaries:
            kept = importing.spool()
            for table in rows:
                kept.add(table.filter(pc.invert(is_among(table[column], summaries))))
            rows = kept
        importing.report.notes += [f"{quoted(name)} sums up other rows, so it is left out." for name in summaries]
    return rows


def _sums_up(rows: Spool, column: str, beside: str, name: str, named: list[str]) -> bool:
    """Whether each value under `name` is the sum or the mean of those under names that are not `named`."""
    with rows.queried() as (session, source):
        names = sent(session, "names", pa.table({"name": named, "is_own": [each == name for each in named]}))
        return bool(one_row(session, _IS_SUMMARY.format(column=column, beside=beside, rows=source, names=names))[0])
