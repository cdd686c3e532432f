"""Everyone with an event in a period, as the one arm of a cohort."""

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.bots import Bots, find_bots, totals_in_period
from pusula.data.engine.users.cohort import Cohort, count_entrants
from pusula.data.engine.window import Window
from pusula.data.sources.sql import day_of, drop, table


def enrol_everyone(log: Log, window: Window) -> tuple[Cohort, Bots]:
    """The cohort and the likely bots that it leaves out. One pass gives what `without_bots` and `enrol` would."""
    session = log.session
    users = table(session, "everyone", totals_in_period(log, window.start, window.end))
    bots = find_bots(session, f"SELECT * FROM {users}", window.excluded_bots)
    is_person = f"user_key NOT IN (SELECT user_key FROM {bots.table})" if bots.table else "true"
    query = f"""
        SELECT row_number() OVER () AS number, user_key, CAST(0 AS TINYINT) AS arm, CAST(0 AS SMALLINT) AS phase, t0
        FROM {users} WHERE {is_person}
    """
    people = table(session, "named", query)
    drop(session, users)
    counts = session.sql(f"SELECT 0, {day_of('t0')} AS day, 0, false, count(*) FROM {people} GROUP BY day").fetchall()
    enrolment = count_entrants(counts, [], window.variants, [window.end])
    return Cohort(log.without(bots.table) if bots.table else log, window, enrolment, people), bots
