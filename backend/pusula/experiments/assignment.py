"""Which variant a user gets. The hash is version 2 of GrowthBook's, so its SDKs give the same answer."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from pusula.experiments.lifecycle import Experiment, Status


@dataclass(frozen=True)
class Assignment:
    experiment: str
    user_id: str
    variant: str
    model: str | None
    # False before the start and after the end, when everyone gets one variant and no exposure should be sent.
    in_experiment: bool


def assign(experiment: Experiment, user_id: str, now: datetime) -> Assignment:
    spec, shares = experiment.spec, shares_in_force(experiment, now)
    place = choose(bucket(spec.key, user_id), shares.values())
    name = fallback(experiment) if place is None else list(shares)[place]
    model = next(variant.model for variant in spec.variants if variant.name == name)
    return Assignment(spec.key, user_id, name, model, place is not None)


def shares_in_force(experiment: Experiment, now: datetime) -> dict[str, float]:
    """Empty unless the experiment is running."""
    if experiment.status(now) is not Status.RUNNING:
        return {}
    shares = [phase.shares for phase in experiment.phases if phase.start is None or phase.start <= now][-1]
    return {name: shares.get(name, 0.0) for name in experiment.spec.names}


def fallback(experiment: Experiment) -> str:
    """The variant that was shipped, or else the control."""
    decision, names = experiment.decision, experiment.spec.names
    shipped = decision.variant if decision and decision.action == "ship" else None
    return shipped if shipped and shipped in names else names[0]


def bucket(seed: str, user_id: str) -> float:
    return _fnv(str(_fnv(seed + user_id))) % 10_000 / 10_000


def choose(bucket: float, shares: Iterable[float]) -> int | None:
    return next((place for place, end in enumerate(accumulate(shares)) if bucket < end), None)


def _fnv(text: str) -> int:
    """FNV-1a in 32 bits, over UTF-16 code units as JavaScript sees them."""
    value = 0x811C9DC5
    for (unit,) in struct.iter_unpack("<H", text.encode("utf-16-le", "surrogatepass")):
        value = (value ^ unit) * 0x01000193 & 0xFFFFFFFF
    return value
