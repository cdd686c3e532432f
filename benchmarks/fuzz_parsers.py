"""Feed the parsers damaged input, under a cap on memory and time. Anything but a result or an InputError is a fault.

python -m benchmarks.fuzz_parsers [--cases 20000] [--first 0] [--keep FOLDER]
"""

import argparse
import gzip
import io
import json
import random
import resource
import signal
import sys
import tempfile
import traceback
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from pusula.data.readers import layouts
from pusula.data.readers.limits import parse_body
from pusula.data.readers.problems import Problems
from pusula.data.readers.protocols import SegmentTranslator
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader
from pusula.data.readers.ubi import UbiTranslator
from pusula.errors import InputError
from pusula.methods.definition.files import read_definition
from pusula.methods.definition.filters import parse_filter
from pusula.methods.definition.metrics import find_or_parse
from pusula.methods.definition.spec import ExperimentSpec
from pusula.methods.ranking.names import canonical_name
from pusula.times import utc_now

MOST_BYTES, MOST_SECONDS = 6 << 30, 10
PIECES = [
    *(bytes([byte]) for byte in b"\"'\\,;|\t\r\n\0[]{}():&*!%@=-.e#\xff\xc3 "),
    *b"9999-12-31 0001-01-01T00:00+23:59 31/02/2026 24:00".split(),
    *b"null true NaN -Infinity 1e999 -0 0x1f \\ud800 \\u0000 !!int".split(),
    *(b"9" * 5000, b"[" * 3000, b'{"a":' * 1500, b"a" * 70_000, b" " * 20_000, b"1," * 5000, "İ\u0301٣²".encode()),
]
ODD_VALUES = [
    None, True, -1, 0, 2**70, 1e308, -0.5, "", " ", "\0", "\ud800", "²", "a" * 3000, "9999-12-31T23:59:59-12:00",
    "[1,", [], {}, [[]], [None], [{}], [[1, 2], [3]], {"a": {"b": []}}, {"key": 1, "value": []}, {"id": []},
    [{"item_id": {}}], [1.5, "x"],
]  # fmt: skip
ROWS = [
    {
        "timestamp": "2026-11-02T09:30:00Z",
        "user_id": f"u{n}",
        "type": "impression",
        "item_id": "ğ",
        "position": n,
        "rank": n,
    }
    for n in (1, 2, 3)
]
LISTS = [{"timestamp": 1790000000, "user_id": "u", "type": "impression", "items": ["a", {"id": "b", "score": 1}]}] * 2
TRACK = {
    "type": "track",
    "event": "Product List Viewed",
    "userId": "u",
    "anonymousId": "a",
    "sentAt": "2026-11-02T09:30Z",
}
SEGMENT = [
    TRACK | {"timestamp": "2026-11-02T09:30Z", "context": {"library": {"name": "analytics.js"}}},
    TRACK | {"properties": {"products": [{"product_id": "i", "position": 1}], "list_id": "home", "experiment": "e"}},
    {"type": "identify", "anonymousId": "a", "userId": "u"},
]
SEARCH = {"query_id": "q", "client_id": "c", "timestamp": "2026-11-02"}
UBI = [
    SEARCH | {"user_query": "hat", "query_response_hit_ids": ["a", "b"], "query_attributes": {"teams": ["x", None]}},
    SEARCH | {"action_name": "click", "event_attributes": {"object": {"object_id": "a"}, "position": {"ordinal": 1}}},
]
DEFINITION = {
    "key": "feed",
    "start": "2026-11-02",
    "end": "2026-11-16T09:00+03:00",
    "variants": [{"name": "a", "weight": 1}, {"name": "b", "model": "m@2", "weight": 2}],
    "offline": {"truth": "t", "metric": "nDCG(gain=exp)@10"},
    "online": {"metric": "m", "margin": "1%", "guardrails": ["return_7d"]},
    "exclude": {"users": {"traffic": ["bot"], "age": {"min": 1}}, "dates": ["2026-11-03"]},
    "metrics": {"m": {"type": "ratio", "of": "value(order)", "per": "click", "window": "7d", "cap": 99}},
}
TEXTS = [
    (layouts.EVENTS, b"timestamp;user_id;type;value;items\r\n13.11.2026 09:30;\"u;1\";impression;1,5;['a', 'b']\r\n"),
    (layouts.EVENTS, b"timestamp,user_id,type,position\n11/13/2026 9:30 PM,u,click,1\n1790000000,v,click,2\n"),
    (layouts.RUN, b"1 Q0 a 1 2.5 r\n1 Q0 b 2 1e-3 r\n"),
    (layouts.RUN, b'query_id,item_id,scores\nu,"[1, 2]","[0.5, 0.1]"\nv,3 4,\n'),
    (layouts.TRUTH, b"1 0 a 2\n2 0 b 0\n"),
    (layouts.SCORES, b"runid\tall\tr\nmap\t1\t0.5\nmap\tall\t0.5\n"),
    (layouts.HISTORY, b"experiment,side,metric,lift,low,high\nx,online,ctr,-3%,-5%,1%\n"),
    (layouts.USERS, "user_id\tplan\tvalid_from\ngül\tfree\t2 Nov 2026\n".encode("utf-16")),
]


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 4))):
        start = rng.randrange(len(content) + 1)
        stop = start + rng.choice((0, 0, 1, 1, 3, 12))
        content[start:stop] = rng.choice((rng.choice(PIECES), rng.choice(PIECES), b"", rng.randbytes(stop - start)))
    return bytes(content)


def with_odd_value(rng, value):
    """Still valid JSON, with one part replaced."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.12:
        return rng.choice(ODD_VALUES)
    changed, place = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[place] = with_odd_value(rng, value[place])
    return changed


def as_json(rng, value):
    return (
        damaged(rng, json.dumps(value).encode())
        if rng.random() < 0.3
        else json.dumps(with_odd_value(rng, value)).encode()
    )


def parquet(rng):
    pq.write_table(pa.Table.from_pylist(ROWS), packed := io.BytesIO(), compression="none")
    content = bytearray(packed.getvalue())
    content[rng.randrange(4, len(content) - 4)] = rng.randrange(256)
    return bytes(content)


def workbook(rng):
    book = openpyxl.Workbook()
    for row in (ROWS[0], *(row.values() for row in ROWS)):
        book.active.append(list(row))
    book.active.merge_cells("C2:C3")
    book.save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        chosen = rng.choice(["xl/worksheets/sheet1.xml"] * 9 + source.namelist())
        for name in source.namelist():
            content = source.read(name)
            if name == chosen:
                far = rng.choice((b"A0", b"XFD1048576", b"A99999999999", b"ZZZZZZZZ1", b"", b"A1"))
                content = rng.choice((damaged(rng, content), content.replace(rng.choice((b"B3", b"C3", b"C2")), far)))
            target.writestr(name, content)
    return changed.getvalue() if rng.random() < 0.8 else damaged(rng, changed.getvalue())


def case(number):
    """Some bytes, and the function of a path that reads them."""
    rng = random.Random(number)

    def table(layout, **options):
        reader = Reader(layout, "f", ReadOptions(most_mb=16, **options), Problems(rng.choice((None, lambda _: None))))
        return lambda path: list(reader.file(path))

    def sent(protocol):
        def read(path):
            records = parse_body(path.read_bytes())
            reader = Reader(layouts.EVENTS, "HTTP", ReadOptions(translate=protocol), Problems(lambda _: None))
            reader.records(records if isinstance(records, list) else [records])

        return read

    def typed(parse):
        return lambda path: parse(path.read_bytes().decode(errors="replace"))

    layout, text = rng.choice(TEXTS)
    ranked = rng.choice((layouts.RUN, layouts.TRUTH))
    lines = lambda rows: b"\n".join(as_json(rng, row) for row in rows)  # noqa: E731
    return rng.choice(
        [
            *[lambda: (damaged(rng, text), table(layout))] * 4,
            lambda: (damaged(rng, gzip.compress(text, mtime=0)), table(layout)),
            lambda: (
                damaged(rng, b"u::a::1\nv::b::2\n"),
                table(ranked, columns=("user_id", "item_id", "rank"), delimiter="::"),
            ),
            lambda: (lines(ROWS + LISTS), table(layouts.EVENTS)),
            lambda: (lines(LISTS), table(layouts.EVENTS, renames={"item_id": "items.id", "value": "items.1.score"})),
            lambda: (
                as_json(rng, rng.choice((ROWS, {"u": ["a", "b"]}, {"u": {"a": 1}}, {"data": ROWS}))),
                table(ranked),
            ),
            lambda: (parquet(rng), table(layouts.EVENTS)),
            lambda: (workbook(rng), table(layouts.EVENTS)),
            lambda: (as_json(rng, ROWS + LISTS), sent(None)),
            lambda: (as_json(rng, SEGMENT), sent(SegmentTranslator({}, utc_now()))),
            lambda: (as_json(rng, UBI), sent(UbiTranslator({}, utc_now()))),
            *[lambda: (as_json(rng, DEFINITION), lambda path: read_definition(path, ExperimentSpec))] * 2,
            lambda: (
                damaged(rng, b"key: &k x\nvariants:\n- name: *k\n- {name: b}\n"),
                lambda p: read_definition(p, ExperimentSpec),
            ),
            lambda: (damaged(rng, b"nDCG(gain=exp,rel=2)@10"), typed(canonical_name)),
            lambda: (
                damaged(rng, rng.choice((b"value(order)/user", b"return_7d"))),
                typed(lambda t: find_or_parse(t, {})),
            ),
            lambda: (damaged(rng, b'platform=ios,"a,b"\nage>=18'), typed(lambda t: parse_filter(t.split("\n")))),
        ]
    )()


def faults(numbers, folder):
    """Each case that fails, with its input and where it failed."""
    for number in numbers:
        content, read = case(number)
        (path := folder / "case").write_bytes(content)
        try:
            read(path)
        except InputError:
            pass
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            own = [each for each in traceback.extract_tb(error.__traceback__) if "pusula" in each.filename][-1]
            yield (
                number,
                content,
                f"{type(error).__name__} at {Path(own.filename).name}:{own.lineno}: {str(error)[:100]}",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first case's number, which seeds it")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that fail")
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))

    def too_slow(*_):
        raise RuntimeError(f"over {MOST_SECONDS} s of CPU")

    def capped():
        for number in range(given.first, given.first + given.cases):
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            yield number

    signal.signal(signal.SIGPROF, too_slow)
    found = 0
    with tempfile.TemporaryDirectory() as folder:
        for number, content, fault in faults(capped(), Path(folder)):
            found += 1
            print(number, ascii(fault), flush=True)
            if given.keep:
                (given.keep / str(number)).write_bytes(content)
    sys.exit(f"{found} of {given.cases:,} cases failed." if found else 0)


if __name__ == "__main__":
    main()
