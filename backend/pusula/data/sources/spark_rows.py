"""A lake's rows on Spark. The executors read the files whose columns are plain, and SQL cleans those.

Any other file passes through the importer's own reader in this process, so both engines give the same events.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pyarrow as pa
import pyarrow.parquet as pq

from pusula.data.readers.layouts import BUILT_IN_TYPES, EVENTS
from pusula.data.readers.nested import LISTED_IDS
from pusula.data.readers.placeholders import NO_ANONYMOUS_ID, PLACEHOLDERS
from pusula.data.readers.table import OTHER
from pusula.data.readers.values import NO_BREAK_SPACES, stored_ids
from pusula.data.sources.lake_files import SPARK_FILE, LakeFiles
from pusula.data.sources.lake_parts import FILE, LakePart, lake_parts, reaching
from pusula.data.sources.lake_rows import ROW_COLUMNS, TEXT_COLUMNS, Unreadable, read_part
from pusula.data.sources.source import present
from pusula.data.sources.sql import Session, sent, text, texts, view
from pusula.errors import InputError
from pusula.settings import Settings

if TYPE_CHECKING:
    from pusula.data.sources.spark import SparkEngine

# Text that an import may store otherwise: with a combining mark, or with unusual space at either end.
_MAY_CHANGE = r"[\p{M}\x{1160}-\x{11FF}]|^[\p{Z}\p{Cc}]|[\p{Z}\p{Cc}]$"


def spark_rows(session: Session, settings: Settings, unreadable: Unreadable) -> list[str]:
    """Tables with ROW_COLUMNS. In those that SQL cleaned, a time, a user or a type that cannot be read is null."""
    location = settings.lake or ""
    if "://" in location:
        return [_checked(session, LakeFiles(session, "lake_files", location, EVENTS, settings.lake_columns), settings)]
    alike: dict[object, list[LakePart]] = {}
    tables: list[pa.Table] = []
    for part in lake_parts(location):
        if schema := _plain_schema(part, settings):
            alike.setdefault((tuple(zip(schema.names, schema.types, strict=True)), tuple(part.partitions)), []).append(
                part
            )
        else:
            tables += read_part(part, settings, unreadable)
    rows = [_checked(session, files, settings) for files in _attached(session, list(alike.values()), settings)]
    return [*rows, *([sent(session, "lake_rows", pa.concat_tables(tables))] if tables else [])]


def _attached(session: Session, groups: Sequence[list[LakePart]], settings: Settings) -> Iterator[LakeFiles]:
    for number, parts in enumerate(groups):
        name, files = f"lake_files_{number}", {cast(Path, part.path): part.partitions for part in parts}
        cast("SparkEngine", session).attach_files(name, files)
        yield LakeFiles(session, name, parts[0].name, EVENTS, settings.lake_columns, is_attached=True)


def _plain_schema(part: LakePart, settings: Settings) -> pa.Schema | None:
    """None unless SQL reads each of our columns as an import does, and Spark can open the others."""
    if part.path is None or "clicked" in settings.lake_columns:
        return None
    with reaching(part.name):
        schema = pq.read_schema(part.path)
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in schema.types]
    places, is_a = EVENTS.match(schema.names, settings.lake_columns), pa.types
    fits = {
        "time": (is_a.is_timestamp, is_a.is_signed_integer),
        "position": (is_a.is_signed_integer,),
        "number": (is_a.is_signed_integer, is_a.is_float64),
    }
    for column in (each for each in EVENTS.columns if each.name in places):
        tests = fits.get(column.kind, (is_a.is_string, is_a.is_large_string, is_a.is_signed_integer, is_a.is_null))
        if not any(test(kinds[places[column.name]]) for test in tests):
            return None
    is_nested = any(
        name in ("items", "properties") and is_a.is_nested(kind) for name, kind in zip(schema.names, kinds, strict=True)
    )
    has_paths = any(theirs not in (*schema.names, *part.partitions) for theirs in settings.lake_columns.values())
    is_unknown = any(isinstance(kind, pa.BaseExtensionType) or is_a.is_time(kind) for kind in kinds)
    has_lists = "items" in schema.names and not is_a.is_integer(kinds[schema.names.index("items")])
    return None if is_nested or has_paths or is_unknown or has_lists or "timestamp" not in places else schema


def _checked(session: Session, files: LakeFiles, settings: Settings) -> str:
    if absent := sorted(settings.lake_columns.keys() - files.columns.keys()):
        raise InputError(f'{files.location} has no column "{settings.lake_columns[absent[0]]}".')
    rows = _typed(session, files, settings)
    listed = f"SELECT item_id FROM {rows} WHERE regexp_matches(item_id, {text(LISTED_IDS)}) LIMIT 1"
    for (cell,) in session.sql(listed).fetchall():
        raise InputError(f'{files.location} has lists in item_id, such as "{cell[:40]}". Name that column items.')
    return f"(SELECT {', '.join(ROW_COLUMNS.names)} FROM {rows})"


def _typed(session: Session, files: LakeFiles, settings: Settings) -> str:
    columns = {name: files.text(name) for name in TEXT_COLUMNS}
    forms, joins = _stored_forms(session, files), ""
    for name, spellings in forms.items():
        joins += f" LEFT JOIN {spellings} ON {spellings}.as_written = {columns[name]}"
        columns[name] = f"CASE WHEN {spellings}.as_written IS NULL THEN {columns[name]} ELSE {spellings}.as_stored END"
    kind, anonymous = columns["type"], present(columns["anonymous_id"], NO_ANONYMOUS_ID)
    named = "".join(f"WHEN lower({kind}) = lower({text(a)}) THEN {text(b)} " for a, b in settings.event_names.items())
    columns["type"] = f"CASE {named} WHEN lower({kind}) IN ({texts(BUILT_IN_TYPES)}) THEN lower({kind}) ELSE {kind} END"
    columns["event_id"] = present(columns["event_id"])
    columns["user_id"] = f"coalesce({present(columns['user_id'], PLACEHOLDERS)}, {anonymous}, {columns['user_id']})"
    members = ", ".join(f"{text(ours.removeprefix(OTHER))}: {files.text(ours)}" for ours in files.others.values())
    columns["properties"] = f"CAST(to_json({{{members}}}) AS VARCHAR)" if members else "NULL::VARCHAR"
    columns[FILE] = f'"{SPARK_FILE}"'
    for name in ("query_id", "item_id"):
        columns[name] = f"translate({columns[name]}, {text(NO_BREAK_SPACES)}, {text(' ' * len(NO_BREAK_SPACES))})"
    query = f"""
        SELECT {files.time("timestamp")} AS timestamp, {files.number("value")} AS value,
               CAST({files.number("position")} AS INT) + {1 - settings.first_position} AS position,
               {", ".join(f"{sql} AS {name}" for name, sql in columns.items())}
        FROM {files.view} {joins}
    """
    return view(session, "lake_rows", query)


def _stored_forms(session: Session, files: LakeFiles) -> dict[str, str]:
    """For each column that has text which an import would store otherwise, a table of as_written and as_stored.

    Few values are so written. They pass through the importer's own function, which SQL could only imitate.
    """
    found = {}
    for name in (name for name in TEXT_COLUMNS if name in files.columns):
        column = files.text(name)
        query = f"SELECT DISTINCT {column} FROM {files.view} WHERE regexp_matches({column}, {text(_MAY_CHANGE)})"
        written = [each for (each,) in session.sql(query).fetchall()]
        if changed := [pair for pair in zip(written, stored_ids(written), strict=True) if pair[0] != pair[1]]:
            cells = [pa.array(each, pa.string()) for each in zip(*changed, strict=True)]
            found[name] = sent(session, "spellings", pa.table(cells, ["as_written", "as_stored"]))
    return found
