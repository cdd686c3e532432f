"""A simulated search experiment with a long tail of queries. It shares no code with the demo or the analysis.

Every world is messy. Users differ in how much they search and click, and repeat their searches. Queries differ in their
click rates, which follow the offline difference. Searches come in any case and spacing, some find nothing, and half the
clicks name only their item. A feed runs beside the search.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from pusula.actions.experiments.registry import store_definition
from pusula.actions.imports.descriptions import import_items, import_queries
from pusula.actions.imports.events import EventOptions, import_events
from pusula.actions.imports.offline import import_run, import_truth
from pusula.actions.imports.transaction import ImportOptions
from pusula.methods.definition.revision import Revision
from pusula.methods.definition.spec import ExperimentSpec

START = datetime(2025, 6, 2, tzinfo=UTC)
DAYS = 14
DEPTH = 5
GRADES = np.array([3, 2, 1, 0, 0])
# The order of a query's five items in the old run, and in the new one by group.
OLD = (2, 1, 0, 3, 4)
NEW = {"better": (0, 1, 2, 3, 4), "worse": (3, 4, 2, 1, 0), "tied": (2, 1, 0, 4, 3), "same_list": OLD}
GROUPS = (*NEW, "not_in_truth")


@dataclass
class SearchWorld:
    seed: int = 0
    users: int = 4000
    queries: int = 2000
    # The commonest so many queries are dealt to the five groups in turn. The ground truth lacks the rest.
    judged: int = 200
    treated: float = 0.5

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        rank = np.arange(self.queries)
        self.names = np.array([f"red shoes {n}" for n in rank], object)
        self.group = np.where(rank < self.judged, np.array(GROUPS)[rank % 5], "not_in_truth")
        self.is_part_number = (rank >= self.judged) & (rank % 3 == 0)
        self.appeal = 0.12 * self.rng.lognormal(0, 0.3, self.queries) * np.where(self.group == "better", 1.5, 1)
        # For each query, the factor on the treatment's chance of a click.
        self.effect = np.ones(self.queries)

    def searches(self) -> pd.DataFrame:
        """A row for each search, with a column for the click at each position."""
        rng = self.rng
        user = np.repeat(np.arange(self.users), 1 + rng.poisson(4 * rng.lognormal(-0.3, 0.7, self.users)))
        demand = 1 / np.arange(2, self.queries + 2)
        query, favourite = (rng.choice(self.queries, size, p=demand / demand.sum()) for size in (len(user), self.users))
        query = np.where(rng.random(len(user)) < 0.15, favourite[user], query)
        arm = (rng.random(self.users) < self.treated)[user]
        is_empty = rng.random(len(user)) < 0.03
        chance = self.appeal[query] * rng.gamma(3, 1 / 3, self.users)[user] * np.where(arm, self.effect[query], 1)
        clicks = rng.random((len(user), DEPTH)) < (chance * ~is_empty)[:, None] / np.arange(1, DEPTH + 1) ** 0.5
        columns = {"user": user, "arm": arm, "query": query, "is_empty": is_empty, "clicks": clicks.sum(axis=1)}
        columns["second"] = rng.integers(DAYS * 86_400 - 60, size=len(user))
        return pd.DataFrame(columns | {f"click_{n}": clicks[:, n] for n in range(DEPTH)})

    def events(self, searches: pd.DataFrame) -> pd.DataFrame:
        rng = self.rng
        query = searches["query"].to_numpy()
        spellings = np.array([[name, name.title(), name.replace(" ", "  ").upper()] for name in self.names], object)
        asked = pd.DataFrame(
            {
                "timestamp": int(START.timestamp()) + searches.second,
                "user_id": "u" + searches.user.astype(str),
                "request_id": pd.array(searches.index, "Int64"),
                "query_id": spellings[query, rng.choice(3, len(query), p=[0.6, 0.3, 0.1])],
                "surface": "search",
                "experiment": "study",
                "variant": np.where(searches.arm, "new", "old"),
            }
        )
        order = np.where(searches.arm.to_numpy()[:, None], self._new_order()[query], OLD)
        parts = [asked.assign(type="search")]
        for slot in range(DEPTH):
            shown = asked.assign(type="impression", item_id=query * DEPTH + order[:, slot], position=slot + 1)
            clicked = shown[searches[f"click_{slot}"]].assign(type="click", timestamp=lambda rows: rows.timestamp + 5)
            is_bare = rng.random(len(clicked)) < 0.5
            bare = clicked.loc[is_bare, ["timestamp", "user_id", "type", "item_id"]]
            parts += [shown[~searches.is_empty], clicked[~is_bare], bare]
        feed = asked[::5][["timestamp", "user_id"]].assign(type="impression", item_id=-1, position=1, surface="feed")
        parts += [feed, feed[::4].assign(type="click")]
        return pd.concat(parts, ignore_index=True).astype({"item_id": "Int64", "position": "Int64"})

    def load(self, workspace, folder: Path, events: pd.DataFrame | None, **fields):
        """Import the offline side, the descriptions and any `events`, and register the experiment `study`."""

        def file(columns):
            pd.DataFrame(columns).to_parquet(folder / "input.parquet")
            return folder / "input.parquet"

        options = ImportOptions()
        query, slot = np.indices((self.queries, DEPTH))[:, self.group != "not_in_truth"].reshape(2, -1)
        truth = {"query_id": self.names[query], "item_id": query * DEPTH + slot, "grade": GRADES[slot]}
        import_truth(workspace, "truth", file(truth), None, None, options)
        for model, order in (("old", np.array(OLD)[slot]), ("new", self._new_order()[query, slot])):
            run = {"query_id": self.names[query], "item_id": query * DEPTH + order, "rank": slot + 1}
            import_run(workspace, model, file(run), "truth", None, options)
        kinds = np.where(self.is_part_number, "part number", "words")
        import_queries(workspace, file({"query_id": self.names, "kind": kinds}), options)
        items = np.arange(self.judged * DEPTH)
        described = {"item_id": items, "title": [f"Shoe {n}" for n in items], "category": [f"c{n % 3}" for n in items]}
        import_items(workspace, file(described), options)
        if events is not None:
            import_events(workspace, [file(events)], EventOptions(), options)
        register(workspace, **fields)

    def _new_order(self):
        return np.array([NEW.get(group, OLD) for group in self.group])


def register(workspace, **fields):
    spec = {
        "key": "study",
        "start": START,
        "end": START + timedelta(DAYS),
        "test": "fixed",
        "variants": [{"name": name, "model": name} for name in ("old", "new")],
        "offline": {"truth": "truth", "metric": f"nDCG@{DEPTH}", "query": "search"},
    }
    # Until the start, any change is allowed.
    store_definition(workspace.database, ExperimentSpec.model_validate(spec | fields), START - timedelta(1), Revision())
