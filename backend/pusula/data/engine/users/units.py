"""Enrolment where variants are dealt to units. A unit has one variant and one phase, and its members follow it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.census import Census, counted_cohort
from pusula.data.engine.users.clusters import Units
from pusula.data.engine.users.cohort import Cohort, count_entrants, enrol
from pusula.data.engine.users.members import MemberLog
from pusula.data.engine.window import Window
from pusula.data.sources.sql import day_of, key_of, one_row, table, view

Enrol = Callable[[Log, Window], Cohort]


def enrol_by_unit(log: Log, window: Window, enrol_units: Enrol, enrol_members: Enrol = enrol) -> tuple[Cohort, Census]:
    """Who counts, and their events. With no units, `enrol_units` enrols the users."""
    if not isinstance(log, MemberLog):
        return counted_cohort(enrol_units(log, window))
    session = log.session
    dealt = enrol_units(_of_units(log), replace(window, excluded_users=()))
    window = replace(dealt.window, excluded_users=window.excluded_users)
    members = enrol_members(log, window)
    counts = f"m.arm IS NOT NULL AND m.t0 < {dealt.horizon}"
    query = f"""
        SELECT number, user_key, CASE WHEN {counts} THEN unit_arm END AS arm, coalesce(phase, 0) AS phase, t0
        FROM (SELECT * EXCLUDE (phase) FROM {members.named}) m LEFT JOIN {log.members} USING (user_key)
        LEFT JOIN (SELECT user_key AS unit, arm AS unit_arm, phase FROM {dealt.named}) ON unit = {key_of("unit_id")}
    """
    enrolment = replace(
        members.enrolment,
        horizons=dealt.enrolment.horizons,
        multi_variant=dealt.enrolment.multi_variant,
        unplaced=_unplaced(log, window),
    )
    named = table(session, "named", query)
    cohort, census = counted_cohort(
        replace(members, named=named, enrolment=enrolment, lost_to_moves=dealt.lost_to_moves)
    )
    placed = f"(SELECT * FROM {cohort.users} JOIN {log.members} USING (user_key))"
    return _in_units(cohort, placed, Units.of(session, log.unit, placed, dealt.named)), census


def _unplaced(log: MemberLog, window: Window) -> dict[str, tuple[int, int]]:
    """Of the events in the period, of those who met the experiment."""
    is_named = window.is_named if window.experiment else "true"
    met = " UNION ".join(
        f"SELECT user_key AS person FROM {rows} WHERE {is_named}"
        for rows in (log.of_people.showings, log.of_people.others)
    )
    rows = f"SELECT user_key, timestamp, 'impression' AS type, events FROM {log.showings}"
    rows += f" UNION ALL SELECT user_key, timestamp, type, 1 FROM {log.others}"
    found = log.session.sql(f"""
        SELECT type, sum(events), sum(CASE WHEN unit_id IS NULL THEN events ELSE 0 END)
        FROM ({rows}) e LEFT JOIN {log.members} m USING (user_key)
        WHERE timestamp >= {window.start} AND timestamp < {window.end} AND coalesce(m.person, user_key) IN ({met})
        GROUP BY 1
    """).fetchall()
    return {kind: (int(unplaced), int(events)) for kind, events, unplaced in sorted(found)}


def _of_units(log: MemberLog) -> Log:
    """The summaries under the units' keys, which is all that enrolment reads."""

    def keyed(rows: str) -> str:
        query = f"SELECT {key_of('unit_id')} AS user_key, r.* EXCLUDE (user_key) FROM {rows} r"
        return view(log.session, "of_units", f"{query} JOIN {log.members} USING (user_key)")

    return replace(log.of_people, showings=keyed(log.showings), others=keyed(log.others))


def _in_units(cohort: Cohort, placed: str, units: Units) -> Cohort:
    """With the units as its entries. One counts if any of its members does."""
    session = cohort.session
    variants = cohort.window.variants
    firsts = f"SELECT phase, {day_of('t0')}, arm, false, count(*) FROM {units.beside(cohort.users)} WHERE is_first"
    entries = count_entrants(session.sql(f"{firsts} GROUP BY 1, 2, 3").fetchall(), [], variants).entries
    people = session.sql(f"SELECT arm, count(DISTINCT person) FROM {placed} GROUP BY 1").fetchall()
    enrolment = replace(
        cohort.enrolment,
        entries=entries,
        people=Counter({variants[arm]: count for arm, count in people}),
        everyone=one_row(session, f"SELECT count(DISTINCT person) FROM {placed}")[0],
    )
    return replace(cohort, enrolment=enrolment, units=units)
