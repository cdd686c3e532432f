"""Click-through at each position."""

from pusula.engine.census import Census
from pusula.engine.facts import Fact
from pusula.engine.population import Arms, Columns
from pusula.engine.scope import Scope
from pusula.engine.tallies import Ratio, TalliedEvents
from pusula.experiments.metrics import Tally

DEEPEST_POSITION = 20


def position_ratios(census: Census, scope: Scope) -> dict[int, Ratio]:
    """Clicks over impressions, at each position where something was shown."""
    shown = {n for each in census.shown if scope.has(each.surface) for n in each.positions if n <= DEEPEST_POSITION}
    return {
        n: Ratio(*(Fact(Tally(kind), scope, position=n) for kind in ("click", "impression"))) for n in sorted(shown)
    }


def by_position(tallied: TalliedEvents, ratios: dict[int, Ratio]) -> dict[int, Arms]:
    """Each position's arms, among the users who had a click or an impression there."""
    parts = {position: ratio.part(tallied.per_user) for position, ratio in ratios.items()}
    return tallied.population.arms(
        {n: Columns(part, eligible=f"{part.numerator} + {part.denominator} > 0") for n, part in parts.items()}
    )
