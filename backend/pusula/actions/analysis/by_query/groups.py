"""The online result in groups of queries: by what the offline side said of them, and by their class."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pusula.actions.analysis.by_query.pairing import Pairing
from pusula.actions.analysis.by_query.traffic import ListTraffic, Part
from pusula.data.engine.breakdowns.segments import MOST_VALUES, OTHER
from pusula.methods.by_query.grouping import LEFT_OUT, Division, by_band, by_frequency
from pusula.methods.by_query.lifts import decided
from pusula.methods.by_query.matching import NO_QUERY, Lookup
from pusula.methods.by_query.result import FEWEST_USERS, ClassRow, GroupRow, QueryLift
from pusula.methods.by_query.wording import FREQUENCY
from pusula.methods.causes.case import UNKNOWN
from pusula.methods.ranking.lists import Floats, Ints
from pusula.methods.stats.multiplicity import holm
from pusula.methods.verdicts.sides import Hold, Outcome, Side

_DECIDED = (Outcome.BETTER, Outcome.WORSE)


@dataclass(frozen=True, eq=False)
class _Group:
    pairing: Pairing
    name: str
    codes: Ints
    part: Part

    def row(self, side: Side) -> QueryLift:
        return self.pairing.lift(self.part, self.codes, side)

    @property
    def queries(self) -> int:
        return self.pairing.count_queries(self.codes)


def group_rows(pairings: Sequence[Pairing], decided_variants: Sequence[str]) -> list[GroupRow]:
    """Holm's correction covers all groups and treatments. Only a decided difference is shared out among its groups."""
    groups = [group for each in pairings if each.has_offline for group in _groups(each, each.groups)]
    sides = _tested(groups)
    rates = _rates(groups)
    gains = {group: group.pairing.gained(group.part, side) for group, side in sides.items()}
    rows = []
    for group, side in sides.items():
        whole = sum(gain for other, gain in gains.items() if other.pairing is group.pairing)
        is_shared_out = whole != 0 and group.pairing.variant in decided_variants and side.diff is not None
        rows.append(
            GroupRow(
                **vars(group.row(side)),
                group=group.name,
                queries=group.queries,
                share_of_difference=gains[group] / whole if is_shared_out else None,
                rates_differ=group in rates and rates[group].outcome in _DECIDED,
            )
        )
    return rows


def class_rows(traffic: ListTraffic, pairings: Sequence[Pairing]) -> list[ClassRow]:
    """Holm's correction covers all classes and treatments."""
    attributes: dict[_Group, str] = {}
    for attribute, division in _classes(traffic):
        parts = traffic.parts(division.labels)
        for pairing in pairings:
            # A rare value may be as personal as a rare search.
            large = {label: part for label, part in parts.items() if pairing.users(part) >= FEWEST_USERS}
            attributes |= dict.fromkeys(_groups(pairing, division, large), attribute)
    return [
        ClassRow(**vars(group.row(side)), attribute=attributes[group], group=group.name, queries=group.queries)
        for group, side in _tested(list(attributes)).items()
    ]


def band_rows(pairing: Pairing) -> list[QueryLift]:
    """They only describe, so they have no p and no outcome."""
    groups = _groups(pairing, by_band(np.where(pairing.lists > 0, pairing.difference, np.nan)))
    sides = {group: pairing.compare(group.part) for group in groups}
    return [
        group.row(replace(side, p=None, p_adjusted=None))
        for group, side in sides.items()
        if side.hold is not Hold.TOO_LITTLE_DATA
    ]


def _groups(pairing: Pairing, division: Division, parts: dict[int, Part] | None = None) -> list[_Group]:
    if parts is None:
        parts = pairing.traffic.parts(division.labels) if (division.labels != LEFT_OUT).any() else {}
    return [
        _Group(pairing, division.names[label], np.flatnonzero(division.labels == label), part)
        for label, part in sorted(parts.items())
        if pairing.users(part)
    ]


def _tested(groups: Sequence[_Group]) -> dict[_Group, Side]:
    if not groups:
        return {}
    sides = {group: group.pairing.compare(group.part) for group in groups}
    return decided(sides, groups[0].pairing.traffic.whole.rules, holm)


def _rates(groups: Sequence[_Group]) -> dict[_Group, Side]:
    """Each group's lists per user. With interleaving, or with users as queries, a variant cannot change them."""
    traffic = groups[0].pairing.traffic if groups else None
    if not isinstance(traffic, ListTraffic) or not traffic.online.data.has_groups:
        return {}
    sides = {
        group: traffic.lists_per_user(group.part).compare(group.pairing.variant, group.pairing.against)
        for group in groups
    }
    return decided(sides, traffic.whole.rules, holm)


def _classes(traffic: ListTraffic) -> Iterator[tuple[str, Division]]:
    lists = traffic.by_code(traffic.cells.totals.lists, range(len(traffic.variants)))
    lists[NO_QUERY] = 0
    yield FREQUENCY, by_frequency(lists)
    described = traffic.described
    columns = [name for name in described.column_names if name not in ("query_id", "text")]
    if not columns:
        return
    known = Lookup(described["query_id"].to_pylist(), traffic.texts, folds=traffic.kind != "items")
    rows = list(map(known.place, traffic.codes.names))
    for name in columns:
        values = [*described[name].to_pylist(), None]
        if division := _by_value([values[row] for row in rows], lists):
            yield f"{name} (own)" if name == FREQUENCY else name, division


def _by_value(values: Sequence[str | None], lists: Floats) -> Division | None:
    """The values with most traffic get a class each. None for a column that is empty, or that tells queries apart."""
    traffic: dict[str, float] = defaultdict(float)
    described = 0
    for value, count in zip(values, lists.tolist(), strict=True):
        if value is not None and count:
            traffic[value] += count
            described += 1
    if not traffic or len(traffic) > max(MOST_VALUES, described / 2):
        return None
    commonest = sorted(traffic, key=lambda value: (-traffic[value], value))[:MOST_VALUES]
    names = list(dict.fromkeys([*commonest, OTHER, UNKNOWN]))
    place = {name: label for label, name in enumerate(names)}
    labels = np.array([place.get(UNKNOWN if value is None else value, place[OTHER]) for value in values])
    return Division(np.where(lists > 0, labels, LEFT_OUT).astype(np.int32), names)
