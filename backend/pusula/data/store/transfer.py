"""Back up, restore and move a database. A backup is one SQLite file, whichever database it came from."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sa

from pusula.data.store import bulk, schema, tables
from pusula.data.store.database import Database
from pusula.data.store.keyring import Keyring
from pusula.errors import ConflictError, InputError

# A worker or a first look may write these before anyone has stored anything.
_INCIDENTAL = ("workers", "schedules", "job_runs", "sign_in_attempts")
_ROWS_AT_ONCE = 200


@contextmanager
def new_backup(path: Path) -> Iterator[Path]:
    """Yields where to write a backup. It appears at `path` only once it is whole, and only its owner can read it."""
    if path.exists():
        raise ConflictError(f"{path} exists, and a backup never replaces a file.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as folder:
        partial = Path(folder) / "backup.db"
        yield partial
        with closing(sqlite3.connect(partial)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")
        partial.chmod(0o600)
        partial.replace(path)


def write_backup(database: Database, path: Path) -> None:
    """The file shows one moment."""
    if database.is_sqlite:
        database.write_copy(path)
    else:
        with opened(path, database.keyring) as target:
            copy(database, target)


def restore(path: Path, database: Database, scratch: Path) -> int:
    """An older backup is upgraded on the way, and the file is left as it is. Returns the number of rows."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        own = Path(shutil.copyfile(path, Path(folder) / "backup.db"))
        try:
            with closing(sqlite3.connect(own)) as connection:
                connection.execute("SELECT version_num FROM alembic_version")
                is_whole = connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
        except sqlite3.DatabaseError:
            is_whole = False
        if not is_whole:
            raise InputError(f"{path} is not a whole backup of Pusula. Nothing was restored.")
        with opened(own, database.keyring) as source:
            return copy(source, database)


def copy(source: Database, target: Database) -> int:
    """Everything or nothing, into a database that holds nothing yet. Returns the number of rows."""
    with source.read() as reading, target.write("schema") as writing:
        for table in reversed(tables.metadata.sorted_tables):
            if table.name in _INCIDENTAL:
                writing.execute(table.delete())
            elif writing.execute(sa.select(1).select_from(table).limit(1)).first():
                raise ConflictError(
                    "The database to be filled already has data. Use an empty one, or a new PUSULA_HOME."
                )
        return sum(_copy_table(reading, writing, table) for table in tables.metadata.sorted_tables)


def _copy_table(reading: sa.Connection, writing: sa.Connection, table: sa.Table) -> int:
    rows = 0
    if all(isinstance(column.type, sa.Integer | sa.Double | sa.Boolean | sa.Text) for column in table.c):
        for batch in bulk.select(reading, sa.select(table)):
            rows += bulk.insert(writing, table, pa.Table.from_batches([batch]))
    else:
        found = reading.execute(sa.select(table), execution_options={"yield_per": _ROWS_AT_ONCE})
        for some in found.mappings().partitions():
            writing.execute(table.insert(), [dict(row) for row in some])
            rows += len(some)
    if rows and table.autoincrement_column is not None and writing.dialect.name == "postgresql":
        counter = sa.func.pg_get_serial_sequence(table.name, table.autoincrement_column.name)
        writing.execute(sa.select(sa.func.setval(counter, sa.func.max(table.autoincrement_column))))
    return rows


@contextmanager
def opened(path: Path, keyring: Keyring) -> Iterator[Database]:
    with closing(Database(sa.URL.create("sqlite", database=str(path)), keyring)) as database:
        schema.upgrade(database)
        yield database
