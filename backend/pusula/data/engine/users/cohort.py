"""Who is in an experiment, and from when until when their events count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.engine.days.log import Log
from pusula.data.engine.users.bots import Bots, find_bots, totals_around_exposure
from pusula.data.engine.users.clusters import Units
from pusula.data.engine.users.properties import UserProperties, users_matching
from pusula.data.engine.window import Window
from pusula.data.sources.sql import Session, day_of, digest_of, drop, sent, table, text, texts, view
from pusula.times import DAY

# More than there can be variants, so that a time and a variant's place fit in one number.
_PLACES = 128
_TESTERS = 0.02
# The shortest period for which a partial result is kept.
STRETCH = DAY // 4


@dataclass(frozen=True)
class Enrolment:
    # Users by phase, day of entry (in days since 1970) and variant. Where variants are dealt to units, these are units.
    entries: Counter[tuple[int, int, str]]
    multi_variant: int
    # Users who were seen in no registered variant; and for each other value, the users seen with it.
    in_no_variant: int
    unknown_variants: dict[str, int]
    # For each phase, the time before which its users' events count.
    horizons: Sequence[int] = ()
    # The users that the experiment excludes, by their first variant; and its filter's properties that nobody has.
    excluded: Counter[str] = field(default_factory=Counter)
    unknown_properties: Sequence[str] = ()
    bots: Bots = field(default_factory=Bots)
    # With units: the users in each variant, and in all. One user's sessions may be in several variants.
    people: Counter[str] | None = None
    everyone: int | None = None
    # With units: the users of those that were seen in no single variant.
    in_several: int = 0
    # With units, for each type of event: those that belong to no unit, and all.
    unplaced: dict[str, tuple[int, int]] = field(default_factory=dict)

    def users(self, variant: str, phase: int | None = None) -> int:
        return sum(n for (p, _, v), n in self.entries.items() if v == variant and phase in (None, p))

    def by_day(self) -> dict[int, int]:
        days: Counter[int] = Counter()
        for (_, day, _), users in self.entries.items():
            days[day] += users
        return dict(sorted(days.items()))


@dataclass(frozen=True)
class Cohort:
    log: Log
    window: Window
    enrolment: Enrolment
    # Everyone with an event that names the experiment: number, user_key, phase, t0 and arm, which is their variant's
    # place. The arm is null for a user who does not count, and t0 is null for one who was never exposed.
    named: str
    # By type, the events with only a date that were moved to their user's first exposure.
    undated: Counter[str] = field(default_factory=Counter)
    # The share of the events that do not count because new weights moved users.
    lost_to_moves: float = 0
    units: Units | None = None
    _beside: dict[tuple[str, str], str] = field(default_factory=dict)

    @cached_property
    def properties(self) -> UserProperties:
        return UserProperties(self.log, self.window, self.users)

    @property
    def session(self) -> Session:
        return self.log.session

    @property
    def users(self) -> str:
        """Those who count."""
        return f"(SELECT * FROM {self.named} WHERE arm IS NOT NULL)"

    @property
    def horizon(self) -> str:
        """SQL for the time before which a user's events count."""
        return _horizon(self.enrolment.horizons)

    @cached_property
    def clicks(self) -> str:
        """A view of the number, arm, item_id and surface of each click that counts and names an item."""
        clicked = f"{self.of_users(self.log.others)} WHERE type = 'click' AND item_id IS NOT NULL"
        return view(self.session, "clicks", f"SELECT number, arm, item_id, surface FROM {clicked}")

    @cached_property
    def shown_digests(self) -> dict[int, int]:
        """For each STRETCH since 1970, a digest of the impressions that count and of their users' columns."""
        stretch = day_of(f"timestamp * {DAY // STRETCH}")
        digest = digest_of("user_key", "digest", "arm", "phase", "t0")
        query = f"SELECT {stretch}, {digest} FROM {self.of_users(self.log.showings)} GROUP BY 1"
        return dict(self.session.sql(query).fetchall())

    def counts(self, *, history: bool = False) -> str:
        """SQL for an event, beside its user's columns, that counts in the experiment; or else as its history."""
        window = self.window
        since = f"{window.during} AND timestamp >= {window.start - window.allowance}"
        since = window.with_history if history else since
        return f"{since} AND timestamp < {self.horizon} AND {window.in_period}"

    def of_users(self, rows: str, *, history: bool = False, any_day: bool = False) -> str:
        """SQL for those of the `rows` that count, each beside its user's columns. `any_day` keeps excluded days."""
        counts = f"{self.counts(history=history)} AND {'true' if any_day else self.window.on_counted_day}"
        return f"(SELECT * FROM {self.beside_users(rows)} WHERE arm IS NOT NULL AND {counts})"

    def beside_users(self, rows: str) -> str:
        """SQL for the `rows` of those who are `named`, each beside its user's columns.

        Rows in memory are joined once, since a join takes longer than most passes do.
        """
        held = self.log.held.get(rows)
        if held is None:
            return f"(SELECT * FROM {rows} JOIN {self.named} USING (user_key))"
        if (rows, self.named) not in self._beside:
            users = self.session.sql(f"FROM {self.named}").to_arrow_table().combine_chunks()
            own = users.drop_columns("user_key").take(pc.index_in(held["user_key"], users["user_key"]))
            both = pa.table([*held.columns, *own.columns], [*held.column_names, *own.column_names])
            self._beside[rows, self.named] = sent(self.session, "beside_users", both)
        return f"(SELECT * FROM {self._beside[rows, self.named]} WHERE number IS NOT NULL)"

    def counting(self, rows: str, *, history: bool = False) -> str:
        """As `of_users`, for rows that have their user's columns already."""
        return f"(SELECT * FROM {rows} WHERE {self.counts(history=history)} AND {self.window.on_counted_day})"

    def since(self, time: int) -> "Cohort":
        """For the events from then on. The users of a phase whose count had ended by then are no longer in it."""
        cohort = replace(self, window=replace(self.window, counted_from=time))
        if not (over := [phase for phase, horizon in enumerate(self.enrolment.horizons) if horizon <= time]):
            return cohort
        arm = f"CASE WHEN phase NOT IN ({', '.join(map(str, over))}) THEN arm END"
        named = view(self.session, "named", f"SELECT number, user_key, {arm} AS arm, phase, t0 FROM {self.named}")
        entries = Counter({at: users for at, users in self.enrolment.entries.items() if at[0] not in over})
        return replace(cohort, named=named, enrolment=replace(self.enrolment, entries=entries))

    def events_by_phase(self) -> Counter[int]:
        """Those that count, by the phase in which their users entered."""
        rows = " UNION ALL ".join(
            f"SELECT phase, {events} AS events FROM {self.of_users(each)}"
            for each, events in ((self.log.showings, "events"), (self.log.others, "1"))
        )
        return Counter(dict(self.session.sql(f"SELECT phase, sum(events) FROM ({rows}) GROUP BY 1").fetchall()))

    def with_clean_history(self) -> "Cohort":
        """If the variants were served before the start, as when that was amended, those days are no history.

        CUPED would take their effect for a difference between the users, and subtract it.
        """
        window = self.window
        log = self.log
        if window.experiment is None:
            return self
        is_early = f"experiment = {text(window.experiment)} AND variant IS NOT NULL AND timestamp < {window.start}"
        rows = " UNION ALL ".join(
            f"SELECT user_key, timestamp FROM {self.beside_users(each)} WHERE arm IS NOT NULL AND {is_early}"
            for each in (log.showings, log.others)
        )
        firsts = f"SELECT min(timestamp) AS seen FROM ({rows}) GROUP BY user_key"
        # A few testers may have come long before the rest.
        testers = int(_TESTERS * self.enrolment.entries.total())
        found = self.session.sql(
            f"SELECT max(seen), count(*) FROM ({firsts} ORDER BY 1 LIMIT {testers + 1})"
        ).fetchall()
        ((began, users),) = found
        if users <= testers or (window.began is not None and window.began <= began):
            return self
        return replace(self, window=replace(window, began=began))

    def with_own_rows(self) -> "Cohort":
        return replace(self, log=self.log.set_apart(self.named))

    def without_bots(self) -> "Cohort":
        window = self.window
        session = self.session
        showings, others = (self.of_users(rows, history=True) for rows in (self.log.showings, self.log.others))
        totals = totals_around_exposure(session, self.users, showings, others, window)
        bots = find_bots(session, totals, window.excluded_bots)
        enrolment = replace(self.enrolment, bots=bots)
        if bots.table is None:
            return replace(self, enrolment=enrolment)
        rows = f"{self.named} LEFT JOIN (SELECT user_key, true AS is_bot FROM {bots.table}) USING (user_key)"
        query = f"SELECT number, user_key, CASE WHEN is_bot IS NULL THEN arm END AS arm, phase, t0 FROM {rows}"
        people = table(session, "named", query)
        counts = f"SELECT phase, {day_of('t0')}, arm, false, count(*) FROM {people} GROUP BY 1, 2, 3"
        entries = count_entrants(session.sql(counts).fetchall(), [], window.variants).entries
        return replace(self, named=people, enrolment=replace(enrolment, entries=entries))

    def with_undated(self, types: Sequence[str]) -> "Cohort":
        """Events that have only a date cannot be ordered within it. On the day of exposure, these types count."""
        log = self.log
        is_early = f"at_midnight AND type IN ({texts(types)}) AND NOT {self.window.during} AND timestamp + {DAY} > t0"
        rows = f"{log.others} LEFT JOIN (SELECT user_key, t0 FROM {self.users}) USING (user_key)"
        moved = Counter(
            dict(log.session.sql(f"SELECT type, count(*) FROM {rows} WHERE {is_early} GROUP BY 1").fetchall())
        )
        if not moved:
            return self
        timestamp = f"CASE WHEN {is_early} THEN t0 ELSE timestamp END"
        query = f"SELECT * EXCLUDE (timestamp, t0), {timestamp} AS timestamp FROM {rows}"
        return replace(self, log=replace(log, others=view(log.session, "others", query)), undated=moved)


def enrol(log: Log, window: Window, shown: str = "true", exposed: str = "true") -> Cohort:
    """`shown` and `exposed` are conditions on the impressions and the exposures that may enrol a user."""
    session = log.session
    named = f"timestamp >= {window.start}"
    arm = "0"
    has_variant = "true"
    if window.experiment is not None:
        named = window.is_named
        arm = arm_of(window.variants)
        has_variant = "variant IS NOT NULL"
    sightings = " UNION ALL ".join(
        f"SELECT user_key, timestamp, variant, {has_variant} AND {enrols} AS enrols, "
        f"CASE WHEN {enrols} THEN {arm} END AS arm FROM {rows} WHERE {named} AND timestamp < {window.end}"
        for rows, enrols in ((log.showings, shown), (log.others, f"{exposed} AND {window.enrols}"))
    )
    if window.experiment is None and not window.has_everyone and log.empty_lists:
        # The event behind an empty list may not name the list's surface.
        empty = f"{log.empty_lists.table} WHERE {named} AND {exposed}"
        sightings += f" UNION ALL SELECT user_key, timestamp, NULL, true, 0 FROM {empty}"
    first_seen = f"""
        SELECT *, row_number() OVER () AS number, {window.phase_of("t0")} AS phase FROM (
            SELECT user_key, CAST(entry % {_PLACES} AS INT) AS arm, coalesce(entry // {_PLACES}, odd) AS t0,
                   coalesce(least_arm < most_arm, false) AS several, odd
            FROM (
                SELECT user_key, min(timestamp * {_PLACES} + arm) AS entry, min(arm) AS least_arm, max(arm) AS most_arm,
                       min(CASE WHEN enrols AND arm IS NULL THEN timestamp END) AS odd
                FROM ({sightings}) GROUP BY 1
            )
        )
    """
    entrants = table(session, "entrants", first_seen)
    horizons = [window.end]
    is_out = "several"
    excluded: Counter[str] = Counter()
    unknown_properties: list[str] = []
    if window.excluded_users:
        exposed_users = f"(SELECT * FROM {entrants} WHERE t0 IS NOT NULL)"
        values = UserProperties(log, window, exposed_users).values
        matching, unknown_properties = users_matching(session, exposed_users, window.excluded_users, values)
        if matching:
            entrants, excluded = leave_out(session, entrants, matching, window.variants)
    if window.phase_starts:
        entrants, horizons = _with_moves(session, window, entrants, f"({sightings})")
        is_out = f"coalesce(switched < {_horizon(horizons)}, false)"
    counts = session.sql(f"""
        SELECT phase, {day_of("t0")}, arm, {is_out}, count(*), count(odd) FROM {entrants}
        WHERE arm IS NOT NULL OR odd IS NOT NULL GROUP BY 1, 2, 3, 4
    """).fetchall()
    odd = f"SELECT variant, count(DISTINCT user_key) FROM ({sightings}) WHERE enrols AND arm IS NULL GROUP BY 1"
    unknown = session.sql(odd).fetchall() if any(row[-1] for row in counts) else []
    numbered = f"""
        SELECT number, user_key, CAST(CASE WHEN NOT {is_out} THEN arm END AS TINYINT) AS arm,
               CAST(phase AS SMALLINT) AS phase, t0
        FROM {entrants}
    """
    everyone = table(session, "named", numbered)
    drop(session, entrants)
    enrolment = count_entrants([row[:-1] for row in counts], unknown, window.variants, horizons)
    return Cohort(log, window, replace(enrolment, excluded=excluded, unknown_properties=unknown_properties), everyone)


def leave_out(session: Session, entrants: str, matching: str, variants: Sequence[str]) -> tuple[str, Counter[str]]:
    """The entrants with no arm for those `matching`, and how many of each variant that is."""
    rows = f"{entrants} LEFT JOIN (SELECT number, true AS is_out FROM {matching}) USING (number)"
    counts = session.sql(f"SELECT arm, count(*) FROM {rows} WHERE is_out AND arm IS NOT NULL GROUP BY 1 ORDER BY 1")
    query = f"""
        SELECT * EXCLUDE (arm, several, odd, is_out), CASE WHEN is_out IS NULL THEN arm END AS arm,
               several AND is_out IS NULL AS several, CASE WHEN is_out IS NULL THEN odd END AS odd
        FROM {rows}
    """
    return table(session, "entrants", query), Counter({variants[arm]: users for arm, users in counts.fetchall()})


def arm_of(variants: Sequence[str]) -> str:
    """SQL for the place of a row's variant; null where it is not registered."""
    return f"CASE variant {' '.join(f'WHEN {text(name)} THEN {place}' for place, name in enumerate(variants))} END"


def count_entrants(
    counts: Sequence[tuple[int, ...]],
    unknown: Sequence[tuple[str, int]],
    variants: Sequence[str],
    horizons: Sequence[int] = (),
) -> Enrolment:
    """From rows of phase, day, arm, whether seen in several variants, and users. No arm is no registered variant."""
    entries: Counter[tuple[int, int, str]] = Counter()
    for phase, day, arm, several, users in counts:
        if arm is not None and not several:
            entries[phase, day, variants[arm]] += users
    return Enrolment(
        entries,
        sum(users for *_, several, users in counts if several),
        sum(users for _, _, arm, _, users in counts if arm is None),
        dict(sorted(unknown, key=lambda each: (-each[1], each[0]))),
        horizons,
    )


def _horizon(horizons: Sequence[int]) -> str:
    if len(set(horizons)) == 1:
        return str(horizons[0])
    return f"CASE phase {' '.join(f'WHEN {phase} THEN {end}' for phase, end in enumerate(horizons))} END"


def _with_moves(session: Session, window: Window, entrants: str, sightings: str) -> tuple[str, list[int]]:
    """The entrants with the time at which each `switched` variant, and each phase's horizon.

    A roll-out that moves users ends the count for their whole phase, in every variant alike. Dropping the moved
    users, or ending the count for them alone, would bias the variant that they left, however few they are: only
    returning users can move, and those are the heavy ones.
    """
    query = f"""
        SELECT * FROM {entrants} LEFT JOIN (
            SELECT e.user_key, min(timestamp) AS switched FROM {sightings} s JOIN {entrants} e
            ON e.user_key = s.user_key AND e.several AND e.arm <> s.arm GROUP BY 1
        ) USING (user_key)
    """
    moved = table(session, "entrants", query)
    horizons = [window.end] * window.phases
    moves = f"SELECT DISTINCT phase, {window.phase_of('switched')} FROM {moved} WHERE switched IS NOT NULL"
    for entered, moved_in in session.sql(moves).fetchall():
        if moved_in > entered:
            horizons[entered] = min(horizons[entered], window.phase_starts[moved_in - 1])
    return moved, horizons
