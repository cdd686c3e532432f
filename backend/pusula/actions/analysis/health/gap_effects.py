"""Whether the days of a tracking gap decide the result."""

from dataclasses import replace
from typing import Literal

from pusula.actions.analysis.sides.effects import Effects, Names
from pusula.data.engine.breakdowns.daily import with_and_without
from pusula.data.engine.sums.population import Arms
from pusula.methods.stats.moments import EARLIER_NUMERATOR, pool_phases, total
from pusula.methods.verdicts.sides import Side


def without_days(effects: Effects, days: list[int]) -> tuple[str, Literal["reading", "size"] | None]:
    """What leaving the days out does, in words; and what it changes by more than chance would."""
    whole = effects.online
    window = effects.opened.window
    fewer = effects.within(replace(window, excluded_days=[*window.excluded_days, *days]))
    changes = effects.changes(fewer.every)
    for change in filter(None, [*changes, effects.misstated(fewer.every)]):
        name = change.metric
        if not whole.metrics[name].kind.adds_up:
            has_moved = _moves_without_totals(*(each.every[name].compare(*change.pair) for each in (whole, fewer)))
        else:
            both = with_and_without(whole.tallied, fewer.tallied, name)
            has_moved = _moves(both, change.pair, is_lane=not whole.data.has_groups)
        if has_moved:
            without = "Without that day" if len(days) == 1 else "Without those days"
            said = f"{without}, {change.subject(window.variants[0])} is {change.after} and not {change.before}."
            return said, "reading" if change in changes else "size"
    return effects.no_change, None


def _moves(both: Arms, pair: Names, *, is_lane: bool) -> bool:
    """By over two standard errors of the move. `both` has the metric on fewer days as its earlier period."""
    variant, against = pair
    groups = [total(both[variant])] if is_lane else list(pool_phases(both[variant], both[against]))
    if min(each.users for each in groups) < 2:
        return False
    moves = [(each.ratio() or 0) - (each.ratio(EARLIER_NUMERATOR) or 0) for each in groups]
    variance = sum(each.variance(each.influence() - each.influence(EARLIER_NUMERATOR)) / each.users for each in groups)
    return (moves[0] - sum(moves[1:])) ** 2 > 4 * variance


def _moves_without_totals(whole: Side, trimmed: Side) -> bool:
    """For a metric with no total for each user. The move's variance is taken as what the missing days cost."""
    if whole.diff is None or trimmed.diff is None:
        return False
    return (whole.diff - trimmed.diff) ** 2 > 4 * abs((trimmed.se or 0) ** 2 - (whole.se or 0) ** 2)
