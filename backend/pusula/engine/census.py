"""Plain counts of what an experiment's users were shown and did, for saying what was counted and for health."""

from collections import Counter
from dataclasses import dataclass

from pusula.engine.cohort import Cohort
from pusula.engine.showings import positions_in


@dataclass(frozen=True)
class Shown:
    """The impressions that are alike in these ways."""

    arm: int
    surface: str | None
    names_experiment: bool
    model: str | None
    positions: list[int]
    # At each of the positions, and in all.
    copies: int
    impressions: int


@dataclass(frozen=True)
class Acted:
    """The actions that are alike in these ways."""

    type: str
    surface: str | None
    names_surface: bool
    names_item: bool
    is_tied: bool
    events: int


@dataclass(frozen=True)
class Census:
    shown: list[Shown]
    acted: list[Acted]
    # Anyone's actions that name the experiment and a variant; and those of them that no exposure came before.
    tagged: int
    before_exposure: int

    def by_surface(self) -> Counter[str | None]:
        """Impressions."""
        counts: Counter[str | None] = Counter()
        for each in self.shown:
            counts[each.surface] += each.impressions
        return counts


def take_census(cohort: Cohort) -> Census:
    session, log, window = cohort.session, cohort.log, cohort.window
    shown = session.sql(f"""
        SELECT arm, surface, coalesce({window.is_named}, false), model, block, slots,
               coalesce(sum(copies), 0), sum(events)
        FROM {cohort.of_users(log.showings)} GROUP BY 1, 2, 3, 4, 5, 6
    """).fetchall()
    acted = session.sql(f"""
        SELECT type, surface, names_surface, item_id IS NOT NULL, impression IS NOT NULL, count(*)
        FROM {cohort.of_users(log.others)} WHERE type <> 'exposure' GROUP BY 1, 2, 3, 4, 5
    """).fetchall()
    tagged = session.sql(f"""
        SELECT count(*), count(CASE WHEN t0 IS NULL OR NOT {window.during} THEN 1 END)
        FROM {log.others} LEFT JOIN {cohort.exposed} USING (user_key)
        WHERE {window.is_named} AND variant IS NOT NULL AND type <> 'exposure'
    """).fetchall()
    return Census(
        [
            Shown(arm, surface, named, model, positions_in(block, slots), int(copies), int(impressions))
            for arm, surface, named, model, block, slots, copies, impressions in shown
        ],
        [Acted(*row) for row in acted],
        *tagged[0],
    )
