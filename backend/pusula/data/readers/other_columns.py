"""An input's columns beyond those of its layout."""

import json

import pyarrow as pa
import pyarrow.compute as pc

# They are passed on as text, under their own name behind this prefix.
OTHER = "other:"


def packed_others(table: pa.Table) -> pa.ChunkedArray:
    """Each row's other columns as a JSON object, without the empty ones."""
    members = []
    for name in table.column_names:
        if name.startswith(OTHER):
            key, distinct = (
                json.dumps(name.removeprefix(OTHER), ensure_ascii=False),
                pc.unique(table[name]).drop_null(),
            )
            encoded = [f",{key}:{json.dumps(value, ensure_ascii=False)}" for value in distinct.to_pylist()]
            members.append(pa.array(encoded, pa.string()).take(pc.index_in(table[name], distinct)))
    if not members:
        return pa.nulls(table.num_rows, pa.string())
    joined = pc.binary_join_element_wise(*members, "", null_handling="replace")
    wrapped = pc.binary_join_element_wise("{", pc.utf8_slice_codeunits(joined, 1), "}", "")
    return pc.if_else(pc.equal(joined, ""), None, wrapped)
