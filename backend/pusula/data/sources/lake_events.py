"""A lake's rows as DuckDB's copy keeps them: as events, beside what it takes to get the logged rows back."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.readers.placeholders import PLACEHOLDERS
from pusula.data.sources.lake_parts import FILE
from pusula.data.sources.lake_repeats import REPEAT_KEY
from pusula.data.sources.lake_rows import ROW_COLUMNS
from pusula.data.sources.source import EVENT_COLUMNS, NO_VALUE_IN, cleaned
from pusula.data.sources.sql import Session, parquet, sent, user_key
from pusula.times import DAY

# The words that each column reads as missing. `logged_NAME` keeps them. The reader has already put an anonymous id in
# a placeholder's place, where there is one.
_BLANKED = {"user_id": PLACEHOLDERS, **NO_VALUE_IN}
_FURTHER_TEXTS = ("event_id", "anonymous_id", FILE, *(f"logged_{name}" for name in _BLANKED))


def to_keep(session: Session, rows: pa.Table) -> pa.Table:
    """Rows with ROW_COLUMNS as the events that they are, unless the rest of the lake says otherwise.

    It gives what `cleaned` would. Passing every column through DuckDB for that would take four times as long.
    """
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for name, words in _BLANKED.items():
        is_blank = pc.is_in(rows[name], pa.array(words))
        columns[f"logged_{name}"] = pa.nulls(len(rows), pa.string())
        if pc.any(is_blank).as_py():
            columns[f"logged_{name}"] = pc.if_else(is_blank, rows[name], None)
            columns[name] = pc.if_else(is_blank, None, rows[name])
    users = pc.dictionary_encode(columns["user_id"].combine_chunks())
    columns["user_key"] = _for_each(session, pa.table({"id": users.dictionary}), user_key("id")).take(users.indices)
    columns["repeat_key"] = _for_each(session, rows, REPEAT_KEY)
    columns["import_id"] = pa.repeat(0, len(rows))
    columns["at_midnight"] = pa.array(rows["timestamp"].to_numpy() % DAY == 0)
    return pa.table({name: columns[name] for name in ("user_key", *EVENT_COLUMNS.names, *_FURTHER_TEXTS, "repeat_key")})


def as_logged(files: Iterable[Path]) -> str:
    """SQL for the rows that `to_keep` was given, with EVENT_COLUMNS and their `repeat_key`."""
    names = dict.fromkeys([*ROW_COLUMNS.names, *EVENT_COLUMNS.names, "repeat_key"])
    columns = (f"coalesce(logged_{name}, {name}) AS {name}" if name in _BLANKED else name for name in names)
    return f"(SELECT {', '.join(columns)} FROM {parquet(files)})"


def events_alone(rows: str) -> str:
    """A query with the columns of `to_keep`, in which all but the events are null. An erased id may be among them."""
    blanks = ", ".join(f"CAST(NULL AS VARCHAR) AS {name}" for name in _FURTHER_TEXTS)
    return f"SELECT *, {blanks}, CAST(NULL AS BIGINT) AS repeat_key FROM ({cleaned(rows)})"


def _for_each(session: Session, rows: pa.Table, key: str) -> pa.Array:
    """A key for each row, in their order. The engine keeps no order."""
    name = sent(session, "keyed", rows.append_column("place", pa.array(np.arange(len(rows)))))
    found = session.sql(f"SELECT place, {key} AS own_key FROM {name}").to_arrow_table()
    session.unregister(name)
    keys = np.empty(len(rows), np.int64)
    keys[found["place"].to_numpy()] = found["own_key"].to_numpy()
    return pa.array(keys)
