"""Ranking metrics as queries, for runs that stay in Parquet. Only counts and moments come back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pusula.errors import InputError
from pusula.offline.evaluation import comparison_of, run_notes
from pusula.offline.results import Comparison, Conventions, RunResult, Score, Summary
from pusula.ranking.metrics import Metric, gain_note
from pusula.readers.layouts import RUN, TRUTH, fold
from pusula.sources.lake_files import LakeFiles
from pusula.sources.sql import Session, one_row
from pusula.stats.multiplicity import holm
from pusula.stats.paired import ROUNDING, Sample, compare_samples
from pusula.stats.procedure import ALPHA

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
    renames: Mapping[str, str],
) -> Summary:
    for metric in metrics:
        if metric.family not in _MEASURES:
            raise InputError(f"--engine computes {', '.join(_MEASURES)} with no options, and not {metric.name}.")
    sources = [LakeFiles(session, "truth_files", truth, TRUTH, renames)]
    sources += [LakeFiles(session, f"run_files_{n}", path, RUN, renames) for n, path in enumerate(runs.values())]
    for ours, theirs in renames.items():
        if not any(ours in source.columns and fold(source.columns[ours][0]) == fold(theirs) for source in sources):
            raise InputError(f'--map {ours}={theirs}: no file that has {ours} has a column "{theirs}".')
    _read_truth(session, sources[0], metrics, min_grade, is_mapped="grade" in renames)
    results = {name: _score(session, sources[n + 1], n, metrics) for n, name in enumerate(runs)}
    comparisons = []
    for place, metric in enumerate(metrics):
        family = [_compare(session, list(runs), n, place, metric) for n in range(1, len(runs))]
        adjusted = holm([comparison.p for comparison in family])
        comparisons += [replace(each, p_adjusted=p) for each, p in zip(family, adjusted, strict=True)]
    conventions = Conventions(min_grade=min_grade, judged_only=False, test="t", alpha=ALPHA)
    (least,) = one_row(session, "SELECT min(grade) FROM judged WHERE grade > 0")
    notes = [*run_notes(results), *gain_note(metrics, min_grade, least)]
    return Summary(runs=results, comparisons=comparisons, findings=[], conventions=conventions, notes=notes)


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
    """Make `values_N`, with a column for each metric."""
    if not {"rank", "score"} & source.columns.keys():
        raise InputError(f"{source.location} needs a column rank or score.")
    by, sign = ("rank", "") if "rank" in source.columns else ("score", "-")
    session.execute(f"""
        CREATE OR REPLACE TEMP VIEW listed AS
        SELECT {_ids(source)}, {sign}({source.number(by)}) AS turn FROM {source.view}
    """)
    _refuse_faults(session, source, "listed", "turn", "is listed twice", by)
    depth = max(map(_cut, metrics))
    sums, values = [], []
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
                SELECT *, sum(hit) OVER (PARTITION BY query_id ORDER BY place) AS hits FROM (
                    SELECT query_id, item_id, row_number() OVER in_order AS place,
                           CASE WHEN turn = lead(turn) OVER in_order THEN 1 ELSE 0 END AS ties
                    FROM listed WINDOW in_order AS (PARTITION BY query_id ORDER BY turn, item_id DESC)
                ) LEFT JOIN (SELECT query_id, item_id, grade, hit FROM judged) USING (query_id, item_id)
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
        metrics={metric.name: Score(each.mean, each.interval()) for metric, each in zip(metrics, samples, strict=True)},
        missing=queries - with_list,
        without_relevant=without_relevant,
        ignored=session.sql(f"SELECT count(*) FROM values_{number} WHERE relevant IS NULL").fetchall()[0][0],
        listed=listed,
        unjudged=listed - graded,
        tied=tied,
    )


def _compare(session: Session, names: Sequence[str], number: int, place: int, metric: Metric) -> Comparison:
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
    return comparison_of(names[0], names[number], metric.name, difference, (wins, n - wins - losses, losses))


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
