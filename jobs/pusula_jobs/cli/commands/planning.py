"""`pusula plan` and `aa`."""

from pathlib import Path
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.foresight.planning.rehearsal import Basis
from pusula.actions.foresight.planning.request import AARequest, PlanRequest, aa_check, plan
from pusula.actions.foresight.planning.sizing import Plan
from pusula.data.workspace import open_workspace
from pusula.methods.definition import units
from pusula.methods.definition.files import read_definition
from pusula.methods.definition.spec import ExperimentSpec
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.requests import Spelling, takes
from pusula_jobs.cli.terminal import AsJson

app = new_app()

Draft = Annotated[
    Path | None, typer.Argument(metavar="[FILE]", help="An experiment file. By default an even split of two.")
]
_METRIC = Spelling(flags=("--metric", "-m"))


@app.command("plan")
@takes(PlanRequest, metric=_METRIC)
def plan_experiment(request: PlanRequest, file: Draft = None, as_json: AsJson = False) -> None:
    """The users and days that an experiment needs, from the stored traffic."""
    spec = read_definition(file, ExperimentSpec) if file else None
    with open_workspace() as workspace:
        result = plan(workspace, spec, request)
    (terminal.print_typed if as_json else _show_plan)(result)


@app.command()
@takes(AARequest, metric=_METRIC)
def aa(request: AARequest, file: Draft = None, as_json: AsJson = False) -> None:
    """Split your own users at random many times, and report how often the test finds a false difference."""
    spec = read_definition(file, ExperimentSpec) if file else None
    with open_workspace() as workspace:
        result = aa_check(workspace, spec, request)
    (terminal.print_typed if as_json else _show_basis)(result)


def _show_plan(plan: Plan) -> None:
    _show_basis(plan)
    if plan.extrapolated:
        terminal.say("That lies beyond the stored traffic, so its growth is carried forward.")
    terminal.bullets([plan.designs[0].assumes, *(f"{each.summary} {each.assumes}" for each in plan.designs[1:])])
    terminal.say()
    rows = (
        [str(size.days), f"{size.users:,}", phrasing.chance(size.power), phrasing.percent(size.detectable_lift)]
        for size in plan.milestones
    )
    found = [f"chance to find {phrasing.percent(plan.lift)}", f"lift detectable with {plan.power:.0%} power"]
    terminal.table(["days", units.plural(plan.unit), *found], rows, left=0)


def _show_basis(result: Basis) -> None:
    terminal.say_if_simulated(result.simulated)
    terminal.say(result.summary)
    terminal.say(
        f"Based on {units.count(result.users, result.unit)} from {phrasing.moment(result.start)} "
        f"to {phrasing.moment(result.end)}, whose {result.metric} was {phrasing.number(result.value)}. {result.counted}"
    )
