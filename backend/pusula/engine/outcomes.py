"""A finished test held as one row for each user, put in the shape that events are tallied into."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from pusula.agreement.causes.case import UNKNOWN
from pusula.engine.cohort import Enrolment, tally_entrants
from pusula.engine.population import Columns, Part, Population
from pusula.engine.tallies import Tallied
from pusula.errors import InputError, suggestion
from pusula.experiments.metrics import OnlineMetric, Tally
from pusula.sources.sql import Session, texts
from pusula.store.datasets import Details


def tally_outcomes(
    session: Session,
    rows: pa.Table,
    details: Details,
    variants: Sequence[str],
    metrics: Mapping[str, OnlineMetric],
) -> tuple[Enrolment, Tallied]:
    session.register("outcomes", rows)
    cells = "".join(
        f", CAST(cells ->> {place} AS {'DOUBLE' if kind == 'metric' else 'VARCHAR'}) AS cell_{place}"
        for place, (_, kind) in enumerate(details.columns)
    )
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE entrants AS
        SELECT row_number() OVER () AS user_key, user_id, variant, 0 AS phase {cells},
               user_id IS NOT NULL AND count(*) OVER (PARTITION BY user_id) > 1 AS several
        FROM outcomes
        QUALIFY user_id IS NULL OR row_number() OVER (PARTITION BY user_id ORDER BY variant) = 1
    """)
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE per_user AS
        SELECT * FROM entrants WHERE NOT several AND variant IN ({texts(variants)})
    """)
    counts = session.sql("SELECT 0, 0, variant, several, count(*) FROM entrants GROUP BY 3, 4").fetchall()
    population = Population(session, variants)
    columns = {name: population.capped(_columns(name, m, details), m.cap) for name, m in metrics.items()}
    return tally_entrants(counts, variants), Tallied(population, columns, None)


def assign_segment(session: Session, details: Details, attribute: str) -> None:
    """Make the table `segment` from one of the outcome's columns."""
    place = [name for name, _ in details.columns].index(attribute)
    value = f"CAST(cell_{place} AS VARCHAR)"
    if details.columns[place][1] == "metric":
        value = f"regexp_replace({value}, '\\.0$', '')"
    session.execute(f"CREATE OR REPLACE TEMP TABLE segment AS SELECT user_key, {value} AS value FROM per_user")


def segment_of_queries(session: Session, queries: pa.Array) -> list[str]:
    """The value in `segment` of the user that each offline query names."""
    session.register("asked", pa.table({"place": range(len(queries)), "user_id": queries}))
    rows = session.sql("""
        SELECT value FROM asked LEFT JOIN (SELECT user_id, value FROM per_user JOIN segment USING (user_key))
        USING (user_id) ORDER BY place
    """).fetchall()
    return [value or UNKNOWN for (value,) in rows]


def has_columns_for(metric: OnlineMetric, details: Details) -> bool:
    try:
        _columns("", metric, details)
    except InputError:
        return False
    return True


def _columns(name: str, metric: OnlineMetric, details: Details) -> Columns:
    places = {column: place for place, (column, kind) in enumerate(details.columns) if kind == "metric"}
    known = f"The outcomes have the metric columns: {', '.join(places)}."
    if metric.of is None or metric.closes or metric.surface:
        raise InputError(f'The metric "{name}" needs events, and this experiment has imported outcomes. {known}')

    def column(tally: Tally) -> str:
        # The plural lets ctr work on columns named clicks and impressions.
        for spelling in (tally.event, f"{tally.event}s"):
            if spelling in places:
                return f"cell_{places[spelling]}"
        hint = suggestion(tally.event or "", places)
        raise InputError(f'The metric "{name}" needs a column "{tally.event}".{hint} {known}')

    top, bottom = column(metric.numerator), column(metric.denominator) if metric.denominator else None
    # An empty cell is unknown, not zero, so that user is left out of this metric.
    eligible = " AND ".join(f"{cell} IS NOT NULL" for cell in (top, bottom) if cell)
    return Columns(Part(top, bottom, metric.numerator.measure == "any"), None, eligible)
