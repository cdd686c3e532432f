"""`pusula forecast`, `shipped`, `replay` and `candidates`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pusula import phrasing
from pusula.errors import InputError
from pusula.times import utc_now
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import AsJson, open_workspace

if TYPE_CHECKING:
    from pusula.actions.foresight.candidates.result import Choices
    from pusula.actions.foresight.replay.result import Replay
    from pusula.methods.definition.filters import Filter

app = typer.Typer()

Since = Annotated[str | None, typer.Option(metavar="TIME", help="From this time.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only before this time.")]
OnlineMetric = Annotated[str, typer.Option("--online", metavar="METRIC", help="The online metric.")]


Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="CONDITION", help="Leave out users, as in traffic=bot or user_id=a,b. Repeat for more."),
]


class QueryColumn(StrEnum):
    USER_ID = "user_id"
    QUERY_ID = "query_id"


@app.command()
def forecast(
    offline: Annotated[str | None, typer.Option(metavar="METRIC", help="The offline metric.")] = None,
    online: OnlineMetric = "ctr",
    lift: Annotated[str | None, typer.Option(help="The candidate's offline lift, such as 5%.")] = None,
    measured: Annotated[str | None, typer.Option(metavar="LIFT", help="An online lift to shrink. Needs --se.")] = None,
    se: Annotated[str | None, typer.Option(metavar="ERROR", help="That lift's standard error, such as 1%.")] = None,
    as_json: AsJson = False,
) -> None:
    """The online lift to expect from an offline one, going by your past experiments."""
    from pusula.actions.track_record.forecasts import answer

    given = (("--lift", lift), ("--measured", measured), ("--se", se))
    offline_lift, result, error = (None if text is None else options.fraction(text, flag) for flag, text in given)
    with open_workspace() as workspace, workspace.database.read() as connection:
        found = answer(connection, online, offline, offline_lift, (result, error))
    if as_json:
        terminal.print_typed(found)
        return
    _begin(found.simulated, found.summary)
    terminal.bullets([f"95% chance: {phrasing.lift_interval(found.interval_95)}."] if found.interval_95 else [])
    terminal.bullets([found.shrunk.summary] if found.shrunk else [])


@app.command()
def shipped(since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """The gain to expect from all that was shipped in a period, beside the gain that was measured."""
    from pusula.actions.track_record.shipped import shipped as add_up

    with open_workspace() as workspace, workspace.database.read() as connection:
        found = add_up(connection, options.time_or_none(since, "--since"), options.time_or_none(until, "--until"))
    if as_json:
        terminal.print_typed(found)
        return
    _begin(found.simulated, *(each.summary for each in found.totals))
    rows = [
        [each.experiment, each.variant, each.metric, phrasing.lift(each.measured), phrasing.lift(each.shrunk)]
        for each in found.launches
    ]
    if not rows:
        terminal.say("No decision to ship is recorded in this period.")
        return
    terminal.table(["experiment", "variant", "metric", "measured", "expected"], rows, left=3)
    terminal.bullets(f"{each.experiment} is in no total: {each.left_out}." for each in found.launches if each.left_out)


@app.command()
def replay(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="A file with a run or a policy, or a stored model.")
    ],
    surface: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Count only this surface.")] = None,
    since: Since = None,
    until: Until = None,
    truth: Annotated[
        str | None, typer.Option(metavar="NAME", help="The ground truth that stored runs are under.")
    ] = None,
    trained_until: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the files' training data ends.")
    ] = None,
    query: Annotated[
        QueryColumn | None, typer.Option(help="What a run's queries are. By default, what matches.")
    ] = None,
    covered_only: Annotated[
        bool, typer.Option("--covered-only", help="Only queries that every run has a list for.")
    ] = False,
    propensities: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The chance of a look at each position, measured by randomising."),
    ] = None,
    by_position: Annotated[
        bool, typer.Option("--by-position", help="Give ranges, even if events have propensities.")
    ] = False,
    exclude: Exclude = None,
    keep_bots: options.KeepBots = False,
    first_position: Annotated[int, typer.Option(min=0, max=1, help="The top position in a policy file.")] = 1,
    ranks: options.Ranks = None,
    renames: options.Renames = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    as_json: AsJson = False,
) -> None:
    """The click-through that a candidate's lists would have had on the logged traffic."""
    from pusula.actions.foresight.replay.candidates import from_file, from_store
    from pusula.actions.foresight.replay.run import Request
    from pusula.actions.foresight.replay.run import replay as run_replay
    from pusula.data.readers.offline.inputs import load_propensities

    request = Request(
        surfaces=surface or (),
        since=options.time_or_none(since, "--since"),
        until=options.time_or_none(until, "--until"),
        query=query.value if query else None,
        covered_only=covered_only,
        excluded=_filters(exclude),
        keep_bots=keep_bots,
        use_propensities=not (by_position or propensities),
        looks=load_propensities(propensities) if propensities else {},
    )
    if len(set(runs)) < len(runs):
        raise InputError("A run is given twice.")
    reading = replace(options.reading(renames, encoding, decimal, ranks=ranks), first_position=first_position)
    trained, short = options.time_or_none(trained_until, "--trained-until"), [Path(each).name for each in runs]
    with open_workspace() as workspace:
        candidates = {
            (name if short.count(name) == 1 and Path(given).exists() else given): (
                from_file(Path(given), reading, trained)
                if Path(given).exists()
                else from_store(workspace, given, truth)
            )
            for name, given in zip(short, runs, strict=True)
        }
        found = run_replay(workspace, candidates, request)
    (terminal.print_typed if as_json else _show_replay)(found)


@app.command()
def candidates(
    truth: str,
    production: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The model in production. By default, from the latest experiment."),
    ] = None,
    surface: options.Surfaces = None,
    offline: Annotated[
        str | None, typer.Option(metavar="METRIC", help="The offline metric; nDCG@10 by default.")
    ] = None,
    online: Annotated[str | None, typer.Option(metavar="METRIC", help="The online metric; ctr by default.")] = None,
    exclude: Exclude = None,
    as_json: AsJson = False,
) -> None:
    """Which of a ground truth's runs to test next, and what speaks against each."""
    from pusula.actions.foresight.candidates.boards import compare_candidates, saved_setup

    given: dict[str, object] = {
        "production": production,
        "surface": surface,
        "offline_metric": offline,
        "online_metric": online,
        "exclude": _filters(exclude),
    }
    with open_workspace() as workspace:
        with workspace.database.read() as connection:
            setup = saved_setup(connection, truth).model_copy(update={name: v for name, v in given.items() if v})
        found = compare_candidates(workspace, setup, utc_now())
    (terminal.print_typed if as_json else _show_choices)(found)


def _filters(conditions: list[str] | None) -> list["Filter"]:
    from pusula.methods.definition.filters import parse_filter

    return [parse_filter([each]) for each in conditions or () if each.strip()]


def _begin(simulated: bool, *lines: str) -> None:
    for line in [terminal.SIMULATED] * simulated + list(lines):
        terminal.say(line)


def _show_replay(found: "Replay") -> None:
    _begin(
        found.simulated, *(f"Do not rely on the figure for {n}. {e.reason}" for n, e in found.runs.items() if e.reason)
    )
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


def _show_choices(found: "Choices") -> None:
    where = f" on {phrasing.some(found.surfaces)}" if found.surfaces else ""
    _begin(found.simulated, f"Each run on {found.truth}, against {found.production}{where}.")
    for each in found.candidates:
        terminal.say(f"\n{each.model}: {each.advice}")
        lead = f"{phrasing.lift(each.offline.lift)} ({phrasing.lift_interval(each.offline.lift_ci)})"
        terminal.bullets(
            [
                f"Offline, {found.offline_metric}: {lead}, {each.offline.outcome}.",
                *each.cause_lines,
                f"Replay: {each.replay_line}",
                f"Forecast: {each.forecast.summary}",
                *([need.summary for need in each.needs] or [f"No size: {each.no_plan}"]),
            ]
        )
    terminal.say()
    terminal.bullets(found.notes)
