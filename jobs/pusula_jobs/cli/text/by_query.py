"""Where the two sides disagree, for `pusula analyze`."""

from collections.abc import Sequence

from pusula import phrasing
from pusula.actions.analysis.result import Analysis
from pusula.methods.by_query import wording
from pusula.methods.by_query.result import QueryLift, QueryRow
from pusula_jobs.cli import terminal

_MOST_QUERIES = 20


def show_summary(analysis: Analysis) -> None:
    """Only for the treatments that clearly won or lost somewhere."""
    for sentence in analysis.by_query.findings if analysis.by_query else ():
        terminal.say(f"Where: {sentence}")


def show_by_query(analysis: Analysis) -> None:
    found = analysis.by_query
    if found is None:
        terminal.bullets(note for note in [analysis.by_query_note] if note and note not in analysis.notes)
        return
    effect = "preference" if analysis.preference else "lift"
    for variant, summary in found.summaries.items():
        terminal.say(f"Where, by {found.metric}: {summary}")
        groups = [([row.group], row) for row in found.groups if row.variant == variant]
        classes = [([row.attribute, row.group], row) for row in found.classes if row.variant == variant]
        queries = [([row.query_id, _both_sides(row)], row) for row in found.queries if row.variant == variant]
        _show_rows(["group"], effect, groups)
        _show_rows(["by", "class"], effect, classes)
        _show_rows(["query", "state"], effect, queries[:_MOST_QUERIES])
        if predictors := [row for row in found.predictors if row.variant == variant]:
            terminal.say(f"{wording.prediction(predictors, found.kind)} {wording.ACROSS_QUERIES}")
            lines = (
                [
                    row.metric,
                    phrasing.number(row.slope),
                    " to ".join(map(phrasing.number, row.ci or ())),
                    phrasing.p_value(row.p_adjusted),
                    row.outcome,
                ]
                for row in predictors
            )
            terminal.table(["offline metric", "slope", "interval", "p (adjusted)", "reading"], lines)
    terminal.bullets(found.notes)


def _both_sides(row: QueryRow) -> str:
    """A query with no offline value has no state to show, whatever its online result."""
    return row.state.value if row.offline_diff is not None else row.group or phrasing.MISSING


def _show_rows(names: list[str], effect: str, rows: Sequence[tuple[list[str], QueryLift]]) -> None:
    if not rows:
        return
    lines = (
        [
            *labels,
            f"{row.users:,}",
            phrasing.percent(row.share_of_traffic),
            phrasing.lift(row.effect),
            phrasing.lift_interval(row.effect_ci),
            phrasing.MISSING if row.clicks_gained is None else phrasing.signed(row.clicks_gained),
            row.outcome,
        ]
        for labels, row in rows
    )
    gained = "credits ahead" if effect == "preference" else "clicks gained"
    terminal.table([*names, "users", "traffic", effect, "interval", gained, "reading"], lines, left=len(names))
