"""`pusula analyze`, `track-record`, `plan` and `aa`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import AsJson, open_workspace

if TYPE_CHECKING:
    from pusula.methods.definition.spec import ExperimentSpec

app = typer.Typer()

Draft = Annotated[
    Path | None, typer.Argument(metavar="[FILE]", help="An experiment file; by default an even split of two.")
]
Metric = Annotated[str | None, typer.Option("--metric", "-m", help="An online metric; by default the file's, or ctr.")]
Days = Annotated[int, typer.Option(min=1, max=3650, help="How many of the latest days of traffic to use.")]


@app.command()
def analyze(
    key: str,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="Count only the events before this time.")] = None,
    as_json: AsJson = False,
    headline: Annotated[
        bool, typer.Option("--headline", help="Only the registered online metrics: quicker, and not stored.")
    ] = False,
) -> None:
    """Compute both sides of an experiment, store the result and give the verdict."""
    from pusula_jobs.cli.analysis_text import show_analysis, show_headline

    until = options.time_or_none(as_of, "--as-of")
    with open_workspace() as workspace:
        if headline:
            from pusula.actions.analysis.headline import headline as measure

            (terminal.print_typed if as_json else show_headline)(measure(workspace, key, until))
        else:
            from pusula.actions.analysis.inputs.expired import FINAL
            from pusula.actions.analysis.run import analyze as run_analysis
            from pusula.actions.analysis.stored import final_results
            from pusula.actions.track_record.followed import stages_before
            from pusula.actions.track_record.forecasts import expectations

            analysis = run_analysis(workspace, key, as_of=until)
            if as_json:
                return terminal.print_typed(analysis)
            with workspace.database.read() as connection:
                show_analysis(analysis, stages_before(connection, analysis), expectations(connection, analysis))
                if key in final_results(connection, utc_now(), key):
                    terminal.say(FINAL)
    return None


@app.command("track-record")
def track_record(as_json: AsJson = False) -> None:
    """How often each offline metric has pointed the way that users then went."""
    from pusula.actions.track_record.track_record import update_track_record
    from pusula_jobs.cli.analysis_text import show_track_record

    with open_workspace() as workspace:
        record = update_track_record(workspace.database, utc_now())
    (terminal.print_typed if as_json else show_track_record)(record)


@app.command()
def plan(
    file: Draft = None,
    lift: Annotated[str | None, typer.Option(help="The lift to detect, such as 2%; by default expected_lift.")] = None,
    metric: Metric = None,
    power: Annotated[float, typer.Option(help="The chance of detecting that lift.")] = 0.8,
    days: Days = 28,
    surface: options.Surfaces = None,
    as_json: AsJson = False,
) -> None:
    """The users and days that an experiment needs, from the stored traffic."""
    from pusula.actions.foresight.planning.profile import measure_traffic
    from pusula.actions.foresight.planning.sizing import estimate
    from pusula_jobs.cli.analysis_text import show_plan

    spec = _draft(file, metric, surface)
    target = spec.online.expected_lift if lift is None else options.fraction(lift, "--lift")
    if target is None:
        raise InputError("Say which lift to detect, for example --lift 2%.")
    with open_workspace() as workspace:
        profile = measure_traffic(workspace, utc_now(), days=days, spec=spec)
    result = estimate(profile, spec, target, power)
    (terminal.print_typed if as_json else show_plan)(result)


@app.command()
def aa(
    file: Draft = None,
    metric: Metric = None,
    splits: Annotated[int, typer.Option(min=100, max=100_000, help="How many random splits to test.")] = 2000,
    days: Days = 28,
    surface: options.Surfaces = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Split your own users at random many times, and report how often the test finds a false difference."""
    from pusula.actions.foresight.planning.aa_check import check_aa
    from pusula_jobs.cli.analysis_text import show_basis

    spec = _draft(file, metric, surface)
    with open_workspace() as workspace:
        result = check_aa(workspace, spec, splits, days, seed, utc_now())
    (terminal.print_typed if as_json else show_basis)(result)


def _draft(file: Path | None, metric: str | None, surfaces: list[str] | None) -> "ExperimentSpec":
    from pusula.actions.foresight.planning.profile import any_experiment
    from pusula.methods.definition.files import read_definition
    from pusula.methods.definition.spec import ExperimentSpec

    spec = read_definition(file, ExperimentSpec) if file else any_experiment()
    spec = spec.model_copy(update={"surface": surfaces}) if surfaces else spec
    return spec.model_copy(update={"online": spec.online.model_copy(update={"metric": metric})}) if metric else spec
