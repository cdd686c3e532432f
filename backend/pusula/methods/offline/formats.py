"""An evaluation as JSON, CSV, Markdown or LaTeX."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from typing import Any, Literal, TextIO

import pyarrow.compute as pc

from pusula import exports
from pusula.methods.offline.evaluation import Evaluation
from pusula.methods.offline.results import OfflineOutcome, Summary
from pusula.methods.offline.wording import MARKS, by_cell, decimal, method, metric_names

_LATEX_MARKS: dict[OfflineOutcome | None, str] = {
    "better": r"$^{\uparrow}$",
    "worse": r"$^{\downarrow}$",
    "unsettled": "$^{?}$",
}
_COMPARED = ("diff", "diff_low", "diff_high", "lift", "p", "p_adjusted", "wins", "ties", "losses")


def as_document(evaluation: Evaluation, *, per_query: bool) -> dict[str, Any]:
    document = asdict(Summary(**{field.name: getattr(evaluation, field.name) for field in fields(Summary)}))
    for name, run in document["runs"].items() if per_query else ():
        columns = evaluation.per_query.filter(pc.field("run") == name).to_pydict()
        for metric, score in run["metrics"].items():
            values = columns.get(metric)
            score["per_query"] = values and dict(zip(columns["query_id"], values, strict=True))
    return document


def per_query_rows(evaluation: Evaluation) -> Iterator[tuple[Any, ...]]:
    for batch in evaluation.per_query.to_batches(10_000):
        yield from zip(*batch.to_pydict().values(), strict=True)


def write_csv(evaluation: Evaluation, out: TextIO, *, per_query: bool) -> None:
    if per_query:
        exports.write_csv(out, evaluation.per_query.column_names, per_query_rows(evaluation))
        return
    comparisons = by_cell(evaluation)
    rows = []
    for name, run in evaluation.runs.items():
        for metric, score in run.metrics.items():
            versus: list[object] = [None] * (len(_COMPARED) + 1)
            if c := comparisons.get((name, metric)):
                low, high = c.diff_ci or (None, None)
                versus = [c.baseline, c.diff, low, high, c.lift, c.p, c.p_adjusted, c.wins, c.ties, c.losses]
            conventions = [evaluation.conventions.min_grade, evaluation.conventions.judged_only]
            row = [name, metric, score.mean, *(score.ci or (None, None)), *versus, run.queries, *conventions]
            rows.append([*row, c.outcome if c else None])
    header = [
        "run",
        "metric",
        "mean",
        "low",
        "high",
        "baseline",
        *_COMPARED,
        "queries",
        "min_grade",
        "judged_only",
        "outcome",
    ]
    exports.write_csv(out, header, rows)


def typeset(evaluation: Evaluation, style: Literal["markdown", "latex"], *, per_query: bool) -> str:
    """A row for each run, with a mark for each outcome; or a row for each query."""
    escape: Callable[[str], str] = exports.markdown_text if style == "markdown" else exports.latex_text
    if per_query:
        header = evaluation.per_query.column_names
        rows = [
            [escape(run), escape(query), *map(decimal, values)] for run, query, *values in per_query_rows(evaluation)
        ]
    else:
        marks = MARKS if style == "markdown" else _LATEX_MARKS
        outcomes = {cell: comparison.outcome for cell, comparison in by_cell(evaluation).items()}
        header = ["run", *metric_names(evaluation)]
        rows = [
            [escape(name)]
            + [
                decimal(score.mean) + marks.get(outcomes.get((name, metric)), "")
                for metric, score in run.metrics.items()
            ]
            for name, run in evaluation.runs.items()
        ]
    header = [escape(name) for name in header]
    remarks = [escape(text) for text in (*(finding.message for finding in evaluation.findings), *evaluation.notes)]
    caption = escape(method(evaluation))
    if style == "markdown":
        return "\n\n".join(["\n".join(exports.markdown_table(header, rows)), caption, *remarks])
    table = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", *exports.latex_table(header, rows)]
    return "\n".join([*table, r"\end{table}", *(f"% {remark}" for remark in remarks)])
