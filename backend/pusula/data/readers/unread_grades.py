"""A column that is not read may hold the grades. Then the file is refused, since every score would be wrong."""

import re
from collections.abc import Collection, Mapping
from shlex import quote

import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.data.readers.grades import answers_in
from pusula.data.readers.layouts import GRADE, RUN, TRUTH, fold
from pusula.data.readers.nested import from_cell
from pusula.data.readers.problems import quoted
from pusula.data.readers.values import flag_in, parse_text
from pusula.errors import InputError

# So many of a column's values are enough to tell.
ENOUGH_VALUES = 20
_NAMED_AS_GRADES = re.compile(r"stars|rating|grade|relevan|label|judg|gain$")
_NAMED_AS_COUNTS = re.compile(r"quantity|qty|count|^num|^n$|amount|price|total|weight|id$")
_NAMED_AS_KINDS = re.compile(
    r"type|event|categor|genre|brand|locale|lang|device|platform|surface|source|split|segment|date|time|title|name|text"
)
_LONGEST_SCALE = 7
_OTHER_THINGS = {fold(name) for each in (*TRUTH.columns, *RUN.columns) for name in (each.name, *each.aliases)}
_OTHER_THINGS |= {"position"}
_WORDS = re.compile(
    r"(\w+[ _-])?(ir|non)?relevant|exact|partial|perfect|excellent|good|fair|bad|poor|positive|negative"
)
_SHORT_PHRASE = re.compile(r"[^\d\s]+(\s[^\d\s]+){0,2}")
_SMALL_NUMBER = re.compile(r"-1|[0-5]([.,]\d+)?")


def some_values(cells: pa.Array) -> list[str]:
    """Different values of a column, taken out of any list or object that wraps them."""
    cells = cells[: ENOUGH_VALUES**2] if pa.types.is_nested(cells.type) else cells
    found = pc.unique(parse_text(cells).values).drop_null()[:ENOUGH_VALUES].to_pylist()
    return [str(answer) for cell in found for answer in answers_in(from_cell(cell)) or [cell]]


def refuse_unread_grades(
    file: str, unread: Mapping[str, Collection[str]], rows: int, *, has_grades: bool = False
) -> None:
    """For a file with no column of grades. `has_grades` if it is known to have them all the same."""
    for column, values in unread.items():
        if "impression" in (value.lower() for value in values) and len(values) > 1:
            raise InputError(
                f"{file} is a log of events: its column {quoted(column)} has impressions, and they would count as "
                "relevant. Make a ground truth from it with pusula split."
            )
    columns = [
        name for name, values in unread.items() if _could_be_grades(name, values) or _is_scale(name, values, rows)
    ]
    if len(columns) > 1:
        raise InputError(
            f"{file}: the columns {phrasing.some(map(quoted, columns))} could hold grades, and without one every row "
            f"would count as relevant. If one does, name it with --map grade=THEIR_NAME. If each has one rater's "
            f"grades, pass --map grade={quote(','.join(columns))}. If none does, --ignore each."
        )
    for column in columns:
        raise InputError(
            f"{file}: the column {quoted(column)} could hold grades, and without it every row would count as relevant. "
            f"If it does, pass --map grade={quote(column)}. If not, pass --ignore {quote(column)}, or remove it."
        )
    if has_grades:
        raise InputError(f"{file} has no column for grade. Name yours with --map grade=THEIR_NAME.")


def refuse_rival_grades(file: str, chosen: str, unread: Mapping[str, Collection[str]]) -> None:
    """For grades that were found under an alias. A `score` is often a model's, beside the real grades."""
    if fold(chosen) == GRADE.name:
        return
    for column, values in unread.items():
        is_named = bool(_NAMED_AS_GRADES.search(fold(column))) and not _NAMED_AS_COUNTS.search(fold(column))
        # A column of words beside one of numbers is most often the same grades, spelt out.
        is_rival = (is_named and all(map(_SMALL_NUMBER.fullmatch, values))) or fold(chosen) == "score"
        if is_rival and _could_be_grades(column, values):
            raise InputError(
                f'{file}: both "{chosen}" and "{column}" could be grade. '
                f"Pass --map grade={quote(chosen)} or --map grade={quote(column)}, or remove the other column."
            )


def _is_scale(column: str, values: Collection[str], rows: int) -> bool:
    """A few values may be grades in any language, if they are short phrases or one of them comes again."""
    is_known = (
        fold(column) in _OTHER_THINGS or _NAMED_AS_COUNTS.search(fold(column)) or _NAMED_AS_KINDS.search(fold(column))
    )
    could_be = len(values) < rows or all(map(_SHORT_PHRASE.fullmatch, values))
    return could_be and 2 <= len(values) <= _LONGEST_SCALE and not is_known


def _could_be_grades(column: str, values: Collection[str]) -> bool:
    words = {value.lower() for value in values}
    if len(words) < 2 or fold(column) in _OTHER_THINGS:
        return False
    if _NAMED_AS_GRADES.search(fold(column)) or None not in map(flag_in, words):
        return True
    if all(map(_SMALL_NUMBER.fullmatch, words)):
        return not words.isdisjoint({"0", "0.0"}) or not _NAMED_AS_COUNTS.search(fold(column))
    # The ESCI scale is also written as its four letters.
    return len(words) < ENOUGH_VALUES and (any(map(_WORDS.fullmatch, words)) or words <= set("esci"))
