"""The product's figures for a week, against the week before."""

from dataclasses import dataclass
from datetime import datetime

from pusula import phrasing
from pusula.exploration.product import FIGURES, Figure, Level, levels_between
from pusula.reports.document import Item, Section
from pusula.reports.weeks import Week
from pusula.stats.difference import Interval
from pusula.workspace import Workspace

_MOST_SURFACES = 4
_RATES: tuple[Figure, ...] = ("ctr", "save_rate")


@dataclass(frozen=True)
class ProductWeeks:
    """The whole product and each surface, in the report's week and in the two before it."""

    this: list[Level]
    last: list[Level]
    # Empty while the week is not over. `last` is then the same part of the week before.
    before_last: list[Level]
    is_over: bool


def product_weeks(workspace: Workspace, week: Week, as_of: datetime) -> ProductWeeks:
    before = week.shifted(-1).start
    if as_of < week.end:
        last, _, this = levels_between(
            workspace, [before, min(before + (as_of - week.start), week.start), week.start, as_of]
        )
        return ProductWeeks(this, last, [], is_over=False)
    before_last, last, this = levels_between(workspace, [week.shifted(-2).start, before, week.start, week.end])
    return ProductWeeks(this, last, before_last, is_over=True)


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
    facts = [(FIGURES[figure], said) for figure in _RATES if (said := _against(figure, this, last))]
    if said := _against("return_rate", last, before_last):
        facts.append(("Last week's users who came back", said))
    text = f"{phrasing.count(now, 'impression')}, {change} {earlier}."
    return Item(title=surface or "The whole product", text=text, link=link, facts=facts)


def _against(figure: Figure, this: Level | None, last: Level | None) -> str | None:
    """None where neither week has such events."""
    (now, interval), (then, earlier) = (each.reading(figure) if each else (None, None) for each in (this, last))
    if now is None or not (now or then):
        return None
    said = _with_range(now, interval)
    return f"{said}, against {_with_range(then, earlier)}: {phrasing.lift(now / then - 1)}." if then else f"{said}."


def _with_range(share: float, interval: Interval | None) -> str:
    low, high = interval or (None, None)
    return f"{share:.2%}" + (f" ({low:.2%} to {high:.2%})" if interval else "")
