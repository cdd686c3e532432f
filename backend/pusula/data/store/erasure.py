"""Remove one person from every table."""

import json
import re
import secrets
import unicodedata
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from pusula.data.store import batches, datasets, erased_ids, events, expiry, imports, properties, results, tables
from pusula.data.store.bulk import among
from pusula.data.store.erased_searches import forget_searches
from pusula.data.store.keyring import Keyring
from pusula.times import DAY

# What may stand beside a field in a row that was set aside.
_APART = r"""[\\"',;|\s}\]]"""
_JSON_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')
_SHORT_NUMBER = re.compile(r"\d{1,5}")
_NUMBERED_USER = re.compile(r'(?i)(?:user|anonymous|client|visitor|customer|member|uid)[^"]{0,9}": "?(\d+)["},]')
# Beyond these, a search by the database for each id is slower than reading everything, or is refused.
_MOST_SEARCHED, _LONGEST_SEARCHED = 20, 200


@dataclass(frozen=True)
class Erasure:
    ids: Collection[str]
    # The days, since 1970, on which they had events.
    days: frozenset[int]
    # How many rows went, by where they were.
    removed: dict[str, int]


def remove(
    connection: sa.Connection,
    keyring: Keyring,
    ids: Collection[str],
    *,
    catch_alls: Collection[str],
    keep: Collection[str],
    now: int | None,
) -> Erasure:
    """Data sets filed under a name in `keep` are left alone. A dry run gives no `now`, and so needs no key."""
    c = tables.aliases.c
    # A shared device must stay shared, or all its events would become the remaining user's.
    is_theirs = among(connection, c.anonymous_id, ids)
    for each in set(connection.scalars(sa.select(c.user_id).where(among(connection, c.user_id, ids), ~is_theirs))):
        unnamed = tables.aliases.update().where(c.user_id == each, ~is_theirs)
        unnamed = unnamed.values(user_id=f"erased {secrets.token_hex(8)}")
        for import_id in set(connection.scalars(unnamed.returning(c.import_id))):
            batches.mark_changed(connection, import_id)
    expiry.forget_restored(connection)
    gone = events.remove_users(connection, ids, catch_alls)
    if now is not None:
        # A device's clock may be ahead.
        until = max([now, *gone.times])
        erased_ids.remember(connection, keyring, dict.fromkeys(ids, until))
        erased_ids.remember(connection, keyring, dict.fromkeys(gone.event_ids, until), "event")
    lost = {
        "events": gone.by_import,
        "attribute values": _delete(
            connection, tables.user_attributes, among(connection, tables.user_attributes.c.user_id, ids)
        ),
        "joined ids": _delete(connection, tables.aliases, is_theirs),
    }
    for what, by_import in lost.items():
        for import_id, rows in by_import.items():
            # The joins that came with events are not among their import's rows.
            if what != "joined ids" or imports.get(connection, import_id).kind == "aliases":
                imports.count(connection, import_id, added=-rows, duplicates=0)
            batches.mark_changed(connection, import_id)
    removed = {what: rows.total() for what, rows in lost.items()}
    removed["rows set aside"] = _from_set_aside_rows(connection, ids)
    removed |= _from_judging(connection, ids, keep)
    removed |= _from_datasets(connection, ids, keep)
    for stored in (tables.analyses, tables.summaries):
        _from_results(connection, stored, ids)
    forget_searches(connection, gone.searches)
    _from_notes(connection, ids)
    # Even if no row went, a lake may have the user.
    imports.count_erasure(connection)
    # One may name the user, or be about them alone.
    results.keep_latest(connection, "exploration", 0)
    days = frozenset(time // DAY for time in gone.times)
    return Erasure(ids, days, {what: rows for what, rows in removed.items() if rows})


def _delete(connection: sa.Connection, table: sa.Table, which: sa.ColumnElement[bool]) -> Counter[int]:
    return Counter(connection.scalars(table.delete().where(which).returning(table.c.import_id)))


def _from_set_aside_rows(connection: sa.Connection, ids: Collection[str]) -> int:
    """Their columns are not known, so a row goes if any whole field is one of the ids."""
    c = tables.set_aside_rows.c
    # These rows are kept as they were sent, so an accent may stand apart from its letter.
    forms = {form for each in ids for form in (each, unicodedata.normalize("NFD", each))}
    spellings = {spelled for each in forms for spelled in (each, json.dumps(each, ensure_ascii=False)[1:-1])}
    odd = [each for each in spellings if re.search(_APART, each)]
    whole = re.compile(rf"(?:^|{_APART})(?:{'|'.join(map(re.escape, odd))})(?:$|{_APART})")

    def is_theirs(content: str) -> bool:
        return not spellings.isdisjoint(re.split(_APART, content)) or bool(odd and whole.search(content))

    def names_them(cause: str) -> bool:
        return not spellings.isdisjoint(cause.split('"')[1::2])

    removed = 0
    for column, holds in ((c.content, is_theirs), (c.cause, names_them)):
        query = sa.select(column).where(_may_hold(column, spellings))
        texts = set(filter(holds, connection.scalars(query, execution_options={"yield_per": 1000})))
        for import_id, rows in _delete(connection, tables.set_aside_rows, among(connection, column, texts)).items():
            imports.count(connection, import_id, 0, 0, set_aside=-rows)
            removed += rows
    return removed


def fields_of(content: str) -> set[str]:
    """Whatever in a row that is to be set aside could be a user's id.

    A short number could as well be a position. So in JSON, it counts only under a name that suggests an id.
    """
    fields = set(re.split(_APART, content))
    for quoted in _JSON_TEXT.findall(content):
        with suppress(ValueError):
            fields.add(json.loads(quoted).strip())
    if content.startswith("{"):
        fields = {each for each in fields if not _SHORT_NUMBER.fullmatch(each)} | set(_NUMBERED_USER.findall(content))
    return {unicodedata.normalize("NFC", each) for each in fields}


def _may_hold(column: sa.ColumnElement[str], texts: Collection[str]) -> sa.ColumnElement[bool]:
    if len(texts) > _MOST_SEARCHED:
        return sa.true()
    return sa.or_(*(column.contains(each[:_LONGEST_SEARCHED], autoescape=True) for each in texts))


def _from_datasets(connection: sa.Connection, ids: Collection[str], keep: Collection[str]) -> Counter[str]:
    """A data set keeps its digest, so that the same file is still known as a repeat."""
    removed: Counter[str] = Counter()
    for name in keep:
        properties.set_queries_are_users(connection, name, False)
    c = tables.datasets.c
    of_people = sa.select(c.id, c.kind, c.name).where(c.kind.not_in(["items", "queries"]))
    for dataset_id, kind, name in connection.execute(of_people).all():
        table = datasets.ROW_TABLES[kind]
        whose = table.c["user_id" if kind == "outcomes" else "query_id"]
        theirs = (table.c.dataset_id == dataset_id) & among(connection, whose, ids)
        if name not in keep and (rows := connection.execute(table.delete().where(theirs)).rowcount):
            holds_them = (c.id == dataset_id) | (c.extends == dataset_id)
            connection.execute(tables.datasets.update().where(holds_them).values(rows=c.rows - rows))
            removed[f"{'outcomes of' if kind == 'outcomes' else 'offline rows of'} {name}"] += rows
            if kind != "outcomes":
                properties.set_queries_are_users(connection, name, True)
    is_theirs = among(connection, tables.queries.c.query_id, set(ids) - datasets.in_a_truth(connection, ids))
    deleted = tables.queries.delete().where(is_theirs).returning(tables.queries.c.dataset_id)
    for dataset_id, rows in Counter(connection.scalars(deleted)).items():
        connection.execute(tables.datasets.update().where(c.id == dataset_id).values(rows=c.rows - rows))
        removed["described queries"] += rows
    return removed


def _from_judging(connection: sa.Connection, ids: Collection[str], keep: Collection[str]) -> dict[str, int]:
    """From the labels, the drawn pairs with their users' recent items, and each rater's grades."""
    labels, drawn, opinions = tables.labels, tables.drawn_pairs, tables.opinions
    draws = sa.select(tables.draws.c.id).where(tables.draws.c.truth.not_in(keep))
    versions = sa.select(tables.datasets.c.id).where(tables.datasets.c.name.not_in(keep))
    is_drawn = among(connection, drawn.c.query_id, ids) & drawn.c.draw_id.in_(draws)
    connection.execute(tables.claims.delete().where(tables.claims.c.pair.in_(sa.select(drawn.c.pair).where(is_drawn))))
    is_opinion = among(connection, opinions.c.query_id, ids) & opinions.c.dataset_id.in_(versions)
    is_label = among(connection, labels.c.query_id, ids) & labels.c.truth.not_in(keep)
    return {
        "labels": _delete(connection, labels, is_label).total(),
        "drawn pairs": connection.execute(drawn.delete().where(is_drawn)).rowcount,
        "raters' grades": connection.execute(opinions.delete().where(is_opinion)).rowcount,
    }


def _from_notes(connection: sa.Connection, ids: Collection[str]) -> None:
    """An import's note may show a cell as an example. A number by itself is taken for a count."""
    c, words = tables.imports.c, "|".join(re.escape(each) for each in ids if not each.isdigit())
    named = re.compile(rf"(?<!\w)(?:{words})(?!\w)")
    for import_id, notes in connection.execute(sa.select(c.id, c.notes).where(c.notes.is_not(None))).all():
        if words and any(map(named.search, notes)):
            imports.set_notes(connection, import_id, [note for note in notes if not named.search(note)])


def _query_of(row: dict[str, Any]) -> object:
    """Of an example or a listed query. A feed may log its user's id as the query."""
    return row.get("query") or row.get("query_id")


def _from_results(connection: sa.Connection, table: sa.Table, ids: Collection[str]) -> None:
    """From their examples and their likely bots. Earlier releases named those in a health check's advice."""
    quoted = [json.dumps(each, ensure_ascii=False) for each in ids]

    def without(value: Any) -> Any:
        if (
            isinstance(value, dict)
            and value.get("code") == "likely_bots"
            and any(map(str(value["exclude"]).__contains__, quoted))
        ):
            return value | {"advice": value["advice"] and "Analyse it again to have them named.", "exclude": None}
        if isinstance(value, dict):
            if isinstance(bots := value.get("likely_bots"), list):
                value = value | {"likely_bots": [each for each in bots if each not in ids]}
            return {name: without(each) for name, each in value.items()}
        if isinstance(value, list):
            return [without(each) for each in value if not (isinstance(each, dict) and _query_of(each) in ids)]
        return value

    c = table.c
    near = _may_hold(sa.cast(c.result, sa.Text), [json.dumps(each)[1:-1] for each in ids])
    for key in connection.execute(sa.select(*table.primary_key).where(near)).all():
        is_it = sa.tuple_(*table.primary_key) == sa.tuple_(*key)
        result = connection.scalar(sa.select(c.result).where(is_it))
        if (cleared := without(result)) != result:
            connection.execute(table.update().where(is_it).values(result=cleared))
