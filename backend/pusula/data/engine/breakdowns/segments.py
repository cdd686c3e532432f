"""The users, grouped by the values of one property."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pusula.data.engine.sums.population import Population
from pusula.data.engine.sums.user_sums import Amounts, sum_by_user
from pusula.data.sources.sql import text
from pusula.methods.causes.case import UNKNOWN

OTHER = "(other)"
MOST_VALUES = 20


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


def group_users(population: Population, values: str) -> Grouping:
    """`values` is SQL for users' `number` and `value`."""
    session = population.session
    known = f"(SELECT * FROM {values} WHERE value IS NOT NULL)"
    commonest = f"SELECT value FROM {known} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MOST_VALUES}"
    labels = [UNKNOWN, OTHER, *(value for (value,) in session.sql(commonest).fetchall())]
    # A value may itself read "(unknown)".
    places = " ".join(f"WHEN {text(label)} THEN {labels.index(label)}" for label in labels)
    labelled = Amounts(known, {"label": f"CASE value {places} ELSE 1 END"})
    users = sum_by_user(session, population.table, [labelled], {"label": "INT"})
    rows = session.sql(f"SELECT label, phase, arm, count(*) FROM {users} GROUP BY 1, 2, 3").fetchall()
    sizes = {(labels[label], phase, population.variants[arm]): count for label, phase, arm, count in rows}
    return Grouping(replace(population, table=users), labels, sizes)
