"""An evaluation as JSON, CSV, Markdown or LaTeX."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, fields
from typing import Any, Literal, TextIO

import pyarrow.compute as pc

from pusula import exports, phrasing
from pusula.offline.evaluation import RESAMPLES, Evaluation
from pusula.offline.results import Comparison, Summary

_MARKS = ("  ", " ▲", " ▼")
_COMPARED = ("diff", "diff_low", "diff_high", "lift", "p", "p_adjusted", "wins", "ties", "losses")


def decimal(value: float | None, sign: str = "") -> str:
    return phrasing.MISSING if value is None else f"{value:{sign}.4f}"


def interval(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return phrasing.MISSING if bounds is None else f"{decimal(bounds[0], sign)} to {decimal(bounds[1], sign)}"


def significance(comparison: Comparison | None, alpha: float) -> int:
    """1 for significantly higher than the baseline, −1 for lower, else 0."""
    if comparison is None or comparison.p_adjusted is None or comparison.p_adjusted >= alpha:
        return 0
    return 1 if (comparison.diff or 0) > 0 else -1


def by_cell(summary: Summary) -> dict[tuple[str, str], Comparison]:
    return {(comparison.run, comparison.metric): comparison for comparison in summary.comparisons}


def metric_names(summary: Summary) -> list[str]:
    return list(next(iter(summary.runs.values())).metrics)


def method(summary: Summary) -> str:
    """The conventions in force, to print with the result."""
    conventions, baseline = summary.conventions, next(iter(summary.runs))
    relevant = "above 0" if conventions.min_grade is None else f"of at least {conventions.min_grade:g}"
    means = "Weighted means" if conventions.weighted else "Means"
    text = f"{means} over {phrasing.count(summary.runs[baseline].queries, 'query', 'queries')}"
    text += f"{', judged items only' if conventions.judged_only else ''}; relevant means a grade {relevant}."
    if summary.comparisons:
        test = "paired t test" if conventions.test == "t" else f"randomisation test, {RESAMPLES:,} draws"
        text += f" Marks show p below {conventions.alpha:g} against {baseline} ({test}, Holm across runs)."
    return text


def summary_table(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each metric and run. The first two columns are text."""
    comparisons, rows = by_cell(summary), []
    for metric in metric_names(summary):
        for place, (name, run) in enumerate(summary.runs.items()):
            score, versus = run.metrics[metric], comparisons.get((name, metric))
            mark = _MARKS[significance(versus, summary.conventions.alpha)]
            row = ["" if place else metric, name, decimal(score.mean) + mark, interval(score.ci)]
            if versus:
                record = (versus.wins, versus.ties, versus.losses)
                row += [decimal(versus.diff, "+"), interval(versus.diff_ci, "+"), phrasing.p_value(versus.p_adjusted)]
                row.append("/".join(map(str, record)) if any(record) else "")
            rows.append(row + [""] * 4 if comparisons and not versus else row)
    header = ["metric", "run", "mean  ", "95% interval"]
    return [*header, "difference", "95% interval", "p", "wins/ties/losses"] if comparisons else header, rows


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
    comparisons, rows = by_cell(evaluation), []
    for name, run in evaluation.runs.items():
        for metric, score in run.metrics.items():
            versus: list[object] = [None] * (len(_COMPARED) + 1)
            if c := comparisons.get((name, metric)):
                low, high = c.diff_ci or (None, None)
                versus = [c.baseline, c.diff, low, high, c.lift, c.p, c.p_adjusted, c.wins, c.ties, c.losses]
            conventions = [evaluation.conventions.min_grade, evaluation.conventions.judged_only]
            rows.append([name, metric, score.mean, *(score.ci or (None, None)), *versus, run.queries, *conventions])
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
    ]
    exports.write_csv(out, header, rows)


def typeset(evaluation: Evaluation, style: Literal["markdown", "latex"], *, per_query: bool) -> str:
    """A row for each run, with significance marks; or a row for each query."""
    escape: Callable[[str], str] = exports.markdown_text if style == "markdown" else exports.latex_text
    if per_query:
        header = evaluation.per_query.column_names
        rows = [
            [escape(run), escape(query), *map(decimal, values)] for run, query, *values in per_query_rows(evaluation)
        ]
    else:
        marks = {"markdown": ("", " ▲", " ▼"), "latex": ("", r"$^{\uparrow}$", r"$^{\downarrow}$")}[style]
        comparisons, alpha = by_cell(evaluation), evaluation.conventions.alpha
        header = ["run", *metric_names(evaluation)]
        rows = [
            [escape(name)]
            + [
                decimal(score.mean) + marks[significance(comparisons.get((name, metric)), alpha)]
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
