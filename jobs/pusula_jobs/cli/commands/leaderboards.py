"""`pusula leaderboard` and `truth-from-clicks`."""

from typing import Annotated

import typer

from pusula.actions.imports.click_truth import ClickRequest, import_click_truth
from pusula.actions.leaderboards.headline import headline
from pusula.actions.leaderboards.leaderboard import Leaderboard, update_leaderboard
from pusula.actions.leaderboards.reranked import LeaderboardRequest, leaderboard
from pusula.methods.offline.wording import decimal
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, argument, takes
from pusula_jobs.cli.terminal import AsJson
from pusula_jobs.cli.text.imports import show_report
from pusula_jobs.cli.text.offline import show_audit, show_summary

app = new_app()


@app.command("leaderboard")
@takes(LeaderboardRequest, metric=Spelling(flags=("--metric", "-m")))
def score_leaderboard(
    name: Annotated[str, typer.Argument(help="A stored ground truth.")],
    request: LeaderboardRequest,
    as_json: AsJson = False,
) -> None:
    """Score every stored run on a ground truth, highest first, with the audit."""
    with open_workspace() as workspace:
        update_leaderboard(workspace, name, utc_now())
        board = leaderboard(workspace, name, request)
    (terminal.print_typed if as_json else _show_leaderboard)(board)


@app.command("truth-from-clicks")
@takes(ClickRequest, name=argument("NAME"), rescore=Spelling("TRUTH"), experiment=Spelling("KEY"))
def truth_from_clicks(request: ClickRequest) -> None:
    """Build a ground truth from logged clicks and saves, corrected for position bias."""
    with open_workspace() as workspace:
        show_report(import_click_truth(workspace, request))
        if request.rescore and not request.dry_run:
            terminal.say()
            _show_leaderboard(update_leaderboard(workspace, request.name, utc_now()))


def _show_leaderboard(board: Leaderboard) -> None:
    terminal.say_if_simulated(board.simulated)
    terminal.say(f"{board.truth}, ordered by {board.ranked_by}. {board.protocol.describe() if board.protocol else ''}")
    if board.evaluation:
        terminal.say(headline(board, board.ranked_by))
    terminal.bullets(board.from_clicks.warnings() if board.from_clicks else ())
    terminal.say()
    if board.evaluation:
        show_summary(board.evaluation)
        terminal.say()
    elif not board.reported:
        terminal.say("It needs a ground truth and a run: see pusula import truth and pusula import run.")
    if board.reported:
        metrics = list(dict.fromkeys(metric for scores in board.reported.values() for metric in scores))
        rows = (
            [model, *(decimal(scores[m].mean if m in scores else None) for m in metrics)]
            for model, scores in board.reported.items()
        )
        terminal.table(["reported", *metrics], rows)
    if board.audit:
        show_audit(board.audit)
