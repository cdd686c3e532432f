"""Everyone with an event in a period, as the one arm of a cohort."""

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.bots import Bots, find_bots
from pusula.data.engine.users.cohort import Cohort, count_entrants
from pusula.data.engine.window import Window
from pusula.data.sources.source import within
from pusula.data.sources.sql import day_of, drop, table


def enrol_everyone(log: Log, window: Window) -> tuple[Cohort, Bots]:
    """The cohort and the likely bots that it leaves out. One pass gives what `without_bots` and `enrol` would."""
    session = log.session
    showings = within(log.showings, window.start, window.end)
    others = within(log.others, window.start, window.end)
    # Sums of fractions are as exact here, and take half the time that sums of whole numbers do.
    sums = ", ".join(f"CAST(sum(CAST({name} AS DOUBLE)) AS BIGINT) AS {name}" for name in ("events", "shown", "clicks"))
    query = f"""
        SELECT user_key, min(timestamp) AS t0, {sums} FROM (
            SELECT user_key, timestamp, events, events AS shown, 0 AS clicks FROM {showings}
            UNION ALL SELECT user_key, timestamp, 1, 0, CAST(type = 'click' AS INT) FROM {others}
        ) GROUP BY 1
    """
    users = table(session, "everyone", query)
    no_past = ", ".join(f"0 AS {name}" for name in ("earlier_events", "earlier_shown", "earlier_clicks", "known_for"))
    bots = find_bots(session, f"SELECT * EXCLUDE (t0), 0 AS arm, {no_past} FROM {users}", window.excluded_bots)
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
