"""Columns and rows that could change what a ground truth or a run means. None is passed over in silence."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pusula import phrasing
from pusula.data.readers.layouts import RUN, Layout, clicked_advice, fold
from pusula.data.readers.problems import quoted
from pusula.data.readers.raw import RawRows
from pusula.data.readers.values import flag_in, parse_text
from pusula.errors import InputError

_MODELS = ("model", "modelname", "algorithm", "algo", "system", "run", "runid", "runname", "method", "recommender")
# FAISS and others fill a list that is too short with this.
_PADDING = "-1"


class Sifter:
    """For one input. Its `notes` are complete once every table has passed."""

    def __init__(self, layout: Layout, file: str) -> None:
        self._layout, self._file = layout, file
        self._counts: Counter[str] = Counter()
        self._models: dict[str, set[str]] = {}

    def __call__(self, table: pa.Table) -> pa.Table:
        if (
            self._layout.listed == "rank"
            and (padded := pc.equal(table["item_id"], _PADDING).combine_chunks()).true_count
        ):
            self._counts["padding"] += padded.true_count
            return table.filter(pc.invert(padded))
        if self._layout.listed == "grade" and "grade" in table.column_names and table["grade"].null_count:
            is_unrated, items = table["grade"].is_null(), table["item_id"]
            self._counts["unrated"] += pc.sum(pc.and_(is_unrated, pc.not_equal(items, phrasing.NO_ITEM))).as_py()
            return table.set_column(
                table.column_names.index("item_id"), "item_id", pc.if_else(is_unrated, phrasing.NO_ITEM, items)
            )
        return table

    def watch_models(self, raw: RawRows, places: Mapping[str, int]) -> None:
        """An ensemble may name the model behind each item. Several models' whole lists repeat ranks or items."""
        for place, name in enumerate(raw.header) if self._layout is RUN else ():
            if fold(name) not in _MODELS or place in places.values() or not {"query_id", "item_id"} <= places.keys():
                continue
            found = self._models.setdefault(name, set())
            found.update(pc.unique(parse_text(raw.columns[place]).values).drop_null()[:10].to_pylist())
            pairs = pa.table(
                [raw.columns[places["query_id"]], raw.columns[places.get("rank", places["item_id"])]], ["query", "slot"]
            )
            if len(found) > 1 and len(pairs.group_by(["query", "slot"]).aggregate([])) < len(pairs):
                raise InputError(
                    f"{self._file} holds the lists of several models: its column {quoted(name)} has "
                    f"{phrasing.some(sorted(found))}. A run is one model's, so save each in a file of its own."
                )

    def watch_types(self, raw: RawRows, places: Mapping[str, int]) -> None:
        """If a click flag were the type, a clicked row would not count as shown."""
        if "type" not in places or "click" not in fold(name := raw.header[places["type"]]):
            return
        values = pc.unique(parse_text(raw.columns[places["type"]]).values).drop_null().to_pylist()
        if values and self._layout.on_request and None not in map(flag_in, values):
            raise InputError(f"{self._file}: the column {quoted(name)} is a flag, not a type. {clicked_advice([name])}")

    def notes(self) -> list[str]:
        file, unrated, padding = self._file, self._counts["unrated"], self._counts["padding"]
        notes = [
            f"{file} has several values in its column {quoted(name)} ({phrasing.some(sorted(found))}), and was read as "
            "one run. If they are different models, save each in a file of its own."
            for name, found in self._models.items()
            if len(found) > 1
        ]
        if unrated:
            notes.append(f"{file} has {phrasing.count(unrated, 'row')} with no grade. An item with none is unjudged.")
        if padding:
            notes.append(f"{file} has {phrasing.count(padding, 'row')} with the item -1, left out as padding.")
        return notes
