"""Options that are typed as OURS=THEIRS."""

import math
from collections.abc import Iterable

from pusula.errors import InputError


def pairs(option: str, given: Iterable[str] | None, form: str = "OURS=THEIRS") -> list[tuple[str, str]]:
    found = []
    for text in given or []:
        left, _, right = (part.strip() for part in text.partition("="))
        if not left or not right:
            raise InputError(f'{option} "{text}": write it as {form}.'.strip())
        found.append((left, right))
    return found


def mapping(option: str, found: Iterable[tuple[str, str]]) -> dict[str, str]:
    result: dict[str, str] = {}
    for key, value in found:
        if result.setdefault(key, value) != value:
            raise InputError(f'{option} gives "{key}" as both "{result[key]}" and "{value}".')
    return result


def renames_of(given: Iterable[str] | None) -> dict[str, str]:
    return mapping("--map", pairs("--map", given))


def grades_of(given: Iterable[str] | None) -> dict[str, float | None]:
    """From WORD=GRADE. The grade `none` leaves an item unjudged."""
    found: dict[str, float | None] = {}
    for text in given or []:
        word, _, grade = (part.strip() for part in text.rpartition("="))
        try:
            number = None if grade.lower() == "none" else float(grade.replace(",", "."))
        except ValueError:
            number = math.nan
        if not word or not math.isfinite(number or 0):
            raise InputError(f'--grade "{text}": write it as WORD=GRADE with a number, such as Exact=2.')
        if found.setdefault(word, number) != number:
            raise InputError(f'--grade gives "{word}" two grades.')
    return found


def types_of(given: Iterable[str] | None) -> dict[str, str]:
    """Their name for an event type, to ours."""
    return mapping("--type", ((theirs, ours) for ours, theirs in pairs("--type", given)))
