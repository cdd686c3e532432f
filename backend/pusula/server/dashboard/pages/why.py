"""Why the two sides differ: causes, the agreement grid and examples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response

from pusula.actions.analysis.causes.registry import cause_name, checks
from pusula.methods.causes.diagnosis import Cause
from pusula.methods.causes.examples import Example
from pusula.methods.verdicts.grid import Grid
from pusula.server.dashboard import charts
from pusula.server.dashboard.pages.comparisons import Opened
from pusula.server.dashboard.rendering import View
from pusula.server.dashboard.tables import Column, Table

router = APIRouter()

_CAUSES = [
    Column("code"),
    Column("name", "Check", note="question"),
    Column("status"),
    Column("reading", "Result", "status"),
    Column("evidence", "Seen", "message"),
    *map(Column, ("next_step", "share_explained", "p_adjusted")),
    *(column for name in ("before", "after") for column in (Column(name), Column(f"{name}_ci", format="bounds"))),
]
_SPREAD = [
    Column("variant", "Variant"),
    Column("side", "Lists"),
    Column("slots", "Slots", "count"),
    Column("items", "Different items", "count"),
    Column("coverage", "Coverage", "percent"),
    Column("gini", "Gini", "number"),
    Column("popularity", "Popularity", "number"),
    *map(Column, ("catalogue", "depth")),
]
_GRID = ("variant", "against", "offline_metric", "offline_lift", "online_metric", "online_lift", "state", "preference")
_EXAMPLES = ("query", "list", "place", "item", "title", "grade", "impressions", "clicks", "saves")


@dataclass(frozen=True)
class _Picture:
    chart: charts.Spec
    caption: str


@router.get("/experiments/{key}/why")
def why(view: View, subject: Opened, example: int = 1) -> Response:
    analysis = subject.analysis
    if analysis is None:
        return view.show("experiment/why.html", **subject.context)
    examples = (row for each in analysis.examples for row in _example_rows(each))
    return view.show(
        "experiment/why.html",
        Table("causes", "Every check", _CAUSES, map(_cause_row, analysis.causes)),
        Table("grid", "Agreement grid", [*map(Column, _GRID)], _grid_rows(analysis.grid) if analysis.grid else ()),
        Table("examples", "Examples", [*map(Column, _EXAMPLES)], examples),
        Table("item-spread", "Items listed", _SPREAD, list(map(vars, analysis.item_spread))),
        **subject.context,
        found=[(cause, _picture(cause)) for cause in analysis.causes if cause.status == "found"],
        example=min(max(example, 1), len(analysis.examples)),
    )


def _picture(cause: Cause) -> _Picture | None:
    if not cause.figures:
        return None
    estimates = [charts.Estimate(each.label, each.value, each.ci) for each in cause.figures]
    return _Picture(
        charts.intervals(estimates, lifts=cause.unit == "lift", shares=cause.unit == "share"),
        checks()[cause.code].caption,
    )


def _cause_row(cause: Cause) -> dict[str, Any]:
    row = vars(cause) | {"name": cause_name(cause.code), "reading": cause.reading}
    for name, lead in (("before", cause.before), ("after", cause.after)):
        row |= {name: lead and lead.value, f"{name}_ci": lead and lead.ci}
    return row


def _grid_rows(grid: Grid) -> Iterator[dict[str, Any]]:
    for offline, states in grid.cells.items():
        for online, state in states.items():
            preference = grid.online[online].diff if grid.online[online].is_preference else None
            cells = (grid.variant, grid.against, offline, grid.offline[offline].lift, online, grid.online[online].lift)
            yield dict(zip(_GRID, (*cells, state, preference), strict=True))


def _example_rows(example: Example) -> Iterator[dict[str, Any]]:
    lists = [(f"run of {variant}", items) for variant, items in example.lists.items()]
    for name, items in (*lists, ("ground truth", example.truth), (f"shown in {example.variant}", example.shown)):
        for place, item in enumerate(items, 1):
            yield {"query": example.query, "list": name, "place": place, **vars(item)}
