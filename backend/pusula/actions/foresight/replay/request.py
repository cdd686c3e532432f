"""Replay runs that are stored or in files."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pusula.actions.foresight.replay.candidates import Candidate, from_store
from pusula.actions.foresight.replay.result import Replay
from pusula.actions.foresight.replay.run import MOST_RUNS, Selection, replay
from pusula.data.engine.whole_log.replay import Looks
from pusula.data.workspace import Workspace
from pusula.methods.definition.fields import Name, Period, Surfaces, Text
from pusula.methods.definition.filters import Filter, listed


class ReplayRequest(Period):
    runs: list[Annotated[Text, Field(min_length=1)]] = Field(
        min_length=1, max_length=MOST_RUNS, description="Stored models. name@2 pins a version."
    )
    truth: Name | None = Field(None, description="The ground truth that stored runs are under.")
    surface: Surfaces | None = Field(None, description="Count only this surface, or all.")
    query: Literal["user_id", "query_id"] | None = Field(
        None, description="What a run's queries are. By default, whichever matches."
    )
    covered_only: bool = Field(False, description="Only queries that every run has a list for.")
    exclude: list[Filter] = Field([], max_length=20, description="Users who match any of these do not count.")
    keep_bots: bool = Field(False, description="Count likely bots too.")
    by_position: bool = Field(False, description="Give ranges, even if events have propensities.")

    @model_validator(mode="after")
    def _has_each_run_once(self) -> Self:
        if len(set(self.runs)) < len(self.runs):
            raise ValueError("A run is given twice")
        return self


def replay_runs(
    workspace: Workspace,
    request: ReplayRequest,
    files: Mapping[str, Candidate] | None = None,
    looks: Looks | None = None,
) -> Replay:
    """`files` has the runs that are not stored, by name. `looks` is the measured chance of a look at each position."""
    files = files or {}
    candidates = {name: files.get(name) or from_store(workspace, name, request.truth) for name in request.runs}
    selection = Selection(
        surfaces=listed(request.surface or []),
        since=request.since,
        until=request.until,
        query=request.query,
        covered_only=request.covered_only,
        excluded=request.exclude,
        keep_bots=request.keep_bots,
        use_propensities=not (request.by_position or looks),
        looks=looks or {},
    )
    return replay(workspace, candidates, selection)
