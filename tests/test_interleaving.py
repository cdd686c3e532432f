import hashlib
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pusula import InputError, interleave
from tests.manual import text_of

RANKINGS = st.lists(st.integers(0, 14), max_size=12)
# The first byte of the SHA-256 of "1" is 0x6b, and that of "2" is 0xd4.
TREATMENT_FIRST, CONTROL_FIRST = 1, 2


def test_the_worked_example():
    merged = interleave(list("abcde"), list("acfbg"), seed=TREATMENT_FIRST)
    assert merged == [("a", None), ("c", "treatment"), ("b", "control"), ("f", "treatment"), ("d", "control")]


@given(RANKINGS, RANKINGS, st.integers(0, 20))
def test_a_merged_list_has_no_repeats_keeps_each_order_and_is_fair(control, treatment, k):
    heads, tails = (interleave(control, treatment, k, seed) for seed in (TREATMENT_FIRST, CONTROL_FIRST))
    for merged in (heads, tails):
        items = [item for item, _ in merged]
        assert len(set(items)) == len(items) == min(k, len({*control, *treatment}))
        for name, ranking in (("control", control), ("treatment", treatment)):
            places = [ranking.index(item) for item, team in merged if team == name]
            assert places == sorted(places)
    # Over the coin, each position is as often one team's as the other's.
    for (_, one), (_, other) in zip(heads, tails, strict=True):
        assert {one, other} in ({None}, {"control", "treatment"})


def test_the_coin_is_the_documented_hash_and_random_without_a_seed():
    leads = [interleave([0], [1], seed=f"request-{n}")[0][0] for n in range(2000)]
    assert leads == [hashlib.sha256(f"request-{n}".encode()).digest()[0] % 2 for n in range(2000)]
    assert 900 < sum(leads) < 1100
    assert {interleave([0], [1])[0][0] for _ in range(60)} == {0, 1}


def test_the_manuals_vectors():
    page = text_of("docs/reference/interleaving.md")
    rows = re.findall(r"(?m)^\| `(.*)` \| `(.*)` \| (\d+) \| `(.*)` \| `(.*)` \|$", page)
    assert len(rows) >= 6
    marks = {None: "", "control": "(C)", "treatment": "(T)"}
    for control, treatment, k, seed, expected in rows:
        merged = interleave(control.split(), treatment.split(), int(k), seed)
        assert " ".join(item + marks[team] for item, team in merged) == expected


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="not as one text"):
        interleave("i1,i2", ["i3"])
    with pytest.raises(InputError, match="cannot be -1"):
        interleave([1], [2], -1)


def test_it_loads_no_other_library():
    code = "import sys; from pusula import interleave; print({'numpy', 'pydantic', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
