"""Where the two sides disagree: groups of queries, classes, single queries, and the metrics that predict."""

from collections.abc import Iterator, Sequence
from typing import Any

from fastapi import APIRouter, Response

from pusula.methods.by_query import wording
from pusula.methods.by_query.result import ByQuery, QueryLift, QueryRow
from pusula.methods.verdicts.wording import VerdictKind
from pusula.server.dashboard import charts
from pusula.server.dashboard.pages.comparisons import Opened, chosen_treatment
from pusula.server.dashboard.query_chart import offline_against_online
from pusula.server.dashboard.rendering import View, address
from pusula.server.dashboard.tables import Column, Table

router = APIRouter()

_PREDICTORS = [
    Column("variant"),
    Column("metric", "Offline metric", "metric"),
    Column("queries", "Queries", "count"),
    Column("slope", "Slope", "number"),
    Column("ci", "Interval", "bounds"),
    Column("p"),
    Column("p_adjusted", "Adjusted p", "p"),
    Column("outcome", "Reading", "status", note="note"),
]
_ITEMS = ("query_id", "variant", "item", "title", "grade", "position", "impressions", "clicks", "ctr")


@router.get("/experiments/{key}/where")
def where(view: View, subject: Opened, variant: str = "", query: int = 1) -> Response:
    """`query` is the place in the table of the query whose lists are open. So no address holds a search's text."""
    analysis = subject.analysis
    if analysis is None or analysis.by_query is None:
        return view.show("experiment/where.html", **subject.context, found=None)
    found = analysis.by_query
    variant = chosen_treatment(analysis, variant)
    groups = [row for row in found.groups if row.variant == variant]
    classes = sorted((row for row in found.classes if row.variant == variant), key=lambda row: row.outcome != "worse")
    queries = [row for row in found.queries if row.variant == variant]
    predictors = [row for row in found.predictors if row.variant == variant]
    with_lists = [row for row in queries if row.shown]
    is_preference = bool(analysis.preference)

    dots: list[tuple[str, QueryLift]] = [(f"{row.users:,} users", row) for row in found.bands if row.variant == variant]
    has_bands = bool(dots)
    dots = dots or [(row.text or row.query_id, row) for row in queries]
    effect = "Preference" if is_preference else f"Lift in {found.metric}"
    # The interval of a group with too little data would take up the whole scale.
    tested = [row for row in groups if row.p is not None] or groups
    estimates = [charts.Estimate(wording.GROUP_LABELS[r.group], r.effect, r.effect_ci, r.outcome) for r in tested]
    numbers = _numbers(found, is_preference=is_preference)
    size = [Column("queries", None if found.kind == "users" else "Queries", "count")]
    size.append(Column("share_of_traffic", "Traffic", "percent"))
    is_shared_out = any(row.share_of_difference is not None for row in groups)
    group_columns = [Column("group"), Column("label", "Group"), *size, *numbers, Column("rates_differ")]
    group_columns.append(Column("share_of_difference", "Of the difference" if is_shared_out else None, "percent"))
    group_rows = [vars(row) | {"label": wording.GROUP_LABELS[row.group]} for row in groups]
    class_columns = [Column("attribute", "By"), Column("group", "Class"), *size, *numbers]
    query_rows = _query_rows(queries if view.export else with_lists, variant)
    return view.show(
        "experiment/where.html",
        Table("groups", "Groups of queries", group_columns, group_rows),
        Table("classes", "Classes of queries", class_columns, list(map(vars, classes))),
        Table("queries", "Single queries", _query_columns(found, numbers), list(query_rows)),
        Table("lists", "The lists shown", [*map(Column, _ITEMS)], _item_rows(with_lists)),
        Table("predictors", "Offline metrics as predictors", _PREDICTORS, list(map(vars, predictors))),
        **subject.context,
        found=found,
        variant=variant,
        effect=effect,
        scatter=offline_against_online(dots, f"Offline difference in {found.offline_metric}", effect),
        has_bands=has_bands,
        by_group=charts.intervals(estimates) if estimates else None,
        listed=len(queries),
        opened=with_lists[min(max(query, 1), len(with_lists)) - 1] if with_lists else None,
        prediction=wording.prediction(predictors, found.kind),
        across_queries=wording.ACROSS_QUERIES,
    )


def _numbers(found: ByQuery, *, is_preference: bool) -> list[Column]:
    effect = "preference" if is_preference else "lift"
    has_clicks = found.kind != "users"
    return [
        Column("variant"),
        Column("users", "Users", "count"),
        *map(Column, ("lists", "control", "value")),
        Column(effect, effect.capitalize(), "lift"),
        Column(f"{effect}_ci", "Interval", "lifts"),
        Column(
            "clicks_gained", ("Credits ahead" if is_preference else "Clicks gained") if has_clicks else None, "signed"
        ),
        *map(Column, ("control_empty_rate", "empty_rate", "p", "p_adjusted")),
        Column("outcome", "Reading", "status", note="note"),
    ]


def _query_columns(found: ByQuery, numbers: Sequence[Column]) -> list[Column]:
    has_offline = found.offline_metric is not None
    return [
        Column("query_id", "Query", link="link", note="text"),
        Column("group"),
        Column("lists", "Lists", "count"),
        Column("offline_diff", "Offline difference" if has_offline else None, "signed"),
        *(column for column in numbers if column.name != "lists"),
        Column("state"),
        Column("verdict", "Both sides" if has_offline else None),
    ]


def _query_rows(queries: Sequence[QueryRow], variant: str) -> Iterator[dict[str, Any]]:
    for place, row in enumerate(queries, 1):
        verdict = wording.GROUP_LABELS[row.group] if row.group == "not_in_truth" else VerdictKind(row.state).label
        yield vars(row) | {"link": f"{address('', variant=variant, query=place)}#lists", "verdict": verdict}


def _item_rows(queries: Sequence[QueryRow]) -> Iterator[dict[str, Any]]:
    for row in queries:
        for variant, items in row.shown.items():
            yield from ({"query_id": row.query_id, "variant": variant, **vars(item)} for item in items)
