"""A finished test held as one row for each user, put in the shape that events are tallied into."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa

from pusula.data.engine.sums.population import MetricColumns, Population, RatioColumns
from pusula.data.engine.sums.tallies import MetricTable
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.bots import NO_PAST, Bots, find_bots
from pusula.data.engine.users.clusters import Units
from pusula.data.engine.users.cohort import Enrolment, arm_of, count_entrants, leave_out
from pusula.data.engine.users.entrant_sample import Entrants, sample_size
from pusula.data.engine.users.members import as_unit_id
from pusula.data.engine.users.properties import users_matching
from pusula.data.engine.users.queries import QueryIds
from pusula.data.engine.window import Window
from pusula.data.sources.sql import Session, one_row, sent, table, user_key
from pusula.data.store.datasets import Details
from pusula.errors import InputError, suggestion
from pusula.methods.definition.metrics import BUILT_IN, OnlineMetric
from pusula.methods.definition.tallies import Tally
from pusula.methods.definition.units import USER, names_a_unit


def tally_outcomes(
    session: Session,
    rows: pa.Table,
    details: Details,
    window: Window,
    metrics: Mapping[str, OnlineMetric],
    unit: str = USER,
) -> tuple[Enrolment, MetricTable]:
    variants = window.variants
    excluded = window.excluded_users
    cells = "".join(
        f", CAST(cells ->> {place} AS {'DOUBLE' if kind == 'metric' else 'VARCHAR'}) AS cell_{place}"
        for place, (_, kind) in enumerate(details.columns)
    )
    # A row with no id is a user of its own.
    key = f"coalesce({user_key('user_id')}, -row_number() OVER ())"
    keyed = f"SELECT {key} AS user_key, user_id, variant, {arm_of(variants)} AS arm, 0 AS phase {cells}"
    outcomes = table(session, "outcomes", f"{keyed} FROM {sent(session, 'outcome_rows', rows)}")
    firsts = f"""
        SELECT *, count(arm) OVER (PARTITION BY user_key) > 1 AS several FROM {outcomes}
        QUALIFY row_number() OVER (PARTITION BY user_key ORDER BY arm NULLS LAST) = 1
    """
    if unit != USER:
        firsts = _members(outcomes, details, unit)
    numbered = f"SELECT *, row_number() OVER () AS number, CASE WHEN arm IS NULL THEN 0 END AS odd FROM ({firsts})"
    entrants = table(session, "entrants", numbered)
    left_out = Counter[str]()
    matching = None
    lacking = list[str]()
    if excluded:
        matching, lacking = users_matching(session, entrants, excluded, partial(column_values, entrants, details))
    if matching:
        entrants, left_out = leave_out(session, entrants, matching, variants)
    counts_now = "NOT several AND arm IS NOT NULL"
    bots = _find_bots(session, f"{entrants} WHERE {counts_now}", details, window)
    if bots.table:
        entrants = f"(SELECT * FROM {entrants} WHERE user_key NOT IN (SELECT user_key FROM {bots.table}))"
    per_user = table(session, "per_user", f"SELECT * FROM {entrants} WHERE {counts_now}")
    entrants = f"(SELECT * FROM {entrants} WHERE arm IS NOT NULL OR odd IS NOT NULL)"
    dealt = entrants
    units = None
    if unit != USER:
        units = Units.of(session, unit, f"(SELECT *, 0 AS t0 FROM {per_user})", window)
        dealt = f"(SELECT min(arm) AS arm, several FROM {entrants} GROUP BY unit_id, several)"
    counts = session.sql(f"SELECT 0, 0, arm, several, count(*) FROM {dealt} GROUP BY 3, 4").fetchall()
    unknown = session.sql(f"SELECT variant, count(*) FROM {outcomes} WHERE arm IS NULL GROUP BY 1").fetchall()
    population = Population(session, UserTable(per_user), variants, units=units)
    columns = {name: population.capped(_columns(name, m, details), m.cap) for name, m in metrics.items()}
    enrolment = replace(
        count_entrants(counts, unknown, variants), excluded=left_out, unknown_properties=lacking, bots=bots
    )
    if units:
        people = session.sql(f"SELECT arm, count(DISTINCT user_key) FROM {per_user} GROUP BY 1").fetchall()
        (everyone,) = one_row(session, f"SELECT count(DISTINCT user_key) FROM {per_user}")
        (placed,) = one_row(session, f"SELECT count(*) FROM ({firsts})")
        enrolment = replace(
            enrolment,
            people=Counter({variants[arm]: users for arm, users in people}),
            everyone=everyone,
            in_several=one_row(session, f"SELECT count(*) FROM {entrants} WHERE several")[0],
            unplaced={"row": (len(rows) - placed, len(rows))},
        )
        population = replace(population, table=UserTable(f"(SELECT * EXCLUDE (unit_id) FROM {per_user})"))
    return enrolment, MetricTable(population, columns)


def _members(outcomes: str, details: Details, unit: str) -> str:
    """SQL for the rows, each with its `unit_id` and whether that is in `several` variants."""
    names = [name for name, _ in details.columns]
    if unit not in names:
        raise InputError(
            f'The unit is "{unit}", and the outcomes have no such column.{suggestion(unit, names)} '
            "Import them with it. If each row is one whole unit, leave the unit out of the experiment."
        )
    unit_id = as_unit_id(f"CAST(cell_{names.index(unit)} AS VARCHAR)")
    return f"""
        SELECT *, coalesce(min(arm) OVER whole < max(arm) OVER whole, false) AS several
        FROM (SELECT *, {unit_id} AS unit_id FROM {outcomes}) WHERE unit_id IS NOT NULL
        WINDOW whole AS (PARTITION BY unit_id)
    """


def _find_bots(session: Session, users: str, details: Details, window: Window) -> Bots:
    """The rule needs each user's impressions and clicks."""
    if not has_columns_for(BUILT_IN["ctr"], details):
        return Bots()
    ctr = _columns("ctr", BUILT_IN["ctr"], details).during
    totals = f"""
        SELECT *, shown + clicks AS events, {NO_PAST}
        FROM (
            SELECT user_key, arm, {ctr.denominator} AS shown, {ctr.numerator} AS clicks FROM {users}
        ) WHERE shown + clicks IS NOT NULL
    """
    return find_bots(session, totals, window.excluded_bots)


def column_values(users: UserTable | str, details: Details, name: str) -> str | None:
    """SQL for the users' number, user_key and value, from one of the outcomes' columns."""
    if name == "user_id":
        return f"(SELECT number, user_key, user_id AS value FROM {users})"
    if (place := next((n for n, (column, _) in enumerate(details.columns) if column == name), None)) is None:
        return None
    value = f"CAST(cell_{place} AS VARCHAR)"
    if details.columns[place][1] == "metric":
        value = f"regexp_replace({value}, '\\.0$', '')"
    return f"(SELECT number, user_key, {value} AS value FROM {users})"


def sample_outcomes(population: Population, details: Details, everyone: int) -> Entrants:
    """A column of numbers is a property only if its name is like a unit's."""
    columns = {
        name: f"cell_{n}" for n, (name, kind) in enumerate(details.columns) if kind == "segment" or names_a_unit(name)
    }
    rows = str(population.table)
    if population.units:
        rows = f"{population.units.beside(rows)} WHERE is_first"
        columns[USER] = "user_id"
    cells = "".join(f", {as_unit_id(f'CAST({cell} AS VARCHAR)')}" for cell in columns.values())
    query = f"SELECT arm {cells} FROM {rows} ORDER BY md5(user_id), user_key LIMIT {sample_size(everyone)}"
    found = population.session.sql(query).fetchall()
    values = {name: {n: row[place] for n, row in enumerate(found)} for place, name in enumerate(columns, 1)}
    arms = {n: row[0] for n, row in enumerate(found)}
    return Entrants(arms=arms, values=values, everyone=everyone, is_steady=lambda name: True)


def values_of_queries(session: Session, values: str, asked: QueryIds) -> list[str | None]:
    """The value in `column_values` of the user that each offline query names."""
    query = f"SELECT min(value) FROM {asked.table} LEFT JOIN {values} USING (user_key) GROUP BY place ORDER BY place"
    return [value for (value,) in session.sql(query).fetchall()]


def has_columns_for(metric: OnlineMetric, details: Details) -> bool:
    try:
        _columns("", metric, details)
    except InputError:
        return False
    return True


def _columns(name: str, metric: OnlineMetric, details: Details) -> MetricColumns:
    places = {column: place for place, (column, kind) in enumerate(details.columns) if kind == "metric"}
    known = f"The outcomes have the metric columns: {', '.join(places)}."
    if metric.of is None or metric.closes or metric.is_on_surfaces or metric.reads_properties:
        raise InputError(f'The metric "{name}" needs events, and this experiment has imported outcomes. {known}')

    def column(tally: Tally) -> str:
        # The plural lets ctr work on columns named clicks and impressions.
        for spelling in (tally.event, f"{tally.event}s"):
            if spelling in places:
                return f"cell_{places[spelling]}"
        hint = suggestion(tally.event or "", places)
        raise InputError(f'The metric "{name}" needs a column "{tally.event}".{hint} {known}')

    def total(tally: Tally) -> str:
        return (
            f"({' + '.join(f'{each.sign} * {column(each)}' for each in tally.parts)})" if tally.terms else column(tally)
        )

    top = total(metric.numerator)
    bottom = total(metric.denominator) if metric.denominator else None
    # An empty cell is unknown, not zero, so that user is left out of this metric.
    eligible = " AND ".join(f"{cell} IS NOT NULL" for cell in (top, bottom) if cell)
    return MetricColumns(RatioColumns(top, bottom, metric.numerator.measure == "any"), None, eligible)
