"""The items that exist, and how popular each is."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pusula.methods.ranking.lists import Floats, GroundTruth, Interactions, Ints, encode, places

_FEWEST_ROWS = 100


@dataclass(frozen=True)
class Catalogue:
    items: pa.Array
    # For each item, the users who interacted with it.
    audience: Ints
    users: int
    from_training: bool

    def audience_of(self, items: pa.Array) -> Floats:
        return np.append(self.audience, 0).astype(np.float64)[places(items, self.items)]


def build_catalogue(truth: GroundTruth, training: Interactions | None = None) -> Catalogue:
    """Popularity comes from the training side; without one, from the ground truth's relevant items."""
    if training is None:
        audience = np.bincount(truth.item[truth.is_relevant(truth.grade)], minlength=len(truth.items))
        return Catalogue(truth.items, audience, len(truth.queries), from_training=False)
    items, _ = encode(pa.chunked_array([training.items, truth.items]))
    audience = np.bincount(np.unique(training.keys()) % len(training.items), minlength=len(items))
    return Catalogue(items, audience, len(training.queries), from_training=True)


def known_catalogue(truth: GroundTruth, training: Interactions | None) -> Catalogue | None:
    """None if there is only a pool of judged items. It says neither which items exist nor which are popular."""
    if training is None and (truth.has_rejections or truth.has_own_items):
        return None
    return build_catalogue(truth, training)


def gini(counts: Ints) -> float | None:
    """0 when all counts are equal, and (n − 1)/n when one has everything."""
    n = len(counts)
    whole = counts.sum()
    return float((np.sort(counts) * (2 * np.arange(1, n + 1) - n - 1)).sum() / (n * whole)) if whole else None


def unseen_share(counts: Ints) -> float | None:
    """Good and Turing: the share of a sample that is seen once estimates the share that it has never seen."""
    return float((counts == 1).sum() / counts.sum()) if counts.sum() >= _FEWEST_ROWS else None
