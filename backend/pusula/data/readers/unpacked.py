"""How large a Parquet file or a workbook will be in memory. It is worked out first, since a small one can be huge."""

import re
import zipfile
from collections.abc import Iterator
from io import BufferedReader
from typing import TYPE_CHECKING, BinaryIO, cast
from xml.parsers import expat

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.limits import FileTooLargeError
from pusula.data.readers.reading import Reading

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_WRITTEN_OUT = "its repeated values are written out"
# A sheet is held as a full grid from A1 to its last value. The empty cells among them are limited.
_MOST_EMPTY_CELLS, _CELLS_PER_VALUE = 16_000_000, 8
_LONGEST_REPEATED_TEXT = 1 << 30
_REFERENCE = re.compile(r"([A-Za-z]{1,7})(\d{1,10})")


def admit_parquet(file: BinaryIO, parquet: "ParquetFile", reading: Reading) -> None:
    from pyarrow.parquet import ParquetFile

    groups = [parquet.metadata.row_group(n) for n in range(parquet.num_row_groups)]
    reading.grow(sum(each.total_byte_size for each in groups), "its row groups are unpacked")
    # To ask for a damaged column's metadata aborts the process, where to read from that column raises an error.
    groups = [each for n, each in enumerate(groups) if next(parquet.iter_batches(1, [n], use_threads=False), None)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    reading.grow(sum(max(each.total_uncompressed_size, each.num_values) for each in chunks), "its columns are unpacked")
    coded = sorted(
        {each.path_in_schema for each in chunks if each.physical_type == "BYTE_ARRAY" and each.has_dictionary_page}
    )
    for batch in (
        ParquetFile(file, read_dictionary=coded).iter_batches(columns=coded, use_threads=False) if coded else ()
    ):
        reading.grow(sum(map(_written_out, batch.columns)), _WRITTEN_OUT)


def _written_out(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type):
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0
    if pa.types.is_struct(column.type):
        return sum(map(_written_out, column.flatten()))
    return _written_out(column.values) if pa.types.is_nested(column.type) else 0


def admit_workbook(file: BinaryIO, reading: Reading) -> None:
    """For the zipped formats. The old xls has at most 65,536 rows of 256 cells."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as book:
        # The shared texts come first, since the sheets refer to them.
        members = sorted(book.infolist(), key=lambda each: "sharedstrings" not in each.filename.lower())
        reading.grow(sum(each.file_size for each in members), "its sheets are unpacked")
        grid = _Grid(reading)
        for member in members:
            with cast(BufferedReader, book.open(member)) as content:
                if member.filename.lower().endswith(".bin") and "sheets/" in member.filename:
                    grid.read_binary(content)
                elif content.peek(200)[:200].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
                    grid.read_xml(content)
            grid.close_sheet()


class _Grid:
    """Follows the cells of xlsx, xlsb and ods sheets."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._texts: list[int] = []
        self._area = self._values = self._repeated = 0
        self._row = self._column = self._last_row = self._last_column = 0
        # What the text that comes next is: "text", "index" or nothing of interest.
        self._within, self._is_shared = "", False

    def read_xml(self, content: BufferedReader) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = self._start, self._text
        try:
            parser.ParseFile(content)
        except expat.ExpatError:
            # Excel's drawings for comments and buttons need not be well formed, and have no cells.
            if self._row or self._within:
                raise

    def read_binary(self, content: BufferedReader) -> None:
        for kind, body in _records(content):
            if kind == 0:
                self._row = int.from_bytes(body[:4], "little") + 1
            elif 2 <= kind <= 11:
                self._column = int.from_bytes(body[:4], "little") + 1
                self._fill()

    def close_sheet(self) -> None:
        self._area += self._last_row * self._last_column
        if self._area > _MOST_EMPTY_CELLS + _CELLS_PER_VALUE * self._values:
            raise FileTooLargeError(
                f"{self._reading.name} has values as far as row {self._last_row:,} and column {self._last_column:,}, "
                "and is nearly empty. Delete the stray cells outside its table, which may hold only a space."
            )
        self._row = self._column = self._last_row = self._last_column = 0

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag, self._within = name.rpartition(":")[2], ""
        if tag == "c":
            self._column, self._is_shared = self._column + 1, attributes.get("t") == "s"
            if found := _REFERENCE.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(found[2]), _column_number(found[1])
        elif tag in ("v", "is", "f"):
            self._fill()
            self._within = "index" if tag == "v" and self._is_shared else ""
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag == "si":
            self._texts.append(0)
        elif tag == "t" and self._texts and not self._row:
            self._within = "text"
        elif name == "table:table":
            self.close_sheet()
        elif tag == "table-row":
            self._row, self._column = self._row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table-cell", "covered-table-cell"):
            self._column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes:
                self._fill()

    def _text(self, text: str) -> None:
        if self._within == "text":
            self._texts[-1] += len(text)
        elif self._within == "index" and text.strip().isdecimal() and int(text) < len(self._texts):
            self._repeated += (size := self._texts[int(text)])
            self._reading.grow(size, _WRITTEN_OUT)
            if self._repeated > _LONGEST_REPEATED_TEXT:
                raise FileTooLargeError(f"{self._reading.name} has over 1 GiB of text in its cells. Save it as CSV.")

    def _fill(self) -> None:
        self._values += 1
        self._last_row, self._last_column = max(self._last_row, self._row), max(self._last_column, self._column)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _records(content: BufferedReader) -> Iterator[tuple[int, bytes]]:
    """An xlsb record is its kind, its length and its body. Both numbers have seven bits to a byte."""

    def number(most_bytes: int) -> int:
        value = 0
        for place in range(most_bytes):
            byte = int.from_bytes(content.read(1))
            value |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        return value

    while content.peek(1):
        kind, length = number(2), number(4)
        yield kind, content.read(length)
