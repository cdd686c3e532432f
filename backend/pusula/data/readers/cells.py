"""Tables whose cells hold lists or objects: nested Parquet, and JSON or lists of ids in a CSV cell."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.clicks import parse_flags
from pusula.data.readers.nested import LISTED_IDS, SEVERAL_IDS, Record, from_cell
from pusula.data.readers.raw import RawRows
from pusula.data.readers.reading import Reading
from pusula.data.readers.records import parts_of_records
from pusula.data.readers.values import may_hold, parse_text
from pusula.errors import InputError

_ROWS_AT_ONCE = 20_000


class Unfolder:
    """For one file. Once a column has shown itself to hold lists, a cell with one id is a list too."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._holds_ids: bool | None = None

    def __call__(self, raw: RawRows) -> Iterator[RawRows]:
        reading = self._reading
        if raw.is_flat or not len(raw.lines):
            yield raw
            return
        paths = (theirs for theirs in reading.options.renames.values() if theirs not in raw.header)
        has_paths, listed = (
            any(path.partition(".")[0] in raw.header for path in paths if "." in path),
            self._listed(raw),
        )
        wrapped = self._wrapped(raw)
        if listed is None and not has_paths and not wrapped:
            yield raw
            return
        for start in range(0, len(raw.lines), _ROWS_AT_ONCE):
            records = self._records(raw, slice(start, start + _ROWS_AT_ONCE), listed, wrapped)
            yield from (replace(flat, numerals=raw.numerals) for flat in parts_of_records(records, reading))

    def _records(
        self, raw: RawRows, rows: slice, listed: int | None, wrapped: list[str]
    ) -> Iterator[tuple[int, Record]]:
        columns = (
            column[rows].to_pylist(maps_as_pydicts="lossy")
            if pa.types.is_nested(column.type)
            else parse_text(column[rows]).values.to_pylist()
            for column in raw.columns
        )
        for line, cells in zip(raw.lines[rows].tolist(), zip(*columns, strict=True), strict=True):
            record = dict(zip(raw.header, cells, strict=True))
            record |= {name: from_cell(record[name]) for name in wrapped}
            try:
                if listed is not None and (cells[listed] is not None or self._reading.layout.listed != "position"):
                    record[raw.header[listed]] = from_cell(cells[listed] or "", of_ids=True)
            except InputError as error:
                self._reading.problems.add(self._reading.name, line, raw.header[listed or 0], str(error), record)
            else:
                if any(cell is not None for cell in cells):
                    yield line, record

    def _wrapped(self, raw: RawRows) -> list[str]:
        """The columns whose lists or objects may hold a grade, the items clicked, or a ground truth's other columns."""
        layout = self._reading.layout
        places = layout.match(raw.header, self._reading.options.renames)
        wanted = [places[name] for name in ("grade", "clicked") if name in places and layout.listed]
        if layout.listed == "grade" and layout.missing(places):
            wanted = list(range(len(raw.header)))
        return [raw.header[place] for place in wanted if _is_wrapped(raw.columns[place])]

    def _listed(self, raw: RawRows) -> int | None:
        """The column that holds lists of items."""
        layout = self._reading.layout
        if not layout.listed:
            return None
        places = layout.match(raw.header, self._reading.options.renames)
        if "items" in raw.header:
            lists = raw.columns[raw.header.index("items")]
            if pa.types.is_nested(lists.type) or "item_id" not in places or _has_lists(lists):
                return raw.header.index("items")
        if "item_id" not in places:
            return None
        cells = raw.columns[places["item_id"]]
        if (
            pa.types.is_list(cells.type)
            or pa.types.is_large_list(cells.type)
            or pa.types.is_fixed_size_list(cells.type)
            or pa.types.is_map(cells.type)
        ):
            return places["item_id"]
        if not self._holds_ids and not raw.trimmed and cells.type in (pa.string(), pa.large_string()):
            self._holds_ids = self._looks_listed(raw, places, cells.cast(pa.string()))
        return places["item_id"] if self._holds_ids else None

    def _looks_listed(self, raw: RawRows, places: dict[str, int], cells: pa.Array) -> bool:
        """Ids with spaces are ids where the table is plainly one item to a row: it has ranks, or repeats a query."""
        if _has_lists(cells):
            return True
        if "clicked" in places and parse_flags(raw.columns[places["clicked"]]).causes:
            return any(may_hold(cells, each) for each in " ,;|")
        if places.keys() & {"rank", "score", "position", "grade"} or not any(may_hold(cells, each) for each in " ,;|"):
            return False
        if (
            "query_id" in places
            and self._reading.layout.listed == "grade"
            and pc.count_distinct(raw.columns[places["query_id"]]).as_py() < len(cells)
        ):
            return False
        if found := pc.match_substring_regex(cells, SEVERAL_IDS).true_count:
            self._reading.notes.append(
                f'In {self._reading.name}, the column "{raw.header[places["item_id"]]}" was read as lists of ids.'
            )
        return bool(found)


def _is_wrapped(cells: pa.Array) -> bool:
    if cells.type not in (pa.string(), pa.large_string()):
        return bool(pa.types.is_nested(cells.type))
    text = cells.cast(pa.string())
    return any(may_hold(text, each) and pc.starts_with(text, each).true_count for each in "[{")


def _has_lists(cells: pa.Array) -> bool:
    if cells.type not in (pa.string(), pa.large_string()):
        return False
    text = cells.cast(pa.string())
    return any(may_hold(text, each) for each in "[{(") and bool(pc.match_substring_regex(text, LISTED_IDS).true_count)
