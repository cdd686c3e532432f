"""An offline result in words and cells. The terminal, documents, notebooks and pages all take them from here."""

from collections.abc import Iterable, Sequence

from pusula import phrasing
from pusula.methods.offline.outcomes import RESAMPLES
from pusula.methods.offline.results import Comparison, OfflineOutcome, Summary
from pusula.methods.ranking.names import is_accuracy, parse_metric

MARKS: dict[OfflineOutcome | None, str] = {"better": " ▲", "worse": " ▼", "unsettled": " ?"}


def decimal(value: float | None, sign: str = "") -> str:
    return phrasing.MISSING if value is None else f"{value:{sign}.4f}"


def interval(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return phrasing.MISSING if bounds is None else f"{decimal(bounds[0], sign)} to {decimal(bounds[1], sign)}"


def by_cell(summary: Summary) -> dict[tuple[str, str], Comparison]:
    return {(comparison.run, comparison.metric): comparison for comparison in summary.comparisons}


def metric_names(summary: Summary) -> list[str]:
    return list(next(iter(summary.runs.values())).metrics)


def method(summary: Summary) -> str:
    """The conventions in force, to print with the result."""
    conventions = summary.conventions
    queries = next(iter(summary.runs.values())).queries
    relevant = "above 0" if conventions.min_grade is None else f"of at least {conventions.min_grade:g}"
    means = "Weighted means" if conventions.weighted else "Means"
    text = f"{means} over {phrasing.count(queries, 'query', 'queries')}"
    text += f"{', judged items only' if conventions.judged_only else ''}; relevant means a grade {relevant}."
    if not summary.comparisons:
        return text
    text += f" {what_is_compared(summary)}"
    outcomes = {each.outcome for each in summary.comparisons}
    if outcomes & {"better", "worse"}:
        text += f" An arrow marks {'an adjusted p' if _is_adjusted(summary) else 'a p'} below {conventions.alpha:g}."
    if "unsettled" in outcomes:
        text += " A question mark means unsettled."
    return text


def what_is_compared(summary: Summary) -> str:
    conventions = summary.conventions
    baseline, *others = summary.runs
    test = "paired t test" if conventions.test == "t" else f"randomisation test, {RESAMPLES:,} draws"
    if not _is_adjusted(summary):
        return f"{others[0]} is compared with {baseline} ({test})."
    if conventions.corrected_for == len(others):
        return (
            f"Each run is compared with {baseline}, the first one given ({test}). "
            f"The adjusted p corrects for these {len(others)} comparisons on each metric (Holm)."
        )
    return (
        f"Each run is compared with {baseline}, which came first in the results ({test}). Any run could have, so the "
        f"adjusted p corrects for all {conventions.corrected_for} pairs of runs on each metric (Holm). "
        "An evaluation of the files gives the same p, but corrects only for the comparisons "
        "with a baseline that you chose."
    )


def _is_adjusted(summary: Summary) -> bool:
    return len(summary.runs) > 2


def unsettled_note(comparisons: Iterable[Comparison]) -> str | None:
    """The comparisons all have the same baseline."""
    unsettled = [each for each in comparisons if each.outcome == "unsettled"]
    if not unsettled:
        return None
    runs = dict.fromkeys(each.run for each in unsettled)
    metrics = list(dict.fromkeys(each.metric for each in unsettled))
    return (
        f"Unsettled: {phrasing.some(runs)} against {unsettled[0].baseline}, on {phrasing.listing(metrics)}. "
        f"The difference may come from items that have no grade. {labelling_advice(metrics)}"
    )


def labelling_advice(metrics: Iterable[str]) -> str:
    cutoffs = [parse_metric(name).k or 0 for name in metrics]
    where = f"top {max(cutoffs)}" if all(cutoffs) else "lists"
    return f"Label the unjudged items in the {where} of both runs, and compare them again."


def withheld_note(metrics: Sequence[str]) -> str:
    return (
        f"{phrasing.listing(metrics)} {'are' if metrics[1:] else 'is'} withheld. A pool of judged items does not say "
        "which items exist, or which are popular. Give your users' interactions as the training side."
    )


def summary_table(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each metric and run. The first two columns are text."""
    comparisons = by_cell(summary)
    header = ["metric", "run", "mean  ", "95% interval"]
    if comparisons:
        p_values = ["p", "adjusted p"] if _is_adjusted(summary) else ["p"]
        header += ["difference", "95% interval", *p_values, "wins/ties/losses", "outcome"]
    rows = []
    for metric in metric_names(summary):
        for place, (name, run) in enumerate(summary.runs.items()):
            score = run.metrics[metric]
            versus = comparisons.get((name, metric))
            mark = MARKS.get(versus.outcome if versus else None, "  ")
            row = ["" if place else metric, name, decimal(score.mean) + mark, interval(score.ci)]
            row += _compared(versus, adjusted=_is_adjusted(summary)) if versus else []
            rows.append(row + [""] * (len(header) - len(row)))
    return header, rows


def _compared(versus: Comparison, *, adjusted: bool) -> list[str]:
    record = (versus.wins, versus.ties, versus.losses)
    return [
        decimal(versus.diff, "+"),
        interval(versus.diff_ci, "+"),
        *map(phrasing.p_value, [versus.p, versus.p_adjusted] if adjusted else [versus.p]),
        "/".join(map(str, record)) if any(record) else "",
        shown_outcome(versus) or "",
    ]


def shown_outcome(comparison: Comparison) -> OfflineOutcome | None:
    """None where there was nothing to decide."""
    return comparison.outcome if is_accuracy(comparison.metric) and comparison.diff is not None else None
