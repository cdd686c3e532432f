"""Both sides within each value of a user attribute, and whether the effect differs between the values."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from pusula.actions.analysis.inputs.inputs import Inputs
from pusula.actions.analysis.result import Row, Segment, SegmentTest, SegmentValue
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_data import OnlineData
from pusula.actions.analysis.sides.online_side import OnlineSide
from pusula.actions.analysis.sides.rows import family_rows
from pusula.data.engine.breakdowns import segments
from pusula.data.engine.breakdowns.segments import Grouping
from pusula.data.engine.users.properties import NEW_USER
from pusula.data.engine.users.queries import QueryIds
from pusula.errors import suggestion
from pusula.methods.by_query.result import fewest_users_to_name
from pusula.methods.causes.case import UNKNOWN
from pusula.methods.ranking.lists import places
from pusula.methods.stats.heterogeneity import heterogeneity_p
from pusula.methods.stats.multiplicity import benjamini_hochberg
from pusula.methods.stats.procedure import Procedure
from pusula.methods.verdicts.sides import FEWEST_NONZERO, Evidence, Hold, OfflineEvidence

# An attribute and one of its values.
_Cell = tuple[str, str]


@dataclass(frozen=True)
class SegmentResults:
    segments: list[Segment]
    # Users, or their units, by attribute and value, then by phase and variant.
    sizes: dict[_Cell, dict[tuple[int, str], int]]
    notes: list[str]


@dataclass(frozen=True)
class Attribute:
    """One user attribute: its value for each offline query, and the experiment's users with each value."""

    of_queries: list[str]
    traffic: Mapping[str, int]


class Attributes:
    """The users by each attribute. Segments and causes ask for the same ones, and each is worked out once."""

    def __init__(self, data: OnlineData, asked: QueryIds | None) -> None:
        self._data = data
        self._asked = asked
        self._groupings: dict[str, Grouping] = {}
        self._of_queries: dict[str, Attribute] = {}

    def has(self, name: str) -> bool:
        return self._data.values_of_users(name) is not None

    def grouping(self, name: str) -> Grouping:
        if name not in self._groupings:
            values = self._data.values_of_users(name) or ""
            population = self._data.tallied.population
            self._groupings[name] = segments.group_users(population, values, fewest_users=fewest_users_to_name(name))
        return self._groupings[name]

    @property
    def cover_queries(self) -> bool:
        """Only queries that are users have users' attributes."""
        return self._asked is not None

    def of_queries(self, name: str, queries: pa.Array) -> Attribute:
        """`queries` are the offline side's, and are read as users."""
        if name not in self._of_queries and self._asked:
            grouping = self.grouping(name)
            traffic = Counter[str]()
            labels = grouping.labels_of(self._data.values_of_queries(name, self._asked))
            for (value, _, _), users in sorted(grouping.sizes.items()):
                traffic[value] += users
            self._of_queries[name] = Attribute([labels[place] for place in places(queries, self._asked.ids)], traffic)
        return self._of_queries[name]


def measure_segments(
    known: Attributes, inputs: Inputs, online: OnlineSide, offline: OfflineSide | None
) -> SegmentResults:
    spec = inputs.experiment.spec
    if not spec.segments:
        return SegmentResults([], {}, [])
    attributes = [attribute for attribute in spec.segments if known.has(attribute)]
    notes = [
        f'The segment "{name}" is not known.{suggestion(name, online.data.property_names())} '
        f"{online.data.property_remedy}"
        for name in spec.segments
        if name not in attributes and online.enrolment.entries
    ]
    if NEW_USER in attributes and known.grouping(NEW_USER).labels[2:] == ["true"]:
        notes.append("Every user is a new_user. If that is not so, import the 14 days of events before the start.")
    sizes: dict[_Cell, dict[tuple[int, str], int]] = {}
    people = Counter[_Cell]()
    online_cells: dict[_Cell, Evidence] = {}
    offline_cells: dict[_Cell, Evidence] = {}
    for attribute in attributes:
        grouping = known.grouping(attribute)
        for (value, phase, variant), users in sorted(grouping.sizes.items()):
            sizes.setdefault((attribute, value), {})[phase, variant] = grouping.dealt[value, phase, variant]
            people[attribute, value] += users
        for label, arms in grouping.population.arms_by(online.primary_columns, "label").items():
            online_cells[attribute, grouping.labels[label]] = online.within(arms)
        if offline and len(offline.queries) and known.cover_queries:
            values = known.of_queries(attribute, offline.queries).of_queries
            offline_cells |= {(attribute, value): part for value, part in _parts(offline.evidence, values)}

    sides: dict[Literal["online", "offline"], dict[_Cell, list[Row]]] = {
        "online": family_rows(online_cells, spec.names, benjamini_hochberg),
        "offline": family_rows(offline_cells, spec.names, benjamini_hochberg),
    }
    procedures = {"online": online.test.procedure, "offline": Procedure(spec.alpha)}
    tests = [test for side, rows in sides.items() for test in _tests(side, rows, spec.names[1:], procedures[side])]
    users_in = {cell: people[cell] for cell in (*sizes, *offline_cells)}
    cells = sorted(users_in, key=lambda cell: (cell[1] in (segments.OTHER, UNKNOWN), -users_in[cell], cell))
    values_of = {
        cell: SegmentValue(cell[1], users_in[cell], sides["online"].get(cell, []), sides["offline"].get(cell, []))
        for cell in cells
    }
    found = [
        Segment(a, [value for cell, value in values_of.items() if cell[0] == a], [t for of, t in tests if of == a])
        for a in attributes
    ]
    return SegmentResults(found, sizes, notes)


def _parts(evidence: OfflineEvidence, values: Sequence[str]) -> Iterator[tuple[str, OfflineEvidence]]:
    """Nothing when no query is a known user, as in search, where a query is not a user at all."""
    labels = np.array(values, dtype=object)
    for value in sorted(set(values)) if set(values) != {UNKNOWN} else ():
        yield value, evidence.on(labels == value)


def _tests(
    side: Literal["online", "offline"],
    rows: Mapping[_Cell, list[Row]],
    treatments: Sequence[str],
    procedure: Procedure,
) -> list[tuple[str, SegmentTest]]:
    subjects = [(attribute, v) for attribute in dict.fromkeys(attribute for attribute, _ in rows) for v in treatments]
    p_values = []
    for attribute, variant in subjects:
        groups = [row for cell, each in rows.items() for row in each if (cell[0], row.variant) == (attribute, variant)]
        large = [row for row in groups if row.hold is not Hold.TOO_LITTLE_DATA and row.observations >= FEWEST_NONZERO]
        p_values.append(heterogeneity_p(large, procedure))
    awaits_end = any(row.hold is Hold.FIXED_TEST_RUNNING for each in rows.values() for row in each)
    tests = []
    for (attribute, variant), p, adjusted in zip(subjects, p_values, benjamini_hochberg(p_values), strict=True):
        differs = adjusted is not None and adjusted < procedure.alpha and not awaits_end
        tests.append((attribute, SegmentTest(side=side, variant=variant, p=p, p_adjusted=adjusted, differs=differs)))
    return tests
