"""The merge of two rankings, for a product that is not written in Python."""

import secrets
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints

from pusula.data.store import experiments
from pusula.errors import InputError
from pusula.interleaving import interleave
from pusula.methods.definition.assignment import assign
from pusula.methods.definition.fields import Name
from pusula.server.access import MAY_READ
from pusula.server.dependencies import Home
from pusula.times import utc_now

router = APIRouter(tags=["assignment"])

_MOST_ITEMS = 10_000
_Id = Annotated[str, StringConstraints(strict=True, min_length=1, max_length=1000)] | StrictInt
_Ranking = Annotated[list[_Id], Field(max_length=_MOST_ITEMS, description="The best item first, after every filter.")]


class Rankings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    control: _Ranking
    treatment: _Ranking
    k: int | None = Field(None, ge=0, le=2 * _MOST_ITEMS, description="By default, the length of the longer ranking.")
    seed: _Id | None = Field(None, description="Such as the request's id. By default one is drawn.")
    experiment: Name | None = Field(None, description="With it, each team is a variant's name.")
    user_id: _Id | None = Field(None, description="With several treatments, it picks the lane.")


class Slot(BaseModel):
    item_id: str | int
    position: int
    team: str | None


class Impression(BaseModel):
    """Add a timestamp and a user_id, and it is an event for POST /api/v1/events.

    Unless the experiment is running, it names none, and has the control's list or the one that was shipped.
    """

    type: str = "impression"
    request_id: str
    experiment: str | None
    variant: str | None
    items: list[Slot]


@router.post("/api/v1/interleave", dependencies=[MAY_READ])
def interleave_lists(rankings: Rankings, home: Home) -> Impression:
    """Merge two rankings as `pusula.interleave` does. It records nothing: log the answer when the list is shown."""
    seed, names = secrets.token_hex(8) if rankings.seed is None else str(rankings.seed), dict[str | None, str]()
    if rankings.experiment:
        with home.database.read() as connection:
            experiment = experiments.get(connection, rankings.experiment)
        spec = experiment.spec
        if spec.test_design.has_groups:
            raise InputError(f"{spec.key} is an A/B test. To interleave, give it design: interleaving.")
        if spec.names[2:] and rankings.user_id is None:
            raise InputError(f"{spec.key} has several treatments, so give the user_id that picks the lane.")
        lane = assign(experiment, str(rankings.user_id), utc_now())
        if not lane.in_experiment:
            own = rankings.control if lane.variant == spec.names[0] else rankings.treatment
            return Impression(
                request_id=seed, experiment=None, variant=None, items=_slots(own, own, rankings.k, seed, {})
            )
        names = {"control": spec.names[0], "treatment": lane.variant}
    slots = _slots(rankings.control, rankings.treatment, rankings.k, seed, names)
    return Impression(request_id=seed, experiment=rankings.experiment, variant=names.get("treatment"), items=slots)


def _slots(
    control: Sequence[str | int], treatment: Sequence[str | int], k: int | None, seed: str, names: dict[str | None, str]
) -> list[Slot]:
    """7 and "7" are one id, as they are in events."""
    given = {str(item): item for item in (*treatment, *control)}
    merged = interleave(map(str, control), map(str, treatment), k, seed)
    return [
        Slot(item_id=given[item], position=n, team=names.get(team, team)) for n, (item, team) in enumerate(merged, 1)
    ]
