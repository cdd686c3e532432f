"""Most logs repeat a few sets of properties. Each set is then parsed once, and not once for each event."""

from collections.abc import Mapping
from dataclasses import dataclass

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.properties import custom
from pusula.data.sources.sql import is_local, one_row, table

_SAMPLED_ROWS = 10_000
_MOST_SETS = 1_000


@dataclass(frozen=True)
class PropertyLookup:
    """The values of some properties in each set that the summaries have."""

    # None if each row has to be parsed.
    table: str | None
    places: Mapping[str, int]

    def joined(self, rows: str, *columns: str) -> str:
        """SQL for the `rows`, with what `value` needs for these `columns` of theirs."""
        if self.table is None:
            return rows
        joins = ""
        for column in columns:
            values = ", ".join(f"value_{n} AS {column}_{n}" for n in self.places.values())
            sets = f"(SELECT members AS {column}_members, {values} FROM {self.table})"
            joins += f" LEFT JOIN {sets} ON {column}_members = {column}"
        return f"(SELECT * FROM {rows} {joins})"

    def value(self, name: str, column: str = "properties") -> str:
        return f"{column}_{self.places[name]}" if self.table else custom(name, column)


def look_up(log: Log, places: Mapping[str, int]) -> PropertyLookup:
    """`places` numbers the properties. A sample decides how they are read, which changes only the time taken."""
    if not (places and is_local(log.session)):
        return PropertyLookup(None, places)
    sources = [
        f"SELECT {column} AS members FROM {rows}"
        for rows, column in ((log.showings, "properties"), (log.others, "properties"), (log.others, "shown_properties"))
    ]
    sample = " UNION ".join(f"({each} WHERE members IS NOT NULL LIMIT {_SAMPLED_ROWS})" for each in sources)
    if one_row(log.session, f"SELECT count(*) FROM ({sample})")[0] > _MOST_SETS:
        return PropertyLookup(None, places)
    sets = " UNION ".join(f"SELECT DISTINCT members FROM ({each})" for each in sources)
    values = ", ".join(f"{custom(name, 'members')} AS value_{n}" for name, n in places.items())
    return PropertyLookup(table(log.session, "property_sets", f"SELECT members, {values} FROM ({sets})"), places)
