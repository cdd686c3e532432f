"""The product's own figures: by day for the Product page, and by week for the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import TypeAdapter

from pusula.actions.analysis.inputs.inputs import fingerprint_of
from pusula.data.engine.days.log import open_log
from pusula.data.engine.users.bots import without_bots
from pusula.data.engine.users.unknown_users import unknown_user_notes
from pusula.data.engine.whole_log.periods import MOST_SERIES, Figures, Periods, measure_periods
from pusula.data.engine.whole_log.traffic import latest_days
from pusula.data.sources.source import EARLIEST
from pusula.data.sources.sql import Session
from pusula.data.store import expiry, imports, properties, results
from pusula.data.workspace import Workspace
from pusula.methods.stats.difference import Interval
from pusula.methods.stats.procedure import Procedure
from pusula.methods.stats.resplit import wilson
from pusula.methods.stats.two_sample import arm_interval
from pusula.times import DAY, date_of, from_micros, to_micros

DAYS = 90

Figure = Literal["impressions", "ctr", "save_rate", "empty_rate", "return_rate"]
FIGURES: dict[Figure, str] = {
    "impressions": "Impressions",
    "ctr": "Click-through",
    "save_rate": "Saves per impression",
    "empty_rate": "Empty lists",
    "return_rate": "Return rate",
}


@dataclass(frozen=True, kw_only=True)
class Level:
    """One period's figures, with 95% intervals. A surface or a model of None stands for all."""

    surface: str | None
    model: str | None
    users: int
    impressions: int
    ctr: float | None
    ctr_ci: Interval | None
    save_rate: float | None
    save_rate_ci: Interval | None
    # The share of the users who came back in the 7 days after the period. Null until those have passed.
    return_rate: float | None
    return_rate_ci: Interval | None
    # The share of lists with no item. Null where the log would not show one.
    empty_rate: float | None = None
    empty_rate_ci: Interval | None = None

    def reading(self, figure: Figure) -> tuple[float | None, Interval | None]:
        return getattr(self, figure), getattr(self, f"{figure}_ci", None)


@dataclass(frozen=True, kw_only=True)
class ProductDay(Level):
    day: date


@dataclass(frozen=True, kw_only=True)
class Product:
    computed_at: datetime
    simulated: bool
    newest_event: datetime | None = None
    # The largest first.
    surfaces: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    days: list[ProductDay] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


_PRODUCT = TypeAdapter(Product)


def update_product(workspace: Workspace, now: datetime) -> Product:
    """The latest DAYS of traffic, by UTC day."""

    def measure(session: Session) -> tuple[str, Product]:
        with workspace.snapshot(session) as snapshot:
            state, simulated = (
                product_fingerprint(snapshot.connection, now),
                properties.is_simulated(snapshot.connection),
            )
            if (span := latest_days(snapshot, DAYS, to_micros(now))) is None:
                return state, Product(computed_at=now, simulated=simulated)
            bounds = [day * DAY for day in range(span[0], span[1] + 2)]
            log = open_log(snapshot, bounds[0] - DAY, min(bounds[-1], to_micros(now)))
            gone = expiry.period_notes(expiry.lost_days(snapshot.connection), bounds[-1] - DAYS * DAY, bounds[-1])
        log, bots = without_bots(log, bounds[0], bounds[-1])
        unknown = unknown_user_notes(log, bounds[0], bounds[-1])
        periods = measure_periods(log, bounds)
        days = [ProductDay(**vars(level), day=date_of(span[0] + place)) for place, level in _levels(periods)]
        return state, Product(
            computed_at=now,
            simulated=simulated,
            newest_event=None if periods.newest is None else from_micros(periods.newest),
            surfaces=periods.surfaces,
            models=periods.models,
            days=days,
            notes=[*bots.notes, *unknown, *_notes(periods), *snapshot.notes, *gone],
        )

    state, product = workspace.reading(measure)
    with workspace.database.write(results.SUMMARIES_LOCK) as connection:
        results.save_summary(
            connection, "product", "", results.Stamp(state, now), _PRODUCT.dump_python(product, mode="json")
        )
    return product


def stored_product(connection: sa.Connection) -> Product | None:
    document = results.summary(connection, "product", "")
    return None if document is None else _PRODUCT.validate_python(document)


def product_fingerprint(connection: sa.Connection, now: datetime) -> str:
    """No event is read."""
    events, joins = imports.events_state(connection, EARLIEST, to_micros(now)), imports.spans(connection, "aliases")
    return fingerprint_of(
        events, joins, imports.erasures(connection), properties.lake_signature(connection), now.date()
    )


def levels_between(workspace: Workspace, bounds: Sequence[datetime]) -> list[list[Level]]:
    """For each period from one of the `bounds` to the next: the whole product, and then each surface."""
    micros = list(map(to_micros, bounds))

    def measure(session: Session) -> Periods:
        with workspace.snapshot(session) as snapshot:
            log = open_log(snapshot, micros[0] - DAY, micros[-1])
        people, _ = without_bots(log, micros[0], micros[-1])
        return measure_periods(people, micros)

    levels = _levels(workspace.reading(measure))
    return [[each for at, each in levels if at == place and each.model is None] for place in range(len(bounds) - 1)]


def _levels(periods: Periods) -> list[tuple[int, Level]]:
    """In order of time, and then of size."""
    surfaces, models = [None, *periods.surfaces], [None, *periods.models]
    keys = sorted(periods.figures, key=lambda key: (key[0], surfaces.index(key[1]), models.index(key[2])))
    return [(key[0], _level(key[1], key[2], periods.figures[key])) for key in keys if periods.figures[key].has_lists]


def _level(surface: str | None, model: str | None, figures: Figures) -> Level:
    clicks, saves, empty = (
        ends and (max(ends[0], 0.0), ends[1])
        for ends in (arm_interval(each, Procedure()) for each in (figures.clicks, figures.saves, figures.empty_lists))
    )
    returned = figures.returned if figures.users else None
    return Level(
        surface=surface,
        model=model,
        users=figures.users,
        impressions=figures.impressions,
        ctr=figures.clicks.ratio(),
        ctr_ci=clicks,
        save_rate=figures.saves.ratio(),
        save_rate_ci=saves,
        return_rate=None if returned is None else returned / figures.users,
        return_rate_ci=None if returned is None else wilson(returned, figures.users),
        empty_rate=figures.empty_lists.ratio(),
        empty_rate_ci=empty,
    )


def _notes(periods: Periods) -> list[str]:
    notes = []
    if periods.others:
        notes.append(f"Only the {MOST_SERIES} largest surfaces and models have a line. The others count in the total.")
    if periods.has_loose_actions:
        notes.append(
            "On some days, surfaces or models have no rate, because too many clicks or saves could be tied to none. "
            "Log the item_id or the request_id with each."
        )
    return notes
