"""Draw the pairs to label, and write them for a spreadsheet."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import Field

from pusula import phrasing
from pusula.actions.imports.versions import LOCK
from pusula.actions.judging.cards import cards_of, with_recent_items
from pusula.actions.judging.inputs import JudgingData, MetricName, RunsRequest
from pusula.data.guides import grade_words
from pusula.data.readers.layouts import LABELS
from pusula.data.readers.offline.inputs import read_whole
from pusula.data.readers.problems import Problems
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader
from pusula.data.store import audit, draws, labels, properties
from pusula.data.store.labels import required_truth
from pusula.data.workspace import Workspace
from pusula.errors import ConflictError, InputError
from pusula.exports import write_csv
from pusula.methods.judging.comparing import FIRST_ROUND
from pusula.methods.judging.drawing import draw_pairs, priorities
from pusula.methods.judging.results import Card
from pusula.methods.judging.scale import Grade
from pusula.times import utc_now

MOST_PAIRS = 100_000


class DrawRequest(RunsRequest):
    count: int = Field(FIRST_ROUND, ge=1, le=MOST_PAIRS, title="Pairs", description="How many pairs to draw.")
    metric: MetricName = None
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed and labels give the same pairs.")


@dataclass(frozen=True, kw_only=True)
class Round:
    # None if every pair already has a grade.
    id: int | None
    metric: str
    # All the pairs that it was drawn from.
    unjudged: int
    scale: list[Grade]
    pairs: list[Card]
    notes: list[str]
    simulated: bool

    def describe(self) -> str:
        if not self.pairs:
            return f"Every pair that {self.metric} reads already has a grade, so there is nothing to draw."
        return f"Drew {len(self.pairs):,} of {phrasing.count(self.unjudged, 'unjudged pair')}, for {self.metric}."


def draw(workspace: Workspace, request: DrawRequest, actor: str = "") -> Round:
    """The draw is stored. That is what makes its labels a sample."""
    with workspace.database.write(LOCK) as connection:
        base = required_truth(connection, request.truth)
        version = labels.extend(connection, request.truth, utc_now()) or base
        simulated = properties.is_simulated(connection)
    data = JudgingData.of(workspace, request)
    metric = data.metric(request.metric)
    candidates = priorities(data.pools(metric), data.draws, data.by_model)
    keys, chances = draw_pairs(candidates, request.count, request.seed)
    pairs = labels.with_pair_names(data.collection.ids_of(keys))
    pairs = pairs.append_column("position", pa.array(np.arange(len(keys), dtype=np.int32)))
    pairs = with_recent_items(workspace, base, pairs.append_column("chance", pa.array(chances)))
    cards = cards_of(workspace, pairs)
    asked = {
        "truth": request.truth,
        "dataset_id": version.id,
        "runs": [each.id for each in data.runs.values()],
        "metric": metric.name,
        "seed": request.seed,
    }
    return Round(
        id=_store(workspace, asked, pairs, actor) if cards else None,
        metric=metric.name,
        unjudged=len(candidates.keys),
        scale=data.guide.scale,
        pairs=cards,
        notes=_notes(cards),
        simulated=simulated,
    )


def _store(workspace: Workspace, asked: dict[str, object], pairs: pa.Table, actor: str) -> int:
    """The same draw again is the same round."""
    truth = str(asked["truth"])
    with workspace.database.write(LOCK) as connection:
        for earlier in draws.of_truth(connection, truth):
            is_alike = asked.items() <= vars(earlier).items()
            if is_alike and draws.pairs(connection, [earlier.id])["pair"].equals(pairs["pair"]):
                draws.set_open(connection, earlier.id, True)
                return earlier.id
        audit.record(connection, actor, "draw", truth, f"Drew {phrasing.count(len(pairs), 'pair')}.", utc_now())
        return draws.add(connection, pairs, **asked, is_open=True, created_at=utc_now())


def _notes(cards: Sequence[Card]) -> list[str]:
    bare = sum(not (each.title or each.text or each.image_url) for each in cards)
    told = f"For {phrasing.count(bare, 'pair')}, raters will see only the item's id. Import the items with their texts."
    return [told] if bare else []


def end_round(workspace: Workspace, draw_id: int, actor: str = "") -> str:
    """Raters get no more of its pairs. Its labels stay a sample. Returns the ground truth's name."""
    with workspace.database.write(LOCK) as connection:
        truth = draws.get(connection, draw_id).truth
        draws.set_open(connection, draw_id, False)
        audit.record(connection, actor, "draw", truth, f"Ended round {draw_id}.", utc_now())
    return truth


def stored_sheet(workspace: Workspace, draw_id: int) -> bytes:
    with workspace.database.read() as connection:
        pairs = draws.pairs(connection, [draws.get(connection, draw_id).id])
        simulated = properties.is_simulated(connection)
    return sheet(cards_of(workspace, pairs), simulated=simulated)


def sheet(cards: Sequence[Card], *, simulated: bool) -> bytes:
    """A CSV file with an empty `grade`. Excel reads it as UTF-8 only if it starts with a byte-order mark."""
    optional: dict[str, Sequence[object]] = {
        "recent_items": ["; ".join(each.recent_items) for each in cards],
        "item_title": [each.title for each in cards],
        "image_url": [each.image_url for each in cards],
    }
    columns: dict[str, Sequence[object]] = {
        "pair": [each.pair for each in cards],
        "query_id": [each.query_id for each in cards],
        "item_id": [each.item_id for each in cards],
        **({"simulated": [True] * len(cards)} if simulated else {}),
        "query_text": [each.query_text for each in cards],
        **{name: cells for name, cells in optional.items() if any(cells)},
        "item_text": [each.text for each in cards],
        "grade": [None] * len(cards),
    }
    text = io.StringIO()
    write_csv(text, list(columns), zip(*columns.values(), strict=True))
    return text.getvalue().encode("utf-8-sig")


def refuse_to_lose_grades(workspace: Workspace, truth: str, path: Path) -> None:
    """Before a new sheet takes the place of a file: it may be the last round's, filled in and not yet imported."""
    with_no_rows = (b"", sheet([], simulated=False), sheet([], simulated=True))
    if not path.is_file() or path.read_bytes() in with_no_rows:
        return
    reader = Reader(LABELS, path.name, ReadOptions(grades=grade_words(workspace, truth)), Problems())
    try:
        rows = LABELS.completed(read_whole(reader, path))
        reader.problems.check()
    except InputError:
        raise ConflictError(f"{path} exists, and may hold grades that are not imported. Name another file.") from None
    with workspace.database.read() as connection:
        stored = labels.with_pair_names(
            pa.concat_tables(labels.current(connection, truth, by_model=each) for each in (False, True))
        )
    known = {(row["pair"], row["grade"]) for row in stored.select(["pair", "grade"]).to_pylist()}
    for row in rows.filter(rows["grade"].is_valid()).to_pylist():
        if (row["pair"] or labels.pair_name(row["query_id"], row["item_id"]), row["grade"]) not in known:
            raise ConflictError(f"{path} has grades that are not imported. Import them first, or name another file.")
