"""Who is in an experiment, and from when until when their events count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pusula.sources.sql import Session, text, texts
from pusula.times import DAY

HISTORY = 14 * DAY
ENROLLING = "type IN ('exposure', 'impression')"


@dataclass(frozen=True)
class Window:
    """Times are microseconds, and `end` is exclusive. With no experiment, everyone shown an item is one arm."""

    experiment: str | None
    variants: Sequence[str]
    start: int
    end: int
    allowance: int
    # When the second and later phases start.
    phase_starts: Sequence[int] = ()

    @property
    def phases(self) -> int:
        return len(self.phase_starts) + 1

    def phase_of(self, column: str) -> str:
        return " + ".join(["0", *(f"CAST({column} >= {start} AS INT)" for start in self.phase_starts)])

    @property
    def reach(self) -> str:
        """A condition that every event which matters meets, so that the others need not be read."""
        return f"timestamp >= {self.start - self.allowance - HISTORY} AND timestamp < {self.end}"


@dataclass(frozen=True)
class Enrolment:
    # Users by phase, day of entry (in days since 1970) and variant.
    entries: Counter[tuple[int, int, str]]
    multi_variant: int
    unknown_variants: dict[str, int]
    # For each phase, the time before which its users' events count.
    horizons: Sequence[int] = ()

    def users(self, variant: str, phase: int | None = None) -> int:
        return sum(n for (p, _, v), n in self.entries.items() if v == variant and phase in (None, p))

    def by_day(self) -> dict[int, int]:
        days: Counter[int] = Counter()
        for (_, day, _), users in self.entries.items():
            days[day] += users
        return dict(sorted(days.items()))


def enrol(session: Session, window: Window) -> Enrolment:
    """Make the table `cohort`: user_key, variant, phase, t0, and the horizon before which events count."""
    variant, named = text(window.variants[0]), "true"
    if window.experiment is not None:
        variant, named = "variant", f"experiment = {text(window.experiment)} AND variant IS NOT NULL"
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE entrants AS
        WITH sightings AS (
            SELECT user_key, {variant} AS variant, min(timestamp) AS t0
            FROM events
            WHERE {ENROLLING} AND {named} AND timestamp >= {window.start} AND timestamp < {window.end}
            GROUP BY 1, 2
        )
        SELECT user_key, variant, t0, {window.phase_of("t0")} AS phase, switched FROM (
            SELECT *, lead(t0) OVER by_time AS switched, row_number() OVER by_time AS turn
            FROM sightings WINDOW by_time AS (PARTITION BY user_key ORDER BY t0, variant)
        ) WHERE turn = 1
    """)
    ends = _horizons(session, window)
    horizons = " ".join(f"WHEN {phase} THEN {end}" for phase, end in enumerate(ends))
    horizon = f"CASE phase {horizons} END"
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE cohort AS
        SELECT user_key, variant, phase, t0, {horizon} AS horizon
        FROM entrants
        WHERE NOT coalesce(switched < {horizon}, false) AND variant IN ({texts(window.variants)})
    """)
    counts = session.sql(f"""
        SELECT phase, t0 // {DAY}, variant, coalesce(switched < {horizon}, false), count(*)
        FROM entrants GROUP BY 1, 2, 3, 4
    """).fetchall()
    return replace(tally_entrants(counts, window.variants), horizons=ends)


def tally_entrants(counts: Sequence[tuple[int, int, str, bool, int]], variants: Sequence[str]) -> Enrolment:
    """From rows of phase, day, variant, whether seen in several variants, and users."""
    entries: Counter[tuple[int, int, str]] = Counter()
    unknown: Counter[str] = Counter()
    multi_variant = 0
    for phase, day, variant, several, users in counts:
        if several:
            multi_variant += users
        elif variant in variants:
            entries[phase, day, variant] += users
        else:
            unknown[variant] += users
    return Enrolment(entries, multi_variant, dict(sorted(unknown.items(), key=lambda item: (-item[1], item[0]))))


def _horizons(session: Session, window: Window) -> list[int]:
    """A roll-out that moves users ends the count for their whole phase, in every variant alike.

    Dropping the moved users, or ending the count for them alone, would bias the variant that they left,
    however few they are: only returning users can move, and those are the heavy ones.
    """
    if not window.phase_starts:
        return [window.end]
    moves = session.sql(
        f"SELECT DISTINCT phase, {window.phase_of('switched')} FROM entrants WHERE switched IS NOT NULL"
    )
    horizons = [window.end] * window.phases
    for entered, moved_in in moves.fetchall():
        if moved_in > entered:
            horizons[entered] = min(horizons[entered], window.phase_starts[moved_in - 1])
    return horizons
