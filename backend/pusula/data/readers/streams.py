"""A file's content as UTF-8 blocks of whole lines, whatever its compression and encoding."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import BinaryIO, cast

import chardetng_py
import numpy as np

from pusula.data.readers.limits import LARGEST_DOCUMENT, LONGEST_LINE, FileTooLargeError
from pusula.data.readers.problems import quoted
from pusula.data.readers.reading import Reading
from pusula.errors import InputError

BLOCK_BYTES = 8 << 20

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# The library uses the web's names, which stand for these larger sets.
_WEB_NAMES = {"shift_jis": "cp932", "gbk": "gb18030", "euc_kr": "cp949", "big5": "cp950"}
_SAMPLE_LINES = 5000
_OPENS_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")


def count_lines(block: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def is_gzip(file: io.BufferedReader) -> bool:
    return file.peek(2)[:2] == b"\x1f\x8b"


def pieces(file: io.BufferedReader, reading: Reading) -> Iterator[bytes]:
    stream = cast(BinaryIO, gzip.GzipFile(fileobj=file) if is_gzip(file) else file)
    try:
        while piece := stream.read(BLOCK_BYTES):
            reading.grow(len(piece), "it is unpacked")
            yield piece
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{reading.name}: the gzip data is cut short or damaged. Copy or export it again.") from None


def text_blocks(start: bytes, later: Iterator[bytes], reading: Reading) -> Iterator[bytes]:
    """Each block ends with a newline, and every line ending is a plain newline."""
    # The bytes of UTF-16 and a byte-order mark are surer than an option that may have been meant for another file.
    encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
    if not encoding and (wide := re.match(rb"(?s)(?:[^\0]\0){3}|(\0[^\0]){3}", start)):
        encoding = "utf-16-be" if wide[1] else "utf-16-le"
    encoding = encoding or reading.options.encoding
    content: Iterator[bytes] = chain([start], later)
    if encoding and codecs.lookup(encoding).name != "utf-8":
        content, encoding = _decoded(content, encoding, reading.name), "utf-8"
    line = 1
    for block in _whole_lines(content, reading.name):
        block = block.removeprefix(codecs.BOM_UTF8) if line == 1 else block
        if not block.isascii():
            encoding = encoding or _encoding_of(block, reading)
            block = _as_utf8(block, encoding, reading.name, line)
        yield block
        line += count_lines(block)


def _encoding_of(block: bytes, reading: Reading) -> str:
    """From a file's first lines that are not ASCII. If some are UTF-8, the others are a fault and not a code page."""
    lines = list(islice((line for line in block.split(b"\n") if not line.isascii()), _SAMPLE_LINES))
    if 20 * sum("\ufffd" not in line.decode(errors="replace") for line in lines) > len(lines):
        return "utf-8"
    encoding = codecs.lookup(chardetng_py.detect(b"\n".join(lines))).name
    encoding = _WEB_NAMES.get(encoding, encoding)
    word = next(re.finditer(r"\w{0,30}[^\x00-\x7f]\w*|$", lines[0].decode(encoding, "replace")))[0]
    reading.notes.append(
        f"{reading.name} is not UTF-8 and was read as {encoding}, which gives {quoted(word)}. "
        "If that is wrong, pass --encoding."
    )
    return encoding


def _decoded(content: Iterator[bytes], encoding: str, name: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()

    def decode(piece: bytes) -> bytes:
        try:
            return decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            raise InputError(f"{name}: not valid {encoding} text ({error}).") from None

    return map(decode, chain(content, [b""]))


def _whole_lines(content: Iterator[bytes], name: str) -> Iterator[bytes]:
    rest: list[bytes] = []
    longest = 0
    for piece in content:
        longest = longest or (LARGEST_DOCUMENT if _OPENS_JSON.match(piece) else LONGEST_LINE)
        # A final carriage return waits, in case its newline opens the next piece.
        if cut := piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1:
            yield _newlines(b"".join([*rest, memoryview(piece)[:cut]]))
            rest = []
        rest.append(piece[cut:])
        if sum(map(len, rest)) > longest:
            raise FileTooLargeError(
                f"{name} has a line of over {longest >> 20} MiB. Put each row on a line of its own."
            )
    # Old Windows programs end a file with Ctrl-Z.
    if last := b"".join(rest).removesuffix(b"\x1a"):
        yield _newlines(last + b"\n")


def _newlines(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _as_utf8(block: bytes, encoding: str, name: str, first_line: int) -> bytes:
    try:
        text = block.decode(encoding)
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise InputError(
            f"{name}, line {line}: not valid {encoding.upper()} text. If the file mixes UTF-8 with another encoding, "
            "save all of it as UTF-8. Otherwise name its encoding, for example --encoding cp1254."
        ) from None
    return block if encoding == "utf-8" else text.encode()
