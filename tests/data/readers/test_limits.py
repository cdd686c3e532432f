"""Small files that grow without end. Each is read by a process of its own, under a cap on memory and time."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi.testclient import TestClient

from benchmarks import fuzz_parsers
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from tests.samples import write

HEADER, ROW = b"timestamp,user_id,type,note\n", b"2025-03-03,u,click,x\n"
CAPPED = """
import json, resource, sys
from pathlib import Path
from pusula.errors import InputError
from pusula.data.readers import layouts, raw, table
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
try:
    reader = table.Reader(layouts.EVENTS, "f", raw.ReadOptions(most_mb=json.loads(sys.argv[1])))
    said = f"{sum(map(len, reader.file(Path('f'))))} rows"
except InputError as error:
    said = str(error)
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([said, peak // 1024]))
"""


def sheet(stray=None):
    book = openpyxl.Workbook()
    for line in (HEADER, ROW):
        book.active.append(line.decode().strip().split(","))
    if stray:
        book.active[stray] = " "
    book.save(content := io.BytesIO())
    return content.getvalue()


def sheet_of_one_long_text():
    """Every cell refers to the same shared text."""
    rows = "".join(['<row><c t="s"><v>0</v></c></row>'] * 100_000)
    parts = {
        "xl/sharedStrings.xml": f"<sst><si><t>{'a' * 30_000}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    return with_parts(parts)


def open_document(empty_rows, empty_cells):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'.format
    rows = [
        f"<table:table-row>{''.join(map(cell, line.decode().strip().split(',')))}</table:table-row>"
        for line in (HEADER, ROW)
    ]
    gap = f'<table:table-row table:number-rows-repeated="{empty_rows}"><table:table-cell/></table:table-row>'
    empty = f'<table:table-cell table:number-columns-repeated="{empty_cells}"/>'
    stray = f"<table:table-row>{empty}{cell(' ')}</table:table-row>"
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{"".join(rows)}{gap}{stray}</table:table>')
    return content.getvalue()


def with_parts(parts):
    with zipfile.ZipFile(io.BytesIO(sheet())) as source, zipfile.ZipFile(content := io.BytesIO(), "w") as target:
        for name, text in ({name: source.read(name) for name in source.namelist()} | parts).items():
            target.writestr(name, text, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def repeating_parquet(text, rows):
    notes = pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int32()), rows), [text])
    pq.write_table(pa.table({"note": notes}), content := io.BytesIO(), store_schema=False)
    return content.getvalue()


def long_list():
    event = {"timestamp": "2025-03-03", "user_id": "u", "type": "impression", "note": "a" * 10**6, "items": [1] * 10**5}
    return json.dumps([event]).encode()


def sparse_records():
    return b"".join(b'{"f%d":1}\n' % (n % 1900) for n in range(400_000))


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    ("make", "most_mb", "words"),
    [
        (lambda: gzip.compress(HEADER + ROW * 5_000_000, 1), 16, "over 16 MiB once it is unpacked"),
        (lambda: gzip.compress(HEADER + b"a" * (100 << 20), 1), None, "a line of over 16 MiB"),
        (lambda: b"," * 4_000_000 + b"\n", None, "over 16,384 columns"),
        (lambda: sheet("D1048576"), 16, "1 rows"),
        (lambda: sheet("XFD1048576"), None, "as far as row 1,048,576 and column 16,384"),
        (lambda: with_parts({"xl/drawings/vmlDrawing1.vml": "<xml><font>a<br>b</font></xml>"}), 16, "1 rows"),
        (lambda: open_document(10, 2), 16, "1 rows"),
        (lambda: open_document(1_000_000, 1000), None, "as far as row 1,000,003 and column 1,001"),
        (sheet_of_one_long_text, None, "over 1 GiB of text"),
        (lambda: repeating_parquet("a" * 100_000, 200_000), 16, "once its repeated values are written out"),
        (lambda: repeating_parquet("a", 30_000_000), 16, "once its columns are unpacked"),
        (long_list, None, "too long to repeat for every item"),
        (long_list, 16, "once each item of its lists is a row"),
        (sparse_records, None, "share few"),
        (lambda: b"[" * 100_000, None, "nested too deeply"),
    ],
    ids=lambda given: given[:30] if isinstance(given, str) else "",
)
def test_a_small_file_cannot_take_much_memory(make, most_mb, words):
    write("f", make())
    done = subprocess.run([sys.executable, "-c", CAPPED, json.dumps(most_mb)], capture_output=True, check=True)
    said, peak_mb = json.loads(done.stdout)
    assert words in said
    assert peak_mb < 700


def test_an_upload_is_held_to_the_limit_once_unpacked_and_a_local_file_is_not(pusula, monkeypatch):
    monkeypatch.setenv("PUSULA_UPLOAD_MB", "1")
    content = gzip.compress(HEADER + ROW * 60_000)
    with Workspace(load_settings()) as workspace:
        client = TestClient(create_app(workspace), "http://localhost")
        assert client.post("/api/v1/uploads/events", content=content).status_code == 413
        page = client.post("/data/upload", data={"kind": "events"}, files={"file": ("e.csv.gz", content)})
        assert "over 1 MiB once it is unpacked" in page.text
    assert pusula.json("imports", "list") == []
    assert "Added 60,000" in pusula("import", "events", write("e.csv.gz", content))


@pytest.mark.usefixtures("each_database")
def test_an_id_that_is_too_long_costs_only_its_own_message(workspace):
    client, long = TestClient(create_app(workspace), "http://localhost"), "".join(map(str, range(1100)))[:3000]
    batch = [
        {"type": "identify", "anonymousId": long, "userId": "u"},
        {"type": "track", "event": "click", "anonymousId": long, "userId": "u"},
        {"type": "track", "event": "click", "anonymousId": long[:2000], "userId": "u"},
    ]
    receipt = client.post("/v1/batch", json={"batch": batch}).raise_for_status().json()
    assert receipt["accepted"] == 1
    assert [each["index"] for each in receipt["rejected"] if "3,000 bytes long" in each["reason"]] == [0, 1]


def test_damaged_input_gives_a_result_or_a_message(tmp_path):
    assert [fault for _, _, fault in fuzz_parsers.faults(range(1000), tmp_path)] == []
