"""Events in blocks behave as events in rows do, where the database's own SQL does the work."""

import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
from alembic import command

from pusula.actions.imports import spool
from pusula.actions.imports.loading import storing
from pusula.data.readers import streams
from pusula.data.sources import copy
from pusula.data.store import event_blocks, event_rows, events, imports, schema, tables
from pusula.data.store.batches import PER_IMPORT
from pusula.data.workspace import open_workspace
from pusula.times import DAY
from tests.samples import START, copied, load_events, traffic

pytestmark = pytest.mark.usefixtures("each_database")

COLUMNS = tables.events.c.keys()
FIRST_DAY = START.value // 1000 // DAY
IN_THE_COPY = "SELECT * EXCLUDE (import_id) FROM events ORDER BY ALL"


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """A few hundred events then make several parts, of several blocks each."""
    monkeypatch.setattr(streams, "BLOCK_BYTES", 15_000)
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 15_000)
    monkeypatch.setattr(event_blocks, "_BLOCK_BYTES", 10_000)
    monkeypatch.setattr(event_rows, "_MANY", 100)
    monkeypatch.setattr(storing, "_COPIED_AT_ONCE", 100)


@pytest.fixture
def log():
    rows = traffic(users=40).reset_index(drop=True)
    rows["event_id"] = [f"e{number}" if number % 3 else None for number in rows.index]
    rows["anonymous_id"] = rows.user_id.map({"u1": "phone", "u2": "kiosk", "u3": "kiosk"})
    return rows


def count(connection, table):
    return connection.scalar(sa.select(sa.func.count()).select_from(table))


def stored(connection):
    spans = imports.spans(connection, "events")
    parts = [part for span in spans for part in event_rows.of_span(connection, span, COLUMNS)]
    return pa.concat_tables(parts).sort_by("id")


def test_a_large_import_is_stored_in_blocks(pusula, workspace, log):
    load_events(pusula, log)
    with workspace.database.read() as connection:
        assert count(connection, tables.event_blocks) > 5
        assert count(connection, tables.events) < 100
        assert stored(connection)["user_id"].to_pylist() == log.user_id.tolist()


def test_a_downgrade_drops_no_block(pusula, workspace, log):
    load_events(pusula, log)
    with pytest.raises(RuntimeError), workspace.database.write() as connection:
        command.downgrade(schema.alembic_config(connection), "0015")
    assert len(copied(workspace, IN_THE_COPY)) == len(log)


def test_the_copy_is_filled_without_reading_the_events_back(pusula, workspace, log, monkeypatch):
    """The second file has a part that is new, one that is not, and a repeat of its own."""
    load_events(pusula, log[:300])
    load_events(pusula, pd.concat([log[50:], log[log.event_id.notna()][-1:]]))
    with monkeypatch.context() as patched:
        patched.setattr(event_rows, "of_span", None)
        early = copied(workspace, IN_THE_COPY)
    shutil.rmtree(workspace.copy.folder)
    assert early == copied(workspace, IN_THE_COPY)
    assert len(early) == len(log)


def test_a_failure_of_the_early_copy_only_costs_time(pusula, workspace, log, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(copy.EarlyCopy, "_written", None)
        load_events(pusula, log)
    assert len(copied(workspace, IN_THE_COPY)) == len(log)


def test_every_reading_and_change_gives_what_rows_give(pusula, workspace, log):
    load_events(pusula, log)
    ids = (PER_IMPORT + np.arange(0, len(log), 7)).tolist()
    times = np.unique(log.timestamp[::5].to_numpy("datetime64[us]").astype(np.int64))

    def story(connection):
        yield event_rows.looked_up(connection, [*ids, 5 * PER_IMPORT], "user_id", "position", "value")
        yield event_rows.latest(connection, [1], ["timestamp", "user_id"], 150).to_pylist()
        unnamed = event_rows.without_event_id(connection, [1], times, ["timestamp", "type"])
        yield pa.concat_tables(unnamed).sort_by("id").to_pylist()
        yield [event_rows.count_since(connection, [1], since) for since in (None, int(times[20]))]
        yield event_rows.types_before(connection, 1, FIRST_DAY)
        event_rows.update(connection, {each: {"user_id": "moved", "position": None} for each in ids[::2]})
        events.remove(connection, ids[1::4])
        removed = events.remove_users(connection, ["u1", "phone", "kiosk"], catch_alls=["u2"])
        yield removed.by_import, Counter(removed.times), removed.event_ids
        yield events.remove_before(connection, FIRST_DAY)
        yield stored(connection).to_pylist()
        for table in (tables.event_keys, tables.event_days):
            yield sorted(connection.execute(sa.select(table)))

    with workspace.database.write() as connection:
        of_blocks = list(story(connection))
        connection.rollback()
    with workspace.database.write() as connection:
        rows = stored(connection)
        event_rows.delete_import(connection, 1)
        assert count(connection, tables.event_blocks) == 0
        connection.execute(tables.events.insert(), rows.to_pylist())
        assert list(story(connection)) == of_blocks
    assert all(of_blocks)


def test_blocks_outlive_an_erasure_an_undo_and_a_restore(pusula, log, monkeypatch):
    load_events(pusula, log[:500])
    load_events(pusula, log[200:])
    pusula("erase-user", "u5")
    pusula("imports", "undo", 1)
    pusula("db", "backup", "backup.db")
    monkeypatch.setenv("PUSULA_HOME", "restored")
    monkeypatch.delenv("PUSULA_DATABASE_URL", raising=False)
    pusula("db", "restore", "backup.db")
    expected = Counter(user for user in log.user_id[200:] if user != "u5")
    with open_workspace() as restored, restored.database.read() as connection:
        assert Counter(stored(connection)["user_id"].to_pylist()) == expected
        assert count(connection, tables.event_keys) == expected.total()
