"""What a rater is shown of a pair: the query or the user's recent items, and the item."""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.descriptions import item_table, query_table
from pusula.data.engine.whole_log.traffic import acts_of
from pusula.data.sources.sql import Session
from pusula.data.store import datasets, properties
from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace
from pusula.methods.judging.results import Card

_RECENT = 8
# A spreadsheet's cell holds 32,767 characters, and no one reads that many.
_LONGEST_TEXT = 6000


def with_recent_items(workspace: Workspace, truth: Dataset, pairs: pa.Table) -> pa.Table:
    """Add the column `recent`. It reads the events if the queries may be users."""
    queries = pc.unique(pairs["query_id"]).to_pylist()
    with workspace.database.read() as connection:
        are_users = properties.queries_are_users(connection, truth.name)
        stored = datasets.named(connection, truth.name)
    recent: dict[str, list[str]] = {}
    if queries and (are_users or not len(query_table(workspace, ids=queries)["text"].drop_null())):

        def read(session: Session) -> pa.Table:
            with workspace.snapshot(session) as snapshot:
                return acts_of(snapshot, queries)

        recent = _latest_items(workspace.reading(read, local=True), queries)
        # A search's id may equal a user's by chance.
        if not are_users and 2 * len(recent) < len(queries):
            recent = {}
        for side in (each for each in stored if each.kind == "training" and each.digest == truth.details.training):
            recent = _latest_items(workspace.copy.rows(side), queries) | recent if are_users or recent else {}
        if are_users:
            least = truth.details.min_grade
            is_liked = pc.field("grade") > 0 if least is None else pc.field("grade") >= least
            recent = _latest_items(workspace.copy.rows(truth).filter(is_liked), queries) | recent
    cells = [json.dumps(recent[query]) if query in recent else None for query in pairs["query_id"].to_pylist()]
    return pairs.append_column("recent", pa.array(cells, pa.string()))


def _latest_items(acts: pa.Table, users: Sequence[str]) -> dict[str, list[str]]:
    own = acts.filter(pc.is_in(acts["query_id"], pa.array(users, pa.string())))
    own = own.sort_by([("timestamp", "descending"), ("item_id", "ascending")])
    lists = own.group_by("query_id", use_threads=False).aggregate([("item_id", "list")]).to_pylist()
    return {row["query_id"]: list(dict.fromkeys(row["item_id_list"]))[:_RECENT] for row in lists}


def cards_of(workspace: Workspace, pairs: pa.Table) -> list[Card]:
    """From rows with pair, query_id, item_id and recent."""
    rows = pairs.select(["pair", "query_id", "item_id", "recent"]).to_pylist()
    recent = [json.loads(row["recent"] or "[]") for row in rows]
    item_ids = list({*pairs["item_id"].to_pylist(), *(item for items in recent for item in items)})
    described = item_table(workspace, ids=item_ids).select(["item_id", "title", "text", "image_url"])
    items = {row["item_id"]: row for row in described.to_pylist()}
    queries = query_table(workspace, ids=pc.unique(pairs["query_id"]).to_pylist())
    texts = dict(zip(queries["query_id"].to_pylist(), queries["text"].to_pylist(), strict=True))

    def name_of(item_id: str) -> str:
        item = items.get(item_id, {})
        return _cut(item.get("title") or item.get("text"), 100) or item_id

    cards = []
    for row, own in zip(rows, recent, strict=True):
        item = items.get(row["item_id"], {})
        card = Card(
            pair=row["pair"],
            query_id=row["query_id"],
            item_id=row["item_id"],
            query_text=_cut(texts.get(row["query_id"])) or row["query_id"],
            recent_items=list(map(name_of, own)),
            title=_cut(item.get("title")),
            text=_cut(item.get("text")),
            image_url=item.get("image_url"),
        )
        cards.append(card)
    return cards


def _cut(text: str | None, longest: int = _LONGEST_TEXT) -> str | None:
    return f"{text[:longest]}…" if text and len(text) > longest else text


def texts_of(workspace: Workspace, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """A few words for the query and for the item of each pair of ids."""
    rows = [{"pair": "", "query_id": query_id, "item_id": item_id, "recent": None} for query_id, item_id in pairs]
    cards = cards_of(workspace, pa.Table.from_pylist(rows)) if rows else []
    return [(each.query_text, _cut(each.title or each.text, 200) or each.item_id) for each in cards]
