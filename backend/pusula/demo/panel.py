"""A round of judging. Two simulated stylists grade what the shop's models would show to some shoppers."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from pusula.actions.imports.labels import import_labels
from pusula.actions.imports.offline import import_run, import_truth
from pusula.actions.imports.transaction import ImportOptions
from pusula.actions.judging.drawing import DrawRequest, draw
from pusula.actions.judging.guide import GuideRequest, set_guide
from pusula.data.store import draws
from pusula.data.workspace import Workspace
from pusula.demo.shop import Ints, Scores, Shop

PANEL = "stylists"
# The first is the one whose lists the stylists graded.
_MODELS = ("popularity", "item-knn")
_SHOPPERS, _DEPTH = 80, 10
_ROUNDS = (60, 20)
_GUIDE = GuideRequest(
    truth=PANEL,
    guideline="Shoppers in this simulated shop keep to one or two kinds of thing. Would this one open the item?",
    grade=["Unlikely=0", "Perhaps=1", "Likely=2"],
)


def write_panel(folder: Path, shop: Shop, scores: Mapping[str, Scores], seen: Scores, rng: np.random.Generator) -> None:
    """Write the runs, the grades of the first one's lists, and what each stylist would say of every listed item."""
    shoppers = np.flatnonzero(seen.sum(axis=1) >= 3)[:_SHOPPERS]
    user = np.repeat(shoppers, _DEPTH)
    opinions = []
    for model in _MODELS:
        unseen = np.where(seen[shoppers] > 0, -np.inf, scores[model][shoppers])
        item = np.argsort(-unseen, axis=1, kind="stable")[:, :_DEPTH].ravel()
        ids = pa.table({"user_id": [f"u{each}" for each in user], "item_id": [f"i{each}" for each in item]})
        ranks = np.tile(np.arange(1, _DEPTH + 1), len(shoppers))
        csv.write_csv(ids.append_column("rank", [ranks]), folder / f"{PANEL}-{model}.csv")
        interest = shop.interest[user, item]
        if model == _MODELS[0]:
            csv.write_csv(ids.append_column("grade", [_grades(interest, rng)]), folder / f"{PANEL}.csv")
        for stylist in ("simulated stylist 1", "simulated stylist 2"):
            graded = ids.append_column("grade", [_grades(interest, rng)])
            opinions.append(graded.append_column("rater", pa.repeat(stylist, len(ids))))
    csv.write_csv(pa.concat_tables(opinions), folder / f"{PANEL}-opinions.csv")


def _grades(interest: Scores, rng: np.random.Generator) -> Ints:
    return np.digitize(interest + rng.normal(0, 0.04, len(interest)), [0.27, 0.45]).astype(np.int64)


def hold_panel(workspace: Workspace, folder: Path) -> None:
    """The first round is labelled. The second stays open, for whoever looks around."""
    options = ImportOptions()
    import_truth(workspace, PANEL, folder / f"{PANEL}.csv", None, None, options)
    for model in _MODELS:
        import_run(workspace, model, folder / f"{PANEL}-{model}.csv", PANEL, None, options)
    set_guide(workspace, _GUIDE)
    with workspace.database.read() as connection:
        earlier = draws.of_truth(connection, PANEL)
    first, second = (DrawRequest(truth=PANEL, runs=list(_MODELS), count=count) for count in _ROUNDS)
    round_id = earlier[0].id if earlier else draw(workspace, first).id
    with workspace.database.read() as connection:
        drawn = draws.pairs(connection, [round_id or 0]).select(["query_id", "item_id"])
    opinions = csv.read_csv(folder / f"{PANEL}-opinions.csv")
    answers = opinions.join(drawn, ["user_id", "item_id"], ["query_id", "item_id"], join_type="left semi")
    csv.write_csv(answers, folder / f"{PANEL}-labels.csv")
    import_labels(workspace, PANEL, folder / f"{PANEL}-labels.csv", options, rater=None, by_model=False)
    draw(workspace, second)
