"""A ground truth with no grade column counts every row as relevant. That is wrong if another column has the grades."""

import re
from collections.abc import Collection
from shlex import quote

from pusula.errors import InputError
from pusula.readers.layouts import RUN, TRUTH, fold
from pusula.readers.problems import quoted

# So many of a column's values are enough to tell.
ENOUGH_VALUES = 20
_NAMED_AS_GRADES = re.compile(r"stars|rating|grade|relevan|label|judg")
_OTHER_THINGS = {fold(name) for each in (*TRUTH.columns, *RUN.columns) for name in (each.name, *each.aliases)}
_OTHER_THINGS |= {"position"}
_NO = {"0", "false", "no"}
_YES = {"1", "2", "3", "4", "5", "true", "yes"}


def refuse_unread_grades(file: str, column: str, values: Collection[str]) -> None:
    """`values` are the different values of a column that is not read."""
    words = {value.lower().removesuffix(".0") for value in values}
    if len(words) < 2 or fold(column) in _OTHER_THINGS:
        return
    if "impression" in words:
        raise InputError(
            f"{file} is a log of events: its column {quoted(column)} has impressions, and they would count as "
            "relevant. Make a ground truth from it with pusula split."
        )
    if _NAMED_AS_GRADES.search(fold(column)) or (words & _NO and words <= _NO | _YES):
        raise InputError(
            f"{file}: the column {quoted(column)} could hold grades, and without it every row would count as relevant. "
            f"If it does, pass --map grade={quote(column)}. If not, pass --ignore {quote(column)}, or remove it."
        )
