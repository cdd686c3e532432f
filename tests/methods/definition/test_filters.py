import pytest

from pusula.errors import InputError
from pusula.methods.definition.filters import Clause, clauses_of, parse_filter


def test_values_that_are_left_out_on_several_lines_are_all_left_out():
    conditions = parse_filter(["age!=0", "age<=30", "age!=1,2"])
    assert clauses_of(conditions) == (Clause("age", other_than=("0", "1", "2"), max=30),)


@pytest.mark.parametrize("lines", [["a=1", "a=2"], ["a=1", "a!=2"], ["a!=2", "a=1"], ["a<=1", "a<=2"]])
def test_no_condition_replaces_another(lines):
    with pytest.raises(InputError, match="do not combine"):
        parse_filter(lines)
