import numpy as np
import pytest
from pytest import approx

from pusula.methods.judging.prompts import grade_in
from pusula.methods.judging.scale import Guide, usual_scale
from pusula.methods.ranking.raters import ordinal_alpha


def test_alpha_is_that_of_krippendorffs_example():
    """Computing Krippendorff's Alpha-Reliability (2011): four observers, twelve units, and an ordinal 0.815."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    cells = [(unit, float(cell)) for row in observers for unit, cell in enumerate(row) if cell != "."]
    assert ordinal_alpha(*map(np.array, zip(*cells, strict=True))) == approx(0.815, abs=0.0005)


@pytest.mark.parametrize(
    ("grades", "scale"),
    [
        ([1], [0, 1]),
        ([0, 1.5, 3, -1], [0, 1, 2, 3]),
        ([0, 0.1, 1], [0, 0.1, 1]),
        ([0, 50, 100], [0, 50, 100]),
        ([0, 1, 3, 7], [0, 1, 3, 7]),
        ([4, 5], [0, 1, 2, 3, 4, 5]),
        ([0, 1, 3], [0, 1, 2, 3]),
    ],
)
def test_the_scale_is_read_from_the_grades(grades, scale):
    assert [each.value for each in usual_scale(np.array(grades, float))] == scale


@pytest.mark.parametrize(
    ("reply", "grade"),
    [
        *((each, 2) for each in ("2", " 2.\n", "**2**", "Grade: 2", '{"grade": 2}', "2 - Relevant", "Relevant", "2.0")),
        ("<think>1 or 3?</think>2", 2),
        ("The grade is 2/3.", 2),
        *((each, None) for each in ("", "7", "-1", "1.5", "1 or 2", "1-2", "Grade: 2/10", "I cannot grade item 1.")),
        *((each, None) for each in ("2 dogs ran", "1. Read it\n2. Grade it", "<think>Grade: 2", "Grade: 1. Grade: 3")),
    ],
)
def test_a_reply_is_a_grade_only_if_it_gives_one(reply, grade):
    assert grade_in(reply, Guide("", usual_scale(np.arange(4.0)))) == grade
