"""Single searches or items: each one's own lift, and the two lists that users saw for it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from pusula.actions.analysis.by_query.pairing import Pairing
from pusula.actions.analysis.by_query.traffic import ListTraffic, Part
from pusula.actions.analysis.inputs.opening import ExperimentData
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.data.descriptions import item_table
from pusula.methods.by_query.grouping import GROUPS, LEFT_OUT
from pusula.methods.by_query.lifts import FEWEST_EXPECTED, decided, expected_nonzero, state_of
from pusula.methods.by_query.matching import NO_QUERY
from pusula.methods.by_query.result import FEWEST_USERS, ListedItem, QueryRow
from pusula.methods.ranking.lists import Mask
from pusula.methods.stats.multiplicity import benjamini_hochberg
from pusula.methods.verdicts.pairs import State
from pusula.methods.verdicts.sides import FEWEST_DECIDED, Hold, Outcome, Side

# For each treatment: the queries that are stored, unless more are decided; and those that come with their lists.
_MOST_LISTED = 500
_WITH_LISTS = 50
_LIST_LENGTH = 10


def query_rows(opened: ExperimentData, traffic: ListTraffic, pairings: Sequence[Pairing]) -> list[QueryRow]:
    """The queries with enough data. Decided ones come first, and then those with more clicks gained or lost."""
    testable = [_has_enough_data(traffic, pairing) for pairing in pairings]
    codes = np.arange(len(traffic.offline_place), dtype=np.int32)
    parts = traffic.parts(np.where(np.any(testable, axis=0), codes, LEFT_OUT).astype(np.int32))
    compared = {
        (place, code): pairing.compare(parts[code])
        for place, pairing in enumerate(pairings)
        for code in np.flatnonzero(testable[place]).tolist()
    }
    tests = {key: side for key, side in compared.items() if side.hold is not Hold.TOO_LITTLE_DATA}
    sides = decided(tests, traffic.whole.rules, benjamini_hochberg)
    listed = []
    for place, pairing in enumerate(pairings):
        own = {code: side for (of, code), side in sides.items() if of == place}
        chosen = _in_order(pairing, own, parts)
        listed.append({code: _row(traffic, pairing, code, parts[code], own[code], len(sides)) for code in chosen})
    return _described(opened, traffic, pairings, listed)


def _has_enough_data(traffic: ListTraffic, pairing: Pairing) -> Mask:
    totals = traffic.cells.totals
    control, treatment = (traffic.by_code(totals.users, [arm]) for arm in pairing.arms)
    nonzero = traffic.by_code(totals.nonzero, pairing.arms)
    if traffic.online.data.has_groups:
        enough = expected_nonzero(nonzero, control, treatment) >= FEWEST_EXPECTED
    else:
        enough = nonzero >= FEWEST_DECIDED
    enough[NO_QUERY] = False
    return np.asarray(enough & (control + treatment >= FEWEST_USERS))


def _in_order(pairing: Pairing, sides: Mapping[int, Side], parts: Mapping[int, Part]) -> list[int]:
    clear = {code for code, side in sides.items() if side.outcome in (Outcome.BETTER, Outcome.WORSE)}

    def precedence(code: int) -> tuple[bool, float, int]:
        return code not in clear, -round(abs(pairing.clicks_gained(parts[code]) or 0), 6), code

    return sorted(sides, key=precedence)[: max(_MOST_LISTED, len(clear))]


def _row(traffic: ListTraffic, pairing: Pairing, code: int, part: Part, side: Side, tests: int) -> QueryRow:
    rules = traffic.whole.rules
    gain = None if np.isnan(pairing.gain[code]) else float(pairing.gain[code])
    state = state_of(gain, side, side, rules)
    if state is State.OFFLINE_ONLY:
        strict = pairing.compare(part, replace(rules.procedure, alpha=rules.procedure.alpha / tests))
        state = state_of(gain, side, strict, rules)
    name = traffic.codes.names[code]
    return QueryRow(
        **vars(pairing.lift(part, np.array([code]), side)),
        query_id=name,
        text=traffic.texts.get(name),
        group=GROUPS[pairing.groups.labels[code]] if pairing.has_offline else None,
        state=state,
    )


def _described(
    opened: ExperimentData, traffic: ListTraffic, pairings: Sequence[Pairing], listed: Sequence[dict[int, QueryRow]]
) -> list[QueryRow]:
    """The rows with items' titles, and the first of them with their lists."""
    opening = [list(rows)[:_WITH_LISTS] for rows in listed]
    if not (wanted := sorted({code for codes in opening for code in codes})):
        return []
    served = traffic.log.items_shown(traffic.codes.of_spellings, wanted, _LIST_LENGTH).to_pylist()
    anchors = [row.query_id for rows in listed for row in rows.values()] if traffic.kind != "searches" else []
    items = item_table(opened.workspace, opened.inputs.items, [*anchors, *(each["item_id"] for each in served)])
    titles = dict(zip(items["item_id"].to_pylist(), items["title"].to_pylist(), strict=True))
    grades = _grades(pairings[0].offline, {traffic.codes.names[code]: code for code in wanted})
    lists = defaultdict(list)
    for each in served:
        lists[each["code"], each["arm"], each["side"]].append(
            ListedItem(
                item=each["item_id"],
                title=titles.get(each["item_id"]),
                grade=grades.get((each["code"], each["item_id"])),
                position=each["place"],
                impressions=each["impressions"],
                clicks=each["clicks"],
                ctr=each["clicks"] / each["impressions"],
            )
        )
    found = []
    for pairing, rows, codes in zip(pairings, listed, opening, strict=True):
        # With interleaving, both lists are in the treatment's lane.
        sources = product(pairing.arms, [0]) if traffic.log.teams is None else product(pairing.arms[1:], [-1, 1])
        of_variants = dict(zip((pairing.against, pairing.variant), sources, strict=True))
        for code, row in rows.items():
            shown = {name: lists[code, *source] for name, source in of_variants.items()} if code in codes else {}
            found.append(replace(row, shown=shown, text=row.text or (titles.get(row.query_id) if anchors else None)))
    return found


def _grades(offline: OfflineSide | None, codes: Mapping[str, int]) -> dict[tuple[int, str], float]:
    """By the code of a query and an item, for the queries that `codes` names."""
    if offline is None or not offline.lists:
        return {}
    truth = next(iter(offline.lists.values())).truth
    code_of = np.array([codes.get(query, -1) for query in truth.queries.to_pylist()])[truth.query]
    rows = np.flatnonzero((code_of >= 0) & (truth.grade >= 0))
    keys = zip(code_of[rows].tolist(), truth.items.take(truth.item[rows]).to_pylist(), strict=True)
    return dict(zip(keys, truth.grade[rows].tolist(), strict=True))
