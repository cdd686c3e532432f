"""One query's list on a leaderboard, rank by rank. Only the rows of a few queries are scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.analysis.inputs.stored_lists import run_of, stored_items, truth_of
from pusula.actions.leaderboards.leaderboard import Board
from pusula.data.store import datasets
from pusula.data.workspace import Workspace
from pusula.errors import NotFoundError, suggestion
from pusula.methods.ranking.explain import Explanation, explain
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.metrics import Metric

_LOOKED_AT = 200
_DEPTH = 10


@dataclass(frozen=True)
class QueryExplanation:
    model: str
    explanation: Explanation
    titles: dict[str, str]
    # The ground truth's queries on either side of this one.
    previous: str | None
    next: str | None


def explain_query(
    workspace: Workspace, name: str, model: str, query: str | None, metrics: Sequence[Metric]
) -> QueryExplanation:
    """With no query given, it takes an early one on which the run has a hit."""
    with workspace.database.read() as connection:
        board = Board.read(connection, name)
        item_files = datasets.item_files(connection)
    truth = board.one("truth")
    if truth is None or model not in board.runs:
        raise NotFoundError(f'"{name}" has no run of "{model}".{suggestion(model, board.runs)}')
    judgments = workspace.copy.rows(truth)
    queries = pc.unique(judgments["query_id"]).sort()
    if query is not None and queries.index(query).as_py() < 0:
        hint = suggestion(query, queries[:10_000].to_pylist())
        raise NotFoundError(f'The ground truth has no query "{query}".{hint}')
    wanted = queries[:_LOOKED_AT] if query is None else pa.array([query], queries.type)

    def part(table: pa.Table) -> pa.Table:
        return table.filter(pc.is_in(table["query_id"], wanted))

    lists = judge_run(truth_of(part(judgments), truth), run_of(part(workspace.copy.rows(board.runs[model]))))
    if query is None:
        hits = lists.per_query(lists.hit & (lists.rank <= _DEPTH))
        query = str(lists.truth.queries[int(np.argmax(np.minimum(hits, 2)))].as_py())
    place = queries.index(query).as_py()
    previous, following = (queries[n].as_py() if 0 <= n < len(queries) else None for n in (place - 1, place + 1))
    titles = dict(stored_items(workspace, item_files).titles)
    return QueryExplanation(model, explain(lists, query, metrics), titles, previous, following)
