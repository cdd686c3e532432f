"""Click-through at each position."""

from collections.abc import Iterable

from pusula.engine.population import Arms, Columns, Part
from pusula.engine.showings import shown_at
from pusula.engine.tallies import TalliedEvents

DEEPEST_POSITION = 20


def by_position(tallied: TalliedEvents, shown: Iterable[int]) -> dict[int, Arms]:
    """Clicks over impressions on the experiment's surfaces, among the users who had either at the position.

    A column for each position takes half the time and a third of the memory that a row for each does.
    """
    cohort, scope = tallied.cohort, tallied.scope.condition
    positions = sorted(position for position in set(shown) if position <= DEEPEST_POSITION)
    if not positions:
        return {}
    showings = ", ".join(f"CAST(sum({shown_at(n)}) AS INT) AS shown_{n}" for n in positions)
    clicks = ", ".join(f"CAST(count(CASE WHEN position = {n} THEN 1 END) AS INT) AS clicked_{n}" for n in positions)
    users = f"""(
        SELECT * FROM (
            SELECT user_key, arm, phase, {showings} FROM {cohort.of_users(cohort.log.showings)} WHERE {scope}
            GROUP BY 1, 2, 3
        ) FULL JOIN (
            SELECT user_key, arm, phase, {clicks} FROM {cohort.of_users(cohort.log.others)}
            WHERE type = 'click' AND {scope} GROUP BY 1, 2, 3
        ) USING (user_key, arm, phase)
    )"""
    rates = {
        n: Columns(
            Part(f"coalesce(clicked_{n}, 0)", f"coalesce(shown_{n}, 0)", are_counts=True),
            eligible=f"clicked_{n} > 0 OR shown_{n} > 0",
        )
        for n in positions
    }
    return tallied.population.arms(rates, users)
