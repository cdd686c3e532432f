"""`pusula explore`."""

from typing import TYPE_CHECKING, Annotated

import typer

from pusula import phrasing
from pusula.errors import InputError
from pusula_jobs.cli import options, terminal
from pusula_jobs.cli.options import AsJson, open_workspace

if TYPE_CHECKING:
    from pusula.actions.exploration.result import Exploration, ExploredRow

app = typer.Typer()


@app.command()
def explore(
    key: Annotated[str | None, typer.Argument(metavar="[KEY]", help="An experiment whose variants to compare.")] = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", "-m", help="A name, or one written out: value(order)/user. Repeat for more."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="platform=ios,android, traffic!=bot or 'age>=18'. All must hold."),
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="PROPERTY", help="Break each metric down by this one.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Count the events from this time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Count only the events before this time.")] = None,
    keep_bots: options.KeepBots = False,
    as_json: AsJson = False,
) -> None:
    """Any metric for some of the users or events, with or without an experiment. It changes no verdict."""
    from pusula.actions.exploration.question import ask
    from pusula.actions.exploration.run import explore as answer
    from pusula.methods.definition.filters import parse_filter

    if by and len(by) > 1:
        raise InputError("--by takes one property. Fix the other with --where.")
    period = {"since": options.time_or_none(since, "--since"), "until": options.time_or_none(until, "--until")}
    fields = {"experiment": key, "metrics": metrics, "where": parse_filter(where or []), "by": by[0] if by else None}
    question = ask({**fields, **period, "keep_bots": keep_bots})
    with open_workspace() as workspace:
        exploration = answer(workspace, question)
    (terminal.print_typed if as_json else _show)(exploration)


def _show(exploration: "Exploration") -> None:
    from pusula.actions.exploration.result import EXPLORATORY

    question = exploration.question
    if exploration.simulated:
        terminal.say(terminal.SIMULATED)
    terminal.say(EXPLORATORY)
    terminal.say(exploration.title)
    terminal.bullets(exploration.findings)
    terminal.bullets(f"Warning: {each}" for each in exploration.warnings)
    terminal.say()

    def cells(row: "ExploredRow") -> list[str]:
        names = [each for each in (row.metric, row.group, row.variant) if each is not None]
        level = [f"{row.users:,}", phrasing.number(row.value), " to ".join(map(phrasing.number, row.ci or ()))]
        lift = [""] * len(tested)
        if row.outcome:
            lift = [
                phrasing.lift(row.lift),
                phrasing.lift_interval(row.lift_ci),
                phrasing.p_value(row.p_adjusted),
                row.outcome,
            ]
        return [*names, *level, *lift, "*" if row.note else ""]

    names = ["metric", *filter(None, [question.by, question.experiment and "variant"])]
    tested = ["lift", "interval", "p (adjusted)", "reading"] if question.experiment else []
    terminal.table([*names, "users", "value", "interval", *tested, ""], map(cells, exploration.rows), left=len(names))
    if doubts := dict.fromkeys(row.note for row in exploration.rows if row.note):
        terminal.say(f"* {'; or '.join(doubts).capitalize()}.")
    terminal.bullets([exploration.method, *exploration.notes])
