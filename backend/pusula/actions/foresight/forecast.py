"""What the track record says of a candidate, of one experiment, and of all that was shipped."""

from pydantic import Field

from pusula.actions.analysis import stored
from pusula.actions.track_record import forecasts
from pusula.actions.track_record.shipped import LaunchGains, shipped
from pusula.data.workspace import Workspace
from pusula.errors import NotFoundError
from pusula.methods.definition.fields import Definition, Lift, Name, Period


class ForecastRequest(Definition):
    offline: Name | None = Field(None, description="The offline metric.")
    online: Name = Field("ctr", description="The online metric.")
    lift: Lift | None = Field(None, description="The candidate's offline lift, as 0.05 or 5%.")
    measured: Lift | None = Field(None, description="An online lift to shrink. It needs its standard error.")
    se: Lift | None = Field(None, description="That lift's standard error, as 0.01 or 1%.")


def forecast(workspace: Workspace, request: ForecastRequest) -> forecasts.Answer:
    with workspace.database.read() as connection:
        measured = (request.measured, request.se)
        return forecasts.answer(connection, request.online, request.offline, request.lift, measured)


def expectations(workspace: Workspace, key: str) -> forecasts.Expectations:
    with workspace.database.read() as connection:
        analysis = stored.find_analysis(connection, key)
        if analysis is None:
            raise NotFoundError(f"{key} has no analysis yet.")
        return forecasts.expectations(connection, analysis)


def shipped_gain(workspace: Workspace, period: Period) -> LaunchGains:
    with workspace.database.read() as connection:
        return shipped(connection, period.since, period.until)
