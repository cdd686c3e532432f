"""A leaderboard's Labels tab: what the labels say, the rounds of judging, the guide and the raters."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from pusula.actions.judging import drawing, guide
from pusula.actions.judging.cards import texts_of
from pusula.actions.judging.result import JudgingResult, ResultRequest, judging_result, usual_runs
from pusula.actions.leaderboards.leaderboard import Board
from pusula.data.guides import guide_of
from pusula.data.store import datasets, draws
from pusula.errors import InputError
from pusula.methods.definition.fields import Name
from pusula.methods.judging import wording
from pusula.methods.judging.comparing import FIRST_ROUND
from pusula.server.access import Writer
from pusula.server.dashboard import charts
from pusula.server.dashboard.forms import typed
from pusula.server.dashboard.once import Sent
from pusula.server.dashboard.rendering import View, address, see
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import READS_EVENTS, Home
from pusula.server.refusals import status_of

_PATH = "/leaderboard/labels"
router = APIRouter(prefix=_PATH)

_COMPARISONS = [
    Column("run", "Run"),
    *map(Column, ("baseline", "metric")),
    Column("diff", "Difference", "number"),
    Column("ci", "95% interval", "bounds"),
    Column("outcome", "Outcome", "status"),
    Column("sampled", "Drawn labels", "count"),
    Column("unjudged", "Still unjudged", "count"),
    Column("labels_needed", "Labels needed", "count"),
]
_ROUNDS = [
    Column("runs", "Runs"),
    Column("metric", "Metric", "metric"),
    Column("created_at", "Drawn", "time"),
    Column("labelled", "Labelled", "count"),
    Column("pairs", "Pairs", "count"),
    *map(Column, ("id", "is_open")),
]
_PEOPLE = [
    Column("name", "Rater"),
    Column("labels", "Labels", "count"),
    Column("shared", "Shared with others", "count"),
    Column("leniency", "Above the others", "number"),
]
_DISPUTED = [
    Column("query", "Query"),
    Column("item", "Item"),
    *map(Column, ("query_id", "item_id")),
    Column("grades", "Grades"),
    Column("median", "Counts as", "number"),
]


@router.get("")
def labels_page(
    view: View,
    home: Home,
    truth: Annotated[Name, Query()],
    runs: Annotated[list[str] | None, Query()] = None,
    metric: str = "",
) -> Response:
    own_guide = guide_of(home, truth)
    with home.database.read() as connection:
        models = list(Board.read(connection, truth).runs)
        chosen = list(dict.fromkeys(filter(None, runs or []))) or usual_runs(connection, truth)
        progress = draws.progress(connection, truth)
        rounds: list[dict[str, Any]] = [
            vars(each)
            | dict(zip(("labelled", "pairs"), progress.get(each.id, (0, 0)), strict=True))
            | {"runs": ", ".join(datasets.get(connection, run).model for run in each.runs)}
            for each in reversed(draws.of_truth(connection, truth))
        ]
    found = refusal = None
    status = 200
    try:
        if len(models) > 1:
            fields = {"truth": truth, "runs": chosen, "metric": [metric] if metric.strip() else []}
            found = judging_result(home, typed.request(ResultRequest, fields))
    except InputError as error:
        refusal = str(error)
        status = status_of(error)
    comparisons = found.comparisons if found else []
    estimates = [charts.Estimate(each.run, each.diff, each.ci) for each in comparisons if each.is_estimated]
    return view.show(
        "labels.html",
        Table("rounds", "Rounds of judging", _ROUNDS, rounds),
        *(_tables(home, found) if found else ()),
        status=status,
        refusal=refusal,
        board={"truth": truth, "evaluation": bool(models)},
        truths=[],
        models=models,
        chosen=chosen,
        found=found,
        metric=comparisons[0].metric if comparisons else metric,
        answers=list(map(wording.answer, comparisons)),
        plot=charts.intervals(estimates, lifts=False, zero=True) if estimates else None,
        needed=max((each.labels_needed or 0 for each in comparisons), default=0),
        usual_count=FIRST_ROUND,
        is_waiting=any(each["is_open"] and each["labelled"] < each["pairs"] for each in rounds),
        guide=own_guide,
        scale="\n".join(f"{each.name or format(each.value, 'g')}={each.value:g}" for each in own_guide.scale),
    )


@router.post("/draw")
def draw(home: Home, caller: Writer, form: Sent, _: None = READS_EVENTS) -> Response:
    fields = {name: form.get(name) for name in ("truth", "metric", "count")} | {"runs": form.getlist("runs")}
    request = typed.request(drawing.DrawRequest, fields)
    drawn = drawing.draw(home, request, caller.name)
    back = address(_PATH, truth=request.truth, runs=request.runs, metric=drawn.metric)
    return see(back, " ".join([drawn.describe(), *drawn.notes]), "warning" if drawn.notes else "ok")


@router.post("/rounds/{round_id}/end")
def end_round(round_id: int, home: Home, caller: Writer) -> Response:
    truth = drawing.end_round(home, round_id, caller.name)
    return see(address(_PATH, truth=truth), "Raters get no more pairs from that round.")


@router.post("/guide")
def set_guide(home: Home, caller: Writer, form: Sent) -> Response:
    lines = [line for line in str(form.get("grade", "")).splitlines() if line.strip()]
    request = typed.request(guide.GuideRequest, {**form, "csrf_token": None, "form_id": None, "grade": lines})
    guide.set_guide(home, request.model_copy(update={"guideline": request.guideline or ""}), caller.name)
    return see(address(_PATH, truth=request.truth), "The guide is saved.")


def _tables(home: Home, found: JudgingResult) -> Iterator[Table]:
    rows = [vars(each) | ({} if each.is_estimated else {"diff": None}) for each in found.comparisons]
    yield Table("comparisons", "Each run against the baseline", _COMPARISONS, rows)
    yield Table("raters", "The raters", _PEOPLE, list(map(vars, found.raters.people)))
    disputed = found.raters.disputed
    texts = texts_of(home, [(each.query_id, each.item_id) for each in disputed])
    rows = [
        vars(each) | {"query": query, "item": item, "grades": each.told}
        for each, (query, item) in zip(disputed, texts, strict=True)
    ]
    yield Table("disputed", "The most disputed pairs", _DISPUTED, rows)
