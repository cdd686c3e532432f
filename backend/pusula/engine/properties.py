"""A user's value of a property: that on the event that enrolled them, or else the attribute that held then.

Later events are never looked at, since the variant may have changed them.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from pusula.engine.log import Log
from pusula.engine.queries import Asked
from pusula.engine.window import HISTORY, Window
from pusula.experiments.filters import Comparison, Condition, Filter, listed
from pusula.readers.values import stored_ids
from pusula.sources.source import EARLIEST
from pusula.sources.sql import Session, drop, one_row, table, text, texts

NEW_USER = "new_user"
_COLUMNS = ("user_id", "type", "item_id", "position", "request_id", "query_id", "surface", "model", "value")
# The latest dated row wins, then an undated one; among equals, the latest import, and then the user's own id.
_LATEST = "valid_from DESC NULLS LAST, import_id DESC, id_key <> user_key, user_id"
_SAMPLED = 200


@dataclass(frozen=True)
class UserProperties:
    log: Log
    window: Window
    # SQL for the users' number, user_key and t0.
    users: str
    _found: dict[str, str | None] = field(default_factory=dict)

    def values(self, name: str) -> str | None:
        """SQL for the `number` and `value` of the users who have one. None if no event and no attribute has it."""
        if name not in self._found:
            logged, described = self._of_events(name), self._of_attribute(name)
            if logged and described:
                logged = f"""(
                    SELECT * FROM {logged} UNION ALL
                    SELECT * FROM {described} d WHERE NOT EXISTS (SELECT 1 FROM {logged} e WHERE e.number = d.number)
                )"""
            self._found[name] = logged or described or (self._newness() if name == NEW_USER else None)
        return self._found[name]

    def values_of_queries(self, name: str, asked: Asked) -> list[str | None]:
        """Each offline query is read as a user. One who is not in the experiment has the attribute as at the start."""
        session, value, others = self.log.session, "own.value", ""
        if name in self.log.attribute_names:
            outside = f"(SELECT place, user_key, {self.window.start} AS t0 FROM {asked.table})"
            latest = f"SELECT place, value FROM {self._holding(name, outside)} {_first_of('place')}"
            others = f"LEFT JOIN ({latest}) a USING (place)"
            value = "CASE WHEN number IS NULL THEN a.value ELSE own.value END"
        query = f"""
            SELECT {value} FROM {asked.table} LEFT JOIN {self.users} USING (user_key)
            LEFT JOIN {self.values(name)} own USING (number) {others} ORDER BY place
        """
        values: list[str | None] = session.sql(query).to_arrow_table()[0].to_pylist()
        return values

    def names(self) -> list[str]:
        """Enough of them to suggest one."""
        found = {*_COLUMNS, NEW_USER, *self.log.attribute_names}
        if not self._have_properties:
            return sorted(found)
        query = f"SELECT DISTINCT properties FROM {self._enrolling} WHERE properties IS NOT NULL"
        for (packed,) in self.log.session.sql(f"{query} ORDER BY 1 LIMIT {_SAMPLED}").fetchall():
            found.update(own := json.loads(packed))
            with suppress(ValueError, TypeError, AttributeError):
                found.update(json.loads(own.get("properties")).keys())
        return sorted(found)

    @cached_property
    def _have_properties(self) -> bool:
        """Without any, single events need not be read."""
        log, condition = self.log, f"{self._is_named} AND has_properties"
        return any(
            log.session.sql(f"SELECT 1 FROM {rows} WHERE {condition} LIMIT 1").fetchall()
            for rows in (log.showings, log.others)
        )

    @property
    def _is_named(self) -> str:
        window = self.window
        return f"timestamp >= {window.start}" if window.experiment is None else window.is_named

    @cached_property
    def _enrolling(self) -> str:
        log, start = self.log, self.window.start
        parts = (
            f"SELECT number, {', '.join(_COLUMNS)}, properties FROM {rows} JOIN {self.users} USING (user_key) "
            f"WHERE timestamp = t0 AND {self._is_named} AND type IN ('exposure', 'impression')"
            for rows in (log.events("impressions", start), log.events("others", start))
        )
        return table(log.session, "enrolling", " UNION ALL ".join(parts))

    def _of_events(self, name: str) -> str | None:
        if name in _COLUMNS:
            value = f"CAST({name} AS VARCHAR)"
        elif self._have_properties:
            # Segment's are kept together, in one column.
            own = f"property_of(properties, {text(name)})"
            value = f"coalesce({own}, property_of(property_of(properties, 'properties'), {text(name)}))"
        else:
            return None
        query = f"SELECT number, min({value}) AS value FROM {self._enrolling} WHERE {value} IS NOT NULL GROUP BY 1"
        values = table(self.log.session, "property", query)
        return values if one_row(self.log.session, f"SELECT count(*) FROM {values}")[0] else None

    def _of_attribute(self, name: str) -> str | None:
        if name not in self.log.attribute_names:
            return None
        session, rows = self.log.session, self._holding(name, self.users)
        values = table(session, "attribute", f"SELECT number, value FROM {rows}")
        # Most attributes have one row for each user, and need no sorting.
        if one_row(session, f"SELECT count(*) = count(DISTINCT number) FROM {values}")[0]:
            return values
        drop(session, values)
        return table(session, "attribute", f"SELECT number, value FROM {rows} {_first_of('number')}")

    def _holding(self, attribute: str, subjects: str) -> str:
        return f"""(
            SELECT * FROM {self.log.attributes} JOIN {subjects} USING (user_key)
            WHERE attribute = {text(attribute)} AND coalesce(valid_from, {EARLIEST}) <= t0
        )"""

    def _newness(self) -> str:
        log, window = self.log, self.window
        before = f"NOT {window.during} AND timestamp >= t0 - {window.allowance + HISTORY}"
        seen = " UNION ".join(
            f"SELECT number FROM {rows} JOIN {self.users} USING (user_key) WHERE {before}"
            for rows in (log.showings, log.others)
        )
        value = "CASE WHEN seen IS NULL THEN 'true' ELSE 'false' END"
        known = f"(SELECT number, 1 AS seen FROM ({seen}))"
        query = f"SELECT number, {value} AS value FROM {self.users} LEFT JOIN {known} USING (number)"
        return table(log.session, "new_users", query)


def users_matching(
    session: Session, users: str, filters: Sequence[Filter], values: Callable[[str], str | None]
) -> tuple[str | None, list[str]]:
    """A table of the `number` of each user whom any filter matches, and the filters' properties that nobody has.

    With any such property there is no table: a misspelt one under `not` would match everyone.
    """
    tables = {name: values(name) for conditions in filters for name in conditions}
    if unknown := [name for name, found in tables.items() if found is None]:
        return None, unknown
    joins = "".join(f" LEFT JOIN {rows} p{n} ON p{n}.number = u.number" for n, rows in enumerate(tables.values()))
    columns = {name: f"p{n}.value" for n, name in enumerate(tables)}
    tests = " OR ".join(f"({all_hold(conditions, columns)})" for conditions in filters)
    return table(session, "matching", f"SELECT u.number FROM {users} u {joins} WHERE {tests}"), []


def all_hold(conditions: Filter, columns: Mapping[str, str]) -> str:
    """`columns` has SQL for each property's text."""
    return " AND ".join(_holds(columns[name], condition) for name, condition in conditions.items()) or "true"


def _holds(value: str, condition: Condition) -> str:
    """A missing value is none of those listed, and within no range."""

    def among(values: str | list[str]) -> str:
        wanted = [each or "" for each in stored_ids(listed(values))]
        # Python writes True, and a spreadsheet TRUE.
        truths = [each.lower() for each in wanted if each.lower() in ("true", "false")]
        spelt = f" OR lower({value}) IN ({texts(truths)})" if truths else ""
        return f"coalesce({value} IN ({texts(wanted)}){spelt}, false)"

    if not isinstance(condition, Comparison):
        return among(condition)
    tests = [] if condition.other_than is None else [f"NOT {among(condition.other_than)}"]
    ends = ((">=", condition.min), ("<=", condition.max))
    tests += [f"TRY_CAST({value} AS DOUBLE) {sign} {end!r}::DOUBLE" for sign, end in ends if end is not None]
    return f"coalesce({' AND '.join(tests)}, false)"


def _first_of(subject: str) -> str:
    return f"QUALIFY row_number() OVER (PARTITION BY {subject} ORDER BY {_LATEST}) = 1"
