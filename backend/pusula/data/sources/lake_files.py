"""Parquet files that are not ours, read in place by either engine."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, cast

import duckdb

from pusula.data.readers.folders import data_files
from pusula.data.readers.layouts import Layout
from pusula.data.readers.table import OTHER
from pusula.data.sources.sql import Session, is_local, open_session, parquet
from pusula.errors import InputError
from pusula.settings.engine import Engine, EngineSettings

if TYPE_CHECKING:
    from pusula.data.sources.spark import SparkEngine

# The column in which Spark gives each row's file.
SPARK_FILE = "pusula file"
_NESTED = re.compile(r"struct|map|array|\[|blob|binary")
_FRACTIONAL = ("double", "float", "decimal")


def open_engine(engine: Engine, settings: EngineSettings, scratch: Path) -> AbstractContextManager[Session]:
    if engine == "duckdb":
        return open_session(scratch, settings.memory_mb)
    try:
        from pusula.data.sources.spark import open_spark
    except ModuleNotFoundError:
        raise InputError("Spark needs the spark extra. Install Pusula as pusula[spark].") from None
    return open_spark(settings.spark_master, settings.spark_config)


class LakeFiles:
    """A view of the files, and SQL for each of a layout's columns in it."""

    def __init__(
        self,
        session: Session,
        view: str,
        location: str,
        layout: Layout,
        renames: Mapping[str, str],
        *,
        is_attached: bool = False,
    ) -> None:
        self.view, self.location = view, location
        if not is_attached:
            _attach(session, view, location)
        described = [(name, kind.lower()) for name, kind, *_ in session.sql(f"DESCRIBE {view}").fetchall()]
        described = [(name, kind) for name, kind in described if name != SPARK_FILE]
        header = [name for name, _ in described]
        layout.require_unambiguous(header, renames, location)
        self.columns = {ours: described[place] for ours, place in layout.match(header, renames).items()}
        taken = {name for name, _ in self.columns.values()}
        # The files' other columns of single values, under names that none of ours can have.
        self.others = {
            name: f"{OTHER}{layout.kept_as(name, renames)}"
            for name, kind in described
            if name not in taken and not _NESTED.search(kind)
        }
        self.columns |= {self.others[name]: (name, kind) for name, kind in described if name in self.others}
        if "items" in header and "item_id" not in self.columns:
            raise InputError(
                f"{location} has lists under items, which cannot be read in place. Give a row for each item."
            )
        for column in layout.missing(self.columns):
            wanted = renames.get(column.name, column.name)
            raise InputError(f'{location} has no column "{wanted}". It has: {", ".join(header)}.')

    def text(self, name: str) -> str:
        """pandas stores whole numbers as fractions once one is missing, and 7.0 is then the id 7."""
        if name not in self.columns:
            return "NULL::VARCHAR"
        column = self._quoted(name)
        whole = f"CASE WHEN {column} = floor({column}) THEN CAST(CAST({column} AS BIGINT) AS VARCHAR) END"
        if self.columns[name][1].startswith("decimal"):
            # It may have more digits than a whole number holds.
            digits = f"CAST({column} AS VARCHAR)"
            short = f"regexp_replace({digits}, '[.]?0*$', '')"
            return f"CASE WHEN {column} = 0 THEN '0' WHEN {digits} LIKE '%.%' THEN {short} ELSE {digits} END"
        if self.columns[name][1].startswith(_FRACTIONAL):
            return f"coalesce({whole}, CAST({self.number(name)} AS VARCHAR))"
        return f"nullif(trim(CAST({column} AS VARCHAR)), '')"

    def number(self, name: str) -> str:
        """Null where it is missing, or is no finite number."""
        value = f"TRY_CAST({self._quoted(name)} AS DOUBLE)" if name in self.columns else "NULL::DOUBLE"
        return f"CASE WHEN abs({value}) < 1e308 THEN {value} END"

    def time(self, name: str) -> str:
        """Microseconds. A whole number's size tells its unit, and a time with no zone is in UTC."""
        column, kind = self._quoted(name), self.columns[name][1]
        if "int" not in kind and not kind.startswith(_FRACTIONAL):
            return f"epoch_us(TRY_CAST({column} AS TIMESTAMPTZ))"
        column = f"CAST({column} AS BIGINT)" if "int" in kind else self.number(name)
        units = f"WHEN {column} < {10**11} THEN {column} * 1000000 WHEN {column} < {10**14} THEN {column} * 1000"
        nanoseconds = f"CAST({column} AS BIGINT) // 1000"
        return f"CAST(CASE {units} WHEN {column} < {10**17} THEN {column} ELSE {nanoseconds} END AS BIGINT)"

    def _quoted(self, name: str) -> str:
        return '"{}"'.format(self.columns[name][0].replace('"', '""'))


def _attach(session: Session, view: str, location: str) -> None:
    files = [] if "://" in location else data_files([Path(location).expanduser().resolve()])
    if not is_local(session):
        cast("SparkEngine", session).attach(view, location)
        return
    if not files:
        raise InputError(
            f"DuckDB scores files in local and mounted folders. To read {location}, mount it or use Spark."
        )
    if not files[0].exists():
        raise InputError(f"There is no Parquet file at {location}.")
    session.execute("SET TimeZone = 'UTC'")
    try:
        session.execute(f"CREATE OR REPLACE TEMP VIEW {view} AS FROM {parquet(files, foreign=True)}")
    except duckdb.Error as error:
        raise InputError(f"{location} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
