"""The users, grouped by the values of one property."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pusula.data.engine.sums.population import Population
from pusula.data.engine.user_sums import Amounts, sum_by_user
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
    # The same for what variants were dealt to: the units that have such a user, or else the users again.
    dealt: dict[tuple[str, int, str], int]

    def labels_of(self, values: Sequence[str | None]) -> list[str]:
        kept = set(self.labels[2:])
        keeps_all = not kept and all(label != OTHER for label, _, _ in self.sizes)
        return [UNKNOWN if value is None else value if value in kept or keeps_all else OTHER for value in values]


def group_users(
    population: Population, values: str, most: int = MOST_VALUES, column: str = "label", *, fewest_users: int = 0
) -> Grouping:
    """`values` is SQL for users' `number` and `value`. The `most` common ones get a label each, in `column`.

    A value with under `fewest_users` gets none.
    """
    session = population.session
    known = f"(SELECT * FROM {values} WHERE value IS NOT NULL)"
    counted = f"SELECT value, count(*) AS users FROM {known} GROUP BY 1"
    commonest = f"SELECT value FROM ({counted}) WHERE users >= {fewest_users} ORDER BY users DESC, 1 LIMIT {most}"
    labels = [UNKNOWN, OTHER, *(value for (value,) in session.sql(commonest).fetchall())]
    # A value may itself read "(unknown)".
    places = " ".join(f"WHEN {text(label)} THEN {labels.index(label)}" for label in labels)
    labelled = Amounts(known, {column: f"CASE value {places} ELSE 1 END"})
    users = sum_by_user(session, population.table, [labelled], {column: "INT"})
    units = population.units
    counts = (
        f"count(*), count(DISTINCT unit) FROM {units.beside(users)}" if units else f"count(*), count(*) FROM {users}"
    )
    rows = session.sql(f"SELECT {column}, phase, arm, {counts} GROUP BY 1, 2, 3").fetchall()
    cells = {(labels[label], phase, population.variants[arm]): both for label, phase, arm, *both in rows}
    return Grouping(
        population=replace(population, table=users),
        labels=labels,
        sizes={cell: size for cell, (size, _) in cells.items()},
        dealt={cell: dealt for cell, (_, dealt) in cells.items()},
    )
