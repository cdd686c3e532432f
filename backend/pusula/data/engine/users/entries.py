"""When an experiment's first users came. No outcome has a part in it."""

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.cohort import Cohort, arm_of
from pusula.data.engine.window import Window
from pusula.data.sources.sql import one_row
from pusula.times import DAY

# A few testers may come long before the rest.
_TESTERS = 24


def first_entry(log: Log, window: Window) -> int | None:
    enrols = f"{window.is_named} AND {arm_of(window.variants)} IS NOT NULL"
    times = f"SELECT timestamp FROM {log.showings} WHERE {enrols}"
    times += f" UNION ALL SELECT timestamp FROM {log.others} WHERE {enrols} AND {window.enrols}"
    first: int | None = one_row(log.session, f"SELECT min(timestamp) FROM ({times})")[0]
    return first


def first_day_entrants(cohort: Cohort) -> int:
    """The users, or the units, that came in the first 24 hours of real traffic."""
    times = f"SELECT t0 FROM {cohort.units.dealt if cohort.units else cohort.named} WHERE t0 IS NOT NULL"
    (began,) = one_row(cohort.session, f"SELECT max(t0) FROM ({times} ORDER BY 1 LIMIT {_TESTERS + 1})")
    if began is None:
        return 0
    return int(one_row(cohort.session, f"SELECT count(*) FROM ({times}) WHERE t0 < {began + DAY}")[0])
