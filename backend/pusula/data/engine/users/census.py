"""Plain counts of the events of an experiment's users: for its fingerprint, for its health, and for its scope."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from pusula.data.engine.days.showings import positions_in
from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.window import ENROLS
from pusula.data.sources.sql import digest_of

_MOST_AT_MIDNIGHT = 0.1


@dataclass(frozen=True)
class ImpressionCount:
    """The impressions that count and that are alike in these ways."""

    arm: int
    surface: str | None
    names_experiment: bool
    names_query: bool
    model: str | None
    block: int
    slots: int
    # At each of the positions, and in all.
    copies: int
    impressions: int

    @property
    def positions(self) -> list[int]:
        return positions_in(self.block, self.slots)


@dataclass(frozen=True)
class ActionCount:
    """The actions that count and that are alike in these ways."""

    type: str
    surface: str | None
    names_surface: bool
    names_item: bool
    is_tied: bool
    has_position: bool
    events: int


@dataclass(frozen=True)
class Census:
    shown: list[ImpressionCount]
    acted: list[ActionCount]
    # The newest event that counts, or would but for its day; and how many events the excluded days have.
    last: int | None
    on_excluded_days: int
    # Those of which too many are stamped at midnight for it to be their real time.
    undated_types: list[str]
    # Anyone's actions that name the experiment and a variant; and those of them that no exposure came before.
    tagged: int
    before_exposure: int
    # Every event in the log of a user who has one that names the experiment: by import, and as a digest.
    events: Counter[int]
    digest: int

    def by_surface(self) -> Counter[str | None]:
        """Impressions."""
        counts: Counter[str | None] = Counter()
        for each in self.shown:
            counts[each.surface] += each.impressions
        return counts


def take_census(cohort: Cohort) -> Census:
    session = cohort.session
    log = cohort.log
    window = cohort.window
    # Null for an event that does not count, and false for one that would but for its day.
    counts = f"CASE WHEN arm IS NOT NULL AND {cohort.counts()} THEN {window.on_counted_day} END"
    named = f"coalesce({window.is_named}, false)"

    def grouped(rows: str, alike: list[str], sums: str) -> list[tuple[Any, ...]]:
        places = ", ".join(str(n) for n in range(1, len(alike) + 3))
        return session.sql(f"""
            SELECT import_id, {counts}, {", ".join(alike)}, {sums}, max(timestamp), {digest_of("user_key", "digest")}
            FROM {cohort.beside_users(rows)} GROUP BY {places}
        """).fetchall()

    showings = grouped(
        log.showings,
        ["arm", "surface", named, "query_id IS NOT NULL", "model", "block", "slots"],
        "sum(copies), sum(events)",
    )
    is_tagged = f"{named} AND variant IS NOT NULL AND NOT {ENROLS}"
    others = grouped(
        log.others,
        ["type", "surface", "names_surface", "item_id IS NOT NULL", "impression IS NOT NULL", "position IS NOT NULL"],
        f"count(CASE WHEN at_midnight THEN 1 END), count(CASE WHEN {is_tagged} THEN 1 END), "
        f"count(CASE WHEN {is_tagged} AND NOT coalesce({window.during}, false) THEN 1 END), count(*)",
    )
    events: Counter[int] = Counter()
    for import_id, *_, number, _, _ in (*showings, *others):
        events[import_id] += int(number)
    return Census(
        shown=[
            ImpressionCount(arm, surface, is_named, has_query, model, block, slots, int(copies), int(number))
            for _, counted, arm, surface, is_named, has_query, model, block, slots, copies, number, _, _ in showings
            if counted
        ],
        acted=[
            ActionCount(kind, surface, has_surface, has_item, is_tied, has_position, number)
            for _, counted, kind, surface, has_surface, has_item, is_tied, has_position, _, _, _, number, _, _ in others
            if counted and kind != "exposure"
        ],
        last=max((newest for _, counted, *_, newest, _ in (*showings, *others) if counted is not None), default=None),
        on_excluded_days=sum(int(row[-3]) for row in (*showings, *others) if row[1] is False),
        undated_types=_undated_types(others),
        tagged=sum(row[-5] for row in others),
        before_exposure=sum(row[-4] for row in others),
        events=events,
        digest=sum(row[-1] for row in (*showings, *others)) % 2**64,
    )


def counted_cohort(cohort: Cohort) -> tuple[Cohort, Census]:
    """The cohort without its likely bots; and its census, which shows whether any events have only a date."""
    cohort = cohort.with_own_rows().with_clean_history().without_bots()
    census = take_census(cohort)
    dated = cohort.with_undated(census.undated_types) if census.undated_types else cohort
    return dated, census if dated is cohort else take_census(dated)


def _undated_types(others: list[tuple[Any, ...]]) -> list[str]:
    every = Counter[str]()
    at_midnight = Counter[str]()
    for _, _, kind, *_, midnights, _, _, events, _, _ in others:
        every[kind] += events
        at_midnight[kind] += midnights
    return sorted(kind for kind in every if kind != "exposure" and at_midnight[kind] > _MOST_AT_MIDNIGHT * every[kind])
