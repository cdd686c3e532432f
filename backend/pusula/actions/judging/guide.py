"""Set a ground truth's guideline and scale, which raters and models are given."""

from pydantic import Field

from pusula.data.guides import guide_of
from pusula.data.readers.typed_pairs import grades_of
from pusula.data.store import audit, properties
from pusula.data.store.labels import required_truth
from pusula.data.workspace import Workspace
from pusula.errors import InputError
from pusula.methods.definition.fields import Definition, Name, Text
from pusula.methods.judging.scale import MOST_GRADES, Grade, Guide
from pusula.times import utc_now


class GuideRequest(Definition):
    truth: Name = Field(description="A stored ground truth.")
    guideline: Text | None = Field(None, description="What raters should look for.")
    grade: list[Name] = Field([], title="Scale", description="WORD=GRADE, such as Exact=2. Give every grade.")


def set_guide(workspace: Workspace, request: GuideRequest, actor: str = "") -> Guide:
    """What the request leaves out stays as it is."""
    scale = _scale(request.grade)
    with workspace.database.write("guide") as connection:
        required_truth(connection, request.truth)
        saved = properties.guide(connection, request.truth)
        guide = Guide(saved.guideline if request.guideline is None else request.guideline, scale or saved.scale)
        if guide != saved:
            properties.set_guide(connection, request.truth, guide)
            audit.record(connection, actor, "guide", request.truth, "Changed the guideline or the scale.", utc_now())
    return guide_of(workspace, request.truth)


def _scale(typed: list[str]) -> list[Grade]:
    given = grades_of(typed)
    scale = sorted(
        (Grade(value, word) for word, value in given.items() if value is not None and value >= 0),
        key=lambda each: each.value,
    )
    if typed and not (2 <= len({each.value for each in scale}) == len(given) <= MOST_GRADES):
        raise InputError(f"A scale has from 2 to {MOST_GRADES} different grades, and none is below 0.")
    return scale
