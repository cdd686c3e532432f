"""A file's content as UTF-8 blocks of whole lines, whatever its compression and encoding."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

import numpy as np

from pusula.errors import InputError

BLOCK_BYTES = 8 << 20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def text_blocks(file: io.BufferedReader, name: str, encoding: str | None) -> Iterator[bytes]:
    """Each block ends with a newline, and every line ending is a plain newline."""
    line, rest = 1, b""
    try:
        for piece in _utf8_pieces(file, encoding):
            # A final carriage return waits, in case its newline opens the next piece.
            cut = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
            if not cut:
                rest += piece
                continue
            block, rest = _newlines(rest + memoryview(piece)[:cut]), piece[cut:]
            _require_utf8(block, name, line)
            line += count_lines(block)
            yield block
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{name}: the gzip data is cut short or damaged. Copy or export it again.") from None
    except UnicodeError as error:
        raise InputError(f"{name}: not valid {encoding or 'Unicode'} text ({error}).") from None
    if rest:
        _require_utf8(rest, name, line)
        yield _newlines(rest + b"\n")


def _utf8_pieces(file: io.BufferedReader, encoding: str | None) -> Iterator[bytes]:
    stream = cast(BinaryIO, gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file)
    piece = stream.read(BLOCK_BYTES)
    encoding = encoding or next((name for mark, name in _MARKS if piece.startswith(mark)), None)
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    first = True
    while piece:
        text = decoder.decode(piece).encode() if decoder else piece
        yield text.removeprefix(codecs.BOM_UTF8) if first else text
        piece, first = stream.read(BLOCK_BYTES), False
    if decoder:
        yield decoder.decode(b"", final=True).encode()


def _newlines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _require_utf8(block: bytes, name: str, first_line: int) -> None:
    if block.isascii():
        return
    try:
        block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise InputError(
            f"{name}, line {line}: not UTF-8 text. Name its encoding, for example "
            "--encoding cp1252 (Western European) or --encoding cp1254 (Turkish)."
        ) from None
