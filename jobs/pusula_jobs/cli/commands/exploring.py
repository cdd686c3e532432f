"""`pusula explore`."""

from pusula import phrasing
from pusula.actions.exploration.question import Question
from pusula.actions.exploration.result import EXPLORATORY, Exploration, ExploredRow
from pusula.actions.exploration.run import explore
from pusula.errors import InputError
from pusula.methods.definition.filters import parse_filter
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, argument, takes
from pusula_jobs.cli.terminal import AsJson

app = new_app()


def _properties(given: list[str]) -> str | list[str]:
    if len(given) > 2:
        raise InputError("--by takes up to two properties. Fix the others with --where.")
    return given if given[1:] else given[0]


@app.command("explore")
@takes(
    Question,
    experiment=argument("[KEY]"),
    metrics=Spelling("METRIC", flags=("--metric", "-m")),
    where=Spelling("CONDITION", parse=parse_filter),
    by=Spelling("PROPERTY", parse=_properties),
    groups=Spelling("N"),
)
def explore_metrics(request: Question, as_json: AsJson = False) -> None:
    """Any metric for some of the users or events, with or without an experiment. It changes no verdict.

    A condition looks like platform=ios,android, traffic!=bot or 'age>=18'.
    """
    with open_workspace() as workspace:
        exploration = explore(workspace, request)
    (terminal.print_typed if as_json else _show)(exploration)


def _show(exploration: Exploration) -> None:
    question = exploration.question
    terminal.say_if_simulated(exploration.simulated)
    terminal.say(EXPLORATORY)
    terminal.say(exploration.title)
    terminal.bullets(exploration.findings)
    terminal.bullets(f"Warning: {each}" for each in exploration.warnings)
    terminal.say()

    def cells(row: ExploredRow) -> list[str]:
        names = [each for each in (row.metric, row.group, row.variant) if each is not None]
        level = [f"{row.users:,}", phrasing.number(row.value), " to ".join(map(phrasing.number, row.ci or ()))]
        lift = [""] * len(tested)
        if row.outcome:
            lift = [
                phrasing.lift(row.effect),
                phrasing.lift_interval(row.effect_ci),
                phrasing.p_value(row.p_adjusted),
                row.outcome,
            ]
        return [*names, *level, *lift, "*" if row.note else ""]

    names = ["metric", *filter(None, [question.breakdown, question.experiment and "variant"])]
    effect = "preference" if exploration.is_interleaved else "lift"
    tested = [effect, "interval", "p (adjusted)", "reading"] if question.experiment else []
    terminal.table([*names, "users", "value", "interval", *tested, ""], map(cells, exploration.rows), left=len(names))
    if doubts := dict.fromkeys(row.note for row in exploration.rows if row.note):
        terminal.say(f"* {'; or '.join(doubts).capitalize()}.")
    terminal.bullets([exploration.method, *exploration.notes])
