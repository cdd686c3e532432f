"""Parquet as other tools write it, Delta and Iceberg tables, and S3 on loopback. Each gives the events of an import."""

import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from moto.server import ThreadedMotoServer
from pyarrow import fs
from pyiceberg.catalog.sql import SqlCatalog

from pusula.data.sources import lake_rows
from pusula.data.sources.lake_parts import _of_delta, lake_parts, reaching
from pusula.data.workspace import Workspace
from pusula.errors import BusyError, InputError
from pusula.settings import load_settings
from tests.samples import START, copied

COLUMNS = "timestamp, user_id, type, item_id, position, experiment, variant, property_of(properties, 'day')"
QUERY = f"SELECT {COLUMNS} FROM events"


def events(monkeypatch, lake=None, query=QUERY):
    monkeypatch.setenv("PUSULA_LAKE", str(lake or ""))
    with Workspace(load_settings()) as workspace:
        return sorted(copied(workspace, query), key=repr)


def table(day, users=("ann", "bob", "cem")):
    times = pa.array([START + pd.Timedelta(days=day)] * len(users), pa.timestamp("us", "UTC"))
    return pa.table(
        {"timestamp": times, "user_id": list(users), "type": ["click"] * len(users), "day": [str(day)] * len(users)}
    )


def test_every_kind_of_folder_gives_what_an_import_does(engine, pusula, monkeypatch):
    """They are one lake, so that Spark starts its work once."""
    when = START.to_pydatetime()
    unusual = {
        "fractions": {"user_id": [7.0]},
        "unsigned": {"user_id": pa.array([2**63], pa.uint64())},
        "uuids": {"user_id": pa.array([UUID(int=2**127).bytes], pa.uuid())},
        "decimals": {"user_id": [Decimal("8.00")]},
        "categories": {"user_id": pa.array(["cem"]).dictionary_encode()},
        "nanoseconds": {"timestamp": pa.array([when], pa.timestamp("ns"))},
        "zoned": {"timestamp": pa.array([when], pa.timestamp("ms", "Europe/Istanbul"))},
        "unix": {"timestamp": [int(START.timestamp())]},
        "lists": {"type": ["impression"], "items": [["a", "b", "c"]]},
        "parts/variant=01": {},
    }
    for source, (name, columns) in enumerate(unusual.items()):
        path = Path("lake [1]", name, "part.parquet")
        path.parent.mkdir(parents=True)
        pq.write_table(pa.table(table(0, [f"u{source}"]).to_pydict() | columns), path)
        pusula("import", "events", path, "--source", source)
    imported = events(monkeypatch)
    assert {"7", "8", "9223372036854775808", "80000000-0000-0000-0000-000000000000"} <= {row[1] for row in imported}
    assert {(row[0], row[6]) for row in imported} == {(START.value // 1000, variant) for variant in (None, "01")}
    # One row is a list of three.
    assert len(imported) == len(unusual) + 2
    monkeypatch.setenv("PUSULA_ENGINE", engine)
    assert events(monkeypatch, "lake [1]") == imported


def use_s3(monkeypatch, endpoint):
    for name, value in {
        "ENDPOINT_URL": endpoint,
        "REGION": "us-east-1",
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path, monkeypatch):
    """An address to write under, and the options that reach it."""
    if request.param == "disk":
        yield str(tmp_path), None
        return
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    use_s3(monkeypatch, endpoint)
    bucket = tmp_path.name.lower().replace("_", "-")
    store = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)
    store.create_dir(bucket)
    yield f"s3://{bucket}", (store, endpoint)
    server.stop()


@pytest.fixture
def parts_read(monkeypatch):
    names, read = [], lake_rows.read_part
    monkeypatch.setattr(lake_rows, "read_part", lambda part, *rest: (names.append(part.name), read(part, *rest))[1])
    return names


@pytest.mark.parametrize(
    ("read", "status", "error"),
    [(lake_parts, 500, BusyError), (lake_parts, 403, InputError), (_of_delta, 503, BusyError)],
)
def test_a_fault_of_s3_is_tried_again_and_a_refusal_is_not(monkeypatch, read, status, error):
    class Failing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD  # noqa: N815

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            use_s3(monkeypatch, f"http://127.0.0.1:{server.server_port}")
            with pytest.raises(error), reaching("the lake"):
                read("s3://bucket/lake")
        finally:
            server.shutdown()


def users_by_day(monkeypatch, lake):
    return events(monkeypatch, lake, "SELECT property_of(properties, 'day'), user_id FROM events")


def test_plain_parquet_is_read_again_only_where_it_changed(place, monkeypatch, parts_read):
    root, store = place[0], place[1][0] if place[1] else fs.LocalFileSystem()

    def put(day, users):
        store.create_dir(folder := f"{root.removeprefix('s3://')}/lake/day={day}")
        pq.write_table(table(day, users).drop_columns("day"), f"{folder}/p.parquet", filesystem=store)

    put(1, ["ann"])
    put(2, ["bob"])
    assert users_by_day(monkeypatch, f"{root}/lake") == [("1", "ann"), ("2", "bob")]
    put(2, ["cem", "dan"])
    assert users_by_day(monkeypatch, f"{root}/lake") == [("1", "ann"), ("2", "cem"), ("2", "dan")]
    assert parts_read == ["day=1/p.parquet", "day=2/p.parquet", "day=2/p.parquet"]


@pytest.mark.parametrize("features", [{}, {"delta.enableDeletionVectors": "true"}])
def test_a_delta_table_has_no_deleted_rows(place, monkeypatch, parts_read, features):
    s3, lake = place[1], f"{place[0]}/delta"
    options = {"allow_http": "true", "conditional_put": "etag"} if s3 else None
    for day in (1, 2):
        write_deltalake(
            lake, table(day), mode="append", partition_by=["day"], storage_options=options, configuration=features
        )
    assert len(users_by_day(monkeypatch, lake)) == 6
    DeltaTable(lake, storage_options=options).delete("day = '2' AND user_id <> 'bob'")
    assert users_by_day(monkeypatch, lake) == [("1", "ann"), ("1", "bob"), ("1", "cem"), ("2", "bob")]
    assert len(parts_read) == (2 if features else 3)


@pytest.mark.filterwarnings("ignore")
def test_an_iceberg_table_has_no_deleted_rows(place, monkeypatch, parts_read):
    root, s3 = place
    options = {"s3.endpoint": s3[1], "s3.region": "us-east-1"} if s3 else {}
    catalog = SqlCatalog("shop", uri="sqlite:///catalog.db", warehouse=root if s3 else f"file://{root}", **options)
    catalog.create_namespace("shop")
    written = catalog.create_table("shop.events", table(1).schema)
    for day in (1, 2):
        written.append(table(day))
    lake = written.location().removeprefix("file://")
    assert len(users_by_day(monkeypatch, lake)) == 6
    written.delete("day = '2' AND user_id != 'bob'")
    assert users_by_day(monkeypatch, lake) == [("1", "ann"), ("1", "bob"), ("1", "cem"), ("2", "bob")]
    assert len(parts_read) == 3


def test_the_folder_of_a_table_is_never_taken_for_plain_files(pusula, monkeypatch):
    write_deltalake("delta", table(1))
    assert "replaced and deleted rows" in pusula.refuses("import", "events", "delta")
    write_deltalake("around/delta", table(1), partition_by=["day"])
    for folder in ("around", "around/delta/day=1"):
        assert "a Delta table" in pusula.refuses("import", "events", folder)
    Path("again/metadata").mkdir(parents=True)
    for name in ("00000-a", "00001-b", "00002-c", "00000-d"):
        Path(f"again/metadata/{name}.metadata.json").touch()
    monkeypatch.setenv("PUSULA_LAKE", "again")
    assert "which is current" in pusula.refuses("explore")
    Path("hudi/.hoodie").mkdir(parents=True)
    monkeypatch.setenv("PUSULA_LAKE", "hudi")
    assert "a Hudi table" in pusula.refuses("explore")
