"""The log where variants are dealt to units, such as accounts or sessions.

A member is a user within one unit, and the engine treats each as a user. Someone with only one unit keeps their key.
An event belongs to the unit that it names, else to its impression's, else to its user's if that is only one.
"""

from dataclasses import dataclass, fields, replace

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.properties import custom
from pusula.data.engine.users.queries import QueryIds
from pusula.data.sources.source import EARLIEST, Part, present
from pusula.data.sources.sql import key_of, table, text
from pusula.methods.definition.units import USER


@dataclass(frozen=True, kw_only=True)
class MemberLog(Log):
    # The property that names the unit.
    unit: str
    # A table of each member's user_key, the key of the `person`, and the `unit_id`.
    members: str
    # The same log by person, and SQL for each `person` who has several units. None if nobody has.
    of_people: Log
    shared: str | None

    def events(self, part: Part, start: int = EARLIEST, end: int | None = None) -> str:
        rows = super().events(part, start, end)
        return f"({_keyed(rows, unit_in('properties', self.unit), self.shared)})" if self.shared else rows

    def people(self, users: str) -> tuple[Log, str]:
        rows = f"SELECT u.* EXCLUDE (user_key), person AS user_key FROM {users} u JOIN {self.members} USING (user_key)"
        return self.of_people, f"({rows})"


def unit_in(properties: str, unit: str) -> str:
    """SQL for a unit's id. A column with gaps is often exported as decimals, so 12.0 is 12."""
    return f"regexp_replace({present(custom(unit, properties))}, '\\.0$', '')"


def by_member(log: Log, unit: str) -> Log:
    if unit == USER:
        return log
    session = log.session
    own = unit_in("properties", unit)
    showings = _with_units(log, own)
    named = f"SELECT user_key, unit_id FROM {showings} UNION ALL SELECT user_key, {own} FROM {log.others}"
    pairs = table(session, "pairs", f"SELECT DISTINCT * FROM ({named}) WHERE unit_id IS NOT NULL")
    if unit in log.attribute_names:
        described = f"SELECT * FROM ({_described(log, unit)}) WHERE user_key NOT IN (SELECT user_key FROM {pairs})"
        pairs = f"(SELECT * FROM {pairs} UNION ALL {described})"
    has_several = "count(*) OVER (PARTITION BY user_key) > 1"
    key = f"CASE WHEN {has_several} THEN {key_of('user_key', 'unit_id')} ELSE user_key END"
    members = table(session, "members", f"SELECT {key} AS user_key, user_key AS person, unit_id FROM {pairs}")
    shared = f"(SELECT DISTINCT person FROM {members} WHERE person <> user_key)"
    parts = {each.name: getattr(log, each.name) for each in fields(Log)}
    whole = MemberLog(**parts, unit=unit, members=members, of_people=log, shared=None)
    if not session.sql(f"SELECT 1 FROM {shared} LIMIT 1").fetchall():
        return whole
    shown = f"SELECT * EXCLUDE (unit_id) FROM ({_keyed(showings, 'unit_id', shared)})"
    acted = _keyed(log.others, f"coalesce({own}, {unit_in('shown_properties', unit)})", shared)
    attributes = f"""(
        SELECT a.* EXCLUDE (user_key), coalesce(m.user_key, a.user_key) AS user_key
        FROM {log.attributes} a LEFT JOIN {members} m ON m.person = a.user_key
    )"""
    return replace(
        whole,
        showings=table(session, "showings", shown),
        others=table(session, "others", acted),
        attributes=log.attributes and attributes,
        shared=shared,
    )


def with_members(asked: QueryIds, log: Log | None) -> QueryIds:
    """An offline query that is a user stands for each of that user's members."""
    if not isinstance(log, MemberLog) or log.shared is None:
        return asked
    query = f"""
        SELECT place, id, coalesce(m.user_key, a.user_key) AS user_key
        FROM {asked.table} a LEFT JOIN {log.members} m ON m.person = a.user_key
    """
    return replace(asked, table=table(log.session, "asked", query))


def _with_units(log: Log, own: str) -> str:
    """SQL for the showings, each with its `unit_id`. A summary lacks it where the list's other properties differ."""
    if not log.session.sql(
        f"SELECT 1 FROM {log.showings} WHERE has_properties AND properties IS NULL LIMIT 1"
    ).fetchall():
        return f"(SELECT *, {own} AS unit_id FROM {log.showings})"
    single = log.events("impressions", log.start)
    query = f"SELECT user_key, timestamp, min({own}) AS of_singles FROM {single} GROUP BY 1, 2"
    return f"""(
        SELECT s.*, coalesce({own}, of_singles) AS unit_id
        FROM {log.showings} s LEFT JOIN {table(log.session, "single_units", query)} USING (user_key, timestamp)
    )"""


def _described(log: Log, unit: str) -> str:
    """SQL for each user's `unit_id` from the attributes. Of several, it is the latest."""
    return f"""
        SELECT user_key, regexp_replace(value, '\\.0$', '') AS unit_id FROM {log.attributes}
        WHERE attribute = {text(unit)} AND {present("value")} IS NOT NULL AND coalesce(valid_from < {log.end}, true)
        QUALIFY row_number() OVER (PARTITION BY user_key ORDER BY valid_from DESC NULLS LAST, import_id DESC, value) = 1
    """


def _keyed(rows: str, unit_id: str, shared: str) -> str:
    """The `rows` under their members' keys. One that belongs to no unit keeps its person's, which no member has."""
    is_placed = f"person IS NOT NULL AND {unit_id} IS NOT NULL"
    return f"""
        SELECT CASE WHEN {is_placed} THEN {key_of("user_key", unit_id)} ELSE user_key END AS user_key,
               r.* EXCLUDE (user_key)
        FROM {rows} r LEFT JOIN {shared} ON person = user_key
    """
