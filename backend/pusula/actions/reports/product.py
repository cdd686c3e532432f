"""The product's figures for a week, against the week before."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from pusula import phrasing
from pusula.actions.exploration.product import FIGURES, Figure, Level, levels_between
from pusula.actions.exploration.question import MOST_METRICS, ask
from pusula.actions.exploration.run import explore
from pusula.actions.reports.document import Item, Section
from pusula.actions.reports.weeks import Week
from pusula.data.store import experiments
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.stats.difference import Interval

_MOST_SURFACES = 4
_RATES: tuple[Figure, ...] = ("ctr", "save_rate", "empty_rate")

# A value, and its interval.
Reading = tuple[float | None, Interval | None]
_NONE: Reading = (None, None)


@dataclass(frozen=True)
class ProductWeeks:
    """The whole product and each surface, in the report's week and in the two before it."""

    this: list[Level]
    last: list[Level]
    # Empty while the week is not over. `last` is then the same part of the week before.
    before_last: list[Level]
    is_over: bool
    # The team's shared metrics, in the report's week and in the one before.
    own: dict[str, tuple[Reading, Reading]]


def product_weeks(workspace: Workspace, week: Week, as_of: datetime) -> ProductWeeks:
    before = week.shifted(-1).start
    same_time = min(before + (as_of - week.start), week.start) if as_of < week.end else week.start
    own = _own_metrics(workspace, [(week.start, as_of), (before, same_time)])
    if as_of < week.end:
        last, _, this = levels_between(workspace, [before, same_time, week.start, as_of])
        return ProductWeeks(this, last, [], is_over=False, own=own)
    before_last, last, this = levels_between(workspace, [week.shifted(-2).start, before, week.start, week.end])
    return ProductWeeks(this, last, before_last, is_over=True, own=own)


def _own_metrics(workspace: Workspace, periods: list[tuple[datetime, datetime]]) -> dict[str, tuple[Reading, Reading]]:
    """One with a window counts from an exposure, and a week has none."""
    with workspace.database.read() as connection:
        names = [name for name, metric in experiments.shared_metrics(connection).items() if not metric.closes]
    names = sorted(names)[:MOST_METRICS]
    found: list[dict[str, Reading]] = []
    for since, until in periods if names else ():
        try:
            rows = explore(workspace, ask({"metrics": names, "since": since, "until": until}), until).rows
        except InputError:
            # The period has no event.
            rows = []
        found.append({row.metric: (row.value, row.ci) for row in rows})
    return {name: (found[0].get(name, _NONE), found[1].get(name, _NONE)) for name in names}


def product_section(weeks: ProductWeeks, site: str | None) -> Section:
    surfaces = list(dict.fromkeys(each.surface for each in (*weeks.this, *weeks.last)))
    shown = surfaces[: _MOST_SURFACES + 1 if len(surfaces) > 2 else 1]
    link = site and f"{site.rstrip('/')}/product"
    note = (
        f"Also: {phrasing.some(filter(None, rest))}."
        if len(surfaces) > 2 and (rest := surfaces[len(shown) :])
        else None
    )
    return Section("The product, against the week before", [_item(weeks, each, link) for each in shown], note)


def _item(weeks: ProductWeeks, surface: str | None, link: str | None) -> Item:
    this, last, before_last = (
        next((each for each in levels if each.surface == surface), None)
        for levels in (weeks.this, weeks.last, weeks.before_last)
    )
    now, then = (each.impressions if each else 0 for each in (this, last))
    earlier = "the week before" if weeks.is_over else "by this time last week"
    change = f"{phrasing.lift(now / then - 1)} on {then:,}" if then else "against none"
    told = {FIGURES[figure]: _against(_reading(figure, this), _reading(figure, last)) for figure in _RATES}
    if not _reading("empty_rate", this)[0]:
        # The week may have had no search.
        del told[FIGURES["empty_rate"]]
    if surface is None:
        told |= {name: _against(*both, write=phrasing.number) for name, both in weeks.own.items()}
    returns = _against(_reading("return_rate", last), _reading("return_rate", before_last))
    told["Last week's users who came back"] = returns
    facts = [(title, said) for title, said in told.items() if said]
    text = f"{phrasing.count(now, 'impression')}, {change} {earlier}."
    return Item(title=surface or "The whole product", text=text, link=link, facts=facts)


def _reading(figure: Figure, level: Level | None) -> Reading:
    return level.reading(figure) if level else _NONE


def _against(this: Reading, last: Reading, write: Callable[[float], str] = "{:.2%}".format) -> str | None:
    """None where neither week has such events."""

    def with_range(value: float, interval: Interval | None) -> str:
        return write(value) + (f" ({write(interval[0])} to {write(interval[1])})" if interval else "")

    (now, interval), (then, earlier) = this, last
    if now is None or not (now or then):
        return None
    if not then:
        return f"{with_range(now, interval)}."
    change, bounds = (now - then) / abs(then), None
    if interval and earlier and now:
        # As if the two weeks had different users. Shared users make the true interval narrower.
        reach = math.hypot(interval[1] - interval[0], (earlier[1] - earlier[0]) * now / then) / 2 / abs(then)
        bounds = change - reach, change + reach
    lift = phrasing.lift_with_interval(change, bounds)
    return f"{with_range(now, interval)}, against {with_range(then, earlier)}: {lift}."
