"""Grades from logged clicks, corrected for how seldom lower positions are looked at."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.errors import InputError
from pusula.methods.ranking.lists import Floats, Ints, build_interactions

PropensityMethod = Literal["given", "same pair", "same item"]

# Weights above 20 would let a few deep clicks outweigh everything else.
LEAST_PROPENSITY = 0.05
_FEWEST_CLICKS = 30
_ONE_MODEL = 0.9
_ASSUMPTIONS = {
    "given": "Propensities were given.",
    "same pair": "Propensities were estimated from items that one user or query saw at several positions. That "
    "assumes a click needs a look, which depends on position alone, and that the item moved for reasons other than "
    "its appeal.",
    "same item": "Propensities were estimated from items that different users saw at different positions. That "
    "assumes an item appeals alike wherever it is put; a personalised ranker breaks this, and makes the bias look "
    "steeper than it is. Give propensities from a randomised test if you have them.",
}


@dataclass(frozen=True, kw_only=True)
class ClickSource:
    """Where a ground truth's clicks came from. It is kept with the ground truth."""

    method: PropensityMethod
    # The chance of a look at each position, relative to the first.
    propensities: dict[int, float]
    experiments: list[str]
    # Each model's or variant's share of the impressions, the largest first.
    models: dict[str, float]
    # Where there are several surfaces, those that have propensities of their own.
    by_surface: dict[str, dict[int, float]] = field(default_factory=dict)

    def assumptions(self) -> str:
        own = (f" On {name}: {_listed(each)}." for name, each in self.by_surface.items())
        return f"{_ASSUMPTIONS[self.method]} By position: {_listed(self.propensities)}.{''.join(own)}"

    def warnings(self, judging: str | None = None) -> list[str]:
        """With `judging`, those that bear on that experiment."""
        warnings = []
        if own := [key for key in self.experiments if judging in (None, key)]:
            warnings.append(
                f"This ground truth comes from the clicks of {phrasing.some(own)}. Judged on it, the offline side of "
                "that same experiment only repeats the online side."
            )
        model, share = next(iter(self.models.items()), ("a single, unnamed model", 1.0))
        if share >= _ONE_MODEL:
            warnings.append(
                f"This ground truth comes almost wholly from the traffic of {model}. Items that it never showed "
                "have no grade, which favours that model and those like it."
            )
        return warnings


def _listed(propensities: Mapping[int, float]) -> str:
    return ", ".join(f"{position}: {chance:.2f}" for position, chance in list(propensities.items())[:10])


def surface_propensities(log: pa.Table) -> dict[str, dict[int, float]]:
    """A position means something different on each surface. One with too few clicks to tell is left out."""
    names = sorted(pc.unique(log["surface"]).drop_null().to_pylist())
    found = {}
    for name in names if len(names) > 1 else ():
        with suppress(InputError):
            found[name] = estimate_propensities(log.filter(pc.equal(log["surface"], name)))[1]
    return found


def estimate_propensities(log: pa.Table) -> tuple[PropensityMethod, dict[int, float]]:
    """Fit clicks = impressions × appeal × propensity on whatever was shown at more than one position.

    Click-through by position would not do: a ranker puts better items higher, and they would be taken for bias.
    """
    rows = build_interactions(log)
    position, shown, clicks = (
        log[name].to_numpy().astype(np.float64) for name in ("position", "impressions", "clicks")
    )
    units: dict[PropensityMethod, Ints] = {"same pair": rows.keys(), "same item": rows.item.astype(np.int64)}
    for method, keys in units.items():
        unit = np.unique(keys, return_inverse=True)[1]
        lowest = np.full(unit.max() + 1, np.inf)
        highest = np.zeros(unit.max() + 1)
        np.minimum.at(lowest, unit, position)
        np.maximum.at(highest, unit, position)
        # If items vanish once clicked, every click is on a pair's last showing, and pairs say nothing of position.
        is_usable = method != "same pair" or (np.bincount(unit, clicks) > 1).sum() >= _FEWEST_CLICKS
        moved = (highest > lowest)[unit]
        found = _fit(unit[moved], position[moved].astype(np.int64), shown[moved], clicks[moved]) if is_usable else {}
        if 1 in found and len(found) >= min(len(np.unique(position)), 3):
            return method, {place: round(chance / found[1], 4) for place, chance in found.items()}
    raise InputError(
        "Too few clicked items were shown at more than one position to estimate position bias. "
        "Give --propensities FILE, with the columns position and propensity."
    )


def graded(log: pa.Table, source: ClickSource) -> pa.Table:
    """A pair's gain (a click 1, a save 2) over the looks that it can be expected to have had.

    A position with no propensity takes that of the nearest one above it. A pair never clicked is graded 0.
    """
    positions = log["position"].to_numpy()
    chances = _chances(positions, source.propensities)
    for name, propensities in source.by_surface.items():
        is_on_it = pc.equal(log["surface"], name).fill_null(False).to_numpy()
        chances[is_on_it] = _chances(positions[is_on_it], propensities)
    looks = log["impressions"].to_numpy() * np.maximum(chances, LEAST_PROPENSITY)
    gains = log["clicks"].to_numpy() + log["saves"].to_numpy()
    pairs = (
        log.append_column("looks", pa.array(looks))
        .append_column("gain", pa.array(gains))
        .group_by(["query_id", "item_id"], use_threads=False)
        .aggregate([("looks", "sum"), ("gain", "sum"), ("timestamp", "min")])
    )
    grade = (pairs["gain_sum"].to_numpy() / pairs["looks_sum"].to_numpy()).round(6)
    return (
        pairs.select(["query_id", "item_id"])
        .append_column("grade", [grade])
        .append_column("timestamp", pairs["timestamp_min"])
    )


def _chances(positions: Ints, propensities: Mapping[int, float]) -> Floats:
    known = np.array(sorted(propensities))
    chances: Floats = np.array([propensities[place] for place in known]) / max(propensities.values())
    return chances[np.maximum(np.searchsorted(known, positions, side="right") - 1, 0)]


def _fit(unit: Ints, position: Ints, shown: Floats, clicks: Floats) -> dict[int, float]:
    """Alternate the two factors' Poisson maximum likelihood."""
    places, place = np.unique(position, return_inverse=True)
    at_place = np.bincount(place, clicks)
    propensity = np.ones(len(places))
    for _ in range(200 if len(unit) else 0):
        appeal = np.bincount(unit, clicks) / np.maximum(np.bincount(unit, shown * propensity[place]), 1e-12)
        propensity = at_place / np.maximum(np.bincount(place, shown * appeal[unit]), 1e-12)
    return {
        int(p): float(chance) for p, chance, n in zip(places, propensity, at_place, strict=True) if n >= _FEWEST_CLICKS
    }
