"""`pusula eval`."""

import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pusula.data.readers.offline import inputs
from pusula.data.readers.problems import Skipped
from pusula.data.readers.raw import ReadOptions, column_names
from pusula.errors import InputError
from pusula.methods.offline import formats
from pusula.methods.offline.evaluation import evaluate_runs
from pusula.methods.offline.gate import check_gate_can_fail, judge_gate
from pusula.methods.offline.results import Summary
from pusula.methods.ranking.explain import explain as walk_through
from pusula.methods.ranking.judged import judge_run
from pusula.methods.ranking.metrics import Metric
from pusula.methods.ranking.names import CORE, parse_metrics
from pusula_jobs.cli import file_options, terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.terminal import AsJson
from pusula_jobs.cli.text import offline as text

app = new_app()


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


class Test(StrEnum):
    T = "t"
    RANDOMISATION = "randomisation"


TruthColumns = Annotated[str | None, typer.Option(metavar="A,B", help="The columns of a ground truth with no header.")]
RunColumns = Annotated[str | None, typer.Option(metavar="A,B", help="The columns of runs with no header.")]


class Engine(StrEnum):
    DUCKDB = "duckdb"
    SPARK = "spark"


@app.command("eval")
def evaluate(
    truth: file_options.TruthFile,
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help=f"{file_options.RUNS_HELP} The first is the baseline.")
    ],
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", "-m", help="Repeat for more. By default P, R, MRR, MAP and nDCG at 10."),
    ] = None,
    min_grade: file_options.MinGrade = None,
    grades: file_options.Grades = None,
    ranks: file_options.Ranks = None,
    judged_only: Annotated[bool, typer.Option("--judged-only", help="Take unjudged items out of the lists.")] = False,
    per_query: Annotated[bool, typer.Option("--per-query", help="Give each query's values.")] = False,
    explain: Annotated[str | None, typer.Option(metavar="QUERY", help="Walk through one list, rank by rank.")] = None,
    test: Annotated[Test, typer.Option(help="The paired test between runs.")] = Test.T,
    seed: Annotated[int, typer.Option(min=0, help="For the randomisation test.")] = 0,
    train: file_options.Train = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Each query's traffic: a table with query_id and weight.")
    ] = None,
    fail_if_worse: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC", help="Exit with 3 if a run is worse than the first, or 4 if behind and unsettled."
        ),
    ] = None,
    output: Annotated[Format, typer.Option("--format")] = Format.TABLE,
    as_json: AsJson = False,
    renames: file_options.Renames = None,
    ignored: file_options.Ignored = None,
    encoding: file_options.Encoding = None,
    decimal: file_options.Decimal = None,
    date_order: file_options.DateOrder = None,
    sheet: file_options.Sheet = None,
    truth_columns: TruthColumns = None,
    run_columns: RunColumns = None,
    delimiter: file_options.Delimiter = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave bad rows out instead of refusing the file.")
    ] = False,
    engine: Annotated[
        Engine | None, typer.Option(help="Score Parquet files or folders in place, without holding them in memory.")
    ] = None,
) -> None:
    """Score runs against a ground truth, and compare them. It needs no database."""
    parsed, paths = parse_metrics([*(metrics or CORE), *(fail_if_worse or [])]), file_options.named_runs(runs)
    gated = parse_metrics(fail_if_worse or [])
    check_gate_can_fail(gated, len(paths))
    if explain is not None and (gated or weights):
        raise InputError("--explain walks through one query, so it takes neither --fail-if-worse nor --weights.")
    read = file_options.reading(
        renames,
        encoding,
        decimal,
        date_order=date_order,
        sheet=sheet,
        shared=True,
        delimiter=delimiter,
        ignored=ignored,
        grades=grades,
        ranks=ranks,
    )
    if engine:
        if (
            judged_only
            or per_query
            or explain
            or train
            or weights
            or skip_bad
            or grades
            or read.ranks in ("exact", "rows")
            or test is not Test.T
            or output not in (Format.TABLE, Format.JSON)
        ):
            raise InputError(
                "--engine gives means and t tests, as a table or JSON. It takes --metric, --min-grade, --map and "
                "--ranks order. For the other options, leave it out."
            )
        summary = _in_place(engine, truth, paths, parsed, min_grade, read)
        (terminal.print_typed if as_json or output is Format.JSON else text.show_summary)(summary)
        text.pass_or_fail(judge_gate(summary, gated))
        return
    of_truth, of_runs = (replace(read, columns=column_names(each)) for each in (truth_columns, run_columns))
    skipped = Skipped() if skip_bad else None
    ground_truth, notes, raters = inputs.load_rated_truth(truth, min_grade, of_truth, problems=skipped)
    loaded = inputs.load_runs(paths, of_runs, notes, skipped)
    output = Format.JSON if as_json else output
    if explain is not None:
        if output not in (Format.TABLE, Format.JSON):
            raise InputError("--explain prints a table or JSON.")
        judged = ((name, judge_run(ground_truth, run)) for name, run in loaded)
        walks = {
            name: walk_through(lists.condensed if judged_only else lists, explain, parsed) for name, lists in judged
        }
        read.require_renames_applied()
        (terminal.print_typed if output is Format.JSON else text.show_explanations)(walks)
        return

    of_queries, on_weights = inputs.load_weights(weights, ground_truth, read) if weights else (None, [])
    notes += on_weights
    evaluation = evaluate_runs(
        ground_truth,
        loaded,
        parsed,
        training=inputs.load_training(train, read) if train else None,
        judged_only=judged_only,
        test=test.value,
        seed=seed,
        curves=len(paths) > 1,
        notes=notes,
        weights=of_queries,
        raters=raters,
    )
    read.require_renames_applied()
    evaluation.notes.extend(skipped.notes() if skipped else ())
    if output is Format.TABLE:
        text.show_evaluation(evaluation, per_query=per_query)
    elif output is Format.JSON:
        terminal.print_json(formats.as_document(evaluation, per_query=per_query))
    elif output is Format.CSV:
        formats.write_csv(evaluation, sys.stdout, per_query=per_query)
        for note in evaluation.notes:
            terminal.warn(note)
    else:
        print(formats.typeset(evaluation, "latex" if output is Format.LATEX else "markdown", per_query=per_query))
    text.pass_or_fail(judge_gate(evaluation, gated))


def _in_place(
    engine: Engine,
    truth: Path,
    runs: Mapping[str, Path],
    metrics: Sequence[Metric],
    min_grade: float | None,
    read: ReadOptions,
) -> Summary:
    # Loaded only now, since other evaluations need no engine.
    from pusula.data.engine.runs import evaluate_in_place
    from pusula.data.sources.lake_files import open_engine
    from pusula.settings import load_settings

    def location(path: Path) -> str:
        """Read as a path, s3://bucket lost a slash."""
        return re.sub(r"^(\w{2,}):/", r"\1://", str(path))

    with open_engine(engine.value, load_settings(), Path(tempfile.gettempdir())) as session:
        located = {name: location(path) for name, path in runs.items()}
        return evaluate_in_place(session, location(truth), located, metrics, min_grade, read)
