"""The first users of an experiment, with all the properties that they entered with."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pusula.data.engine.users.cohort import Cohort
from pusula.data.engine.users.properties import custom
from pusula.data.readers.values import NO_ID
from pusula.data.sources.source import PARTS
from pusula.data.sources.sql import day_of, one_row, table
from pusula.methods.definition.units import USER

_FEWEST_SAMPLED = 3000
_DEEPEST = 3
# A property is steady if this share of the users who came back, and at least so many, kept its value.
_STEADY_SHARE = 0.8
_FEWEST_RETURNING = 25


@dataclass(frozen=True)
class Entrants:
    """Where there are units, one user stands for each."""

    # By the user's number: the place of their variant, and for each property their value.
    arms: Mapping[int, int]
    values: Mapping[str, Mapping[int, str | None]]
    # How many there are to sample from.
    everyone: int
    # Whether users keep a property's value from day to day. None if too few came back.
    is_steady: Callable[[str], bool | None]


def sample_size(everyone: int) -> int:
    """Large enough to hold hundreds of pairs from one household, however many households there are."""
    return max(_FEWEST_SAMPLED, round(20 * math.sqrt(everyone)))


def sample_entrants(cohort: Cohort) -> Entrants:
    """From the largest phase, since its users were all split by the same weights."""
    session = cohort.session
    log = cohort.log
    window = cohort.window
    sizes = [sum(cohort.enrolment.users(name, phase) for name in window.variants) for phase in range(window.phases)]
    everyone = max(sizes)
    users = f"(SELECT * FROM {cohort.units.beside(cohort.users)} WHERE is_first)" if cohort.units else cohort.users
    users = f"SELECT number, user_key, arm, t0 FROM {users} WHERE phase = {sizes.index(everyone)}"
    sample = table(session, "sample", f"{users} ORDER BY t0, user_key LIMIT {sample_size(everyone)}")
    values: dict[str, dict[int, str | None]] = defaultdict(dict)
    described = any(
        session.sql(f"SELECT 1 FROM {rows} WHERE {window.is_named} AND has_properties LIMIT 1").fetchall()
        for rows in (log.showings, log.others)
    )
    if everyone and (described or cohort.units):
        for number, user_id, properties in _enrolling(cohort, sample):
            found = [*_flattened(json.loads(properties or "{}")), *([(USER, user_id)] if cohort.units else [])]
            for name, value in found:
                # What differs within a list is a property of its items.
                values[name][number] = value if values[name].get(number, value) == value else None
    of_events = set(values)
    if log.attributes:
        held = f"SELECT attribute, number, min(value) FROM {log.attributes} JOIN {sample} USING (user_key)"
        for name, number, value in session.sql(
            f"{held} WHERE coalesce(valid_from <= t0, true) GROUP BY 1, 2"
        ).fetchall():
            values[name].setdefault(number, value)
    return Entrants(
        arms=dict(session.sql(f"SELECT number, arm FROM {sample}").fetchall()) if values else {},
        values=values,
        everyone=everyone,
        is_steady=partial(_is_steady, cohort, sample, of_events - {USER}),
    )


def _enrolling(cohort: Cohort, sample: str) -> list[tuple[int, str, str | None]]:
    first, last = one_row(cohort.session, f"SELECT min(t0), max(t0) FROM {sample}")
    parts = (
        f"SELECT DISTINCT number, user_id, properties FROM {cohort.log.events(part, first, last + 1)} "
        f"JOIN {sample} USING (user_key) WHERE timestamp = t0 AND {cohort.window.is_named} AND {cohort.window.enrols}"
        for part in PARTS
    )
    return cohort.session.sql(" UNION ALL ".join(parts)).fetchall()


def _flattened(properties: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Under the names that filters use. A column may hold an object as JSON text."""
    for name, value in properties.items():
        inner = value
        if isinstance(value, str) and value.startswith("{"):
            with suppress(ValueError, RecursionError):
                inner = json.loads(value)
        if isinstance(inner, dict):
            if prefix.count(".") < _DEEPEST:
                yield from _flattened(inner, "" if (prefix, name) == ("", "properties") else f"{prefix}{name}.")
        elif value is not None and value not in NO_ID:
            yield prefix + name, str(value)


def _is_steady(cohort: Cohort, sample: str, of_events: set[str], name: str) -> bool | None:
    if name not in of_events:
        return True
    parts = (
        f"SELECT number, {day_of('timestamp')} AS day, {custom(name)} AS value "
        f"FROM {cohort.log.events(part, cohort.window.start)} JOIN {sample} USING (user_key) "
        f"WHERE {cohort.window.is_named}"
        for part in PARTS
    )
    returning, steady = one_row(
        cohort.session,
        f"""
        SELECT count(*), count(CASE WHEN is_steady THEN 1 END) FROM (
            SELECT min(value) = max(value) AS is_steady FROM ({" UNION ALL ".join(parts)})
            WHERE value IS NOT NULL GROUP BY number HAVING min(day) < max(day)
        )
        """,
    )
    return steady >= _STEADY_SHARE * returning if returning >= _FEWEST_RETURNING else None
