"""The value of a user attribute that held when each user was exposed."""

from collections.abc import Sequence
from dataclasses import dataclass

from pusula.agreement.causes.case import UNKNOWN
from pusula.engine.cohort import Cohort
from pusula.engine.log import Log
from pusula.engine.population import Population
from pusula.engine.queries import Asked
from pusula.sources.source import EARLIEST
from pusula.sources.sql import table, text, texts

OTHER = "(other)"
MOST_VALUES = 20


@dataclass(frozen=True)
class Grouping:
    """The users by one attribute, with its missing values named and its rarest joined."""

    # SQL for user_key and value, which may be null; and for the label of such a value.
    users: str
    label: str
    # Users by label, phase and variant.
    sizes: dict[tuple[str, int, str], int]


def attribute_names(log: Log) -> list[str]:
    query = f"SELECT DISTINCT attribute FROM {log.attributes} ORDER BY 1"
    return [name for (name,) in log.session.sql(query).fetchall()]


def attribute_values(cohort: Cohort, attribute: str, asked: Asked | None) -> str:
    """A table of user_key and value, for the cohort. Asked queries are read as users too, as at the start.

    The latest dated row wins, then an undated one; among equals, the latest import, and then the user's own id.
    """
    subjects = f"SELECT user_key, t0 FROM {cohort.users}"
    if asked:
        others = (
            f"{asked.table} WHERE NOT EXISTS (SELECT 1 FROM {cohort.users} u WHERE u.user_key = {asked.table}.user_key)"
        )
        subjects += f" UNION ALL SELECT user_key, {cohort.window.start} FROM {others}"
    latest = "valid_from DESC NULLS LAST, import_id DESC, id_key <> user_key, user_id"
    query = f"""
        SELECT user_key, value FROM {cohort.log.attributes} JOIN ({subjects}) USING (user_key)
        WHERE attribute = {text(attribute)} AND coalesce(valid_from, {EARLIEST}) <= t0
        QUALIFY row_number() OVER (PARTITION BY user_key ORDER BY {latest}) = 1
    """
    return table(cohort.session, "attribute", query)


def group_users(population: Population, values: str) -> Grouping:
    """`values` is SQL for user_key and value."""
    users, session = f"{population.table} LEFT JOIN {values} USING (user_key)", population.session
    commonest = (
        f"SELECT value FROM {users} WHERE value IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MOST_VALUES}"
    )
    label = _label([value for (value,) in session.sql(commonest).fetchall()])
    rows = session.sql(f"SELECT {label}, phase, arm, count(*) FROM {users} GROUP BY 1, 2, 3").fetchall()
    return Grouping(values, label, {(value, phase, population.variants[arm]): n for value, phase, arm, n in rows})


def labels_of_queries(population: Population, grouping: Grouping, asked: Asked) -> list[str]:
    """The segment of each offline query, read as a user."""
    query = f"SELECT {grouping.label} FROM {asked.table} LEFT JOIN {grouping.users} USING (user_key) ORDER BY place"
    labels: list[str] = population.session.sql(query).to_arrow_table()[0].to_pylist()
    return labels


def _label(kept: Sequence[str]) -> str:
    if not kept:
        return f"coalesce(value, {text(UNKNOWN)})"
    return (
        f"CASE WHEN value IS NULL THEN {text(UNKNOWN)} WHEN value IN ({texts(kept)}) THEN value ELSE {text(OTHER)} END"
    )
