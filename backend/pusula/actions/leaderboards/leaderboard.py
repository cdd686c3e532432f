"""Every model's newest run on a ground truth, scored, compared with the highest, and audited."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.inputs.inputs import data_version, fingerprint_of
from pusula.actions.analysis.inputs.stored_lists import stored_run, stored_scores, stored_truth
from pusula.actions.analysis.result import DataVersion
from pusula.actions.judging.versions import take_in_labels
from pusula.actions.leaderboards.sampled import with_samples
from pusula.data.store import datasets, labels, properties, results
from pusula.data.store.datasets import Dataset
from pusula.data.store.results import Stamp
from pusula.data.workspace import Workspace
from pusula.errors import NotFoundError, suggestion
from pusula.methods.offline.audit import Audit, Auditor
from pusula.methods.offline.outcomes import PairedTest
from pusula.methods.offline.results import Score, Summary
from pusula.methods.offline.scoring import ScoredRun, checked, score_run, summarise
from pusula.methods.offline.second_truth import Agreement, SecondTruth
from pusula.methods.offline.summary import summarise_runs
from pusula.methods.ranking.catalogue import Catalogue, known_catalogue
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.lists import GroundTruth, Interactions, build_interactions
from pusula.methods.ranking.metrics import Metric
from pusula.methods.ranking.names import CORE, bounds_of, parse_metric, parse_metrics
from pusula.methods.ranking.position_bias import ClickSource
from pusula.methods.ranking.splits import SplitProtocol

RANKED_BY = "nDCG@10"
_METRICS = (*CORE, "Coverage@10", "Novelty@10", "AvgPopularity@10", "Gini@10")
# The order of runs is compared with this many other ground truths, the newest first.
_MOST_PEERS = 3
# Raise it when the rules for comparing runs change. Stored leaderboards and candidates are then computed again.
RULES = 2


@dataclass(frozen=True)
class CurvePoint:
    run: str
    metric: str
    k: int
    score: Score


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    truth: str
    computed_at: datetime
    simulated: bool
    protocol: SplitProtocol | None
    from_clicks: ClickSource | None
    ranked_by: str
    # Runs are listed highest first, and each is compared with the first. None until there is a run.
    evaluation: Summary | None
    curve: list[CurvePoint]
    audit: Audit | None
    # Scores computed elsewhere, by model and metric.
    reported: dict[str, dict[str, Score]]
    datasets: list[DataVersion]


LEADERBOARD = TypeAdapter(Leaderboard)


@dataclass(frozen=True)
class Board:
    """The newest version of everything filed under one ground truth's name."""

    name: str
    newest: list[Dataset]

    def one(self, kind: str) -> Dataset | None:
        return next((dataset for dataset in self.newest if dataset.kind == kind), None)

    @property
    def runs(self) -> dict[str, Dataset]:
        """None without a ground truth to score them on."""
        return {d.model: d for d in self.newest if d.kind == "run"} if self.one("truth") else {}

    @property
    def versions(self) -> frozenset[DataVersion]:
        return frozenset(map(data_version, self.newest))

    @classmethod
    def read(cls, connection: sa.Connection, name: str) -> "Board":
        stored = [each for each in datasets.named(connection, name) if each.kind in datasets.OFFLINE_KINDS]
        truth = datasets.newest(stored).get(datasets.Label("truth", name))
        own = (d for d in stored if d.kind != "training" or (truth and d.digest == truth.details.training))
        return cls(name, list(datasets.newest(list(own)).values()))


@dataclass(frozen=True)
class BoardInputs:
    board: Board
    peers: list[Board]
    # Labels can arrive before a version of the ground truth holds them.
    labels: tuple[int, int]

    @property
    def fingerprint(self) -> str:
        ids = [(dataset.id, dataset.rows) for board in (self.board, *self.peers) for dataset in board.newest]
        return fingerprint_of(RULES, ids, self.labels)


def read_boards(connection: sa.Connection) -> dict[str, BoardInputs]:
    boards = [Board.read(connection, name) for name in datasets.truth_names(connection)]
    boards.sort(key=lambda board: -max(dataset.id for dataset in board.newest))
    models = {board.name: set(board.runs) for board in boards}

    def peers(board: Board) -> list[Board]:
        return [b for b in boards if b is not board and len(models[b.name] & models[board.name]) > 1][:_MOST_PEERS]

    return {board.name: BoardInputs(board, peers(board), labels.stamp(connection, board.name)) for board in boards}


def update_leaderboard(workspace: Workspace, name: str, now: datetime) -> Leaderboard:
    take_in_labels(workspace, name, now)
    with workspace.database.read() as connection:
        boards = read_boards(connection)
        simulated = properties.is_simulated(connection)
    if name not in boards:
        raise NotFoundError(f'There is no ground truth "{name}".{suggestion(name, boards)}')
    leaderboard = _compute(workspace, boards[name], now, simulated)
    with workspace.database.write(results.SUMMARIES_LOCK) as connection:
        document = LEADERBOARD.dump_python(leaderboard, mode="json")
        results.save_summary(connection, "leaderboard", name, Stamp(boards[name].fingerprint, now), document)
    return leaderboard


def current_leaderboard(workspace: Workspace, name: str, now: datetime) -> Leaderboard:
    """The stored one, unless it is out of date."""
    with workspace.database.read() as connection:
        inputs = read_boards(connection).get(name)
        stamp = results.summary_stamp(connection, "leaderboard", name)
        if inputs and stamp and stamp.fingerprint == inputs.fingerprint:
            return stored_leaderboard(connection, name)
    return update_leaderboard(workspace, name, now)


def _compute(workspace: Workspace, inputs: BoardInputs, now: datetime, simulated: bool) -> Leaderboard:
    board = inputs.board
    stored = inputs.board.one("truth")
    evaluation = audit = None
    scored: dict[str, ScoredRun] = {}
    if stored:
        truth = stored_truth(workspace, stored)
        training = training_of(workspace, board)
        metrics = parse_metrics(_METRICS)
        catalogue = known_catalogue(truth, training)
        auditor = Auditor(truth, training, None)
        for model, dataset in board.runs.items():
            lists = judge_run(truth, stored_run(workspace, dataset))
            scored[model] = checked(model, lists, score_run(lists, metrics, catalogue, curves=True))
            auditor.add(model, lists, dataset.details.trained_until)
        if scored:
            evaluation = against_the_highest(scored, RANKED_BY, metrics, truth, catalogue)
            evaluation = with_samples(workspace, board.name, board.runs, evaluation, metrics)
            scored = {model: scored[model] for model in evaluation.runs}
        audit = auditor.report(
            now, [a for peer in inputs.peers for a in _agreements(workspace, board.name, scored, peer)]
        )

    reported: dict[str, dict[str, Score]] = {}
    for dataset in (dataset for dataset in board.newest if dataset.kind == "scores"):
        scores = stored_scores(workspace, dataset)
        if isinstance(scores, float):
            score = Score(scores, None)
        else:
            score = summarise(scores.values, bounds_of(dataset.metric, [scores.values]))
        reported.setdefault(dataset.model, {})[dataset.metric] = score
    return Leaderboard(
        truth=board.name,
        computed_at=now,
        simulated=simulated,
        protocol=stored.details.protocol if stored else None,
        from_clicks=stored.details.clicks if stored else None,
        ranked_by=RANKED_BY,
        evaluation=evaluation,
        curve=[
            CurvePoint(model, family, k, summarise(values, parse_metric(f"{family}@{k}").bounds()))
            for model, run in scored.items()
            for family, curve in run.curves.items()
            for k, values in curve.items()
        ],
        audit=audit,
        reported=reported,
        datasets=[data_version(dataset) for dataset in board.newest],
    )


def training_of(workspace: Workspace, board: Board) -> Interactions | None:
    side = board.one("training")
    return build_interactions(workspace.copy.rows(side)) if side else None


def against_the_highest(
    scored: Mapping[str, ScoredRun], by: str, metrics: Sequence[Metric], truth: GroundTruth, catalogue: Catalogue | None
) -> Summary:
    """The runs with the highest value of `by` first, each compared with the first."""

    def place(model: str) -> tuple[bool, float, str]:
        mean = scored[model].result.metrics[by].mean
        return mean is None, -(mean or 0), model

    ranked = {model: scored[model] for model in sorted(scored, key=place)}
    return summarise_runs(ranked, metrics, catalogue, PairedTest(), min_grade=truth.min_grade, baseline_is_highest=True)


def _agreements(workspace: Workspace, name: str, scored: Mapping[str, ScoredRun], peer: Board) -> list[Agreement]:
    truth = stored_truth(workspace, next(dataset for dataset in peer.newest if dataset.kind == "truth"))
    second = SecondTruth(peer.name, truth, parse_metric(RANKED_BY))
    for model in (model for model in scored if model in peer.runs):
        second.add(model, stored_run(workspace, peer.runs[model]))
    return second.agreements(name, parse_metric(RANKED_BY), scored)


def leaderboard_names(connection: sa.Connection) -> list[str]:
    """Without those whose every import has been undone."""
    return sorted(set(results.summary_names(connection, "leaderboard")) & set(datasets.truth_names(connection)))


def stored_leaderboard(connection: sa.Connection, truth: str) -> Leaderboard:
    document = results.summary(connection, "leaderboard", truth)
    if document is None or truth not in datasets.truth_names(connection):
        raise NotFoundError(f'There is no leaderboard for "{truth}". The worker makes one after an import.')
    return LEADERBOARD.validate_python(document)
