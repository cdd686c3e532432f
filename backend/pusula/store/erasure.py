"""Remove one person from every table."""

import json
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from pusula.store import batches, datasets, events, imports, results, tables


@dataclass(frozen=True)
class Erasure:
    ids: Collection[str]
    # The days, since 1970, on which they had events.
    days: frozenset[int]
    # How many rows went, by where they were.
    removed: dict[str, int]


def remove(connection: sa.Connection, ids: Collection[str], keep: Collection[str]) -> Erasure:
    """Data sets filed under a name in `keep` are left alone."""
    c = tables.aliases.c
    # A shared device must stay shared, or all its events would become the remaining user's.
    shared = tables.aliases.update().where(c.user_id.in_(ids), c.anonymous_id.not_in(ids))
    for each in ids:
        unnamed = shared.where(c.user_id == each).values(user_id=f"erased {secrets.token_hex(8)}")
        for import_id in set(connection.scalars(unnamed.returning(c.import_id))):
            batches.mark_changed(connection, import_id)
    lost_events, days = events.remove_users(connection, ids)
    lost = {
        "events": lost_events,
        "attribute values": _delete(connection, tables.user_attributes, tables.user_attributes.c.user_id.in_(ids)),
        "joined ids": _delete(connection, tables.aliases, c.anonymous_id.in_(ids)),
    }
    for what, by_import in lost.items():
        for import_id, rows in by_import.items():
            # The joins that came with events are not among their import's rows.
            if what != "joined ids" or imports.get(connection, import_id).kind == "aliases":
                imports.count(connection, import_id, added=-rows, duplicates=0)
            batches.mark_changed(connection, import_id)
    removed = {what: rows.total() for what, rows in lost.items()}
    removed["rows set aside"] = _from_set_aside_rows(connection, ids)
    removed |= _from_datasets(connection, ids, keep)
    _from_examples(connection, ids)
    _from_notes(connection, ids)
    if any(removed.values()):
        imports.count_erasure(connection)
        # One may name the user, or be about them alone.
        results.keep_latest(connection, "exploration", 0)
    return Erasure(ids, days, {what: rows for what, rows in removed.items() if rows})


def _delete(connection: sa.Connection, table: sa.Table, which: sa.ColumnElement[bool]) -> Counter[int]:
    return Counter(connection.scalars(table.delete().where(which).returning(table.c.import_id)))


def _from_set_aside_rows(connection: sa.Connection, ids: Collection[str]) -> int:
    """Their columns are not known, so a row goes if any whole field is one of the ids."""
    c = tables.set_aside_rows.c
    # These rows are kept as they were sent, so an accent may stand apart from its letter.
    forms = {form for each in ids for form in (each, unicodedata.normalize("NFD", each))}
    spellings = {spelled for each in forms for spelled in (each, json.dumps(each, ensure_ascii=False)[1:-1])}
    either = "|".join(map(re.escape, spellings))
    whole = re.compile(rf"""(?:^|["',;|\s])(?:{either})(?:$|[\\"',;|\s}}\]])""")
    removed = 0
    for column, pattern in ((c.content, whole), (c.cause, re.compile(f'"(?:{either})"'))):
        near = sa.or_(*(column.contains(spelled, autoescape=True) for spelled in spellings))
        for text in connection.scalars(sa.select(column).where(near).distinct()).all():
            if pattern.search(text):
                for import_id, rows in _delete(connection, tables.set_aside_rows, column == text).items():
                    imports.count(connection, import_id, 0, 0, set_aside=-rows)
                    removed += rows
    return removed


def _from_datasets(connection: sa.Connection, ids: Collection[str], keep: Collection[str]) -> Counter[str]:
    """A data set keeps its digest, so that importing the same file again does not bring the user back."""
    removed: Counter[str] = Counter()
    c = tables.datasets.c
    for dataset_id, kind, name in connection.execute(sa.select(c.id, c.kind, c.name).where(c.kind != "items")).all():
        table = datasets.ROW_TABLES[kind]
        theirs = (table.c.dataset_id == dataset_id) & table.c["user_id" if kind == "outcomes" else "query_id"].in_(ids)
        if name not in keep and (rows := connection.execute(table.delete().where(theirs)).rowcount):
            connection.execute(tables.datasets.update().where(c.id == dataset_id).values(rows=c.rows - rows))
            removed[f"{'outcomes of' if kind == 'outcomes' else 'offline rows of'} {name}"] += rows
    return removed


def _from_notes(connection: sa.Connection, ids: Collection[str]) -> None:
    """An import's note may show a cell as an example. A number by itself is taken for a count."""
    c, words = tables.imports.c, "|".join(re.escape(each) for each in ids if not each.isdigit())
    named = re.compile(rf"(?<!\w)(?:{words})(?!\w)")
    for import_id, notes in connection.execute(sa.select(c.id, c.notes).where(c.notes.is_not(None))).all():
        if words and any(map(named.search, notes)):
            imports.set_notes(connection, import_id, [note for note in notes if not named.search(note)])


def _from_examples(connection: sa.Connection, ids: Collection[str]) -> None:
    """Also from the likely bots that a health check names."""
    quoted = [json.dumps(each, ensure_ascii=False) for each in ids]

    def without(value: Any) -> Any:
        if (
            isinstance(value, dict)
            and value.get("code") == "likely_bots"
            and any(map(str(value["exclude"]).__contains__, quoted))
        ):
            return value | {"advice": value["advice"] and "Analyse it again to have them named.", "exclude": None}
        if isinstance(value, dict):
            return {name: without(each) for name, each in value.items()}
        if isinstance(value, list):
            return [without(each) for each in value if not (isinstance(each, dict) and each.get("query") in ids)]
        return value

    c = tables.analyses.c
    near = sa.or_(*(sa.cast(c.result, sa.Text).contains(json.dumps(each)[1:-1], autoescape=True) for each in ids))
    for analysis_id in connection.scalars(sa.select(c.id).where(near)).all():
        result = connection.scalar(sa.select(c.result).where(c.id == analysis_id))
        connection.execute(tables.analyses.update().where(c.id == analysis_id).values(result=without(result)))
