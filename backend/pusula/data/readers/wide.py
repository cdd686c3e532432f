"""Tables with a column for each metric, or for each rater, turned into a row for each."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.layouts import SCORES, fold, is_index
from pusula.data.readers.raw import RawRows
from pusula.data.readers.reading import Reading
from pusula.data.readers.values import NO_VALUE, parse_text

_NUMERAL = r"^[-+−]?[\d.,]*\d([eE][-+]?\d+)?\s*%?$"
_KEYS = {fold(name) for column in SCORES.columns for name in (column.name, *column.aliases)}


def lengthened(raw: RawRows, reading: Reading) -> RawRows:
    """Any other table is returned as it is."""
    if reading.as_written or not len(raw.lines):
        return raw
    if raters := reading.rater_columns(raw.header):
        return _melted(raw, raters, "rater", reading.options.renames["grade"])
    metrics = metric_columns(raw, reading)
    note = f"Each of these columns of {reading.name} is a metric: {', '.join(raw.header[n] for n in metrics)}."
    if metrics and note not in reading.notes:
        reading.notes.append(note)
    return _melted(raw, metrics, "metric", "value", keeps_empty=False) if metrics else raw


def metric_columns(raw: RawRows, reading: Reading) -> list[int]:
    """In scores whose header names the metrics: each column of numbers that is not the model or the query."""
    if not reading.lacks_metrics(raw.header):
        return []
    taken = {*_KEYS, *map(fold, (*reading.options.ignored, *reading.options.renames.values()))}
    return [
        place
        for place, name in enumerate(raw.header)
        if not (is_index(name) or fold(name) in taken)
        and pc.match_substring_regex(parse_text(raw.columns[place]).values, _NUMERAL).true_count
    ]


def _melted(raw: RawRows, places: list[int], names: str, values: str, *, keeps_empty: bool = True) -> RawRows:
    """The columns at `places` become two: one has their names, and one their values."""
    size = len(raw.lines)
    cells = pa.concat_arrays([parse_text(raw.columns[place]).values for place in places])
    is_empty = pc.is_in(pc.utf8_lower(cells), pa.array([*NO_VALUE, "-", None]))
    kept = np.arange(len(cells)) if keeps_empty else np.flatnonzero(pc.invert(is_empty))
    kept = kept[np.argsort(kept % size, kind="stable")]
    others = [place for place in range(len(raw.header)) if place not in places]
    return replace(
        raw,
        header=[*(raw.header[place] for place in others), names, values],
        columns=[
            *(raw.columns[place].take(kept % size) for place in others),
            pa.array([raw.header[place] for place in places]).take(kept // size),
            pc.if_else(is_empty, None, cells).take(kept),
        ],
        lines=raw.lines[kept % size],
    )
