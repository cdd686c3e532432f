"""A leaderboard on any metric. The runs are scored when it is asked for, and the latest answers are remembered."""

import threading
from dataclasses import replace
from functools import lru_cache

from pusula.analysis.result import DataVersion
from pusula.analysis.stored_lists import stored_run, stored_truth
from pusula.errors import ConflictError
from pusula.leaderboards.leaderboard import Board, Leaderboard, against_the_leader, training_of
from pusula.offline.results import Summary
from pusula.offline.scoring import score_run
from pusula.ranking.catalogue import build_catalogue
from pusula.ranking.judged import judge_run
from pusula.ranking.names import parse_metric
from pusula.workspace import Workspace

# Scoring holds a ground truth and a run in memory.
_ONE_AT_A_TIME = threading.Lock()


def ranked_by(workspace: Workspace, stored: Leaderboard, text: str) -> Leaderboard:
    """Its runs in the order of this metric, each compared with that metric's leader, and only on that metric."""
    if stored.evaluation is None or (name := parse_metric(text).name) == stored.ranked_by:
        return stored
    with _ONE_AT_A_TIME:
        found = _scored(workspace, stored.truth, frozenset(stored.datasets), name)
    runs = {
        model: replace(stored.evaluation.runs[model], metrics=stored.evaluation.runs[model].metrics | run.metrics)
        for model, run in found.runs.items()
    }
    return replace(
        stored, ranked_by=name, evaluation=replace(stored.evaluation, runs=runs, comparisons=found.comparisons)
    )


@lru_cache(64)
def _scored(workspace: Workspace, name: str, versions: frozenset[DataVersion], metric: str) -> Summary:
    with workspace.database.read() as connection:
        board, metrics = Board.read(connection, name), [parse_metric(metric)]
    if versions != board.versions:
        raise ConflictError(f"{metric} can be shown once the worker has scored the latest imports.")
    truth = stored_truth(workspace, next(each for each in board.newest if each.kind == "truth"))
    catalogue = build_catalogue(truth, training_of(workspace, board))
    scored = {
        model: score_run(judge_run(truth, stored_run(workspace, dataset)), metrics, catalogue)
        for model, dataset in board.runs.items()
    }
    return against_the_leader(scored, metric, metrics, truth, catalogue)
