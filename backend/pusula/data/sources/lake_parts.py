"""The files of a lake: plain Parquet, or those that a Delta or an Iceberg table holds now. On a disk, or in S3."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from pusula.data.readers import folders
from pusula.errors import BusyError, InputError

# The column that says which file a row is in.
FILE = "lake_file"
_ROWS_AT_ONCE = 200_000
TABLE_MARKS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
# How Arrow and delta-rs report a server that is down, overloaded or out of reach.
_PASSING = re.compile(
    r"NETWORK_CONNECTION|INTERNAL_FAILURE|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING|REQUEST_TIMEOUT"
    r"|(?i:status(?: code)?:? \(?(?:5\d\d|429)|error sending request)"
)
# delta-rs puts each cause of an error on a line of its own, behind a coloured arrow.
_NESTED_CAUSE = re.compile(r"\n\s*(?:\x1b\[\d+m)?↳(?:\x1b\[\d+m)? ")
_METADATA = re.compile(r"v?(\d+)\b.*\.metadata\.json")


@dataclass(frozen=True)
class LakePart:
    name: str
    # Changes whenever its rows may have.
    version: object
    batches: Callable[[], Iterable[pa.RecordBatch]]
    partitions: Mapping[str, str | None] = field(default_factory=dict)
    # For a plain Parquet file on a disk, which Spark can read by itself.
    path: Path | None = None


def lake_parts(location: str) -> list[LakePart]:
    if "://" in location and not location.startswith("s3://"):
        raise InputError(f"DuckDB reads folders and s3:// addresses. To read {location}, mount it or use Spark.")
    with reaching(location):
        if location.startswith("s3://"):
            return _in_s3(location.rstrip("/"))
        return _on_disk(Path(location).expanduser().resolve())


@contextmanager
def reaching(what: str) -> Iterator[None]:
    """Storage that does not answer may do so later. A file that cannot be understood will not change."""
    try:
        yield
    except (InputError, BusyError):
        raise
    except ModuleNotFoundError as error:
        extra = "delta" if error.name == "deltalake" else "iceberg"
        raise InputError(f"{what} needs the {extra} extra. Install Pusula as pusula[{extra}].") from None
    except Exception as error:
        # Each library has errors of its own.
        cause = _NESTED_CAUSE.sub(": ", str(error) or type(error).__name__).splitlines()[0]
        is_passing = isinstance(error, FileNotFoundError) or _PASSING.search(cause)
        raise (BusyError if is_passing else InputError)(f"{what} cannot be read: {cause}") from None


def _on_disk(root: Path) -> list[LakePart]:
    if _METADATA.fullmatch(root.name):
        return _of_iceberg(str(root))
    kind = folders.table_kind(root) if root.is_dir() else None
    if kind == "a Delta":
        return _of_delta(str(root))
    if kind == "an Iceberg":
        return _of_iceberg(str(root / "metadata" / _newest(each.name for each in (root / "metadata").iterdir())))
    files = folders.files_in(root) if root.is_dir() else [root] * root.exists()
    return [
        LakePart(
            str(path.relative_to(root)) if path != root else path.name,
            (str(path), (stat := path.stat()).st_size, stat.st_mtime_ns),
            partial(_parquet, fs.LocalFileSystem(), str(path)),
            folders.partitions_of(path),
            path,
        )
        for path in files
    ]


def _in_s3(location: str) -> list[LakePart]:
    if _METADATA.fullmatch(location.rpartition("/")[2]):
        return _of_iceberg(location)
    region, endpoint = _s3_place()
    store, root = fs.S3FileSystem(region=region, endpoint_override=endpoint), location.removeprefix("s3://")
    found = [store.get_file_info(root)]
    found = (
        found if found[0].is_file else store.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
    )
    files: dict[tuple[str, ...], fs.FileInfo] = {
        PurePosixPath(each.path).relative_to(root).parts or (each.base_name,): each for each in found if each.is_file
    }
    tops = {names[0] for names in files}
    if "_delta_log" in tops:
        return _of_delta(location)
    if metadata := [names[1] for names in files if names[0] == "metadata" and _METADATA.fullmatch(names[-1])]:
        return _of_iceberg(f"{location}/metadata/{_newest(metadata)}")
    around = folders.enclosing(PurePosixPath(root))
    outside = store.get_file_info([f"{around}/{mark}" for mark in TABLE_MARKS if around.name and str(around) != root])
    for path in [each.path for each in outside if each.type != fs.FileType.NotFound] + [e.path for e in files.values()]:
        if table := re.match(r"(.*)/(_delta_log|\.hoodie|metadata(?=$|/[^/]*\.metadata\.json))(/|$)", path):
            raise folders.not_plain(f"s3://{table[1]}", TABLE_MARKS[table[2]])
    return [
        LakePart(
            "/".join(names),
            (each.path, each.size, each.mtime_ns),
            partial(_parquet, store, each.path),
            folders.partitions_of(PurePosixPath(each.path)),
        )
        for names, each in sorted(files.items())
        if each.size and folders.is_data(names)
    ]


def _s3_place() -> tuple[str | None, str | None]:
    """The region and the endpoint, from the variables that AWS's own tools read. Each library reads the keys itself."""
    region, endpoint = (
        os.environ.get(first) or os.environ.get(second) or None
        for first, second in (("AWS_REGION", "AWS_DEFAULT_REGION"), ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"))
    )
    return region, endpoint


def _parquet(store: fs.FileSystem, path: str) -> Iterator[pa.RecordBatch]:
    with store.open_input_file(path) as file:
        yield from pq.ParquetFile(file, pre_buffer=False).iter_batches(_ROWS_AT_ONCE)


def _of_delta(location: str) -> list[LakePart]:
    from deltalake import DeltaTable, QueryBuilder
    from deltalake.exceptions import DeltaProtocolError

    region, endpoint = _s3_place()
    options = {
        "region": region,
        "endpoint": endpoint,
        "allow_http": "true" if str(endpoint).startswith("http:") else None,
    }
    given = {name: value for name, value in options.items() if value} if "://" in location else None
    table = DeltaTable(location, storage_options=given)
    try:
        dataset = table.to_pyarrow_dataset()
    except DeltaProtocolError:
        # With deletion vectors or renamed columns, a file alone does not say what its rows are.
        def whole() -> Any:
            return pa.RecordBatchReader.from_stream(
                QueryBuilder().register("lake", table).execute("SELECT * FROM lake")
            )

        return [LakePart(location, (table.metadata().id, table.version()), whole)]
    return [
        LakePart(
            each.path,
            (table.metadata().id, each.path, str(dataset.schema)),
            partial(each.to_batches, schema=dataset.schema, batch_size=_ROWS_AT_ONCE),
        )
        for each in sorted(dataset.get_fragments(), key=lambda each: each.path)
    ]


def _of_iceberg(metadata: str) -> list[LakePart]:
    from pyiceberg.expressions import AlwaysTrue
    from pyiceberg.io.pyarrow import ArrowScan
    from pyiceberg.table import StaticTable

    place = dict(zip(("s3.region", "s3.endpoint"), _s3_place(), strict=True))
    table = StaticTable.from_metadata(metadata, {name: value for name, value in place.items() if value})
    scan = ArrowScan(table.metadata, table.io, table.schema(), AlwaysTrue())
    return [
        LakePart(
            task.file.file_path.rpartition("/")[2],
            (task.file.file_path, sorted(each.file_path for each in task.delete_files), table.schema().schema_id),
            partial(scan.to_record_batches, [task]),
        )
        for task in sorted(table.scan().plan_files(), key=lambda task: task.file.file_path)
    ]


def _newest(names: Iterable[str]) -> str:
    """Only a catalogue knows which file is in force after a table was made again, or after two writers met."""
    numbered = sorted((int(found[1]), name) for name in names if (found := _METADATA.fullmatch(name)))
    for (number, name), (other, _) in (numbered[:2], numbered[-2:]) if len(numbered) > 1 else ():
        if number == other:
            raise InputError(
                f"The Iceberg table has two metadata files with the number of {name}, so its folder does not show "
                "which is current. Set PUSULA_LAKE to the metadata file that your catalogue names."
            )
    return numbered[-1][1]
