"""Ids that stand for no one: what a tracker or an export writes for a visitor who has not signed in."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.values import NO_ID


def _in_any_case(*words: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(form for word in words for form in (word, word.lower(), word.upper(), word.title())))


# Never a user. Nan and Nil are names, so these two count only as programs spell them.
PLACEHOLDERS = (
    *_in_any_case("null", "none", "undefined", "n/a", "#n/a", "<na>", "<nil>", "<null>", "(null)", "(none)"),
    *_in_any_case("(not set)", "not set", "(unknown)", "(empty)", "[object Object]"),
    *("\\N", "NaN", "nan", "NAN", "NaT", "nil", '""', "''"),
    *("00000000-0000-0000-0000-000000000000", "{00000000-0000-0000-0000-000000000000}", "0" * 32, "0" * 24),
)
# Often a placeholder, and sometimes a user. The anonymous ids that sign in to one show which; see `catch_alls`.
DOUBTFUL = _in_any_case(
    *("0", "0.0", "-1", "-1.0", "-", "na", "false", "anonymous", "anon", "guest", "unknown", "default", "visitor")
)
NO_ANONYMOUS_ID = tuple(dict.fromkeys((*NO_ID, *PLACEHOLDERS)))

# An id with fewer partners is never a catch-all.
FEWEST_PARTNERS, FEWEST_OF_DOUBTFUL = 100, 10
_TIMES_AS_MANY, _TIMES_AS_MANY_OF_DOUBTFUL = 10, 2
# Each of a product's platforms may have a catch-all of its own.
MOST_CATCH_ALLS = 5


def catch_alls(partners: Iterable[tuple[str, int]]) -> set[str]:
    """The ids that are seen with far more others than any person is, such as a user id for all who are signed out.

    `partners` gives ids with their counts: at least those in DOUBTFUL, and the MOST_CATCH_ALLS + 1 largest others.
    The rule is relative, since some products give a person a new anonymous id with each visit.
    """
    ranked = sorted(partners, key=lambda each: -each[1])
    others = [(name, count) for name, count in ranked if name not in DOUBTFUL]
    counts = [count for _, count in others] + [1] * (MOST_CATCH_ALLS + 1)
    found = set()
    for size in range(1, MOST_CATCH_ALLS + 1):
        if counts[size - 1] >= max(FEWEST_PARTNERS, _TIMES_AS_MANY * counts[size]):
            found = {name for name, _ in others[:size]}
    enough = max(FEWEST_OF_DOUBTFUL, _TIMES_AS_MANY_OF_DOUBTFUL * counts[MOST_CATCH_ALLS])
    return found | {name for name, count in ranked if name in DOUBTFUL and count >= enough}


def is_among(ids: pa.Array, words: Iterable[str]) -> pa.Array:
    return pc.is_in(ids, pa.array(list(words), pa.string()))


def without(ids: pa.Array, words: Iterable[str]) -> pa.Array:
    """The ids, with null for each of the words."""
    is_word = is_among(ids, words)
    return pc.if_else(is_word, None, ids) if pc.any(is_word).as_py() else ids
