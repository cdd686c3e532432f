"""Single users, with their ids."""

from collections.abc import Sequence

import pyarrow as pa

from pusula.data.engine.sums.population import Population
from pusula.data.engine.users.cohort import Cohort
from pusula.data.sources.source import PARTS


def user_rows(population: Population, cohort: Cohort | None, totals: Sequence[str]) -> pa.Table:
    """Each user's user_id, arm and phase, and `total_N` for the SQL in `totals`. With a `cohort`, also their t0.

    Where there are units, it has a row for each user in each unit, with the `unit_id`.
    """
    users = population.units.beside(population.table) if population.units else str(population.table)
    cells = "".join(f", CAST({sql} AS DOUBLE) AS total_{n}" for n, sql in enumerate(totals))
    cells += ", unit_id" if population.units else ""
    if cohort:
        # The summaries have only a key for each user.
        since = cohort.window.start - cohort.window.allowance
        events = " UNION ALL ".join(f"SELECT user_key, user_id FROM {cohort.log.events(part, since)}" for part in PARTS)
        users += f" LEFT JOIN (SELECT user_key, min(user_id) AS user_id FROM ({events}) GROUP BY 1) USING (user_key)"
        cells += ", t0"
    return population.session.sql(f"SELECT user_id, arm, phase {cells} FROM {users} ORDER BY 1").to_arrow_table()
