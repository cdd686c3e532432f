"""A leaderboard on any metric. The runs are scored when it is asked for, and the latest answers are remembered."""

import threading
from dataclasses import replace
from functools import lru_cache

from pydantic import Field

from pusula.actions.analysis.inputs.stored_lists import stored_run, stored_truth
from pusula.actions.analysis.result import DataVersion
from pusula.actions.leaderboards.leaderboard import (
    Board,
    Leaderboard,
    against_the_highest,
    stored_leaderboard,
    training_of,
)
from pusula.actions.leaderboards.sampled import with_samples
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError
from pusula.methods.definition.fields import Definition, Name
from pusula.methods.offline.results import Summary
from pusula.methods.offline.scoring import checked, score_run
from pusula.methods.offline.wording import sampled_note, unsettled_note
from pusula.methods.ranking.catalogue import known_catalogue
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.names import parse_metric

# Scoring holds a ground truth and a run in memory.
_ONE_AT_A_TIME = threading.Lock()


class LeaderboardRequest(Definition):
    metric: Name | None = Field(None, description="Rank and compare by this one, such as R@50.")


def leaderboard(workspace: Workspace, truth: str, request: LeaderboardRequest) -> Leaderboard:
    """The stored one, in the order that is asked for."""
    with workspace.database.read() as connection:
        board = stored_leaderboard(connection, truth)
    return ranked_by(workspace, board, request.metric) if request.metric else board


def ranked_by(workspace: Workspace, stored: Leaderboard, text: str) -> Leaderboard:
    """Its runs in the order of this metric, each compared with the highest, and only on that metric."""
    if stored.evaluation is None or (name := parse_metric(text).name) == stored.ranked_by:
        return stored
    with _ONE_AT_A_TIME:
        found = _scored(workspace, stored.truth, frozenset(stored.datasets), name)
    runs = {
        model: replace(stored.evaluation.runs[model], metrics=stored.evaluation.runs[model].metrics | run.metrics)
        for model, run in found.runs.items()
    }
    replaced = (unsettled_note(stored.evaluation.comparisons), sampled_note(stored.evaluation.comparisons))
    notes = [
        note
        for note in dict.fromkeys([*found.notes, *stored.evaluation.notes])
        if note not in replaced or note in found.notes
    ]
    evaluation = replace(found, runs=runs, findings=stored.evaluation.findings, notes=notes)
    return replace(stored, ranked_by=name, evaluation=evaluation)


@lru_cache(64)
def _scored(workspace: Workspace, name: str, versions: frozenset[DataVersion], metric: str) -> Summary:
    with workspace.database.read() as connection:
        board = Board.read(connection, name)
        metrics = [parse_metric(metric)]
    if versions != board.versions:
        raise ConflictError(f"{metric} can be shown once the worker has scored the latest imports.")
    truth = stored_truth(workspace, next(each for each in board.newest if each.kind == "truth"))
    catalogue = known_catalogue(truth, training_of(workspace, board))
    scored = {}
    for model, dataset in board.runs.items():
        lists = judge_run(truth, stored_run(workspace, dataset))
        scored[model] = checked(model, lists, score_run(lists, metrics, catalogue))
    summary = against_the_highest(scored, metric, metrics, truth, catalogue)
    return with_samples(workspace, name, board.runs, summary, metrics)
