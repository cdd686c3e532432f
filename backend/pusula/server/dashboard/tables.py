"""A table, defined once for the page that shows it and for its CSV and JSON exports."""

import io
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any, Literal

from fastapi.responses import StreamingResponse
from pydantic_core import to_jsonable_python

from pusula.exports import write_csv
from pusula.server.dashboard.captions import Caption

Row = Mapping[str, Any]
# How the `cell` macro in parts.html writes a value.
Format = Literal[
    "text", "message", "code", "metric", "count", "number", "percent", "lift", "lifts", "bounds", "shares", "p",
    "status", "time",
]  # fmt: skip

_PAIRS = ("lifts", "bounds", "shares")
_IN_MEMORY = 1 << 20


@dataclass(frozen=True)
class Column:
    """`name`, `link` and `note` are keys of a row. With no heading, the column is only exported."""

    name: str
    heading: str | None = None
    format: Format = "text"
    link: str | None = None
    note: str | None = None

    @property
    def is_numeric(self) -> bool:
        return self.format not in ("text", "message", "code", "metric", "status", "time")

    def exported(self, row: Row) -> dict[str, Any]:
        """Numbers are not rounded, and an interval takes two columns."""
        value = row.get(self.name)
        cells = {self.name: value}
        if self.format in _PAIRS:
            cells = dict(zip((f"{self.name}_low", f"{self.name}_high"), value or (None, None), strict=True))
        return cells | ({self.note: row.get(self.note)} if self.note else {})


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    # Gone through once, so an export can be longer than memory.
    rows: Iterable[Row]

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if column.heading is not None]

    def record(self, row: Row) -> dict[str, Any]:
        cells = {name: cell for column in self.columns for name, cell in column.exported(row).items()}
        return dict(to_jsonable_python(cells, inf_nan_mode="null"))


def export(table: Table, kind: Literal["csv", "json"], caption: Caption, *, simulated: bool) -> StreamingResponse:
    """A table as a file. A CSV has the caption in each row, so it survives sorting and filtering.

    The rows are written out first, while the caller's connection is open.
    """
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - closed once it has been sent
    # Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.
    text = io.TextIOWrapper(file, "utf-8-sig" if kind == "csv" else "utf-8", errors="replace", newline="")
    records = map(table.record, table.rows)
    about = to_jsonable_python(caption)
    if kind == "csv":
        label = {f"export_{name}": value for name, value in (about | {"warnings": " ".join(caption.warnings)}).items()}
        label |= {"simulated": True} if simulated else {}
        write_csv(text, list(table.record({}) | label), (list((each | label).values()) for each in records))
    else:
        head = json.dumps(about | {"simulated": simulated}, ensure_ascii=False).removesuffix("}")
        text.write(f'{head}, "rows": [')
        text.writelines(f"{',' * bool(n)}\n{json.dumps(each, ensure_ascii=False)}" for n, each in enumerate(records))
        text.write("\n]}\n")
    text.detach()
    return StreamingResponse(
        _pieces(file),
        media_type="text/csv" if kind == "csv" else "application/json",
        headers={"Content-Disposition": f'attachment; filename="{"simulated-" * simulated}{table.name}.{kind}"'},
    )


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(lambda: file.read(_IN_MEMORY), b"")
