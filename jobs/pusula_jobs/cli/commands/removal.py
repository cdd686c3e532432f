"""`pusula expire` and `erase-user`."""

from pusula import phrasing
from pusula.actions.expiry import retention
from pusula.actions.expiry.retention import ExpiryRequest
from pusula.actions.imports import removal
from pusula.actions.imports.removal import ErasureRequest
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, argument, takes
from pusula_jobs.cli.terminal import AsJson

app = new_app()


@app.command()
@takes(ExpiryRequest)
def expire(request: ExpiryRequest, as_json: AsJson = False) -> None:
    """Remove old events for good. Results, reports and the track record stay."""
    with open_workspace() as workspace:
        done = retention.expire(workspace, request, utc_now())
    if as_json:
        terminal.print_typed(done)
        return
    terminal.say(done.describe())
    terminal.bullets(each.describe() for each in done.spared)
    if done.final:
        verb = "would become" if done.dry_run else "are now"
        terminal.say(f"These results {verb} final, and cannot be computed again: {phrasing.some(done.final, 20)}.")


@app.command("erase-user")
@takes(ErasureRequest, user_id=argument("USER_ID"), keep=Spelling("TRUTH"))
def erase_user(request: ErasureRequest, as_json: AsJson = False) -> None:
    """Erase a user's events, attributes, joined ids and offline rows for good, and keep them out of later imports."""
    with open_workspace() as workspace:
        done = removal.erase_user(workspace, request)
    if as_json:
        terminal.print_typed(done)
        return
    verb = "Dry run: would erase" if done.dry_run else "Erased"
    terminal.say(f"{verb}:" if done.removed else f"{verb} nothing: no row has this id.")
    terminal.bullets(f"{what}: {rows:,}" for what, rows in done.removed.items())
    for note in done.notes:
        terminal.say(note)
