"""A session on Spark. Each query is translated from DuckDB's dialect, so both engines run one definition of it."""

import atexit
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyspark
import sqlglot
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions
from sqlglot import exp

from pusula.data.readers import folders
from pusula.data.sources.lake_files import SPARK_FILE
from pusula.data.sources.lake_parts import TABLE_MARKS
from pusula.errors import InputError

# What makes Spark read SQL and Parquet as DuckDB does.
_SEMANTICS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
}
_ADDRESS = "pusula address"
_QUIET = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}


@dataclass(frozen=True)
class _Rows:
    frame: DataFrame

    def fetchall(self) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self.frame.collect()]

    def to_arrow_table(self) -> pa.Table:
        return self.frame.toArrow()


class SparkEngine:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark

    def execute(self, statement: str) -> None:
        """Takes CREATE TEMP TABLE or VIEW with a query, and DROP TABLE. A table's rows stay on the executors."""
        parsed = sqlglot.parse_one(statement, read="duckdb")
        name = next(parsed.find_all(exp.Table)).name
        if isinstance(parsed, exp.Drop):
            self.unregister(name)
            return
        frame = self._spark.sql(_translated(parsed.expression))
        (frame.localCheckpoint() if parsed.args["kind"] == "TABLE" else frame).createOrReplaceTempView(name)

    def sql(self, query: str) -> _Rows:
        return _Rows(self._spark.sql(_translated(sqlglot.parse_one(query, read="duckdb"))))

    def register(self, name: str, table: pa.Table) -> None:
        self._spark.createDataFrame(table).createOrReplaceTempView(name)

    def unregister(self, name: str) -> None:
        self._spark.catalog.dropTempView(name)

    def attach(self, name: str, location: str) -> None:
        """The files are listed once, so every query sees the same ones."""
        # The executors' working folder is not ours.
        address = location if "://" in location else str(Path(location).expanduser().resolve())
        try:
            every = self._spark.read.format("binaryFile").option("recursiveFileLookup", "true").load(address)
            self._refuse_tables(every.inputFiles())
            frame = self._spark.read.option("mergeSchema", "true").parquet(address)
            if missed := sorted(set(every.inputFiles()) - set(frame.inputFiles())):
                raise InputError(f"Spark would skip {missed[0]}. Put every file of {location} at the same depth.")
            _with_file(frame).createOrReplaceTempView(name)
        except PySparkException as error:
            raise InputError(f"Spark cannot read {location} as Parquet: {str(error).splitlines()[0]}") from None

    def _refuse_tables(self, files: Iterable[str]) -> None:
        """Spark hides a table's log, and would read its deleted and replaced rows as plain Parquet."""
        spark: Any = self._spark
        hadoop = spark._jsparkSession.sessionState().newHadoopConf()
        places = set()
        for file in map(urlsplit, files):
            folder = PurePosixPath(unquote(file.path)).parent
            # Delta may put files in folders with random names.
            around = (folders.enclosing(folder), folders.enclosing(folder.parent))
            places |= {f"{file.scheme}://{file.netloc}{each}" for each in around if each.name}
        for place in sorted(places):
            for mark, kind in TABLE_MARKS.items():
                path = spark._jvm.org.apache.hadoop.fs.Path(f"{place}/{mark}")
                if path.getFileSystem(hadoop).exists(path):
                    raise folders.not_plain(place, kind)

    def attach_files(self, name: str, files: Mapping[Path, Mapping[str, str | None]]) -> None:
        """Files with the same columns, each with the values of its partitions. Those stay text, as 01 must."""
        try:
            frame = self._spark.read.parquet(*(re.sub(r"([\[\]{}*?\\])", r"\\\1", str(path)) for path in files))
        except PySparkException as error:
            raise InputError(f"Spark cannot read {next(iter(files))}: {str(error).splitlines()[0]}") from None
        frame = _with_file(frame)
        if added := [each for each in next(iter(files.values())) if each.lower() not in map(str.lower, frame.columns)]:
            found = {address: files[Path(unquote(urlsplit(address).path))] for address in frame.inputFiles()}
            columns = {each: pa.array([own[each] for own in found.values()], pa.string()) for each in added}
            values = self._spark.createDataFrame(pa.table({_ADDRESS: list(found), **columns}))
            frame = frame.withColumn(_ADDRESS, functions.input_file_name()).join(
                functions.broadcast(values), _ADDRESS, "left"
            )
        frame.drop(_ADDRESS).createOrReplaceTempView(name)


def _with_file(frame: DataFrame) -> DataFrame:
    return frame.withColumn(SPARK_FILE, functions.col("_metadata.file_path"))


@contextmanager
def open_spark(master: str | None, config: Mapping[str, str]) -> Iterator[SparkEngine]:
    """A process has one Spark application, and each session has its own names within it."""
    if master and master.startswith("local-cluster"):
        os.environ.setdefault("SPARK_HOME", str(Path(pyspark.__file__).parent))
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    builder = SparkSession.Builder().appName("Pusula").config(map={**_QUIET, **config})
    try:
        spark = (builder.master(master) if master else builder).getOrCreate().newSession()
    except PySparkException as error:
        raise InputError(f"Spark did not start: {error} It needs Java 17 or later.") from None
    # Left to the JVM's own exit, executors that are still connected fill the terminal with errors.
    atexit.unregister(_stop)
    atexit.register(_stop, spark)
    for name, value in _SEMANTICS.items():
        spark.conf.set(name, value)
    yield SparkEngine(spark)


def _stop(spark: SparkSession) -> None:
    spark.sparkContext.setLogLevel("OFF")
    spark.stop()


def _translated(query: Any) -> str:
    """Inner parts come first, so each rule sees its arguments as they will be sent."""
    for node in reversed(list(query.walk())):
        if (corrected := _corrected(node)) is not None:
            node.replace(corrected)
    return str(query.sql("spark", unsupported_level=sqlglot.ErrorLevel.RAISE))


def _corrected(node: Any) -> Any:
    """Where sqlglot's own translation would be approximate, or would not run."""

    def call(name: str, *arguments: Any) -> exp.Anonymous:
        return exp.Anonymous(this=name, expressions=list(arguments))

    if isinstance(node, exp.IntDiv):
        return call("div", node.this, node.expression)
    if isinstance(node, exp.Literal) and node.is_number and not node.is_int:
        # Spark would take it for a decimal.
        return exp.cast(exp.Literal.string(node.name), "DOUBLE")
    if isinstance(node, exp.PercentileCont):
        return call("percentile", node.this, node.expression)
    if isinstance(node, exp.PercentileDisc):
        order = exp.Order(expressions=[exp.Ordered(this=node.this, nulls_first=True)])
        return exp.WithinGroup(this=call("percentile_disc", node.expression), expression=order)
    if isinstance(node, exp.Window) and isinstance(node.this, exp.RowNumber) and node.sql() == "ROW_NUMBER() OVER ()":
        # Only distinct numbers are wanted, and counting them off would bring every row to one executor.
        return call("monotonically_increasing_id")
    if isinstance(node, exp.Anonymous) and node.name.lower() in ("md5_number_lower", "hash"):
        # Keys never leave a session, so any good hash will do. Spark's skips a null, and so forgets its place.
        parts = [part for each in node.expressions for part in (each, call("isnull", each.copy()))]
        return call("abs", call("xxhash64", *parts))
    if isinstance(node, exp.Anonymous) and node.name.lower() == "property_of":
        members, name = node.expressions
        return call("try_element_at", call("from_json", members, exp.Literal.string("map<string,string>")), name)
    if isinstance(node, exp.Anonymous) and node.name.lower() == "epoch_us":
        return call("unix_micros", *node.expressions)
    return None
