"""A ground truth's guideline and scale, which raters and models are given."""

from functools import lru_cache

import pyarrow.compute as pc
import sqlalchemy as sa
from pydantic import Field, TypeAdapter

from pusula.data.readers.typed_pairs import grades_of
from pusula.data.store import audit, datasets, labels, properties
from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace
from pusula.errors import InputError, NotFoundError, suggestion
from pusula.methods.definition.fields import Definition, Name, Text
from pusula.methods.judging.scale import MOST_GRADES, Grade, Guide, usual_scale
from pusula.times import utc_now

_GUIDE = TypeAdapter(Guide)


class GuideRequest(Definition):
    truth: Name = Field(description="A stored ground truth.")
    guideline: Text | None = Field(None, description="What raters should look for.")
    grade: list[Name] = Field([], title="Scale", description="WORD=GRADE, such as Exact=2. Give every grade.")


def required_truth(connection: sa.Connection, truth: str) -> Dataset:
    """Its newest imported version."""
    if (base := labels.imported_version(connection, truth)) is None:
        hint = suggestion(truth, set(datasets.truth_names(connection)) - {truth}) or " Import it first."
        raise NotFoundError(f'There is no ground truth "{truth}".{hint}')
    return base


def guide_of(workspace: Workspace, truth: str) -> Guide:
    """Until the team sets a scale, it is the one that the ground truth seems to use."""
    with workspace.database.read() as connection:
        base = required_truth(connection, truth)
        saved = _saved(connection, truth)
    return Guide(saved.guideline, saved.scale or _usual_scale(workspace, base.id))


def set_guide(workspace: Workspace, request: GuideRequest, actor: str = "") -> Guide:
    """What the request leaves out stays as it is."""
    scale = _scale(request.grade)
    with workspace.database.write("guide") as connection:
        required_truth(connection, request.truth)
        saved = _saved(connection, request.truth)
        guide = Guide(saved.guideline if request.guideline is None else request.guideline, scale or saved.scale)
        if guide != saved:
            properties.put(connection, f"guide {request.truth}", _GUIDE.dump_json(guide).decode())
            audit.record(connection, actor, "guide", request.truth, "Changed the guideline or the scale.", utc_now())
    return guide_of(workspace, request.truth)


def _saved(connection: sa.Connection, truth: str) -> Guide:
    stored = properties.get(connection, f"guide {truth}")
    return _GUIDE.validate_json(stored) if stored else Guide("", [])


@lru_cache(64)
def _usual_scale(workspace: Workspace, dataset_id: int) -> list[Grade]:
    with workspace.database.read() as connection:
        base = datasets.get(connection, dataset_id)
    return usual_scale(pc.unique(workspace.copy.rows(base)["grade"]).to_numpy())


def _scale(typed: list[str]) -> list[Grade]:
    given = grades_of(typed)
    scale = sorted(
        (Grade(value, word) for word, value in given.items() if value is not None and value >= 0),
        key=lambda each: each.value,
    )
    if typed and not (2 <= len({each.value for each in scale}) == len(given) <= MOST_GRADES):
        raise InputError(f"A scale has from 2 to {MOST_GRADES} different grades, and none is below 0.")
    return scale
