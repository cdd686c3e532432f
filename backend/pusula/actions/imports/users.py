"""User attributes, which segments are made from."""

from pathlib import Path

import pyarrow as pa

from pusula.actions.imports.repeats import firsts
from pusula.actions.imports.transaction import Importing, ImportOptions, Report
from pusula.actions.imports.versions import Content
from pusula.actions.imports.visitors import with_visitors
from pusula.data.readers.layouts import USERS
from pusula.data.readers.offline.inputs import rejecting
from pusula.data.readers.other_columns import OTHER
from pusula.data.store import batches, bulk, imports, tables
from pusula.data.workspace import Workspace
from pusula.errors import InputError


def import_users(workspace: Workspace, path: Path, options: ImportOptions) -> Report:
    """A later import overrides an earlier one for the same user, attribute and `valid_from`."""
    with Importing(workspace, "users", options) as importing:
        reader, read = importing.load(USERS, path)
        rows = importing.spool()
        for table in map(USERS.completed, with_visitors(read, reader)):
            for name in table.column_names:
                if name.startswith(OTHER):
                    attribute = pa.repeat(name.removeprefix(OTHER), len(table))
                    keys = {key: table[key] for key in ("user_id", "valid_from")}
                    rows.add(pa.table({**keys, "attribute": attribute, "value": table[name], "line": table["line"]}))
        if reader.theirs and not reader.ignored:
            raise InputError(f"{path.name} has no attribute column beside {', '.join(reader.theirs.values())}.")
        importing.require_rows(rows)

        content, key = Content(importing), ["user_id", "attribute", "valid_from"]
        for table in rows.grouped(key[:1], [*key[1:], "line"]):
            reject = rejecting(table, reader.name, importing.problems)
            cause = "this user has another value for the same attribute and time"
            content.add(firsts(table, key, ["value"], reject, cause).drop_columns("line"))
        importing.report.notes.append(f"Attributes: {', '.join(reader.ignored)}.")
        with importing.transaction({"content": content.digest}, "users") as (connection, import_id):
            if imports.latest_options(connection, "users").get("content") == content.digest:
                importing.report.duplicates = content.spool.rows
            else:
                batches.add(connection, import_id, content.spool.rows)
                for table in content.without_erased(connection, "user_id", "valid_from"):
                    importing.report.added += bulk.insert(
                        connection, tables.user_attributes, table, import_id=import_id
                    )
        return importing.report
