"""Click-through at each position, and a rate with the positions held equal."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from pusula.data.engine.sums.facts import Fact
from pusula.data.engine.sums.population import Arms, MetricColumns, RatioColumns
from pusula.data.engine.sums.tallies import EventMetricTable, FactRatio
from pusula.data.engine.user_sums import Amounts, sum_by_user
from pusula.data.engine.users.census import Census
from pusula.data.engine.users.scope import Scope
from pusula.data.sources.sql import sent, text
from pusula.methods.definition.tallies import Tally

DEEPEST_POSITION = 20


def position_ratios(census: Census, scope: Scope) -> dict[int, FactRatio]:
    """Clicks over impressions, at each position where something was shown."""
    shown = {n for each in census.shown if scope.has(each.surface) for n in each.positions if n <= DEEPEST_POSITION}
    return {
        n: FactRatio(*(Fact(Tally(kind), scope, position=n) for kind in ("click", "impression"))) for n in sorted(shown)
    }


def by_position(tallied: EventMetricTable, ratios: dict[int, FactRatio]) -> dict[int, Arms]:
    """Each position's arms, among the users who had a click or an impression there."""
    parts = {position: ratio.part(tallied.per_user) for position, ratio in ratios.items()}
    return tallied.population.arms(
        {n: MetricColumns(part, eligible=f"{part.numerator} + {part.denominator} > 0") for n, part in parts.items()}
    )


def reweighted(tallied: EventMetricTable, census: Census, ratio: FactRatio, reference: int) -> Arms:
    """A ratio per impression; and, as the earlier period, the same with each arm's positions weighted like one arm's.

    Only actions that have a position take part in that.
    """
    cohort = tallied.cohort
    scope = ratio.top.scope
    rows = [each for each in census.shown if scope.has(each.surface)]
    shown: Counter[tuple[int, int]] = Counter()
    for each in rows:
        shown.update({(each.arm, position): each.copies for position in each.positions})
    weights = {(arm, position): shown[reference, position] / count for (arm, position), count in shown.items()}
    of_rows = {(each.arm, each.block, each.slots): sum(weights[each.arm, n] for n in each.positions) for each in rows}

    def lookup(found: Mapping[Any, float], *keys: str) -> str:
        cells = [pa.array(each, pa.int64()) for each in zip(*found, strict=True)]
        table = pa.table([*cells, pa.array(found.values(), pa.float64())], [*keys, "weight"])
        return f"JOIN {sent(cohort.session, 'weights', table)} USING ({', '.join(keys)})"

    event = text(ratio.top.tally.event or "")
    amount = "1" if ratio.top.is_count else "coalesce(value, 0)"
    acted = f"{cohort.of_users(cohort.log.others)} {lookup(weights, 'arm', 'position')}"
    listed = f"{cohort.of_users(cohort.log.showings)} {lookup(of_rows, 'arm', 'block', 'slots')}"
    parts = [
        Amounts(f"{acted} WHERE type = {event} AND {scope.condition}", {"top": f"weight * {amount}"}),
        Amounts(f"{listed} WHERE {scope.condition}", {"bottom": "weight * copies"}),
    ]
    users = sum_by_user(cohort.session, tallied.population.table, parts, {"top": "DOUBLE", "bottom": "DOUBLE"})
    both = MetricColumns(ratio.part(tallied.per_user), RatioColumns("top", "bottom"))
    return replace(tallied.population, table=users).arms({0: both})[0]
