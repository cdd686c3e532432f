"""Coverage, Gini and popularity of what each variant served, beside those of its run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.actions.analysis.result import ItemSpread
from pusula.actions.analysis.sides.offline_side import OfflineSide
from pusula.actions.analysis.sides.online_data import EventData
from pusula.methods.ranking.catalogue import Catalogue, gini
from pusula.methods.ranking.lists import Ints, places


def item_spread(variants: Sequence[str], events: EventData | None, offline: OfflineSide | None) -> list[ItemSpread]:
    """The runs are cut at the length of the lists shown."""
    if events is None or not events.census.shown or not len(shown := events.lists.items_shown()):
        return []
    catalogue, runs = (offline.catalogue, offline.lists) if offline else (None, {})
    depth = events.lists.depth(range(len(variants))) or (offline.metric.k if offline and offline.metric else None)
    # Only a training side says which items exist. A ground truth may have judged very few of them.
    parts = [
        *shown["item_id"].chunks,
        *(each.run.items for each in runs.values()),
        *([catalogue.items] if catalogue else []),
    ]
    everything = catalogue.items if catalogue and catalogue.from_training else pc.unique(pa.chunked_array(parts))
    found = []
    for arm, variant in enumerate(variants):
        own = shown.filter(pc.equal(shown["arm"], arm))
        figures = _figures(own["item_id"].combine_chunks(), own["impressions"].to_numpy(), catalogue, everything)
        found.append(ItemSpread(variant=variant, side="served", **figures))
        if lists := runs.get(variant):
            counts = np.bincount(lists.top(depth)[1], minlength=len(lists.run.items))
            figures = _figures(lists.run.items, counts, catalogue, everything)
            found.append(ItemSpread(variant=variant, side="offline", depth=depth, **figures))
    return found


def _figures(items: pa.Array, counts: Ints, catalogue: Catalogue | None, known: pa.Array) -> dict[str, Any]:
    """As offline, an item that the catalogue lacks adds to no coverage, and has a popularity of 0."""
    slots = int(counts.sum())
    place = places(items, known)
    spread = np.zeros(len(known), np.int64)
    spread[place[place >= 0]] = counts[place >= 0]
    return {
        "slots": slots,
        "items": int(np.count_nonzero(counts)),
        "catalogue": len(known),
        "coverage": float((spread > 0).mean()) if slots else None,
        "gini": gini(spread),
        "popularity": float(catalogue.audience_of(items) @ counts / slots) if catalogue and slots else None,
    }
