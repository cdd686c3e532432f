"""Who gets which variant: asked for one user, or as rules for GrowthBook's SDKs."""

import hashlib
from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from pusula.access.roles import Permission
from pusula.api.access import MAY_READ, authorise
from pusula.api.shapes import Home
from pusula.experiments import assignment
from pusula.experiments.lifecycle import Experiment
from pusula.store import experiments
from pusula.times import utc_now

router = APIRouter(tags=["assignment"])


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Rule(_Camel):
    key: str
    seed: str
    # The SDKs default to version 1, which is biased.
    hash_version: Literal[2] = 2
    hash_attribute: str = "id"
    coverage: float = 1
    weights: list[float]
    variations: list[str]
    meta: list[dict[str, str]]


class Feature(_Camel):
    default_value: str
    rules: list[Rule]


class Features(BaseModel):
    features: dict[str, Feature]


@router.get("/api/v1/experiments/{key}/assignment", dependencies=[MAY_READ])
def get_assignment(
    key: str, user_id: Annotated[str, Query(max_length=1000, pattern=r"\S")], home: Home
) -> assignment.Assignment:
    """A user's variant and model. It records nothing: send an exposure when the user meets the variant."""
    with home.database.read() as connection:
        return assignment.assign(experiments.get(connection, key), user_id, utc_now())


@router.get("/api/features/{client_key}", response_model=Features, responses={304: {"description": "Unchanged."}})
def get_features(client_key: str, request: Request, home: Home) -> Response:
    """A feature for each experiment that has started, whose value is the variant's name. Any key will do."""
    authorise(request, Permission.ASSIGN, client_key)
    with home.database.read() as connection:
        every, now = experiments.every(connection), utc_now()
    live = (each for each in every if each.spec.start and each.has_started(now))
    body = Features(features={each.spec.key: _feature(each, now) for each in live}).model_dump_json().encode()
    headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"', "Cache-Control": "no-cache"}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(body, media_type="application/json", headers=headers)


def _feature(experiment: Experiment, now: datetime) -> Feature:
    key, shares = experiment.spec.key, assignment.shares_in_force(experiment, now)
    meta = [{"key": name} for name in shares]
    rule = Rule(key=key, seed=key, weights=list(shares.values()), variations=list(shares), meta=meta)
    return Feature(default_value=assignment.fallback(experiment), rules=[rule] if shares else [])
