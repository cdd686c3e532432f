"""Ranking metrics as queries, for runs that stay in Parquet.

Only counts and moments come back, unless the ground truth has items that were judged not relevant. Then it is read
too, with the ranks at which each run has its items, because an outcome depends on what is unjudged.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pyarrow as pa

from pusula.data.readers.layouts import RUN, TRUTH, fold
from pusula.data.readers.offline.ranks import gap_error
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.unread_grades import ENOUGH_VALUES, refuse_rival_grades, refuse_unread_grades
from pusula.data.sources.lake_files import LakeFiles
from pusula.data.sources.sql import Session, one_row
from pusula.errors import InputError
from pusula.methods.offline.matching import no_shared_query
from pusula.methods.offline.outcomes import PairedTest
from pusula.methods.offline.results import Comparison, Conventions, RunResult, Score, Summary
from pusula.methods.offline.scoring import ScoredRun, withheld
from pusula.methods.offline.summary import IDS_DIFFER, comparison_of, concluded, no_comparison
from pusula.methods.ranking.lists import GroundTruth, RowFault, build_truth, places
from pusula.methods.ranking.metrics import Metric, gain_note
from pusula.methods.ranking.unjudged import GradedLists
from pusula.methods.stats.paired import ROUNDING, Sample, bounded, clipped, compare_samples

_DCG = "greatest(grade, 0) / log2(place + 1)"
# For each measure, the term of a judged item down to the cut-off k, and what their sum is divided by.
_MEASURES = {
    "P": ("hit", "{k}"),
    "R": ("hit", "relevant"),
    "MRR": ("CASE WHEN hits = 1 THEN hit / place ELSE 0 END", "1"),
    "MAP": ("hit * hits / place", "relevant"),
    "nDCG": (_DCG, "best_{k}"),
}
_NO_CUT = 2**31 - 1


def evaluate_in_place(
    session: Session,
    truth: str,
    runs: Mapping[str, str],
    metrics: Sequence[Metric],
    min_grade: float | None,
    options: ReadOptions,
) -> Summary:
    renames = options.renames
    for metric in metrics:
        if metric.family not in _MEASURES:
            raise InputError(f"--engine computes {', '.join(_MEASURES)} with no options, and not {metric.name}.")
    sources = [LakeFiles(session, "truth_files", truth, TRUTH, renames)]
    sources += [LakeFiles(session, f"run_files_{n}", path, RUN, renames) for n, path in enumerate(runs.values())]
    for ours, theirs in renames.items():
        if not any(ours in source.columns and fold(source.columns[ours][0]) == fold(theirs) for source in sources):
            raise InputError(f'--map {ours}={theirs}: no file that has {ours} has a column "{theirs}".')
    _check_unread_columns(session, sources[0], options)
    _read_truth(session, sources[0], metrics, min_grade, is_mapped="grade" in renames)
    pool = _truth_with_rejections(session, min_grade) if len(runs) > 1 else None
    scored = {}
    for number, name in enumerate(runs):
        result = _score(session, sources[number + 1], number, metrics)
        if options.ranks is None and "rank" in sources[number + 1].columns:
            _refuse_gaps(session, sources[number + 1])
        if result.missing == result.queries:
            scored[name] = ScoredRun(withheld(result), {}, {}, None, no_shared_query(name))
        else:
            scored[name] = ScoredRun(result, {}, {}, None if pool is None else _graded_lists(session, pool))
    comparisons = [
        _compare(session, scored, number, place, metric)
        for place, metric in enumerate(metrics)
        for number in range(1, len(runs))
    ]
    test = PairedTest()
    conventions = Conventions(
        min_grade=min_grade, judged_only=False, test=test.kind, alpha=test.alpha, corrected_for=len(runs) - 1
    )
    summary = concluded(scored, comparisons, metrics, conventions, test)
    (least,) = one_row(session, "SELECT min(grade) FROM judged WHERE grade > 0")
    return replace(summary, notes=[*summary.notes, *gain_note(metrics, min_grade, least)])


def _truth_with_rejections(session: Session, min_grade: float | None) -> GroundTruth | None:
    def no_fault(fault: RowFault) -> NoReturn:
        raise AssertionError("each pair has one grade by now")

    (rejections,) = one_row(session, "SELECT count(*) FROM judged WHERE grade >= 0 AND hit = 0")
    if not rejections:
        return None
    return build_truth(session.sql("SELECT query_id, item_id, grade FROM judged").to_arrow_table(), min_grade, no_fault)


def _graded_lists(session: Session, truth: GroundTruth) -> GradedLists:
    """Of the run that was scored last."""
    rows = session.sql("""
        SELECT query_id, place, grade FROM ranked JOIN (SELECT query_id, item_id, grade FROM judged)
        USING (query_id, item_id) WHERE grade >= 0
    """).to_arrow_table()
    sizes = session.sql("""
        SELECT query_id, count(*) AS size FROM listed WHERE query_id IN (SELECT query_id FROM queries) GROUP BY 1
    """).to_arrow_table()
    lengths = np.zeros(len(truth.queries), np.int64)
    lengths[places(sizes["query_id"].combine_chunks(), truth.queries)] = sizes["size"].to_numpy()
    query = places(rows["query_id"].combine_chunks(), truth.queries)
    return GradedLists(truth, query, rows["place"].cast(pa.int32()).to_numpy(), rows["grade"].to_numpy(), lengths)


def _check_unread_columns(session: Session, truth: LakeFiles, options: ReadOptions) -> None:
    unread = {}
    for column, ours in truth.others.items():
        if column not in options.ignored:
            values = session.sql(f"SELECT DISTINCT {truth.text(ours)} FROM {truth.view} LIMIT {ENOUGH_VALUES}")
            unread[column] = [value for (value,) in values.fetchall() if value]
    if "grade" not in truth.columns:
        refuse_unread_grades(truth.location, unread, one_row(session, f"SELECT count(*) FROM {truth.view}")[0])
    elif "grade" not in options.renames:
        refuse_rival_grades(truth.location, truth.columns["grade"][0], unread)


def _refuse_gaps(session: Session, source: LakeFiles) -> None:
    """Of the run that was scored last. The last of some tied items has the place that their rank may reach."""
    top = 0 if one_row(session, "SELECT count(*) FROM listed WHERE turn = 0")[0] else 1
    places = "SELECT query_id, turn, count(*) OVER (PARTITION BY query_id ORDER BY turn) AS place FROM listed"
    gaps = f"SELECT query_id, place FROM ({places}) WHERE turn + 1 - {top} >= place + 1 ORDER BY 1, 2 LIMIT 1"
    for query, place in session.sql(gaps).fetchall():
        raise gap_error(source.location, query, place - 1 + top)


def _read_truth(
    session: Session, source: LakeFiles, metrics: Sequence[Metric], min_grade: float | None, *, is_mapped: bool
) -> None:
    """Make `judged`, with a row for each pair, and `queries`."""
    has_grade = "grade" in source.columns
    if has_grade and fold(source.columns["grade"][0]) == "rating" and min_grade is None and not is_mapped:
        raise InputError(f"{source.location} has ratings. Give --min-grade, or one star would count as relevant.")
    is_hit = "grade > 0" if min_grade is None else f"grade >= {min_grade!r}"
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE judged AS
        SELECT *, CAST({is_hit} AS INT) AS hit, row_number() OVER (PARTITION BY query_id ORDER BY grade DESC) AS place
        FROM (SELECT DISTINCT {_ids(source)}, {source.number("grade") if has_grade else "1.0::DOUBLE"} AS grade
              FROM {source.view})
    """)
    _refuse_faults(session, source, "judged", "grade", "has two different grades")
    best = "".join(f", sum(CASE WHEN place <= {k} THEN {_DCG} ELSE 0 END) AS best_{k}" for k in set(map(_cut, metrics)))
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE queries AS SELECT query_id, sum(hit) AS relevant {best} FROM judged GROUP BY 1
    """)


def _score(session: Session, source: LakeFiles, number: int, metrics: Sequence[Metric]) -> RunResult:
    """Make `values_N`, with a column for each metric, and the views `listed` and `ranked`."""
    if not {"rank", "score"} & source.columns.keys():
        raise InputError(f"{source.location} needs a column rank or score.")
    by, sign = ("rank", "") if "rank" in source.columns else ("score", "-")
    session.execute(f"""
        CREATE OR REPLACE TEMP VIEW listed AS
        SELECT {_ids(source)}, {sign}({source.number(by)}) AS turn FROM {source.view}
    """)
    _refuse_faults(session, source, "listed", "turn", "is listed twice", by)
    session.execute("""
        CREATE OR REPLACE TEMP VIEW ranked AS
        SELECT query_id, item_id, row_number() OVER in_order AS place,
               CASE WHEN turn = lead(turn) OVER in_order THEN 1 ELSE 0 END AS ties
        FROM listed WINDOW in_order AS (PARTITION BY query_id ORDER BY turn, item_id DESC)
    """)
    depth = max(map(_cut, metrics))
    sums = []
    values = []
    for n, metric in enumerate(metrics):
        term, divisor = (part.format(k=_cut(metric)) for part in _MEASURES[metric.family])
        sums.append(f"sum(CASE WHEN place <= {_cut(metric)} THEN CAST({term} AS DOUBLE) END) AS sum_{n}")
        values.append(f"coalesce(sum_{n} / nullif({divisor}, 0), 0) AS value_{n}")
    session.execute(f"""
        CREATE OR REPLACE TEMP TABLE values_{number} AS
        SELECT query_id, relevant, listed, graded, tied, {", ".join(values)} FROM queries FULL JOIN (
            SELECT query_id, count(*) AS listed, count(CASE WHEN grade >= 0 THEN 1 END) AS graded, max(ties) AS tied,
                   {", ".join(sums)}
            FROM (
                SELECT *, sum(hit) OVER (PARTITION BY query_id ORDER BY place) AS hits
                FROM ranked LEFT JOIN (SELECT query_id, item_id, grade, hit FROM judged) USING (query_id, item_id)
                WHERE place <= {depth}
            ) GROUP BY 1
        ) USING (query_id)
    """)
    ours = f"values_{number} WHERE relevant IS NOT NULL"
    queries, with_list, without_relevant, listed, graded, tied, *moments = session.sql(f"""
        SELECT count(*), count(listed), count(CASE WHEN relevant = 0 THEN 1 END), coalesce(sum(listed), 0),
               coalesce(sum(graded), 0), coalesce(sum(tied), 0),
               {", ".join(_moments(f"value_{n}", f"value_{n}") for n in range(len(metrics)))}
        FROM {ours}
    """).fetchall()[0]
    samples = [_sample(queries, *moments[3 * n : 3 * n + 3]) for n in range(len(metrics))]
    return RunResult(
        queries=queries,
        metrics={
            metric.name: Score(each.mean, clipped(each.interval(), metric.bounds()))
            for metric, each in zip(metrics, samples, strict=True)
        },
        missing=queries - with_list,
        without_relevant=without_relevant,
        ignored=session.sql(f"SELECT count(*) FROM values_{number} WHERE relevant IS NULL").fetchall()[0][0],
        listed=listed,
        unjudged=listed - graded,
        tied=tied,
    )


def _compare(session: Session, runs: Mapping[str, ScoredRun], number: int, place: int, metric: Metric) -> Comparison:
    baseline, other = (list(runs)[n] for n in (0, number))
    if runs[baseline].mismatch or runs[other].mismatch:
        return no_comparison(baseline, other, metric.name, IDS_DIFFER)
    rounding = f"{ROUNDING!r} * greatest(base, other)"
    n, value, covariance, wins, losses, *moments = session.sql(f"""
        SELECT count(*), avg(other), covar_pop(other - base, base),
               count(CASE WHEN other - base > {rounding} THEN 1 END),
               count(CASE WHEN base - other > {rounding} THEN 1 END),
               {_moments("base", "base")}, {_moments("other - base", "other")}
        FROM (SELECT query_id, value_{place} AS base FROM values_0 WHERE relevant IS NOT NULL)
        JOIN (SELECT query_id, value_{place} AS other FROM values_{number}) USING (query_id)
    """).fetchall()[0]
    difference = compare_samples(_sample(n, *moments[:3]), value, _sample(n, *moments[3:]), covariance * n)
    record = wins, n - wins - losses, losses
    return comparison_of(baseline, other, metric.name, bounded(difference, metric.bounds()), record)


def _refuse_faults(
    session: Session, source: LakeFiles, table: str, number: str, repeat: str, name: str = "grade"
) -> None:
    rows, *known = session.sql(
        f"SELECT count(*), count(query_id), count(item_id), count({number}) FROM {table}"
    ).fetchall()[0]
    if not rows:
        raise InputError(f"{source.location} has no rows.")
    for column, count in zip(("query_id", "item_id", name), known, strict=True):
        if count < rows:
            raise InputError(f"{source.location} has no usable {column} in {rows - count:,} of its rows.")
    repeated = f"SELECT query_id, item_id FROM {table} GROUP BY 1, 2 HAVING count(*) > 1 ORDER BY 1, 2 LIMIT 1"
    for query, item in session.sql(repeated).fetchall():
        raise InputError(f'{source.location}: the item "{item}" {repeat} for the query "{query}".')


def _ids(source: LakeFiles) -> str:
    return f"{source.text('query_id')} AS query_id, {source.text('item_id')} AS item_id"


def _cut(metric: Metric) -> int:
    return min(metric.k or _NO_CUT, _NO_CUT)


def _moments(value: str, scale: str) -> str:
    return f"avg({value}), var_pop({value}), max({value}) - min({value}) > {ROUNDING!r} * max({scale})"


def _sample(n: int, mean: float, variance: float, varies: bool) -> Sample:
    return Sample(n, mean, variance * n, varies)
