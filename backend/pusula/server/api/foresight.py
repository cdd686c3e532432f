"""Forecasts, replays and the choice of what to test."""

from typing import Annotated

from fastapi import APIRouter, Query

from pusula.actions.foresight import forecast
from pusula.actions.foresight.candidates.boards import Setup, candidates
from pusula.actions.foresight.candidates.result import Choices
from pusula.actions.foresight.replay import request as replay
from pusula.actions.foresight.replay.result import Replay
from pusula.actions.track_record.forecasts import Answer, Expectations
from pusula.actions.track_record.shipped import LaunchGains
from pusula.methods.definition.fields import Period
from pusula.server.access import MAY_READ
from pusula.server.dependencies import READS_EVENTS, Home

router = APIRouter(tags=["before a test"], dependencies=[MAY_READ])


@router.get("/forecast")
def get_forecast(home: Home, request: Annotated[forecast.ForecastRequest, Query()]) -> Answer:
    """The online lift to expect from an offline `lift`. A `measured` online lift, with its `se`, is shrunk."""
    return forecast.forecast(home, request)


@router.get("/experiments/{key}/forecast")
def get_expectations(key: str, home: Home) -> Expectations:
    """The forecast that was recorded at its start, and the shrunk lift of each variant that is decided."""
    return forecast.expectations(home, key)


@router.get("/shipped")
def get_shipped(home: Home, period: Annotated[Period, Query()]) -> LaunchGains:
    """The gain to expect from all that was shipped in a period."""
    return forecast.shipped_gain(home, period)


@router.post("/replay", dependencies=[READS_EVENTS])
def replay_runs(request: replay.ReplayRequest, home: Home) -> Replay:
    """The click-through of stored runs on the logged traffic. It reads the events while you wait."""
    return replay.replay_runs(home, request)


@router.post("/candidates", dependencies=[READS_EVENTS])
def assess_candidates(request: Setup, home: Home) -> Choices:
    """Each run on a ground truth against the model in production. What is left out is as the team has saved it."""
    return candidates(home, request)
