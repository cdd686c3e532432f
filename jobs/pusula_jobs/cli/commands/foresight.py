"""`pusula replay` and `candidates`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.foresight.candidates.boards import Setup, candidates
from pusula.actions.foresight.candidates.result import Choices
from pusula.actions.foresight.replay.candidates import from_file
from pusula.actions.foresight.replay.request import ReplayRequest, replay_runs
from pusula.actions.foresight.replay.result import Replay
from pusula.data.readers.offline.inputs import load_propensities
from pusula.methods.definition.filters import Filter, parse_filter
from pusula_jobs.cli import file_options, terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, argument, takes
from pusula_jobs.cli.terminal import AsJson

app = new_app()


def _filters(conditions: list[str]) -> list[Filter]:
    return [parse_filter([each]) for each in conditions if each.strip()]


_EXCLUDE = Spelling("CONDITION", parse=_filters)


@app.command()
@takes(ReplayRequest, runs=argument("RUN..."), exclude=_EXCLUDE)
def replay(
    request: ReplayRequest,
    trained_until: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the files' training data ends.")
    ] = None,
    propensities: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The chance of a look at each position, measured by randomising."),
    ] = None,
    first_position: Annotated[int, typer.Option(min=0, max=1, help="The top position in a policy file.")] = 1,
    ranks: file_options.Ranks = None,
    renames: file_options.Renames = None,
    encoding: file_options.Encoding = None,
    decimal: file_options.Decimal = None,
    as_json: AsJson = False,
) -> None:
    """The click-through that a candidate's lists would have had on the logged traffic.

    A RUN is a stored model, or a file with a run or a policy.
    """
    reading = replace(file_options.reading(renames, encoding, decimal, ranks=ranks), first_position=first_position)
    trained = file_options.time_or_none(trained_until, "--trained-until")
    names = _short_names(request.runs)
    files = {names[run]: from_file(Path(run), reading, trained) for run in request.runs if Path(run).exists()}
    looks = load_propensities(propensities) if propensities else None
    with open_workspace() as workspace:
        found = replay_runs(workspace, request.model_copy(update={"runs": list(names.values())}), files, looks)
    (terminal.print_typed if as_json else _show_replay)(found)


@app.command("candidates")
@takes(
    Setup,
    truth=argument("TRUTH"),
    production=Spelling("MODEL"),
    offline_metric=Spelling("METRIC", flags=("--offline",)),
    online_metric=Spelling("METRIC", flags=("--online",)),
    exclude=_EXCLUDE,
)
def compare_candidates(request: Setup, as_json: AsJson = False) -> None:
    """Which of a ground truth's runs to test next, and what speaks against each."""
    with open_workspace() as workspace:
        found = candidates(workspace, request)
    (terminal.print_typed if as_json else _show_choices)(found)


def _short_names(runs: list[str]) -> dict[str, str]:
    """A file goes by its name without the folder, unless another run has that name."""
    short = [Path(run).name for run in runs]
    return {
        run: name if short.count(name) == 1 and Path(run).exists() else run
        for run, name in zip(runs, short, strict=True)
    }


def _show_replay(found: Replay) -> None:
    terminal.say_if_simulated(found.simulated)
    for name, estimate in found.runs.items():
        if estimate.reason:
            terminal.say(f"Do not rely on the figure for {name}. {estimate.reason}")
    terminal.bullets(each.describe() for each in found.comparisons)
    rows = (
        [name, each.figure, f"{each.effective_clicks:,.1f}", "yes" if each.usable else "no"]
        for name, each in found.runs.items()
    )
    terminal.table(["run", "click-through", "effective clicks", "usable"], rows)
    terminal.say(
        f"The log has {phrasing.count(found.impressions, 'impression')} of {phrasing.count(found.users, 'user')}, from "
        f"{phrasing.moment(found.start)} to {phrasing.moment(found.end)}. {found.logged_ctr:.2%} were clicked."
    )
    terminal.bullets(found.notes)


def _show_choices(found: Choices) -> None:
    where = f" on {phrasing.some(found.surfaces)}" if found.surfaces else ""
    terminal.say_if_simulated(found.simulated)
    terminal.say(f"Each run on {found.truth}, against {found.production}{where}.")
    for each in found.candidates:
        terminal.say(f"\n{each.model}: {each.advice}")
        lead = f"{phrasing.lift(each.offline.lift)} ({phrasing.lift_interval(each.offline.lift_ci)})"
        terminal.bullets(
            [
                f"Offline, {found.offline_metric}: {lead}, {each.offline.outcome}.",
                *([each.tested.describe()] if each.tested else []),
                *each.cause_lines,
                f"Replay: {each.replay_line}",
                f"Forecast: {each.forecast.summary}",
                *([need.summary for need in each.needs] or [f"No size: {each.no_plan}"]),
            ]
        )
    terminal.say()
    terminal.bullets(found.notes)
