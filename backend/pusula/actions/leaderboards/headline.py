"""A leaderboard's answer in one sentence."""

import sqlalchemy as sa

from pusula import phrasing
from pusula.actions.leaderboards.leaderboard import RANKED_BY, Leaderboard
from pusula.data.store import experiments
from pusula.methods.offline.results import Score, Summary
from pusula.methods.offline.wording import withheld_note
from pusula.methods.ranking.metrics import SummedMeasure
from pusula.methods.ranking.names import canonical_name, is_accuracy, is_error_measure, parse_metric


def ranking(board: Leaderboard, metric: str, *, lower_is_better: bool = False) -> dict[str, Score]:
    """The best first. Reported scores may follow other conventions, so they are never ranked among computed ones."""
    scores = {name: run.metrics for name, run in board.evaluation.runs.items()} if board.evaluation else board.reported
    known = {run: each[metric] for run, each in scores.items() if metric in each}
    sign = 1 if lower_is_better else -1
    return dict(sorted(known.items(), key=lambda item: (item[1].mean is None, sign * (item[1].mean or 0))))


def is_lower_better(connection: sa.Connection, board: Leaderboard, metric: str) -> bool:
    """Whether a reported score is better when lower: by its name, or because an experiment says so."""
    sides = (each.spec.offline for each in experiments.every(connection))
    declared = {canonical_name(side.metric) for side in sides if side and side.lower_is_better}
    return not board.evaluation and (is_error_measure(metric) or metric in declared)


def headline(board: Leaderboard, metric: str, *, lower_is_better: bool = False) -> str:
    """A run wins only if every other is worse, and it cannot have seen the answers."""
    ranked = ranking(board, metric, lower_is_better=lower_is_better)
    means = {run: score.mean for run, score in ranked.items() if score.mean is not None}
    if not means:
        is_scored = board.evaluation and any(score.mean is not None for score in ranking(board, RANKED_BY).values())
        if is_scored and not isinstance(parse_metric(metric).measure, SummedMeasure):
            return withheld_note([metric])
        return "No run has been scored on this ground truth yet."
    first, *others = means
    if not others:
        return f"{first} is the only run with a value for {metric}: {phrasing.number(means[first], 3)}."
    if board.audit and any(check.run == first and check.status == "found" for check in board.audit.leakage):
        return f"{first} has the highest {metric}, but it may have seen the answers."
    if level := [run for run in others if means[run] == means[first]]:
        return f"{phrasing.some([first, *level])} share the {'lowest' if lower_is_better else 'highest'} {metric}."
    if lower_is_better:
        return f"{first} has the lowest {metric}, as reported. On this metric, lower is better."
    if not is_accuracy(metric):
        return f"{first} has the highest {metric}. On this metric, higher need not be better."
    if not board.evaluation:
        return f"{first} has the highest {metric}, as reported."
    return _as_compared(board.evaluation, metric, first)


def _as_compared(summary: Summary, metric: str, first: str) -> str:
    own = [each for each in summary.comparisons if each.metric == metric and each.diff is not None]
    if ahead := [each.run for each in own if each.outcome == "better"]:
        verb = "are" if ahead[1:] else "is"
        return f"By the drawn labels, {phrasing.some(ahead)} {verb} better than {first} on {metric}."
    if any(each.outcome == "unsettled" for each in own):
        return f"The labels do not settle the order of these runs on {metric}."
    if close := [each.run for each in own if each.outcome != "worse"]:
        return f"{first} has the highest {metric}, but is not clearly ahead of {phrasing.some(close)}."
    return f"{first} wins on {metric}, clearly ahead of {own[0].run if len(own) == 1 else 'every other run'}."
