"""The value of a user attribute that held when each user was exposed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pusula.agreement.causes.case import UNKNOWN
from pusula.engine.cohort import Cohort
from pusula.engine.population import Population
from pusula.engine.queries import Asked
from pusula.engine.user_sums import Amounts, sum_by_user
from pusula.sources.source import EARLIEST
from pusula.sources.sql import drop, one_row, table, text

OTHER = "(other)"
MOST_VALUES = 20
# The latest dated row wins, then an undated one; among equals, the latest import, and then the user's own id.
_LATEST = "valid_from DESC NULLS LAST, import_id DESC, id_key <> user_key, user_id"


@dataclass(frozen=True)
class Grouping:
    """The users by one attribute, with its missing values named and its rarest joined."""

    # Their table has the place of each one's label as `label`.
    population: Population
    labels: Sequence[str]
    # Users by label, phase and variant.
    sizes: dict[tuple[str, int, str], int]

    def labels_of(self, values: Sequence[str | None]) -> list[str]:
        kept = set(self.labels[2:])
        return [UNKNOWN if value is None else value if value in kept or not kept else OTHER for value in values]


def values_of_users(cohort: Cohort, attribute: str) -> str:
    """SQL for the `number` and `value` of the users who have one."""
    session, rows = cohort.session, _holding(cohort, attribute, cohort.users)
    values = table(session, "attribute", f"SELECT number, value FROM {rows}")
    # Most attributes have one row for each user, and need no sorting.
    if one_row(session, f"SELECT count(*) = count(DISTINCT number) FROM {values}")[0]:
        return values
    drop(session, values)
    return table(session, "attribute", f"SELECT number, value FROM {rows} {_first_of('number')}")


def values_of_queries(cohort: Cohort, attribute: str, asked: Asked) -> list[str | None]:
    """Each offline query is read as a user: at their exposure, or else at the start."""
    subjects = f"""(
        SELECT place, user_key, coalesce(t0, {cohort.window.start}) AS t0
        FROM {asked.table} LEFT JOIN {cohort.users} USING (user_key)
    )"""
    found = f"SELECT place, value FROM {_holding(cohort, attribute, subjects)} {_first_of('place')}"
    query = f"SELECT value FROM {asked.table} LEFT JOIN ({found}) USING (place) ORDER BY place"
    values: list[str | None] = cohort.session.sql(query).to_arrow_table()[0].to_pylist()
    return values


def group_users(population: Population, values: str) -> Grouping:
    """`values` is SQL for users' `number` and `value`."""
    session, known = population.session, f"(SELECT * FROM {values} WHERE value IS NOT NULL)"
    commonest = f"SELECT value FROM {known} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MOST_VALUES}"
    labels = [UNKNOWN, OTHER, *(value for (value,) in session.sql(commonest).fetchall())]
    # A value may itself read "(unknown)".
    places = " ".join(f"WHEN {text(label)} THEN {labels.index(label)}" for label in labels)
    labelled = Amounts(known, {"label": f"CASE value {places} ELSE 1 END"})
    users = sum_by_user(session, population.table, [labelled], {"label": "INT"})
    rows = session.sql(f"SELECT label, phase, arm, count(*) FROM {users} GROUP BY 1, 2, 3").fetchall()
    sizes = {(labels[label], phase, population.variants[arm]): count for label, phase, arm, count in rows}
    return Grouping(replace(population, table=users), labels, sizes)


def _holding(cohort: Cohort, attribute: str, subjects: str) -> str:
    return f"""(
        SELECT * FROM {cohort.log.attributes} JOIN {subjects} USING (user_key)
        WHERE attribute = {text(attribute)} AND coalesce(valid_from, {EARLIEST}) <= t0
    )"""


def _first_of(subject: str) -> str:
    return f"QUALIFY row_number() OVER (PARTITION BY {subject} ORDER BY {_LATEST}) = 1"
