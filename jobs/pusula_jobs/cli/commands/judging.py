"""`pusula judge ...`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from pusula import phrasing
from pusula.actions.judging import asking, drawing, guide, result
from pusula.errors import InputError
from pusula.methods.judging import wording
from pusula.methods.offline.wording import decimal, interval
from pusula.methods.ranking.names import parse_metrics
from pusula.methods.ranking.raters import Raters
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import add_group, new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, argument, takes
from pusula_jobs.cli.terminal import AsJson
from pusula_jobs.cli.text.offline import pass_or_fail

app = new_app()
judge_app = add_group(app, "judge", "Settle an offline comparison with a sample of labels.")

_RUNS = {"truth": argument("TRUTH"), "runs": argument("RUN RUN..."), "metric": Spelling(flags=("--metric", "-m"))}
_DISPUTES_SHOWN = 10


@judge_app.command("draw")
@takes(drawing.DrawRequest, **_RUNS, count=Spelling("N"))
def draw(
    request: drawing.DrawRequest,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the pairs as CSV, to be filled in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw the unjudged pairs that matter most, for raters to grade in a spreadsheet or on the judging page."""
    if out and (out.is_dir() or not out.parent.is_dir() or out.suffix.lower() in (".xlsx", ".xls", ".ods")):
        raise InputError(f"--out {out}: name a CSV file in a folder that exists.")
    with open_workspace() as workspace:
        if out:
            drawing.refuse_to_lose_grades(workspace, request.truth, out)
        drawn = drawing.draw(workspace, request)
    if out:
        out.write_bytes(drawing.sheet(drawn.pairs, simulated=drawn.simulated))
    if as_json:
        terminal.print_typed(drawn)
        return
    terminal.say_if_simulated(drawn.simulated)
    terminal.say(drawn.describe())
    if drawn.pairs:
        scale = ", ".join(f"{each.value:g} {each.name}".strip() for each in drawn.scale)
        ways = ["Raters can grade them on the dashboard's page /judge."]
        command = shlex.join(["pusula", "import", "labels", request.truth, str(out), "--rater", "NAME"])
        ways += [f"Or fill in the column grade of {out}, and load it with: {command}"] if out else []
        terminal.bullets([f"The scale: {scale}.", *ways, *drawn.notes])


@judge_app.command("result")
@takes(result.ResultRequest, **_RUNS)
def show_result(
    request: result.ResultRequest,
    fail_if_worse: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC", help="Exit with 3 if a run is worse than the first, or 4 if it may be."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs as if their lists were labelled in full, and say how many more labels that needs."""
    gated = [metric.name for metric in parse_metrics(fail_if_worse or [])]
    with open_workspace() as workspace:
        found = result.judging_result(workspace, request.model_copy(update={"metric": [*request.metric, *gated]}))
    (terminal.print_typed if as_json else _show)(found)
    pass_or_fail(wording.judge_gate([each for each in found.comparisons if each.metric in gated]))


@judge_app.command("ask")
@takes(asking.AskRequest, **_RUNS, model=Spelling("NAME"), count=Spelling("N"), parallel=Spelling("N"))
def ask(request: asking.AskRequest, as_json: AsJson = False) -> None:
    """Get a language model's labels, so that fewer are needed from people. It goes on where it last stopped."""
    with open_workspace() as workspace, terminal.progress() as progress:
        report = asking.ask(workspace, request, progress)
    if as_json:
        terminal.print_typed(report)
        return
    terminal.say(report.describe())
    where = [f"Read those replies with: pusula imports set-aside {report.import_id}"] if report.set_aside else []
    terminal.bullets([*report.notes, *where])


@judge_app.command("guide")
@takes(guide.GuideRequest, truth=argument("TRUTH"), guideline=Spelling("TEXT"), grade=Spelling("WORD=GRADE"))
def set_guide(request: guide.GuideRequest, as_json: AsJson = False) -> None:
    """Show or set the guideline and the scale that raters are given."""
    with open_workspace() as workspace:
        found = guide.set_guide(workspace, request)
    if as_json:
        terminal.print_typed(found)
        return
    terminal.say(found.guideline or "There is no guideline.")
    terminal.bullets(f"{each.value:g} {each.name}" for each in found.scale)


def _show(found: result.JudgingResult) -> None:
    terminal.say_if_simulated(found.simulated)
    for each in found.comparisons:
        terminal.say(wording.answer(each))
    terminal.say()
    terminal.table(
        ["metric", "run", "difference", "95% interval", "outcome", "drawn labels", "unjudged", "labels needed"],
        (
            [
                each.metric,
                each.run,
                decimal(each.diff if each.is_estimated else None, "+"),
                interval(each.ci, "+"),
                each.outcome,
                f"{each.sampled:,}",
                f"{each.unjudged:,}",
                phrasing.MISSING if each.labels_needed is None else f"{each.labels_needed:,}",
            ]
            for each in found.comparisons
        ),
        left=2,
    )
    terminal.bullets([*found.notes, *(each.describe() for each in found.raters.models)])
    _show_raters(found.raters)


def _show_raters(raters: Raters) -> None:
    if not (agreement := raters.agreement()):
        return
    terminal.say(agreement)
    terminal.say()
    people = (
        [each.name, f"{each.labels:,}", f"{each.shared:,}", decimal(each.leniency, "+")] for each in raters.people
    )
    terminal.table(["rater", "labels", "shared", "leniency"], people)
    if raters.disputed:
        disputes = ([each.query_id, each.item_id, each.told] for each in raters.disputed[:_DISPUTES_SHOWN])
        terminal.table(["disputed query", "item", "grades"], disputes, left=3)
