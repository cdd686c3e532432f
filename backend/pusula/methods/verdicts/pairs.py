"""The state of each pair of variants that a verdict rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

from pusula.methods.stats.multiplicity import adjusted, holm
from pusula.methods.verdicts.sides import Evidence, Outcome, Rules, Side, decide, leader

_Names = tuple[str, str]


class State(StrEnum):
    """In the order in which they need attention."""

    REVERSAL = "reversal"
    OFFLINE_ONLY = "offline_only"
    ONLINE_ONLY = "online_only"
    INVALID = "invalid"
    INCONCLUSIVE = "inconclusive"
    AGREE = "agree"


@dataclass(frozen=True)
class Pair:
    variant: str
    against: str
    state: State
    offline: Side | None
    online: Side


def deciding_pairs(variants: Sequence[str], offline: Evidence | None, online: Evidence) -> list[Pair]:
    """The comparisons behind the verdict, the deciding one first. The first variant is the control."""
    control, *treatments = variants
    offline_leader = leader(offline) if offline and len(offline.values()) > 1 else None
    # Interleaving sets each treatment against the control alone.
    if offline_leader is None or len(variants) == 2 or online.rules.credited:
        names = [(treatment, control) for treatment in treatments]
        rival = leader(online, treatments)
    else:
        names = [(offline_leader, other) for other in variants if other != offline_leader]
        rival = leader(online, [other for _, other in names])

    online_sides = _family(online, names)
    offline_sides: Mapping[_Names, Side] = {}
    if offline:
        # The leader was picked from these same queries, so every pair counts as a test.
        others = [pair for pair in combinations(variants, 2) if pair not in names and pair[::-1] not in names]
        offline_sides = _family(offline, names, others)

    pairs = []
    for pair in names:
        offline_side = offline_sides.get(pair)
        online_side = online_sides[pair]
        pairs.append(Pair(*pair, pair_state(offline_side, online_side, online.rules), offline_side, online_side))

    def precedence(pair: Pair) -> tuple[bool, bool, float]:
        is_rival = rival in (pair.variant, pair.against)
        return pair.state is not State.REVERSAL, not is_rival, 1.0 if pair.online.p is None else pair.online.p

    return sorted(pairs, key=precedence)


def pair_state(offline: Side | None, online: Side, rules: Rules) -> State:
    if offline is None or offline.outcome is Outcome.UNCLEAR:
        return State.INCONCLUSIVE
    if online.outcome is Outcome.UNCLEAR:
        ruled_out = offline.outcome is not Outcome.FLAT and _rules_out_gain(online, offline.outcome, rules)
        return State.OFFLINE_ONLY if ruled_out else State.INCONCLUSIVE
    if offline.outcome is online.outcome:
        return State.AGREE
    if offline.outcome is Outcome.FLAT:
        return State.ONLINE_ONLY
    return State.OFFLINE_ONLY if online.outcome is Outcome.FLAT else State.REVERSAL


def _rules_out_gain(online: Side, promised: Outcome, rules: Rules) -> bool:
    """Does the interval exclude the hoped-for gain of whichever variant won offline?"""
    if online.hold or online.lift_ci is None or rules.is_diluted:
        return False
    toward_winner = rules.direction * (1 if promised is Outcome.BETTER else -1)
    return max(toward_winner * bound for bound in online.lift_ci) < (rules.expected_lift or rules.margin)


def _family(evidence: Evidence, names: Sequence[_Names], also_tested: Sequence[_Names] = ()) -> dict[_Names, Side]:
    sides = adjusted({pair: evidence.compare(*pair) for pair in (*names, *also_tested)}, holm)
    return {pair: decide(sides[pair], evidence.rules, len(sides)) for pair in names}
