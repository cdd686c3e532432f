"""Grades as people and labelling tools write them: as words, or wrapped in lists and objects."""

import unicodedata
from collections.abc import Mapping
from shlex import quote
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.data.readers.layouts import GRADE, RATER, fold
from pusula.data.readers.problems import quoted
from pusula.data.readers.values import Parsed, parse_text
from pusula.errors import InputError

# The fields in which a tool keeps an answer, beside others that say who gave it and when.
_WRAPPERS = {fold(name) for name in (GRADE.name, *GRADE.aliases, "result", "value", "choices", "number")} - {"score"}
_MOST_WORDS, _DEEPEST = 12, 12


def worded(cells: pa.Array, grades: Mapping[str, float | None]) -> tuple[pa.Array, pa.Array]:
    """The cells that are none of the words, and the grades of those that are."""
    text = parse_text(cells).values
    by_spelling = {_spelling(word): grade for word, grade in grades.items()}
    words = [word for word in pc.unique(text).drop_null().to_pylist() if _spelling(word) in by_spelling]
    values = pa.array([grades.get(word, by_spelling[_spelling(word)]) for word in words], pa.float64())
    place = pc.index_in(text, pa.array(words, pa.string()))
    return pc.if_else(place.is_valid(), None, text), values.take(place)


def refuse_unknown_words(cells: pa.Array, parsed: Parsed, where: str, *, has_scale: bool) -> None:
    """A word that is a grade is not a bad row: setting its rows aside would drop one grade from the ground truth.

    Among numbers, a word that comes once is taken for a slip, unless the file is known to have a scale of words.
    """
    if not parsed.causes:
        return
    unread = [cell for cell in parse_text(cells.take(list(parsed.causes))).values.to_pylist() if cell]
    found = [cell for cell in unread if any(map(str.isalpha, cell)) or not any(map(str.isdigit, cell))]
    words = list({_spelling(word): word for word in reversed(found)}.values())[::-1]
    is_slip = len(words) == len(found) and parsed.values.null_count < len(cells) and not has_scale
    if not words or is_slip:
        return
    if len(words) > _MOST_WORDS:
        raise InputError(
            f"{where} holds text, such as {quoted(words[0])}. Name the grades with --map grade=THEIR_NAME."
        )
    options = " ".join(f"--grade {quote(word)}=GRADE" for word in words)
    raise InputError(
        f"{where} has words for grades: {phrasing.listing([quoted(word) for word in words])}. "
        f"Give each a number, with 0 for not relevant and more for better: {options}."
    )


def _spelling(word: str) -> str:
    """Case does not matter, also for the Turkish dotted and dotless i."""
    return unicodedata.normalize("NFC", word).replace("İ", "i").casefold().replace("ı", "i")


def answers_in(value: object, depth: int = 0) -> list[Any]:
    """The single values inside the lists and the wrapping fields."""
    if isinstance(value, dict):
        value = [inner for name, inner in value.items() if fold(name) in _WRAPPERS]
    if isinstance(value, list):
        return [each for inner in value for each in answers_in(inner, depth + 1)] if depth < _DEEPEST else []
    return [] if value is None else [value]


def graded_rows(row: dict[str, Any], name: str, rater: str) -> list[dict[str, Any]]:
    """The row's field `name` is a list or an object. A list of objects has one for each rater."""
    cell = row[name]
    members = cell if isinstance(cell, list) and cell and all(isinstance(each, dict) for each in cell) else [cell]
    rows = []
    for place, member in enumerate(members, 1):
        fields = member if isinstance(member, dict) else {}
        answers = [] if fields.get("was_cancelled") else answers_in(member)
        if len(answers) > 1:
            raise InputError(
                f"{quoted(name)} holds several answers ({phrasing.some(map(str, answers))}) where a grade is one. "
                "Give each rater a row, or name one answer by its path, as in --map grade=label.0."
            )
        if fields and not answers and _WRAPPERS.isdisjoint(map(fold, fields)):
            raise InputError(f"{quoted(name)} holds an object. Name its grade, as in --map grade={name}.FIELD.")
        who = next((fields[each] for each in RATER.preferred if fields.get(each) is not None), place)
        rows.append(row | {name: answers[0] if answers else None} | ({rater: str(who)} if members[1:] else {}))
    return rows
