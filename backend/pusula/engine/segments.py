"""The value of a user attribute that held when each user was exposed."""

from collections.abc import Sequence

import pyarrow as pa

from pusula.agreement.causes.case import UNKNOWN
from pusula.sources.sql import Session, text, texts, user_key

OTHER = "(other)"
MOST_VALUES = 20


def attribute_names(session: Session) -> list[str]:
    return [name for (name,) in session.sql("SELECT DISTINCT attribute FROM users ORDER BY 1").fetchall()]


def assign(session: Session, attribute: str) -> None:
    """Make the table `segment` of user_key and value, for the cohort."""
    session.execute(f"CREATE OR REPLACE TEMP TABLE segment AS {_values_at('cohort', attribute)}")


def bound(session: Session) -> list[str]:
    """Name the missing values of `segment`, and join its rarest. Returns the values kept, largest first."""
    rows = session.sql(f"""
        SELECT value FROM segment WHERE value IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MOST_VALUES}
    """).fetchall()
    kept = [value for (value,) in rows]
    session.execute(f"CREATE OR REPLACE TEMP TABLE segment AS SELECT user_key, {_bounded(kept)} AS value FROM segment")
    return kept


def sizes(session: Session) -> dict[tuple[str, int, str], int]:
    """Users by segment value, phase and variant."""
    query = "SELECT value, phase, variant, count(*) FROM segment JOIN per_user USING (user_key) GROUP BY 1, 2, 3"
    return {(value, phase, variant): users for value, phase, variant, users in session.sql(query).fetchall()}


def of_queries(session: Session, attribute: str, queries: pa.Array, start: int, kept: Sequence[str]) -> list[str]:
    """The segment of each offline query, read as a user: at their exposure, or else at the start."""
    session.register("asked", pa.table({"place": range(len(queries)), "query_id": queries}))
    subjects = f"""(
        SELECT place, user_key, coalesce(t0, {start}) AS t0
        FROM (SELECT place, {user_key("query_id")} AS user_key FROM asked) LEFT JOIN cohort USING (user_key)
    )"""
    label = _bounded(kept) if kept else f"coalesce(value, {text(UNKNOWN)})"
    query = f"SELECT {label} FROM ({_values_at(subjects, attribute)}) JOIN {subjects} USING (user_key) ORDER BY place"
    return [value for (value,) in session.sql(query).fetchall()]


def _values_at(subjects: str, attribute: str) -> str:
    """The latest dated row wins, then an undated one; among equals, the latest import."""
    latest = "a.valid_from DESC NULLS LAST, a.import_id DESC"
    return f"""
        SELECT user_key, value FROM (
            SELECT s.user_key, a.value,
                   row_number() OVER (PARTITION BY s.user_key ORDER BY {latest}) AS turn
            FROM {subjects} s LEFT JOIN (SELECT * FROM users WHERE attribute = {text(attribute)}) a
              ON a.user_key = s.user_key AND coalesce(a.valid_from, {-(2**62)}) <= s.t0
        ) WHERE turn = 1
    """


def _bounded(kept: Sequence[str]) -> str:
    known = f"WHEN value IN ({texts(kept)}) THEN value" if kept else ""
    return f"CASE WHEN value IS NULL THEN {text(UNKNOWN)} {known} ELSE {text(OTHER)} END"
