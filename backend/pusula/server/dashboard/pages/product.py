"""The Product page: the figures of each day, with experiments and decisions on the time axis."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from pusula import phrasing
from pusula.actions.exploration.product import DAYS, FIGURES, Product, ProductDay, product_fingerprint, stored_product
from pusula.data.store import experiments, results
from pusula.methods.definition.fields import named_surfaces
from pusula.methods.definition.lifecycle import Experiment
from pusula.server.dashboard import charts
from pusula.server.dashboard.day_charts import Mark, daily
from pusula.server.dashboard.rendering import View, address, experiment_address
from pusula.server.dashboard.tables import Column, Table
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter()

_SPLITS = {"surface": "Surface", "model": "Model", "all": "None"}
_DAYS = [
    Column("day", "Day", note="line"),
    *map(Column, ("surface", "model")),
    Column("users", "Users", "count"),
    Column("impressions", "Impressions", "count"),
    *(
        column
        for name in list(FIGURES)[1:]
        for column in (Column(name, FIGURES[name], "percent"), Column(f"{name}_ci", "Interval", "shares"))
    ),
]
_MARKS = [
    Column("number", "Mark"),
    Column("day", "Day"),
    Column("experiment", "Experiment", link="page"),
    Column("what", "What"),
]


@router.get("/product")
def product(
    view: View,
    home: Home,
    by: Literal["surface", "model", "all"] = "surface",
    surface: str = "",
    days: Annotated[int, Query(ge=1, le=DAYS)] = DAYS,
) -> Response:
    with home.database.read() as connection:
        found, every = stored_product(connection), experiments.every(connection)
        stamp, now = results.summary_stamp(connection, "product", ""), utc_now()
        is_current = stamp is not None and stamp.fingerprint == product_fingerprint(connection, now)
    if found is None or not found.days:
        return view.show("product.html", product=None, is_current=is_current)
    last = found.days[-1].day
    first, surface = (
        max(found.days[0].day, last - timedelta(days=days - 1)),
        surface if surface in found.surfaces else "",
    )
    shown = [each for each in found.days if each.day >= first]
    series = _series(found, shown, by, surface or None) or _series(found, shown, "all", surface or None)
    happened = sorted(row for row in _happenings(every, surface) if first <= row[0] <= now.date())
    numbers = {day: place for place, day in enumerate(dict.fromkeys(day for day, *_ in happened), 1)}
    marks = [
        Mark(day, str(number), "; ".join(f"{key} {what}" for at, key, what in happened if at == day))
        for day, number in numbers.items()
        if day <= last + timedelta(days=7)
    ]
    plots: dict[str, charts.Spec | None] = {}
    for figure, title in FIGURES.items():
        points = {name: {each.day: each.reading(figure) for each in rows} for name, rows in series.items()}
        has_any = any(value for each in points.values() for value, _ in each.values())
        plots[title] = daily(points, (first, last), marks, shares=figure != "impressions") if has_any else None
    if not plots[FIGURES["empty_rate"]]:
        del plots[FIGURES["empty_rate"]]
    rows, more = view.paged(
        sorted((row for each in series.values() for row in each), key=lambda row: row.day, reverse=True)[view.offset :]
    )
    listed = [
        {"number": numbers[day], "day": day, "experiment": key, "what": what, "page": experiment_address(key)}
        for day, key, what in happened
    ]
    period = {"since": first, "until": last + timedelta(days=1), "where": surface and f'surface="{surface}"'}
    return view.show(
        "product.html",
        Table(
            "days",
            "Each day",
            _DAYS,
            (vars(row) | {"line": ", ".join(filter(None, [row.surface, row.model]))} for row in rows),
        ),
        Table("marks", "Experiments and decisions", _MARKS, listed),
        product=found,
        is_current=is_current,
        lead=_lead(_series(found, shown, "all", surface or None), surface, first, last),
        plots=plots,
        asked={"by": by, "surface": surface, "days": days},
        options={"by": _SPLITS, "days": {n: f"The last {n} days" for n in (14, 28, DAYS)}},
        explore=address("/explore", metric=["ctr", "save_rate"], by=None if by == "all" else by, **period),
        more=more,
    )


def _series(found: Product, days: Sequence[ProductDay], by: str, surface: str | None) -> dict[str, list[ProductDay]]:
    lines: dict[str, tuple[str | None, str | None]] = {surface or "The whole product": (surface, None)}
    if by == "model":
        lines = {name: (surface, name) for name in found.models}
    elif by == "surface" and surface is None:
        lines = {name: (name, None) for name in found.surfaces}
    series = {name: [each for each in days if (each.surface, each.model) == key] for name, key in lines.items()}
    return {name: rows for name, rows in series.items() if rows}


def _lead(whole: dict[str, list[ProductDay]], surface: str, first: date, last: date) -> str:
    rows = [row for each in whole.values() for row in each]
    impressions, clicks = sum(row.impressions for row in rows), sum((row.ctr or 0) * row.impressions for row in rows)
    said = f"From {first} to {last}, {surface or 'the product'} had {phrasing.count(impressions, 'impression')}"
    return f"{said}, with a click-through of {phrasing.percent(clicks / impressions)}." if impressions else f"{said}."


def _happenings(every: Iterable[Experiment], surface: str) -> Iterator[tuple[date, str, str]]:
    """An experiment that names other surfaces is left out of one surface's view."""
    for experiment in every:
        spec, decision = experiment.spec, experiment.decision
        if surface and spec.surface and surface not in (named_surfaces(spec.surface) or [surface]):
            continue
        moments = [(spec.start, "started"), (experiment.end, "ended")]
        moments += [(phase.start, "got new weights") for phase in experiment.phases[1:]]
        moments += [(decision.at, f"was decided: {decision.label}")] if decision else []
        yield from ((when.date(), spec.key, what) for when, what in moments if when)
