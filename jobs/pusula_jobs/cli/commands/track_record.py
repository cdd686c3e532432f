"""`pusula track-record`, `forecast` and `shipped`."""

from pusula import phrasing
from pusula.actions.foresight.forecast import ForecastRequest, forecast, shipped_gain
from pusula.actions.track_record.track_record import TrackRecord, update_track_record
from pusula.methods.definition.fields import Period
from pusula.methods.track_record.stages import describe_records
from pusula.times import utc_now
from pusula_jobs.cli import terminal
from pusula_jobs.cli.contents import new_app
from pusula_jobs.cli.home import open_workspace
from pusula_jobs.cli.requests import Spelling, takes
from pusula_jobs.cli.terminal import AsJson

app = new_app()


@app.command("track-record")
def track_record(as_json: AsJson = False) -> None:
    """How often each offline metric has pointed the way that users then went."""
    with open_workspace() as workspace:
        record = update_track_record(workspace.database, utc_now())
    (terminal.print_typed if as_json else _show_track_record)(record)


@app.command("forecast")
@takes(
    ForecastRequest,
    offline=Spelling("METRIC"),
    online=Spelling("METRIC"),
    measured=Spelling("LIFT"),
    se=Spelling("ERROR"),
)
def forecast_lift(request: ForecastRequest, as_json: AsJson = False) -> None:
    """The online lift to expect from an offline one, going by your past experiments."""
    with open_workspace() as workspace:
        found = forecast(workspace, request)
    if as_json:
        terminal.print_typed(found)
        return
    terminal.say_if_simulated(found.simulated)
    terminal.say(found.summary)
    terminal.bullets([f"95% chance: {phrasing.lift_interval(found.interval_95)}."] if found.interval_95 else [])
    terminal.bullets([found.shrunk.summary] if found.shrunk else [])


@app.command()
@takes(Period)
def shipped(request: Period, as_json: AsJson = False) -> None:
    """The gain to expect from all that was shipped in a period, beside the gain that was measured."""
    with open_workspace() as workspace:
        found = shipped_gain(workspace, request)
    if as_json:
        terminal.print_typed(found)
        return
    terminal.say_if_simulated(found.simulated)
    for total in found.totals:
        terminal.say(total.summary)
    if not found.launches:
        terminal.say("No decision to ship is recorded in this period.")
        return
    rows = (
        [each.experiment, each.variant, each.metric, phrasing.lift(each.measured), phrasing.lift(each.shrunk)]
        for each in found.launches
    )
    terminal.table(["experiment", "variant", "metric", "measured", "expected"], rows, left=3)
    terminal.bullets(f"{each.experiment} is in no total: {each.left_out}." for each in found.launches if each.left_out)


def _show_track_record(track: TrackRecord) -> None:
    terminal.say_if_simulated(track.simulated)
    if not track.records:
        terminal.say("No experiment with both sides has ended yet. Load past ones with: pusula import history FILE")
    for record in track.records:
        terminal.say(record.summary)
        rows = (
            [
                each.metric,
                f"{each.right} of {each.decided}",
                " to ".join(map(phrasing.percent, each.interval or ())),
                f"{each.baseline_right} of {each.decided}",
                "" if each.kendall_tau is None else f"{each.kendall_tau:.2f}",
                "" if each.lift_lost is None else phrasing.percent(each.lift_lost),
            ]
            for each in record.predictors
        )
        terminal.table(["offline metric", "right", "95% interval", "always ship", "Kendall's τ", "lift lost"], rows)
    if track.forecasts:
        terminal.say(track.forecasts.summary)
    if track.stages:
        terminal.say(describe_records(track.stages))
