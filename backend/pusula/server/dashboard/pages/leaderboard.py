"""The runs on one ground truth, and one query's list rank by rank."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from pusula.actions.leaderboards.explained import explain_query
from pusula.actions.leaderboards.headline import headline, is_lower_better, ranking
from pusula.actions.leaderboards.leaderboard import Board, Leaderboard, leaderboard_names, stored_leaderboard
from pusula.actions.leaderboards.reranked import ranked_by
from pusula.errors import InputError, NotFoundError
from pusula.methods.definition.fields import Name
from pusula.methods.offline import wording
from pusula.methods.ranking.metrics import MEASURES, Metric, SummedMeasure
from pusula.methods.ranking.names import CORE, canonical_name, is_accuracy, parse_metric
from pusula.server.dashboard import charts
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.rendering import View
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.server.refusals import status_of

router = APIRouter(prefix="/leaderboard")

_USUAL_K, _DEEPEST = 10, 10_000
_ANY_METRIC = [each.name + "@20" * (each.cutoff != "never") for each in MEASURES]
_SCORE = [Column("mean", "Mean", "number"), Column("ci", "95% interval", "bounds")]
_SCORES = [Column("run"), Column("source"), Column("metric"), *_SCORE]
_COMPARISONS = [
    Column("run", "Run"),
    *map(Column, ("baseline", "metric", "diff")),
    Column("diff_ci", format="bounds"),
    Column("lift", "Lift", "lift"),
    Column("lift_ci", "Interval", "lifts"),
    Column("p", "p", "p"),
    Column("p_adjusted", "Adjusted p", "p"),
    Column("wins", "Queries won", "count"),
    Column("ties", "Tied", "count"),
    Column("losses", "Lost", "count"),
    Column("outcome", "Outcome", "status"),
]
_QUALITY = [
    Column("run", "Run"),
    Column("queries", "Queries", "count"),
    Column("missing", "With no list", "count"),
    Column("without_relevant", "Nothing relevant", "count"),
    Column("ignored", "Only in the run", "count"),
    Column("tied", "With ties", "count"),
    Column("judged_share", "Top 10 judged", "percent"),
]
_LEAKAGE = [
    Column("name", "Check", note="run"),
    Column("status", "Result", "status"),
    Column("message", "Seen", "message"),
]


@router.get("")
def leaderboard(view: View, home: Home, truth: str = "", metric: str = "", curve: str = "") -> Response:
    with home.database.read() as connection:
        truths = leaderboard_names(connection)
        if not truths and not truth:
            return view.show("leaderboard.html", board=None)
        board = stored_leaderboard(connection, truth or truths[0])
        is_current = frozenset(board.datasets) == Board.read(connection, board.truth).versions
    refusal, status, offered = None, 200, list(dict.fromkeys(_metric_names(board)))
    try:
        board = ranked_by(home, board, metric) if metric.strip() else board
    except InputError as error:
        refusal, status = str(error), status_of(error)
    if not board.evaluation and metric.strip() and (metric := canonical_name(metric.strip())) not in offered:
        refusal, status = f'No "{metric}" was reported, and there are no runs to compute it from.', 422
    metric = board.ranked_by if board.evaluation else metric
    runs = board.evaluation.runs if board.evaluation else {}
    sources = {"computed": {name: run.metrics for name, run in runs.items()}, "reported": board.reported}
    # Reported scores may follow other conventions, so they are never ranked among computed ones.
    scores = sources["computed"] or board.reported
    metrics = list(dict.fromkeys(name for each in scores.values() for name in each))
    metric = next(
        (name for name in (metric, board.ranked_by, *filter(is_accuracy, metrics), *metrics) if name in metrics), ""
    )
    with home.database.read() as connection:
        lower_is_better = is_lower_better(connection, board, metric)
    ranked = ranking(board, metric, lower_is_better=lower_is_better)
    compared = board.evaluation if board.evaluation and board.evaluation.comparisons else None
    unsettled = (
        wording.unsettled_note(each for each in compared.comparisons if each.metric == metric) if compared else None
    )
    families = list(dict.fromkeys(point.metric for point in board.curve))
    curve = next((name for name in (curve, metric.partition("@")[0], *families) if name in families), "")
    lines = {
        run: [(p.k, p.score.mean, p.score.ci) for p in board.curve if (p.run, p.metric) == (run, curve)] for run in runs
    }
    score_rows = (
        {"run": run, "source": source, "metric": name, **vars(score)}
        for source, by_run in sources.items()
        for run, each in by_run.items()
        for name, score in each.items()
    )
    curve_rows = [vars(point) | vars(point.score) for point in board.curve if point.metric == curve]
    return view.show(
        "leaderboard.html",
        Table("scores", "Runs by metrics", _SCORES, score_rows),
        Table(
            "curve",
            "The curve over k",
            [Column("run", "Run"), Column("metric"), Column("k", "k", "count"), *_SCORE],
            curve_rows,
        ),
        *_evaluation_tables(board, metric),
        status=status,
        refusal=refusal,
        board=board,
        is_current=is_current,
        truths=truths,
        sources=sources,
        metric=metric,
        metrics=[*offered, *(_ANY_METRIC if board.evaluation else ())],
        curve=curve,
        families=families,
        has_intervals=any(score.ci for score in ranked.values()),
        has_values=any(score.mean is not None for score in ranked.values()),
        lead=headline(board, metric, lower_is_better=lower_is_better),
        unsettled=unsettled,
        sampled=wording.sampled_note(compared.comparisons) if compared else None,
        compared=wording.what_is_compared(compared) if compared else None,
        ranking=charts.intervals(
            [charts.Estimate(r, s.mean, s.ci) for r, s in ranked.items()], lifts=False, zero=False
        ),
        lines=charts.curves(lines, "k"),
    )


@router.get("/query")
def query_page(
    view: View,
    home: Home,
    truth: Annotated[Name, Query()],
    run: str = "",
    query: str = "",
    metric: str = "",
    k: str = "",
) -> Response:
    with home.database.read() as connection:
        board = stored_leaderboard(connection, truth)
        truths = leaderboard_names(connection)
    runs = list(board.evaluation.runs) if board.evaluation else []
    if not runs:
        raise NotFoundError(f'"{truth}" has no run whose lists could be shown.')
    context: dict[str, Any] = {"board": board, "truths": truths, "runs": runs, "run": run or runs[0], "query": query}
    context |= {"asked": {"metric": metric, "k": k}, "metrics": [*CORE, *_ANY_METRIC]}
    try:
        found = explain_query(home, truth, run or runs[0], query.strip() or None, _query_metrics(metric, k))
    except InputError as error:
        return view.show("query.html", status=status_of(error), **context, found=None, refusal=str(error))
    explanation = found.explanation
    terms = {working.metric: Column(working.metric, working.metric, "number") for working in explanation.workings}
    steps = [
        vars(step)
        | step.terms
        | {
            "title": found.titles.get(step.item),
            "judgment": "relevant" if step.hit else "unjudged" if step.grade is None else "not_relevant",
            "tie": "tied with a neighbour" if step.tied else None,
        }
        for step in explanation.steps
    ]
    columns = [Column("rank", "Rank", "count"), Column("item", "Item", note="title")]
    columns += [Column("judgment", "Judgment", "status", note="tie"), Column("grade", "Grade", "count")]
    workings = [Column("metric", "Metric", "metric", note="definition"), Column("total", "Sum", "number")]
    workings += [Column("divisor", "Divided by", "number"), Column("value", "Value", "number")]
    return view.show(
        "query.html",
        Table("ranks", "The list, rank by rank", [*columns, *terms.values()], steps),
        Table("workings", "From sums to metrics", workings, map(vars, explanation.workings)),
        **context,
        found=found,
    )


def _metric_names(board: Leaderboard) -> Iterator[str]:
    scores = [run.metrics for run in board.evaluation.runs.values()] if board.evaluation else board.reported.values()
    return (name for each in scores for name in each)


def _query_metrics(text: str, k: str) -> list[Metric]:
    """The metrics that were typed, or else the core ones. A `k` replaces the cut-off of each that takes one."""
    depth = typed.whole(k.strip()) if k.strip() else None
    if depth is not None and not 1 <= depth <= _DEEPEST:
        raise InputError(f"k runs from 1 to {_DEEPEST:,} on this page.")
    metrics = []
    for name in re.split(r",(?![^()]*\))", text) if text.strip() else [each.partition("@")[0] for each in CORE]:
        own = _cut(name, depth or _USUAL_K)
        own = _cut(own.name.partition("@")[0], depth) if depth else own
        if not isinstance(own.measure, SummedMeasure):
            raise InputError(f"{own.name} is not a sum over a query's judged items, so it is only on the Runs tab.")
        metrics.append(own)
    return list({each.name: each for each in metrics}.values())


def _cut(name: str, k: int) -> Metric:
    try:
        return parse_metric(f"{name.strip()}@{k}")
    except InputError:
        return parse_metric(name)


def _evaluation_tables(board: Leaderboard, metric: str) -> Iterator[Table]:
    if board.evaluation:
        judged = board.audit.judged_share if board.audit else {}
        runs = (vars(r) | {"run": name, "judged_share": judged.get(name)} for name, r in board.evaluation.runs.items())
        yield Table("quality", "What the ground truth covers", _QUALITY, runs)
        own = [each for each in board.evaluation.comparisons if each.metric == metric and each.diff is not None]
        has_leader = is_accuracy(metric) and all(each.outcome not in ("unsettled", "better") for each in own)
        uncounted = dict.fromkeys(("wins", "ties", "losses"))
        rows = [
            vars(each) | {"outcome": wording.shown_outcome(each)} | (uncounted if each.sampled else {}) for each in own
        ]
        yield Table("comparisons", f"Against the {'leader' if has_leader else 'highest'}", _COMPARISONS, rows)
    if board.audit:
        checks: list[dict[str, Any]] = [vars(each) | {"name": each.name} for each in board.audit.leakage]
        checks.sort(key=lambda check: ("found", "clear", "not_checked").index(check["status"]))
        yield Table("leakage", "Leakage checks", _LEAKAGE, checks)
