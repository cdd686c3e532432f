"""The grades that a rater can give."""

import math
from dataclasses import dataclass

import numpy as np

from pusula import phrasing
from pusula.methods.ranking.lists import Floats

# Each has a key on the keyboard.
MOST_GRADES = 11
_USUAL_NAMES = {
    2: ("Not relevant", "Relevant"),
    3: ("Not relevant", "Partly relevant", "Highly relevant"),
    4: ("Not relevant", "Related", "Relevant", "Perfect"),
}


@dataclass(frozen=True)
class Grade:
    value: float
    name: str


@dataclass(frozen=True)
class Guide:
    """What raters are told. The grades ascend."""

    guideline: str
    scale: list[Grade]

    @property
    def values(self) -> Floats:
        return np.array([each.value for each in self.scale])

    @property
    def listed(self) -> str:
        return phrasing.listing([f"{each.value:g}" for each in self.scale])


def usual_scale(grades: Floats) -> list[Grade]:
    """The scale that a ground truth seems to use. Halves between whole grades are taken for medians."""
    seen = np.unique(np.append(grades[grades >= 0], 0))
    top = max(math.ceil(seen[-1]), 1)
    is_whole = not (seen % 1).any() or (top > 1 and not (seen % 0.5).any())
    # One whole grade may be absent by chance. More are the steps of a scale such as 0, 1, 3, 7.
    has_steps = not (seen % 1).any() and (np.diff(seen[1:]) - 1).sum() > 1
    if top < MOST_GRADES and ((is_whole and not has_steps) or len(seen) > MOST_GRADES):
        values = np.arange(top + 1.0)
    else:
        values = seen if len(seen) <= MOST_GRADES else np.linspace(0, top, MOST_GRADES)
    names = _USUAL_NAMES.get(len(values), ("Not relevant", *[""] * (len(values) - 2), "Best"))
    return [Grade(value, name) for value, name in zip(values.tolist(), names, strict=True)]
