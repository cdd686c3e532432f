"""Ground truth, runs and interactions from files, tables and dictionaries."""

import math
from collections.abc import Collection, Iterator, Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.data.readers import layouts
from pusula.data.readers.offline import ranks
from pusula.data.readers.offline.in_memory import as_array, from_dictionary, from_pandas
from pusula.data.readers.offline.repeated_grades import RepeatedGrades
from pusula.data.readers.problems import Problems
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader
from pusula.data.readers.unread_grades import refuse_rival_grades, refuse_unread_grades
from pusula.errors import InputError
from pusula.methods.ranking.leakage import Releases
from pusula.methods.ranking.lists import (
    NO_TIME,
    Floats,
    GroundTruth,
    Interactions,
    Reject,
    RowFault,
    Run,
    build_interactions,
    places,
)
from pusula.methods.ranking.raters import Raters


class ArrowStream(Protocol):
    """A pandas or Polars DataFrame, an Arrow table, or anything else that can export itself to Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = str | PathLike[str] | ArrowStream | Mapping[Any, Collection[Any]]


def load_truth(
    source: Source,
    min_grade: float | None = None,
    options: ReadOptions | None = None,
    *,
    timed: bool = False,
    problems: Problems | None = None,
) -> tuple[GroundTruth, list[str]]:
    """The ground truth, and notes for the user. Timestamps are kept only when `timed`, and checked only if used."""
    truth, notes, _ = load_rated_truth(source, min_grade, options, timed=timed, problems=problems)
    return truth, notes


def load_rated_truth(
    source: Source,
    min_grade: float | None = None,
    options: ReadOptions | None = None,
    *,
    timed: bool = False,
    problems: Problems | None = None,
) -> tuple[GroundTruth, list[str], Raters | None]:
    """As `load_truth`, and how its raters agree if it names them."""
    layout = layouts.TRUTH if timed else layouts.TRUTH.with_column(layouts.Column("timestamp", blanks=True))
    reader = Reader(layout, _name(source, "the ground truth"), options, problems)
    table = read_whole(reader, source)
    check_grades(reader, min_grade)
    notes = grade_note(reader, len(table))
    repeated = RepeatedGrades(reader, min_grade)
    truth = repeated.truth(table, rejecting(table, reader.name, reader.problems))
    reader.problems.check()
    return truth, [*notes, *repeated.notes(), *reader.notes], repeated.raters()


def load_runs(
    sources: Mapping[str, Source], options: ReadOptions, notes: list[str], problems: Problems | None = None
) -> Iterator[tuple[str, Run]]:
    """One at a time, so that each can be let go once it is scored."""
    for name, source in sources.items():
        yield name, load_run(source, name, options, notes, problems, is_alone=len(sources) == 1)


def load_run(
    source: Source,
    name: str = "the run",
    options: ReadOptions | None = None,
    notes: list[str] | None = None,
    problems: Problems | None = None,
    *,
    is_alone: bool = True,
) -> Run:
    """What the user should know about how it was read is added to `notes`."""
    reader = Reader(layouts.RUN, _name(source, name), options, problems)
    table = read_whole(reader, source)
    if reader.options.ranks == "rows" and not is_alone:
        ranks.require_rows_in_order(table, reader)
    run = whole_run(table, reader)
    if notes is not None:
        notes += reader.notes
    return run


def whole_run(table: pa.Table, reader: Reader) -> Run:
    """From all the rows of one input."""
    reject = rejecting(table, reader.name, reader.problems)
    rows = ranks.numbered(table) if reader.options.ranks == "rows" else table
    run = ranks.ordered_run(rows, reader, ranks.top_rank([table]), reject)
    reader.problems.check()
    return run


def load_training(source: Source, options: ReadOptions | None = None) -> Interactions:
    reader = Reader(layouts.INTERACTIONS, _name(source, "the training side"), options)
    table = acted_on(read_whole(reader, source))
    if not table.num_rows:
        raise InputError(f"{reader.name} has no interaction with an item.")
    return build_interactions(table)


def load_weights(
    source: Source | Mapping[Any, float], truth: GroundTruth, options: ReadOptions | None = None
) -> tuple[Floats, list[str]]:
    """One for each of the ground truth's queries, and notes. The rows of one query add up."""
    reader = Reader(layouts.WEIGHTS, _name(source, "the weights"), options)
    if hasattr(source, "items") and not hasattr(source, "columns"):
        given = dict(source.items())
        source = pa.table({"query_id": as_array(list(given)), "weight": as_array(list(given.values()))})
    table = read_whole(reader, cast(Source, source))
    amounts, reject = table["weight"].to_numpy(), rejecting(table, reader.name, reader.problems)
    for row in np.flatnonzero(amounts < 0).tolist():
        reject(RowFault(row, "weight", "a weight cannot be negative"))
    reader.problems.check()
    place = places(table["query_id"].combine_chunks(), truth.queries)
    weights = np.bincount(place[place >= 0], amounts[place >= 0], len(truth.queries)).astype(np.float64)
    if not weights.any():
        raise InputError(f"{reader.name} gives no query of the ground truth a weight. Ids are text, so 007 is not 7.")
    shares = weights / weights.sum()
    notes = [f"Queries are weighted by {reader.name}. Their effective number is {1 / (shares @ shares):,.0f}."]
    if lacking := int((weights == 0).sum()):
        notes.append(f"{lacking:,} of {len(weights):,} queries have no weight, and do not count.")
    if unjudged := amounts[place < 0].sum() / amounts.sum():
        notes.append(f"{phrasing.percent(unjudged)} of the weight is on queries that the ground truth lacks.")
    return weights, [*notes, *reader.notes]


def load_propensities(path: Path) -> dict[int, float]:
    """The chance of a look at each position."""
    propensities: dict[int, float] = {}
    for row in read_whole(Reader(layouts.PROPENSITIES, path.name), path).to_pylist():
        if not 0 < row["propensity"] <= 1 or row["position"] in propensities:
            raise InputError(
                f"{path.name}, line {row['line']}: give each position one propensity, above 0 and at most 1."
            )
        propensities[row["position"]] = row["propensity"]
    return dict(sorted(propensities.items()))


def acted_on(log: pa.Table) -> pa.Table:
    """The rows that a model learns from. Being shown an item is not one of them."""
    kept = pc.is_valid(log["item_id"])
    if "type" in log.column_names:
        kept = pc.and_not(kept, pc.is_in(pc.utf8_lower(log["type"]), pa.array(["impression", "exposure"])))
    return log.filter(kept)


def load_interactions(
    path: Path, min_grade: float | None, query: str, options: ReadOptions
) -> tuple[pa.Table, str, list[str]]:
    """The rows, the file's name for the query's column, and notes. `query` chooses between user_id and query_id."""
    reader = Reader(layouts.interactions_of(query), path.name, options)
    table = read_whole(reader, path)
    check_grades(reader, min_grade)
    is_log = "type" in reader.theirs
    notes = [*([] if is_log else grade_note(reader, len(table))), *reader.notes]
    return table.filter(pc.is_valid(table["item_id"])), reader.theirs["query_id"], notes


def load_releases(path: Path, options: ReadOptions) -> Releases:
    table = read_whole(Reader(layouts.ITEMS, path.name, options), path)
    if "released" not in table.column_names:
        raise InputError(f"{path.name} has no column for released. Name yours with --map released=THEIR_NAME.")
    return Releases(table["item_id"].combine_chunks(), table["released"].fill_null(NO_TIME).to_numpy(), False)


def check_grades(reader: Reader, min_grade: float | None) -> None:
    if min_grade is not None and not (isinstance(min_grade, Real) and math.isfinite(min_grade)):
        raise InputError("The minimum grade must be a finite number.")
    column = reader.theirs.get("grade", "")
    if (
        min_grade is None
        and 0 not in reader.options.grades.values()
        and layouts.fold(column) == "rating"
        and layouts.fold(reader.options.renames.get("grade", "")) != "rating"
    ):
        raise InputError(
            f'{reader.name}: the "{column}" column needs --min-grade (for example --min-grade 4), '
            "or one star would count as relevant."
        )


def grade_note(reader: Reader, rows: int) -> list[str]:
    """Where the grades came from. It raises InputError if they seem to be in a column that was not read."""
    if "grade" not in reader.theirs:
        refuse_unread_grades(reader.name, reader.unread, rows, has_grades=bool(reader.options.grades))
    elif layouts.fold(reader.options.renames.get("grade", "")) != layouts.fold(reader.theirs["grade"]):
        refuse_rival_grades(reader.name, reader.theirs["grade"], reader.unread)
    others = [name for name in reader.ignored if layouts.fold(name) != "timestamp"]
    if (
        layouts.fold(column := reader.theirs.get("grade", "")) in ("score", "label")
        and "grade" not in reader.options.renames
    ):
        return [f'The grades in {reader.name} were read from its "{column}" column.']
    if column or not others:
        return []
    return [
        f"{reader.name} has no grade column, so every row counts as relevant. "
        f"Not read: {', '.join(others)}. If one holds grades, pass --map grade=ITS_NAME."
    ]


def rejecting(table: pa.Table, file: str, problems: Problems) -> Reject:
    """Report a fault in one of `table`'s rows under the line that the row came from."""

    def reject(fault: RowFault) -> None:
        row = table.slice(fault.row, 1).to_pylist()[0]
        cause = fault.cause
        if fault.earlier is not None:
            cause += f" on {problems.place(file, table['line'][fault.earlier].as_py())}"
        problems.add(file, row.pop("line"), fault.column, f"{cause}.", row)

    return reject


def read_whole(reader: Reader, source: Source) -> pa.Table:
    tables = list(_tables(reader, source))
    if not tables:
        raise InputError(f"{reader.name} has no rows.")
    return pa.concat_tables(tables, promote_options="default")


def _name(source: object, fallback: str) -> str:
    return Path(source).name if isinstance(source, str | PathLike) else fallback


def _tables(reader: Reader, source: Source) -> Iterator[pa.Table]:
    is_run = reader.layout is layouts.RUN
    if isinstance(source, str | PathLike):
        return reader.file(Path(source))
    if isinstance(source, Mapping):
        return reader.table(from_dictionary(source, reader.name, is_run=is_run))
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        return reader.table(from_pandas(source))
    if hasattr(source, "items"):
        return reader.table(from_dictionary(dict(source.items()), reader.name, is_run=is_run))
    if hasattr(source, "__arrow_c_stream__"):
        return reader.table(pa.table(source))
    raise InputError(f"{reader.name} must be a path, a table or a dictionary, not {type(source).__name__}.")
