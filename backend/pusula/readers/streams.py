"""A file's content as UTF-8 blocks of whole lines, whatever its compression and encoding."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO, cast

import numpy as np

from pusula.errors import InputError
from pusula.readers.encodings import CodePage
from pusula.readers.reading import Reading

BLOCK_BYTES = 8 << 20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def is_gzip(file: io.BufferedReader) -> bool:
    return file.peek(2)[:2] == b"\x1f\x8b"


def pieces(file: io.BufferedReader, name: str) -> Iterator[bytes]:
    stream = cast(BinaryIO, gzip.GzipFile(fileobj=file) if is_gzip(file) else file)
    try:
        while piece := stream.read(BLOCK_BYTES):
            yield piece
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name}: the gzip data is cut short or damaged. Copy or export it again.") from None


def text_blocks(start: bytes, later: Iterator[bytes], reading: Reading) -> Iterator[bytes]:
    """Each block ends with a newline, and every line ending is a plain newline."""
    # A byte-order mark is surer than an option that may have been meant for another file.
    encoding = _marked(start) or reading.options.encoding
    content: Iterator[bytes] = chain([start], later)
    if encoding and codecs.lookup(encoding).name != "utf-8":
        content = _decoded(content, encoding, reading.name)
    code_page, line = CodePage(reading.name, reading.notes), 1
    for block in _whole_lines(content):
        if line == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
        if encoding:
            _require_utf8(block, reading.name, line)
        yield block if encoding else code_page.as_utf8(block, line)
        line += count_lines(block)


def _marked(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the empty half of every plain letter.
    even, odd = start[0:16:2], start[1:16:2]
    if len(odd) > 1 and (any(even), any(odd)) in ((True, False), (False, True)):
        return "utf-16-le" if any(even) else "utf-16-be"
    return None


def _decoded(content: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()

    def decode(piece: bytes) -> bytes:
        try:
            return decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            raise InputError(f"{name}: not valid {encoding} text ({error}).") from None

    return map(decode, chain(content, [b""]))


def _whole_lines(content: Iterator[bytes]) -> Iterator[bytes]:
    rest: list[bytes] = []
    for piece in content:
        # A final carriage return waits, in case its newline opens the next piece.
        if cut := piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1:
            yield _newlines(b"".join([*rest, memoryview(piece)[:cut]]))
            rest = []
        rest.append(piece[cut:])
    # Old Windows programs end a file with Ctrl-Z.
    if last := b"".join(rest).removesuffix(b"\x1a"):
        yield _newlines(last + b"\n")


def _newlines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _require_utf8(block: bytes, name: str, first_line: int) -> None:
    try:
        block.isascii() or block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not valid UTF-8 text.") from None
