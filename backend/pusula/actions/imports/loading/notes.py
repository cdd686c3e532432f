"""What an import of files tells its user about the events in them."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.actions.imports.loading.options import EventOptions
from pusula.actions.imports.loading.storing import StoredEvents
from pusula.data.readers.layouts import BUILT_IN_TYPES
from pusula.data.readers.placeholders import NO_ANONYMOUS_ID, is_among
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import FORMER_USER
from pusula.data.sources.source import NO_VALUE_IN
from pusula.times import from_micros, to_micros, utc_now

_ENROLLING = pa.array(BUILT_IN_TYPES[:2])
_READ_AS_MISSING = {**NO_VALUE_IN, "anonymous_id": NO_ANONYMOUS_ID}
_MOST_TYPES = 12


class EventNotes:
    def __init__(self, naming: EventOptions) -> None:
        self._naming = naming
        self._types: Counter[str] = Counter()
        self._unused_types = list(naming.types)
        # By column and word.
        self._no_values: Counter[tuple[str, str]] = Counter()
        self._without_experiment = 0
        self._without_variant = 0
        self._has_teams = False

    def watch(self, read: pa.Table, rows: pa.Table) -> None:
        """Count a part of a file. `read` is how it was read, and `rows` how it will be stored."""
        self._types.update(_counts(rows["type"]))
        if self._unused_types:
            theirs = _counts(read["type"])
            self._unused_types = [name for name in self._unused_types if name not in theirs]
        self._watch_enrolment(rows)
        for name, words in _READ_AS_MISSING.items():
            if name in read.column_names:
                self._count_no_values(name, read[name].filter(is_among(read[name], words)))
        if FORMER_USER in read.column_names:
            self._count_no_values("user_id", read[FORMER_USER].drop_null())

    def written(self, stored: StoredEvents) -> list[str]:
        types = ", ".join(f"{name} {count:,}" for name, count in self._types.most_common(_MOST_TYPES))
        return [
            f"Types read: {types}{', and more' if len(self._types) > _MOST_TYPES else ''}.",
            *_on_storing(stored),
            *self._on_reading(),
            *_on_expiry(stored),
        ]

    def _watch_enrolment(self, rows: pa.Table) -> None:
        enrolling = pc.is_in(rows["type"], _ENROLLING).to_numpy()
        has_experiment = rows["experiment"].is_valid().to_numpy() | bool(self._naming.experiment)
        has_variant = rows["variant"].is_valid().to_numpy()
        self._without_experiment += int((enrolling & has_variant & ~has_experiment).sum())
        if bare := int((enrolling & has_experiment & ~has_variant).sum()):
            # An interleaved list needs no variant.
            self._has_teams = self._has_teams or bool(pc.any(pc.match_substring(rows["other"], '"team')).as_py())
            self._without_variant += bare

    def _count_no_values(self, column: str, words: pa.ChunkedArray) -> None:
        self._no_values.update({(column, word): count for word, count in _counts(words).items()})

    def _on_reading(self) -> Iterator[str]:
        for (name, word), count in self._no_values.items():
            rows = f"{phrasing.count(count, 'row has', 'rows have')} the {name} {quoted(word)}"
            instead = (
                " The anonymous id stands in for it; a row with none counts for no one." if name == "user_id" else ""
            )
            yield f"{rows}, which is read as missing.{instead}"
        if unused := [quoted(name) for name in self._unused_types]:
            yield f"No row has the type {phrasing.listing(unused)} given in --type."
        if self._types.keys().isdisjoint(BUILT_IN_TYPES):
            yield "None of these is a built-in type. Name yours with, for example, --type click=THEIR_NAME."
        if self._without_experiment:
            yield (
                f"{self._without_experiment:,} exposures and impressions name a variant but no experiment, so they "
                "enrol nobody. To fix that, undo this import and pass --experiment KEY."
            )
        if self._without_variant and not self._has_teams:
            yield (
                f"{self._without_variant:,} exposures and impressions name an experiment but no variant, "
                "so they enrol nobody in an A/B test."
            )


def _on_storing(stored: StoredEvents) -> Iterator[str]:
    if period := stored.period:
        yield f"Added from {' to '.join(phrasing.moment(from_micros(time)) for time in period)}."
        if period[1] > to_micros(utc_now()):
            yield "Some events are in the future, and count only once their time has come."
    if stored.new_joins:
        pairs = phrasing.count(stored.new_joins, "new pair")
        yield f"Read {pairs} of an anonymous id and a user. An id seen with only one user is joined to them."
    if stored.other_values:
        yield f"{phrasing.count(stored.other_values, 'row has', 'rows have')} a stored event's id and another value."
    if stored.repeats_others and not stored.corrected:
        yield (
            "A stored event is never changed. If these rows correct earlier ones, undo the import that added "
            "those, and these take their place."
        )


def _on_expiry(stored: StoredEvents) -> Iterator[str]:
    if stored.has_expired_days:
        yield (
            "Some days of this period have expired. Their events count only once the whole day is imported again, "
            "with its events of every type."
        )


def _counts(cells: pa.ChunkedArray) -> dict[str, int]:
    return {row["values"]: row["counts"] for row in pc.value_counts(cells).to_pylist()}
