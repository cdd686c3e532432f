"""What a run's ranks mean. Ranks 3 and 12 may be the places of two hits, or only an order with rows left out."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.problems import quoted
from pusula.data.readers.table import Reader
from pusula.errors import InputError
from pusula.methods.ranking.lists import Reject, Run, build_run, ranks_within

# The column with each row's place in its input, for --ranks rows.
ROW = "row"


def top_rank(tables: Iterable[pa.Table]) -> int:
    """A file that has a rank of 0 counts from 0."""
    lowest = [pc.min(table["rank"]).as_py() for table in tables if "rank" in table.column_names]
    return 0 if 0 in lowest else 1


def numbered(table: pa.Table, first: int = 0) -> pa.Table:
    return table.append_column(ROW, pa.array(np.arange(first, first + len(table), dtype=np.float64)))


def ordered_run(table: pa.Table, reader: Reader, top: int, reject: Reject) -> Run:
    """`table` has whole lists, and has been `numbered` if the rows give the order."""
    meaning = reader.options.ranks
    if meaning == "rows":
        return build_run(table.select(["query_id", "item_id", ROW]).rename_columns({ROW: "rank"}), reject)
    if meaning == "order" or "rank" not in table.column_names:
        return build_run(table, reject)
    run = build_run(table, reject, top)
    if meaning is None and len(gaps := np.flatnonzero(run.rank != (places := ranks_within(run.query)))):
        reader.problems.check()
        query = run.queries[run.query[gaps[0]]].as_py()
        raise gap_error(reader.name, query, int(places[gaps[0]]) - 1 + top)
    return run


def gap_error(file: str, query: str, rank: int) -> InputError:
    return InputError(
        f"{file}: the ranks have gaps. The query {quoted(query)} has no item at rank {rank}, and has one further down. "
        "If each item stood at its rank, as in a file of only the hits, pass --ranks exact. "
        "If the ranks give only the order, pass --ranks order."
    )


def require_rows_in_order(table: pa.Table, reader: Reader) -> None:
    """--ranks rows may be meant for one of several runs. It must not change another that has ranks or scores."""
    for column in (name for name in ("rank", "score") if name in table.column_names):
        lists = pa.table({"query": table["query_id"], "value": table[column]}).sort_by("query")
        steps = np.diff(lists["value"].to_numpy()) * (1 if column == "rank" else -1)
        if (steps[np.asarray(pc.equal(lists["query"][1:], lists["query"][:-1]))] < 0).any():
            theirs = reader.theirs[column]
            raise InputError(
                f"{reader.name}: its rows are not in the order of its column {quoted(theirs)}, and --ranks rows holds "
                f"for every run. Sort the file, or pass --ignore {theirs} if the rows are right."
            )
        return
