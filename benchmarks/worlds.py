"""Simulated experiments with one cause planted, or none. They share no code with the demo or with the checks.

A user's chance of clicking an item is their affinity for it. A model ranks by affinity plus noise, and the
ground truth samples by affinity. Each mechanism bends one of these, by a strength from 0 (mild) to 1 (strong).

Every world is messy. The test is on a widget, beside a feed that has a test of its own. Both models are retrained each
night, and sold-out items are filtered. Weekends are busier. There are bots. Lists load a page at a time, and half the
clicks name only their item.
"""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pusula.actions.analysis.run import analyze
from pusula.actions.experiments.registry import store_definition
from pusula.actions.foresight.candidates.boards import Setup, compare_candidates
from pusula.actions.imports.descriptions import import_items
from pusula.actions.imports.events import EventOptions, import_events
from pusula.actions.imports.offline import import_run, import_truth
from pusula.actions.imports.transaction import ImportOptions
from pusula.actions.imports.users import import_users
from pusula.data.workspace import Workspace
from pusula.methods.definition.revision import Revision
from pusula.methods.definition.spec import ExperimentSpec
from pusula.settings import Settings

USERS, ITEMS, RUN_DEPTH, DAYS = 2400, 300, 20, 14
PAGE, FEED_DEPTH, BOTS = 5, 4, 6
IS_WEEKEND = np.arange(DAYS) % 7 >= 5
START = datetime(2025, 6, 2, tzinfo=UTC)
OLD, NEW = 0, 1
EVERYONE = np.arange(USERS)[:, None]


def day(n):
    """Epoch seconds, n days after the start. The ground truth covers days −20 to −13."""
    return (START.timestamp() + 86_400 * np.asarray(n)).astype(np.int64)


class World:
    def __init__(self, seed):
        rng = self.rng = np.random.default_rng(seed)
        taste = rng.normal(size=(USERS, 6)) @ rng.normal(size=(6, ITEMS)) / np.sqrt(6)
        self.appeal = 0.9 * taste + rng.normal(0, 0.3, ITEMS)
        self.affinity = 0.5 / (1 + np.exp(2.6 - self.appeal))
        self.noise = rng.normal(size=(2, USERS, ITEMS))
        self.scores = self.appeal + 1.2 * self.noise
        # How the log behind the ground truth exposed each pair, and who is in it.
        self.exposure = np.ones((USERS, ITEMS))
        self.in_truth = rng.random(USERS) < 0.7
        self.loyal = rng.random(USERS) < 0.4
        self.seen = np.zeros((USERS, ITEMS), bool)
        self.seen[EVERYONE, rng.integers(ITEMS, size=(USERS, 2))] = True
        self.seen_as, self.fresh, self.dates_fresh = "click", np.zeros(ITEMS, bool), False
        self.grades = None
        self.trained_until, self.metric, self.depth, self.decay = -21, "nDCG@10", 10, 0.5
        self.arm = rng.integers(2, size=USERS)
        self.visits = 1 + rng.poisson(2.5 * rng.lognormal(-0.2, 0.6, USERS))
        # What is served where it differs from the scores, and to which share of the new variant's visits.
        self.fallback, self.fallback_share, self.names_model = None, 0, True
        # Factors on the chance of a click and of a save, by user, item and days since first exposure.
        self.click = self.save = lambda user, item, age: 1
        self.is_bot = rng.permutation(USERS) < BOTS
        self.visits[self.is_bot] = rng.integers(40, 90, BOTS)
        # By variant: the chance of loading a further page, and factors on visits to the feed and on clicks there.
        self.goes_on, self.feed_visits, self.feed_clicks = np.full(2, 0.7), np.ones(2), np.ones(2)
        # In search, each row of the scores is a query, and this is its share of the traffic.
        self.demand = None

    def better(self, noise, users=slice(None)):
        self.scores[NEW, users] = (self.appeal + noise * self.noise[NEW])[users]

    def sample_truth(self):
        """Six relevant items for each user, drawn by affinity and exposure."""
        if self.grades is None:
            draw = np.log(self.affinity**2 * self.exposure * ~self.fresh + 1e-300) + self.rng.gumbel(
                size=self.appeal.shape
            )
            self.grades = np.where(draw >= np.sort(draw, axis=1)[:, [-6]], 1.0, np.nan)
        return self.grades

    def reorder(self, best_slots):
        """The new model has the very best items at these ranks, and random ones elsewhere."""
        scores = self.noise[NEW].argsort(axis=1).argsort(axis=1) * 1.0
        best = np.argsort(-self.appeal, axis=1)[:, : len(best_slots)]
        scores[EVERYONE, best] = -1
        ladder = -np.sort(-scores, axis=1)
        scores[EVERYONE, best] = (
            ladder[:, np.array(best_slots) - np.arange(len(best_slots))] + 0.9 - 0.01 * np.arange(len(best_slots))
        )
        self.scores[NEW] = scores

    def events(self):
        rng = self.rng
        user = np.repeat(np.arange(USERS), self.visits)
        busy = np.where(IS_WEEKEND, 1.6, 1)
        when = rng.choice(DAYS, len(user), p=busy / busy.sum()) + rng.uniform(0, 0.99, len(user))
        seen_by, seen = np.nonzero(self.seen & ~self.fresh)
        earlier = {"timestamp": day(rng.uniform(-60, -25, len(seen))), "user": self._ids(seen_by), "item": seen}
        tables = [
            *self._widget(user, when),
            *self._feed(user, when),
            pa.table(earlier | {"type": [self.seen_as] * len(seen)}),
        ]
        return pa.concat_tables(tables, promote_options="default")

    def _ids(self, user):
        return user if self.demand is None else user + 100_000

    def _widget(self, user, when):
        rng, depth, arm, date = self.rng, self.depth, self.arm[user], when.astype(int)
        row = user if self.demand is None else rng.choice(USERS, len(user), p=self.demand)
        first = np.full(USERS, np.inf)
        np.minimum.at(first, user, when)
        strayed = (arm == NEW) & (rng.random(len(user)) < self.fallback_share)
        scores = self.scores[arm, row]
        if strayed.any():
            scores[strayed] = self.fallback[row[strayed]]
        # Retraining moves an item by about 40% of its rank, whatever the scale of the scores.
        nightly = rng.normal(0, 0.3, (2, DAYS, ITEMS))[arm, date] + rng.normal(0, 0.3, scores.shape)
        retrained = np.log1p((-scores).argsort(axis=1).argsort(axis=1)) + nightly
        sold_out = (rng.random((DAYS, ITEMS)) < 0.06)[date]
        items = np.argsort(np.where(sold_out, np.inf, retrained), axis=1)[:, :depth]
        # One slot in twenty explores.
        items = np.where(rng.random(items.shape) < 0.05, rng.integers(ITEMS, size=items.shape), items)
        where = (user[:, None], items, (when - first[user])[:, None])
        chance = self.affinity[row[:, None], items] * self.click(*where) / np.arange(1, depth + 1) ** self.decay
        clicked = rng.random(items.shape) < chance * (np.where(IS_WEEKEND[date], 1.2, 1) * ~self.is_bot[user])[:, None]
        shown = np.ones_like(clicked)
        for top in range(PAGE, depth, PAGE):
            # A click on one page makes the next likelier.
            goes_on = self.goes_on[arm] + 0.15 * clicked[:, top - PAGE : top].any(axis=1)
            shown[rng.random(len(user)) >= goes_on, top:] = False
        clicked &= shown
        saved = clicked & (rng.random(items.shape) < 0.3 * self.save(*where))
        variant = np.array(["old", "new"])[arm]
        labels = {
            "surface": np.full(len(user), "widget"),
            "experiment": np.full(len(user), "study"),
            "variant": variant,
        }
        labels |= {"model": np.where(strayed, "fallback", variant)} if self.names_model else {}
        labels |= {} if self.demand is None else {"query_id": row}
        return self._logged(user, when, items, labels, impression=shown, click=clicked, save=saved)

    def _feed(self, user, when):
        rng = self.rng
        goes = rng.random(len(user)) < 0.8 * self.feed_visits[self.arm[user]]
        user, when, in_other = user[goes], when[goes] + 0.003, rng.random(USERS) < 0.5
        items = rng.integers(ITEMS, size=(len(user), FEED_DEPTH))
        chance = (0.2 * self.feed_clicks[self.arm] * np.where(in_other, 1.2, 1) * ~self.is_bot)[user, None]
        labels = {"surface": np.full(len(user), "feed"), "experiment": np.full(len(user), "other")}
        labels["variant"] = np.where(in_other[user], "bold", "plain")
        clicked = rng.random(items.shape) < chance
        return self._logged(user, when, items, labels, impression=np.ones_like(clicked), click=clicked)

    def _logged(self, user, when, items, labels, **kinds):
        for delay, (kind, rows) in enumerate(kinds.items()):
            visit, slot = np.nonzero(rows)
            is_bare = self.rng.random(len(visit)) < (0 if kind == "impression" else 0.5)
            columns = {"timestamp": day(when[visit]) + 20 * (slot // PAGE) + delay, "user": self._ids(user[visit])}
            columns |= {"item": items[visit, slot], "type": [kind] * len(visit)}
            request = 10 * visit + slot // PAGE + 5 * (labels["surface"][visit] == "feed")
            optional = {"position": slot + 1, "request_id": request} | {n: each[visit] for n, each in labels.items()}
            yield pa.table(columns | {name: pa.array(each, mask=is_bare) for name, each in optional.items()})

    def analyse(self, folder: Path):
        """Through the same importers and analysis as anyone's data."""
        with self._loaded(folder) as (workspace, file):
            return _analysed(workspace, file(self.events()), offline={"truth": "truth", "metric": self.metric})

    def assess(self, folder: Path):
        """What could be said of the new model before the test, from the traffic that the old one served."""
        with self._loaded(folder) as (workspace, file):
            events = self.events().drop_columns(["experiment", "variant"])
            had_old = pc.is_in(events["user"], pa.array(self._ids(np.flatnonzero(self.arm == OLD))))
            events = events.filter(pc.or_(had_old, pc.less(events["timestamp"], int(day(0)))))
            import_events(workspace, [file(events)], EventOptions(), ImportOptions())
            setup = Setup(truth="truth", production="old", surface="widget", offline_metric=self.metric)
            return compare_candidates(workspace, setup, START + timedelta(DAYS)).candidates[0]

    @contextmanager
    def _loaded(self, folder: Path):
        def file(columns):
            pq.write_table(pa.table(columns), folder / "input.parquet")
            return folder / "input.parquet"

        options, grades = ImportOptions(), self.sample_truth()
        with Workspace(Settings(home=folder / "home", database_url=None)) as workspace:
            user, item = np.nonzero(~np.isnan(grades) & self.in_truth[:, None])
            rows = {
                "user": user,
                "item": item,
                "grade": grades[user, item],
                "timestamp": day(self.rng.uniform(-20, -13, len(user))),
            }
            import_truth(workspace, "truth", file(rows), None, None, options)
            for model, scores, until in zip(("old", "new"), self.scores, (-21, self.trained_until), strict=True):
                user, rank = np.indices((USERS, RUN_DEPTH)).reshape(2, -1)
                rows = {"user": user, "item": np.argsort(-scores, axis=1)[user, rank], "rank": rank + 1}
                import_run(workspace, model, file(rows), "truth", START + timedelta(until), options)
            users = {
                "user": self._ids(np.arange(USERS)),
                "tenure": np.where(self.loyal, "loyal", "recent"),
                "device": self.rng.choice(["phone", "desk", "tv"], USERS),
            }
            import_users(workspace, file(users), options)
            if self.dates_fresh:
                import_items(
                    workspace, file({"item": range(ITEMS), "released": day(np.where(self.fresh, -3, -400))}), options
                )
            yield workspace, file


def analyse_online(events: pa.Table, folder: Path):
    pq.write_table(events, folder / "input.parquet")
    with Workspace(Settings(home=folder / "home", database_url=None)) as workspace:
        return _analysed(workspace, folder / "input.parquet")


def _analysed(workspace, events: Path, **fields):
    import_events(workspace, [events], EventOptions(), ImportOptions())
    spec = {"key": "study", "start": START, "end": START + timedelta(DAYS), **fields}
    spec["variants"] = [{"name": name, "model": name} for name in ("old", "new")]
    store_definition(workspace.database, ExperimentSpec.model_validate(spec), START, Revision())
    return analyze(workspace, "study")
