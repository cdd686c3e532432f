"""Read a ground truth's guideline and scale, which raters and models are given."""

from functools import lru_cache

import pyarrow.compute as pc

from pusula.data.store import datasets, labels, properties
from pusula.data.workspace import Workspace
from pusula.methods.judging.scale import Grade, Guide, usual_scale


def guide_of(workspace: Workspace, truth: str) -> Guide:
    """Until the team sets a scale, it is the one that the ground truth seems to use."""
    with workspace.database.read() as connection:
        base = labels.required_truth(connection, truth)
        saved = properties.guide(connection, truth)
    return Guide(saved.guideline, saved.scale or _usual_scale(workspace, base.id))


def grade_words(workspace: Workspace, truth: str) -> dict[str, float]:
    """The team's own words for its grades. A name that is a number is left out, since a cell could mean either."""
    with workspace.database.read() as connection:
        scale = properties.guide(connection, truth).scale
    return {each.name: each.value for each in scale if any(map(str.isalpha, each.name))}


@lru_cache(64)
def _usual_scale(workspace: Workspace, dataset_id: int) -> list[Grade]:
    with workspace.database.read() as connection:
        base = datasets.get(connection, dataset_id)
    return usual_scale(pc.unique(workspace.copy.rows(base)["grade"]).to_numpy())
