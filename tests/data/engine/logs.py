"""From a handful of events to what the engine's functions take."""

from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from pusula.data.engine.days.log import open_log
from pusula.data.engine.sums.population import Population
from pusula.data.engine.sums.tallies import tally_users
from pusula.data.engine.user_sums import UserTable
from pusula.data.engine.users.census import take_census
from pusula.data.engine.users.cohort import enrol
from pusula.data.engine.users.queries import ask
from pusula.data.engine.users.scope import Scope
from pusula.data.engine.window import Window
from pusula.data.sources.sql import sent
from pusula.methods.definition.metrics import find_metric
from pusula.times import DAY
from tests.samples import START, event, load_events

# START, in days since 1970.
FIRST_DAY = (START - pd.Timestamp(0)).days


def at(days=0, seconds=0):
    """The engine's time for so long after START."""
    return (FIRST_DAY + days) * DAY + seconds * 1_000_000


WINDOW = Window("feed", ["a", "b"], at(), at(14), allowance=60_000_000)


def shown(user, variant, positions, **more):
    """One list, with the item `iN` at position N."""
    return [event(user, "impression", variant, item_id=f"i{n}", position=n, **more) for n in positions]


def clicks(user, count, seconds=0, **more):
    return [event(user, "click", seconds=seconds + n, **more) for n in range(count)]


def totals(phases):
    """An arm's users, its numerator and its denominator."""
    (moments,) = phases
    return moments.users, *(round(each * moments.users, 9) for each in moments.mean[:2].tolist())


@dataclass
class Logs:
    """A method that takes `events` imports them on top of those already there."""

    pusula: object
    workspace: object
    session: object

    def add(self, events):
        if events:
            load_events(self.pusula, pd.DataFrame(events).convert_dtypes())

    def snapshot(self):
        return self.workspace.snapshot(self.session)

    def log(self, events=(), end=WINDOW.end):
        self.add(events)
        with self.snapshot() as snapshot:
            return open_log(snapshot, WINDOW.earliest, end, attributes=True)

    def cohort(self, events=(), **window):
        window = replace(WINDOW, **window)
        return enrol(self.log(events, window.end), window)

    def tallied(self, events, metric="clicks_per_user", also=(), **window):
        return tally(self.cohort(events, **window), metric, also)

    def asked(self, *ids):
        return ask(self.session, pa.array(ids))

    def table(self, **columns):
        return sent(self.session, "rows", pa.table(columns))

    def population(self, arm, **columns):
        rows = self.table(number=range(1, len(arm) + 1), arm=arm, phase=[0] * len(arm), **columns)
        return Population(self.session, UserTable(rows), ["a", "b"])

    def rows(self, query):
        return self.session.sql(query).fetchall()


def tally(cohort, metric="clicks_per_user", also=()):
    return tally_users(cohort, take_census(cohort).last, Scope(), {metric: find_metric(metric, {})}, also)
