"""Read back what `import items` and `import queries` stored."""

import json
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pusula.data.store import datasets
from pusula.data.store.datasets import Dataset
from pusula.data.workspace import Workspace

_ITEM = pa.schema(
    {"item_id": pa.string(), "title": pa.string(), "released": pa.int64()}
    | {"text": pa.string(), "image_url": pa.string()}
)
_QUERY = pa.schema({"query_id": pa.string(), "text": pa.string()})


def item_table(
    workspace: Workspace, files: Sequence[Dataset] | None = None, ids: Sequence[str] | None = None
) -> pa.Table:
    """One row for each item: item_id, title, released, text and image_url, then every other column as text.

    By default it reads every file in force, and every item.
    """
    if files is None:
        with workspace.database.read() as connection:
            files = datasets.item_files(connection)
    return _merged(workspace, files, _ITEM, ids)


def query_table(
    workspace: Workspace, files: Sequence[Dataset] | None = None, ids: Sequence[str] | None = None
) -> pa.Table:
    """One row for each query: query_id and text, then every other column as text.

    By default it reads every file in force, and every query.
    """
    if files is None:
        with workspace.database.read() as connection:
            files = datasets.query_files(connection)
    return _merged(workspace, files, _QUERY, ids)


def _merged(workspace: Workspace, files: Sequence[Dataset], own: pa.Schema, ids: Sequence[str] | None) -> pa.Table:
    """A later file overrides an earlier one, wherever it gives a value."""
    key = own.names[0]
    tables = [workspace.copy.rows(file) for file in files]
    if ids is not None:
        tables = [table.filter(pc.is_in(table[key], pa.array(ids, pa.string()))) for table in tables]
    rows = pa.concat_tables([own.empty_table(), *map(_unpacked, tables)], promote_options="default")
    if len(files) < 2:
        return rows
    # Arrow cannot tell a column from the result of aggregating another by name, so they go by number.
    numbered = rows.rename_columns([str(place) for place in range(rows.num_columns)])
    latest = numbered.group_by("0", use_threads=False).aggregate([(name, "last") for name in numbered.column_names[1:]])
    return latest.rename_columns(rows.column_names)


def _unpacked(table: pa.Table) -> pa.Table:
    if "other" not in table.column_names:
        return table
    distinct = pc.unique(table["other"]).drop_null()
    places = pc.index_in(table["other"], distinct)
    records = [json.loads(each) for each in distinct.to_pylist()]
    table = table.drop_columns("other")
    for name in dict.fromkeys(name for record in records for name in record):
        values = pa.array([record.get(name) for record in records], pa.string())
        table = table.append_column(f"{name} (own)" if name in table.column_names else name, values.take(places))
    return table
