"""Past experiments, as offline and online lifts."""

from dataclasses import dataclass, fields

import sqlalchemy as sa

from pusula.data.store.tables import history


@dataclass(frozen=True)
class PastResult:
    experiment: str
    side: str
    metric: str
    lift: float
    low: float | None
    high: float | None


def rows(connection: sa.Connection) -> list[PastResult]:
    """A later import overrides an earlier one for the same experiment, side and metric."""
    query = sa.select(*(history.c[field.name] for field in fields(PastResult))).order_by(history.c.import_id)
    latest = {(row.experiment, row.side, row.metric): PastResult(**row) for row in connection.execute(query).mappings()}
    return [latest[key] for key in sorted(latest)]
