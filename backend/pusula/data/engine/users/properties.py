"""A user's value of a property: that on the event that enrolled them, or else the attribute that held then.

Later events are never looked at, since the variant may have changed them.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.queries import QueryIds
from pusula.data.engine.window import HISTORY, Window
from pusula.data.readers.values import stored_ids
from pusula.data.sources.source import EARLIEST
from pusula.data.sources.sql import Session, drop, one_row, table, text, texts
from pusula.methods.definition.filters import Clause, Filter, clauses_of

NEW_USER = "new_user"
_COLUMNS = ("user_id", "type", "item_id", "position", "request_id", "query_id", "surface", "model", "value")
# The latest dated row wins, then an undated one; among equals, the latest import, and then the user's own id.
_LATEST = "valid_from DESC NULLS LAST, import_id DESC, id_key <> user_key, user_id"
_SAMPLED = 200
_MOST_CHECKED = 50
_DEEPEST = 6
# 5 is also 5.0, 5,00 and 5e+00. But 007 is not 7, 5.000 may be five thousand, and a longer number would lose digits.
_NUMERAL = "^-?(0|[1-9][0-9]{0,14})([.,]([0-9]{1,2}|[0-9]{4,})|([.,][0-9]+)?[eE][-+][0-9]{1,2})?$"
# In these, 7.0 is not 7 and 5.10 is not 5.1.
_NAMES_A_CODE = re.compile(r"(?i)(^|[^a-z])(id|os|sdk|ver)$|version|build|release")


@dataclass(frozen=True)
class UserProperties:
    log: Log
    window: Window
    # SQL for the users' number, user_key and t0.
    users: str
    _found: dict[str, str | None] = field(default_factory=dict)
    _attributes: dict[str, str | None] = field(default_factory=dict)

    def values(self, name: str) -> str | None:
        """SQL for the `number` and `value` of the users who have one. None if no event and no attribute has it."""
        if name not in self._found:
            logged = self._of_events(name)
            described = self.attribute(name)
            if logged and described:
                logged = f"""(
                    SELECT * FROM {logged} UNION ALL
                    SELECT * FROM {described} d WHERE NOT EXISTS (SELECT 1 FROM {logged} e WHERE e.number = d.number)
                )"""
            self._found[name] = logged or described or (self._newness() if name == NEW_USER else None)
        return self._found[name]

    def values_of_queries(self, name: str, asked: QueryIds) -> list[str | None]:
        """Each offline query is read as a user. One who is not in the experiment has the attribute as at the start."""
        session = self.log.session
        value = "own.value"
        others = ""
        if name in self.log.attribute_names:
            outside = f"(SELECT place, user_key, {self.window.start} AS t0 FROM {asked.table})"
            others = f"LEFT JOIN {self._latest(name, outside, 'place')} a USING (place)"
            value = "CASE WHEN number IS NULL THEN a.value ELSE own.value END"
        query = f"""
            SELECT place, {value} AS value FROM {asked.table} LEFT JOIN {self.users} USING (user_key)
            LEFT JOIN {self.values(name)} own USING (number) {others}
        """
        rows = session.sql(query).to_arrow_table()
        # Where there are units, a query stands for each of its user's members.
        if len(rows) > len(asked.ids):
            rows = rows.group_by("place").aggregate([("value", "min")]).rename_columns({"value_min": "value"})
        values: list[str | None] = rows.sort_by("place")["value"].to_pylist()
        return values

    def names(self) -> list[str]:
        """Enough of them to suggest one."""
        found = {*_COLUMNS, NEW_USER, *self.log.attribute_names}
        return sorted(found | (names_in(self.log.session, self._described) if self._have_properties else set()))

    def attribute(self, name: str) -> str | None:
        """As `values`, from the user attributes alone."""
        if name not in self._attributes:
            is_known = name in self.log.attribute_names
            self._attributes[name] = self._latest(name, self.users, "number") if is_known else None
        return self._attributes[name]

    @cached_property
    def _have_properties(self) -> bool:
        """Without any, single events need not be read."""
        log = self.log
        condition = f"{self._is_named} AND has_properties"
        return any(
            log.session.sql(f"SELECT 1 FROM {rows} WHERE {condition} LIMIT 1").fetchall()
            for rows in (log.showings, log.others)
        )

    @property
    def _is_named(self) -> str:
        window = self.window
        return f"timestamp >= {window.start}" if window.experiment is None else window.is_named

    def _enrolling(self, columns: str, impressions: str) -> str:
        """SQL for the `number` and some `columns` of the events that enrolled the users."""
        parts = (
            f"SELECT number, {columns} FROM {rows} JOIN {self.users} USING (user_key) "
            f"WHERE timestamp = t0 AND {self._is_named} AND {self.window.enrols}"
            for rows in (impressions, self.log.events("others", self.window.start))
        )
        return f"({' UNION ALL '.join(parts)})"

    @cached_property
    def _described(self) -> str:
        """A table of their `number`, `type` and `properties`. A summary has those that a list's impressions share."""
        log = self.log
        mixed = f"SELECT 1 FROM {log.showings} WHERE has_properties AND properties IS NULL LIMIT 1"
        impressions = f"(SELECT *, 'impression' AS type FROM {log.showings})"
        if log.session.sql(mixed).fetchall():
            impressions = log.events("impressions", self.window.start)
        return table(log.session, "enrolling", f"SELECT * FROM {self._enrolling('type, properties', impressions)}")

    def _of_events(self, name: str) -> str | None:
        if name in _COLUMNS:
            value = f"CAST({name} AS VARCHAR)"
            rows = self._enrolling(name, self.log.events("impressions", self.window.start))
        elif self._have_properties:
            value = custom(name)
            rows = self._described
        else:
            return None
        query = f"SELECT number, min({value}) AS value FROM {rows} WHERE {value} IS NOT NULL GROUP BY 1"
        values = table(self.log.session, "property", query)
        return values if one_row(self.log.session, f"SELECT count(*) FROM {values}")[0] else None

    def _latest(self, attribute: str, subjects: str, key: str) -> str:
        """A table of the subjects' `key`, and the `value` that held at their `t0`."""
        session = self.log.session
        rows = f"""
            SELECT {key}, value FROM {self.log.attributes} JOIN {subjects} USING (user_key)
            WHERE attribute = {text(attribute)} AND coalesce(valid_from, {EARLIEST}) <= t0
        """
        values = table(session, "attribute", rows)
        # Most attributes have one row for each user, and need no sorting.
        if one_row(session, f"SELECT count(*) = count(DISTINCT {key}) FROM {values}")[0]:
            return values
        drop(session, values)
        return table(
            session, "attribute", f"{rows} QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {_LATEST}) = 1"
        )

    def _newness(self) -> str:
        log, people = self.log.people(self.users)
        window = self.window
        before = f"NOT {window.during} AND timestamp >= t0 - {window.allowance + HISTORY}"
        seen = " UNION ".join(
            f"SELECT number FROM {rows} JOIN {people} USING (user_key) WHERE {before}"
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
    tests = " OR ".join(" AND ".join(holds(c, columns[c.name]) for c in clauses_of(each)) for each in filters)
    return table(session, "matching", f"SELECT u.number FROM {users} u {joins} WHERE {tests}"), []


def holds(clause: Clause, value: str) -> str:
    """SQL for whether the text `value` meets a clause."""

    def among(values: Sequence[str]) -> str:
        if clause.has_value:
            return f"{value} IN ({texts(values)})"
        wanted = [each or "" for each in stored_ids(values)]
        # Python writes True, and a spreadsheet TRUE.
        truths = [each.lower() for each in wanted if each.lower() in ("true", "false")]
        spelt = f" OR lower({value}) IN ({texts(truths)})" if truths else ""
        numbers = [f"{each.replace(',', '.')}::DOUBLE" for each in wanted if re.fullmatch(_NUMERAL, each)]
        if numbers and not _NAMES_A_CODE.search(clause.name):
            number = number_in(f"replace({value}, ',', '.')")
            spelt += f" OR (regexp_matches({value}, '{_NUMERAL}') AND {number} IN ({', '.join(numbers)}))"
        return f"coalesce({value} IN ({texts(wanted)}){spelt}, false)"

    tests = [] if clause.has_value is None else [f"{value} IS {'NOT ' * clause.has_value}NULL"]
    tests += [among(clause.among)] if clause.among else []
    tests += [f"NOT {among(clause.other_than)}"] if clause.other_than else []
    ends = ((">=", clause.min), ("<=", clause.max))
    tests += [f"{number_in(value)} {sign} {end!r}::DOUBLE" for sign, end in ends if end is not None]
    return f"coalesce({' AND '.join(tests) or 'true'}, false)"


def unmatched(session: Session, values: str, clause: Clause) -> tuple[list[str], list[str]]:
    """The values that a clause lists and no row has; and if there are any, the commonest that the rows do have."""
    wanted = [*(clause.among or ()), *clause.other_than][:_MOST_CHECKED]
    if not wanted or clause.has_value is not None:
        return [], []
    known = f"(SELECT value, count(*) AS uses FROM {values} WHERE value IS NOT NULL GROUP BY 1)"
    counts = ", ".join(f"count(CASE WHEN {holds(Clause(clause.name, (each,)), 'value')} THEN 1 END)" for each in wanted)
    found = one_row(session, f"SELECT {counts} FROM {known}")
    if not (absent := [each for each, count in zip(wanted, found, strict=True) if not count]):
        return [], []
    commonest = session.sql(f"SELECT value FROM {known} ORDER BY uses DESC, 1 LIMIT {_SAMPLED}").fetchall()
    return absent, [value for (value,) in commonest]


def number_in(value: str) -> str:
    """SQL for a text as a number. NaN and infinity are none."""
    number = f"TRY_CAST({value} AS DOUBLE)"
    return f"CASE WHEN abs({number}) < 1e100 THEN {number} END"


def custom(name: str, properties: str = "properties") -> str:
    """SQL for one of the team's own columns. Segment's are kept together, in one of them. `a.b` looks inside `a`."""
    own, of_segment = (
        f"property_of({each}, {text(name)})" for each in (properties, f"property_of({properties}, 'properties')")
    )
    nested = reduce(lambda inside, step: f"property_of({inside}, {text(step)})", name.split(".")[:_DEEPEST], properties)
    return f"coalesce({own}, {of_segment}{f', {nested}' if 0 < name.count('.') < _DEEPEST else ''})"


def names_in(session: Session, rows: str) -> set[str]:
    """Of the team's own columns in the `rows`, enough to suggest one."""
    found: set[str] = set()
    samples = f"SELECT min(properties) FROM {rows} WHERE properties IS NOT NULL GROUP BY type, length(properties)"
    for (packed,) in session.sql(f"{samples} ORDER BY 1 LIMIT {_SAMPLED}").fetchall():
        found.update(own := json.loads(packed))
        with suppress(ValueError, TypeError, AttributeError):
            found.update(json.loads(own.get("properties")).keys())
    return found
