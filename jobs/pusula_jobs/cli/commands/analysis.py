"""`pusula analyze`."""

from typing import Annotated

import typer

from pusula.actions.analysis.headline import headline
from pusula.actions.analysis.inputs.expired import FINAL
from pusula.actions.analysis.run import analyze
from pusula.actions.analysis.stored import final_results
from pusula.actions.track_record.followed import stages_before
from pusula.actions.track_record.forecasts import expectations
from pusula.times import parse_time, utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.terminal import AsJson
from pusula_jobs.cli.text import analysis as text
from pusula_jobs.cli.text.analysis_details import show_details

app = new_app()


@app.command("analyze")
def analyze_experiment(
    key: str,
    as_of: Annotated[str | None, typer.Option(metavar="TIME", help="Count only the events before this time.")] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Also every metric, segment and phase, and every check and cause.")
    ] = False,
    only_headline: Annotated[
        bool, typer.Option("--headline", help="Only the registered online metrics: quicker, and not stored.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compute both sides of an experiment, store the result and give the verdict."""
    until = None if as_of is None else parse_time(as_of, "--as-of")
    with open_workspace() as workspace:
        if only_headline:
            (terminal.print_typed if as_json else text.show_headline)(headline(workspace, key, until))
            return
        analysis = analyze(workspace, key, as_of=until)
        if as_json:
            terminal.print_typed(analysis)
            return
        with workspace.database.read() as connection:
            stages = stages_before(connection, analysis)
            expected = expectations(connection, analysis)
            is_final = key in final_results(connection, utc_now(), key)
    text.show_answer(analysis, stages, expected)
    if details:
        show_details(analysis)
    else:
        text.show_brief(analysis)
    if is_final:
        terminal.say(FINAL)
