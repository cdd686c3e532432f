"""Simulated experiments with one cause planted, or none. They share no code with the demo or with the checks.

A user's chance of clicking an item is their affinity for it. A model ranks by affinity plus noise, and the
ground truth samples by affinity. Each mechanism bends one of these, by a strength from 0 (mild) to 1 (strong).
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pusula.analysis.run import analyze
from pusula.experiments.lifecycle import Revision
from pusula.experiments.spec import ExperimentSpec
from pusula.imports.events import EventOptions, import_events
from pusula.imports.items import import_items
from pusula.imports.offline import import_run, import_truth
from pusula.imports.transaction import ImportOptions
from pusula.imports.users import import_users
from pusula.registry import apply_experiment
from pusula.settings import Settings
from pusula.workspace import Workspace

USERS, ITEMS, RUN_DEPTH, DAYS = 2400, 300, 20, 14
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
        rng, depth = self.rng, self.depth
        user = np.repeat(np.arange(USERS), self.visits)
        when = rng.uniform(0, DAYS - 0.01, len(user))
        first = np.full(USERS, np.inf)
        np.minimum.at(first, user, when)
        arm = self.arm[user]
        items = np.argsort(-self.scores, axis=2)[:, :, :depth][arm, user]
        strayed = (arm == NEW) & (rng.random(len(user)) < self.fallback_share)
        if strayed.any():
            items[strayed] = np.argsort(-self.fallback, axis=1)[user[strayed], :depth]
        # One slot in twenty explores.
        items = np.where(rng.random(items.shape) < 0.05, rng.integers(ITEMS, size=items.shape), items)
        where = (user[:, None], items, (when - first[user])[:, None])
        chance = self.affinity[where[:2]] * self.click(*where) / np.arange(1, depth + 1) ** self.decay
        clicked = rng.random(items.shape) < chance
        saved = clicked & (rng.random(items.shape) < 0.3 * self.save(*where))
        tables = []
        for delay, (kind, rows) in enumerate(
            (("impression", np.ones_like(clicked)), ("click", clicked), ("save", saved))
        ):
            visit, slot = np.nonzero(rows)
            variant = np.array(["old", "new"])[arm[visit]]
            columns = {"timestamp": day(when[visit]) + delay, "user": user[visit], "item": items[visit, slot]}
            columns |= {"type": [kind] * len(visit), "position": slot + 1, "variant": variant}
            tables.append(
                pa.table(
                    columns | ({"model": np.where(strayed[visit], "fallback", variant)} if self.names_model else {})
                )
            )
        seen_by, seen = np.nonzero(self.seen & ~self.fresh)
        earlier = {"timestamp": day(rng.uniform(-60, -25, len(seen))), "user": seen_by, "item": seen}
        tables.append(pa.table(earlier | {"type": [self.seen_as] * len(seen)}))
        return pa.concat_tables(tables, promote_options="default")

    def analyse(self, folder: Path):
        """Through the same importers and analysis as anyone's data."""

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
                "user": range(USERS),
                "tenure": np.where(self.loyal, "loyal", "recent"),
                "device": self.rng.choice(["phone", "desk", "tv"], USERS),
            }
            import_users(workspace, file(users), options)
            if self.dates_fresh:
                import_items(
                    workspace, file({"item": range(ITEMS), "released": day(np.where(self.fresh, -3, -400))}), options
                )
            import_events(workspace, [file(self.events())], EventOptions("study"), options)
            spec = {
                "key": "study",
                "start": START,
                "end": START + timedelta(DAYS),
                "variants": [{"name": name, "model": name} for name in ("old", "new")],
                "offline": {"truth": "truth", "metric": self.metric},
            }
            apply_experiment(workspace.database, ExperimentSpec.model_validate(spec), START, Revision())
            return analyze(workspace, "study")
