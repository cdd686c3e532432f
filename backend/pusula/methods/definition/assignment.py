"""Which variant a user gets. The hash is version 2 of GrowthBook's, so its SDKs give the same answer."""

import struct
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from pusula.errors import InputError
from pusula.methods.definition.lifecycle import Experiment, Status


@dataclass(frozen=True)
class Assignment:
    experiment: str
    user_id: str | None
    variant: str
    model: str | None
    # False before the start and after the end, when everyone gets one variant and no exposure should be sent.
    in_experiment: bool
    # With interleaving, and while `in_experiment`, merge this variant's list with the control's.
    design: str = "ab"
    # What was hashed, where the experiment has a unit.
    unit_id: str | None = None


# From one bucket up to another, and the variant that has them.
Range = tuple[float, float, str]
_BUCKETS = 10_000


def assign(experiment: Experiment, user_id: str | None, now: datetime, unit_id: str | None = None) -> Assignment:
    spec = experiment.spec
    hashed = unit_id if spec.has_units else user_id
    if hashed is None:
        needed = "unit_id" if spec.has_units else "user_id"
        raise InputError(f"{spec.key} deals its variants by {spec.unit}. Give that id as {needed}.")
    own = bucket(spec.key, hashed)
    chosen = next((name for low, high, name in ranges_in_force(experiment, now) if low <= own < high), None)
    name = fallback(experiment) if chosen is None else chosen
    model = next(variant.model for variant in spec.variants if variant.name == name)
    return Assignment(
        spec.key, user_id, name, model, chosen is not None, spec.design, unit_id if spec.has_units else None
    )


def ranges_in_force(experiment: Experiment, now: datetime) -> list[Range]:
    """In order. Empty unless the experiment is running."""
    ranges: list[Range] = []
    for phase in experiment.phases if experiment.status(now) is Status.RUNNING else ():
        if phase.start is None or phase.start <= now:
            shares = {name: phase.shares.get(name, 0.0) for name in experiment.dealing_order}
            ranges = _moved(ranges, shares) if phase.moves_fewest else _in_turn(shares)
    return ranges


def _in_turn(shares: Mapping[str, float]) -> list[Range]:
    ends = list(accumulate(shares.values()))
    return list(zip([0.0, *ends], ends, shares, strict=False))


def _moved(before: list[Range], shares: Mapping[str, float]) -> list[Range]:
    """Only a variant that shrinks gives users up, so a ramp moves nobody from one treatment to another.

    The first variant gives up its highest buckets and any other its lowest. Two variants then stay in turn.
    """
    control = next(iter(shares))
    held = [(_first_from(low), _first_from(high), name) for low, high, name in before]
    wanting = {}
    for name in list(shares)[1:]:
        has = sum(high - low for low, high, own in held if own == name)
        due = round(shares[name] * _BUCKETS)
        # A bucket that rounding once gave is not taken back.
        wanting[name] = has if due and has == due + 1 else due
    wanting = {control: max(_BUCKETS - sum(wanting.values()), 0) if shares[control] else 0} | wanting
    kept = []
    for low, high, name in sorted(held, key=lambda each: each[0] if each[2] == control else -each[0]):
        if size := min(high - low, wanting[name]):
            kept.append((low, low + size, name) if name == control else (high - size, high, name))
            wanting[name] -= size
    kept.sort()
    last = [name for name in shares if shares[name]][-1]
    for low, high in list(zip([0, *(each[1] for each in kept)], [*(each[0] for each in kept), _BUCKETS], strict=True)):
        for name in shares:
            if size := high - low if name == last else min(high - low, wanting[name]):
                kept.append((low, low := low + size, name))
                wanting[name] -= size
    joined: list[Range] = []
    for low, high, name in sorted(kept):
        start = joined.pop()[0] if joined and joined[-1][2] == name else low / _BUCKETS
        joined.append((start, high / _BUCKETS, name))
    return joined


def _first_from(edge: float) -> int:
    """The number of the first bucket that is not below `edge`."""
    return bisect_left(range(_BUCKETS), edge, key=lambda number: number / _BUCKETS)


def fallback(experiment: Experiment) -> str:
    """The variant that was shipped, or else the control."""
    decision = experiment.decision
    names = experiment.spec.names
    shipped = decision.variant if decision and decision.action == "ship" else None
    return shipped if shipped and shipped in names else names[0]


def bucket(seed: str, user_id: str) -> float:
    return _fnv(str(_fnv(seed + user_id))) % _BUCKETS / _BUCKETS


def _fnv(text: str) -> int:
    """FNV-1a in 32 bits, over UTF-16 code units as JavaScript sees them."""
    value = 0x811C9DC5
    for (unit,) in struct.iter_unpack("<H", text.encode("utf-16-le", "surrogatepass")):
        value = (value ^ unit) * 0x01000193 & 0xFFFFFFFF
    return value
