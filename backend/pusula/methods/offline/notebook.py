"""Offline results as the HTML tables that a notebook shows."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from pusula import phrasing
from pusula.methods.offline import wording
from pusula.methods.offline.results import RunResult, Summary


def run_table(result: RunResult, notes: Sequence[str]) -> str:
    rows = ([name, wording.decimal(score.mean), wording.interval(score.ci)] for name, score in result.metrics.items())
    counts = [f"Means over {phrasing.count(result.queries, 'query', 'queries')}.", *_missing({"The run": result})]
    return _html(["metric", "mean", "95% interval"], rows, [*counts, *notes])


def comparison_table(summary: Summary) -> str:
    remarks = [wording.method(summary), *_missing(summary.runs), *(each.message for each in summary.findings)]
    return _html(*wording.summary_table(summary), [*remarks, *summary.notes])


def _missing(runs: Mapping[str, RunResult]) -> list[str]:
    return [
        f"{name} has no list for {run.missing:,} of them, which score 0." for name, run in runs.items() if run.missing
    ]


def _html(header: Sequence[str], rows: Iterable[Sequence[str]], remarks: Sequence[str]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell.strip())}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line(row, "td") for row in rows)
    told = "".join(f"<p>{_text(remark)}</p>" for remark in remarks)
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>{told}"


def _text(text: str) -> str:
    """A notebook would read what stands between two dollar signs as a formula."""
    return escape(text).replace("$", "<span>$</span>")
