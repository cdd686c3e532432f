"""Forecasts, replays and the choice of what to test."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import Field

from pusula.actions.analysis import stored
from pusula.actions.foresight.candidates.boards import Setup, compare_candidates
from pusula.actions.foresight.candidates.result import Choices
from pusula.actions.foresight.replay import run
from pusula.actions.foresight.replay.candidates import from_store
from pusula.actions.foresight.replay.result import Replay
from pusula.actions.track_record import forecasts
from pusula.actions.track_record.shipped import LaunchGains, shipped
from pusula.errors import NotFoundError
from pusula.methods.definition.fields import Definition, Instant, Name, Surfaces
from pusula.methods.definition.filters import Filter, listed
from pusula.server.access import MAY_READ
from pusula.server.api.exploring import reading_events
from pusula.server.shapes import Home
from pusula.times import utc_now

router = APIRouter(tags=["before a test"], dependencies=[MAY_READ])

_Lift = Annotated[float | None, Field(description="A fraction: 0.05 is 5%.")]


class ForecastRequest(Definition):
    online: Name = "ctr"
    offline: Name | None = None
    lift: _Lift = None
    measured: _Lift = None
    se: _Lift = None


class ReplayRequest(Definition):
    runs: list[Name] = Field(
        min_length=1, max_length=run.MOST_RUNS, description="Stored models; name@2 pins a version."
    )
    truth: Name | None = Field(None, description="The ground truth that they are stored under.")
    surface: Surfaces | None = None
    since: Instant | None = None
    until: Instant | None = None
    query: Literal["user_id", "query_id"] | None = Field(None, description="By default, whichever matches.")
    covered_only: bool = Field(False, description="Only queries that every run has a list for.")
    exclude: list[Filter] = Field([], max_length=20, description="Users who match any of these filters do not count.")
    keep_bots: bool = Field(False, description="Count likely bots too.")
    by_position: bool = Field(False, description="Give ranges, even if events have propensities.")


@router.get("/forecast")
def get_forecast(home: Home, asked: Annotated[ForecastRequest, Query()]) -> forecasts.Answer:
    """The online lift to expect from an offline `lift`. A `measured` online lift, with its `se`, is shrunk."""
    with home.database.read() as connection:
        return forecasts.answer(connection, asked.online, asked.offline, asked.lift, (asked.measured, asked.se))


@router.get("/experiments/{key}/forecast")
def get_expectations(key: str, home: Home) -> forecasts.Expectations:
    """The forecast that was recorded at its start, and the shrunk lift of each variant that is decided."""
    with home.database.read() as connection:
        if (analysis := stored.find_analysis(connection, key)) is None:
            raise NotFoundError(f"{key} has no analysis yet.")
        return forecasts.expectations(connection, analysis)


@router.get("/shipped")
def get_shipped(home: Home, since: Instant | None = None, until: Instant | None = None) -> LaunchGains:
    """The gain to expect from all that was shipped in a period."""
    with home.database.read() as connection:
        return shipped(connection, since, until)


@router.post("/replay")
def replay_runs(asked: ReplayRequest, home: Home, request: Request) -> Replay:
    """The click-through of stored runs on the logged traffic. It reads the events while you wait."""
    surfaces = listed(asked.surface or [])
    wanted = run.Request(
        surfaces=surfaces,
        since=asked.since,
        until=asked.until,
        query=asked.query,
        covered_only=asked.covered_only,
        excluded=asked.exclude,
        keep_bots=asked.keep_bots,
        use_propensities=not asked.by_position,
    )
    with reading_events(request):
        return run.replay(home, {name: from_store(home, name, asked.truth) for name in asked.runs}, wanted)


@router.post("/candidates")
def assess_candidates(setup: Setup, home: Home, request: Request) -> Choices:
    """Each run on a ground truth against the model in production. It reads the events while you wait."""
    with reading_events(request):
        return compare_candidates(home, setup, utc_now())
