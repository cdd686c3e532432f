"""Both sides within each value of a user attribute, and whether the effect differs between the values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pusula.agreement.causes.case import UNKNOWN, Attribute
from pusula.agreement.sides import FEWEST_NONZERO, Evidence, Hold, OfflineEvidence
from pusula.analysis.inputs import Inputs
from pusula.analysis.offline_side import OfflineSide
from pusula.analysis.online_side import OnlineSide
from pusula.analysis.result import Row, Segment, SegmentTest, SegmentValue
from pusula.analysis.rows import family_rows
from pusula.engine import outcomes, segments
from pusula.errors import suggestion
from pusula.sources.sql import Session
from pusula.stats.heterogeneity import heterogeneity_p
from pusula.stats.multiplicity import benjamini_hochberg
from pusula.stats.procedure import Procedure

# An attribute and one of its values.
_Cell = tuple[str, str]


@dataclass(frozen=True)
class Segmented:
    segments: list[Segment]
    # Users by attribute and value, then by phase and variant.
    sizes: dict[_Cell, dict[tuple[int, str], int]]
    notes: list[str]
    attributes: dict[str, Attribute] = field(default_factory=dict)


def attribute_of(values: list[str], sizes: Mapping[tuple[str, int, str], int]) -> Attribute:
    traffic: dict[str, int] = {}
    for (value, _, _), users in sorted(sizes.items()):
        traffic[value] = traffic.get(value, 0) + users
    return Attribute(values, traffic)


def measure_segments(session: Session, inputs: Inputs, online: OnlineSide, offline: OfflineSide | None) -> Segmented:
    spec, table = inputs.experiment.spec, inputs.outcomes
    if not spec.segments:
        return Segmented([], {}, [])
    known = [name for name, _ in table.details.columns] if table else segments.attribute_names(session)
    remedy = "The outcomes have no such column." if table else "Load it with: pusula import users FILE"
    notes = [f'The segment "{a}" is not known.{suggestion(a, known)} {remedy}' for a in spec.segments if a not in known]

    sizes: dict[_Cell, dict[tuple[int, str], int]] = {}
    online_cells: dict[_Cell, Evidence] = {}
    offline_cells: dict[_Cell, Evidence] = {}
    measured = {}
    attributes = [attribute for attribute in spec.segments if attribute in known]
    for attribute in attributes:
        if table:
            outcomes.assign_segment(session, table.details, attribute)
        else:
            segments.assign(session, attribute)
        kept, counted = segments.bound(session), segments.sizes(session)
        for (value, phase, variant), users in sorted(counted.items()):
            sizes.setdefault((attribute, value), {})[phase, variant] = users
        source = "per_user JOIN segment USING (user_key)"
        for value, arms in online.tallied.population.arms_by(online.primary_columns, "value", source).items():
            online_cells[attribute, value] = online.within(arms)
        if offline and len(offline.queries):
            if table:
                values = outcomes.segment_of_queries(session, offline.queries)
            else:
                values = segments.of_queries(session, attribute, offline.queries, inputs.window.start, kept)
            measured[attribute] = attribute_of(values, counted)
            offline_cells |= {(attribute, value): part for value, part in _parts(offline.evidence, values)}

    sides: dict[Literal["online", "offline"], dict[_Cell, list[Row]]] = {
        "online": family_rows(online_cells, spec.names, benjamini_hochberg),
        "offline": family_rows(offline_cells, spec.names, benjamini_hochberg),
    }
    procedures = {"online": inputs.procedure, "offline": Procedure(spec.alpha)}
    tests = [test for side, rows in sides.items() for test in _tests(side, rows, spec.names[1:], procedures[side])]
    users_in = {cell: sum(sizes.get(cell, {}).values()) for cell in (*sizes, *offline_cells)}
    cells = sorted(users_in, key=lambda cell: (cell[1] in (segments.OTHER, UNKNOWN), -users_in[cell], cell))
    values_of = {
        cell: SegmentValue(cell[1], users_in[cell], sides["online"].get(cell, []), sides["offline"].get(cell, []))
        for cell in cells
    }
    found = [
        Segment(a, [value for cell, value in values_of.items() if cell[0] == a], [t for of, t in tests if of == a])
        for a in attributes
    ]
    return Segmented(found, sizes, notes, measured)


def _parts(evidence: OfflineEvidence, values: Sequence[str]) -> Iterator[tuple[str, OfflineEvidence]]:
    """Nothing when no query is a known user, as in search, where a query is not a user at all."""
    labels = np.array(values, dtype=object)
    for value in sorted(set(values)) if set(values) != {UNKNOWN} else ():
        per_query = {variant: each[labels == value] for variant, each in evidence.per_query.items()}
        yield (
            value,
            OfflineEvidence(evidence.rules, {v: float(each.mean()) for v, each in per_query.items()}, per_query),
        )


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
