import json
import struct

import pandas as pd
import pytest
import sqlalchemy as sa

from pusula.actions.imports import identity, spool
from pusula.data.readers import streams
from pusula.data.store import bulk, tables
from tests.samples import event, load_events, traffic, write

pytestmark = pytest.mark.usefixtures("each_database")


@pytest.fixture
def stored(workspace):
    def rows():
        with workspace.database.read() as connection:
            return connection.execute(sa.select(tables.events).order_by(tables.events.c.timestamp)).all()

    return rows


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(spool, "_BUFFER_BYTES", 20_000)
    monkeypatch.setattr(spool, "_ROWS_AT_ONCE", 100)


def test_everything_in_a_row_is_kept(pusula, stored):
    content = 'timestamp,user,type,value,Şehir,note\n2025-03-03 03:00,007,Opened,1.5,İzmir,"say ""hi"""\n'
    pusula("import", "events", write("e.csv", content), "--type", "click=Opened", "--timezone", "Europe/Istanbul")
    (row,) = stored()
    assert (row.user_id, row.type, row.value, row.timestamp) == ("007", "click", 1.5, 1_740_960_000_000_000)
    assert json.loads(row.other) == {"Şehir": "İzmir", "note": 'say "hi"'}


def test_identities_are_part_of_the_stored_format(pusula, workspace):
    """The expected values are from coreutils: printf 'id\\0default\\0e1' | md5sum, and so on."""
    load_events(pusula, [event("u", "impression", event_id="e1", item_id="a"), event("u", "click", seconds=1)])
    with workspace.database.read() as connection:
        keys = connection.execute(sa.select(tables.event_keys).order_by("event")).all()
    assert [(struct.pack("<qq", key.high, key.low).hex(), key.part) for key in keys] == [
        ("ae7ece97d704f2f0bf77ec3363edd496", 0xC0B975C10C + 1),
        ("aa3bdc4a4f660e33e753ae8fc3c357d4", 1),
    ]


def test_few_and_many_events_are_hashed_alike(pusula, stored, monkeypatch):
    log = traffic(users=20)
    load_events(pusula, log)
    monkeypatch.setattr(identity, "_FEW", 0)
    assert "Added 0 events" in load_events(pusula, log)
    assert len(stored()) == len(log)


def test_without_ids_overlap_adds_nothing_and_repeats_in_a_file_are_kept(pusula, stored):
    clicks = [event("u", "click", seconds=s) for s in (1, 2, 2, 3, 4)]
    load_events(pusula, clicks[:4])
    assert "Added 0 events; 4 already stored" in load_events(pusula, clicks[:4])
    load_events(pusula, clicks[1:], "--experiment", "feed")
    assert len(stored()) == 5
    assert len(pusula.json("imports", "list")) == 2


def test_overlapping_files_in_one_import(pusula, stored):
    clicks = pd.DataFrame([event("u", "click", seconds=s) for s in (1, 2, 2, 3)])
    pusula("import", "events", write("a/e.csv", clicks[:3]), write("b/e.csv", clicks[1:]))
    assert len(stored()) == 4


def test_an_id_counts_once_within_its_source(pusula, stored):
    load_events(pusula, [event("u", "click", event_id="1"), event("u", "click", event_id="1", seconds=5)])
    load_events(pusula, [event("u", "click", event_id="1", days=3)])
    assert [row.timestamp % 10**7 for row in stored()] == [0]
    load_events(pusula, [event("v", "save", event_id="1")], "--source", "app")
    assert len(stored()) == 2


def test_the_items_of_one_list_may_share_an_id(pusula, stored):
    shown = [event("u", "impression", event_id="1", item_id=item) for item in "abc"]
    load_events(pusula, shown[:2])
    load_events(pusula, shown[1:])
    assert sorted(row.item_id for row in stored()) == list("abc")


@pytest.mark.parametrize("same_file", [True, False])
def test_a_known_id_with_another_user_is_reported(pusula, stored, same_file):
    events = [event("u", "click", event_id="1"), event("v", "click", event_id="1"), event("v", "save", event_id="2")]
    if not same_file:
        load_events(pusula, events[:1])
    file = write("e.csv", pd.DataFrame(events))
    assert 'line 3, column "event_id": the id "1" already belongs to a "click" event of user "u"' in pusula.refuses(
        "import", "events", file
    )
    assert len(stored()) == (0 if same_file else 1)
    assert "Set aside 1 bad row" in pusula("import", "events", file, "--skip-bad")
    assert len(stored()) == 2


@pytest.mark.usefixtures("small_buffers")
def test_a_bad_last_row_of_the_last_file_stores_nothing(pusula, stored):
    good = write("good.csv", traffic(users=100))
    bad = write("bad.csv", good.read_text() + "yesterday,u,1,home,,,1,click,1,\n")
    line = len(bad.read_text().splitlines())
    assert f'bad.csv, line {line}, column "timestamp": "yesterday" is not a time' in pusula.refuses(
        "import", "events", good, bad
    )
    assert (stored(), pusula.json("imports", "list")) == ([], [])


@pytest.mark.usefixtures("small_buffers")
def test_a_failure_while_storing_leaves_nothing(pusula, stored, monkeypatch, workspace):
    insert, calls = bulk.insert, []

    def fails_later(*arguments, **owner):
        calls.append(insert(*arguments, **owner))
        if len(calls) == 3:
            raise RuntimeError("the power went")
        return calls[-1]

    monkeypatch.setattr(bulk, "insert", fails_later)
    with pytest.raises(RuntimeError, match="power"):
        load_events(pusula, traffic(users=100))
    assert (stored(), list(workspace.scratch.iterdir())) == ([], [])


@pytest.mark.usefixtures("small_buffers")
def test_spilling_to_disk_changes_nothing(pusula, stored):
    events = pd.concat([traffic(users=60), pd.DataFrame([event("u", "visit")] * 250)])
    load_events(pusula, events)
    assert len(stored()) == len(events)
    assert "Added 0 events" in load_events(pusula, events[::-1])


def test_rows_set_aside_can_be_read_and_are_not_recorded_twice(pusula, stored):
    file = write("e.csv", "timestamp,user,type\n2025-03-03,u,click\n=cmd(),v,click\n2025-03-03,w\n")
    assert "Would set aside 2 bad rows" in pusula("import", "events", file, "--skip-bad", "--dry-run")
    assert stored() == []
    for _ in range(2):
        output = pusula("import", "events", file, "--skip-bad")
    (record,) = pusula.json("imports", "list")
    assert f"pusula imports set-aside {record['id']}" in output
    lines = pusula("imports", "set-aside", record["id"]).splitlines()
    assert lines[1].startswith("e.csv,3,timestamp,")
    assert lines[2] == 'e.csv,4,,2 fields where the header has 3.,"2025-03-03,w"'


def test_a_forgotten_experiment_is_pointed_out_and_can_be_mended(pusula, stored):
    file = write("e.csv", "timestamp,user,type,variant\n2025-03-03,u,exposure,a\n")
    assert "--experiment KEY" in pusula("import", "events", file)
    pusula("imports", "undo", 1)
    pusula("import", "events", file, "--experiment", "feed")
    assert [row.experiment for row in stored()] == ["feed"]
    assert "already undone" in pusula.refuses("imports", "undo", 1)


def test_the_same_file_read_another_way_does_not_double(pusula, stored):
    file = write("e.csv", "timestamp,user,type,item\n2025-03-03 09:00,u,shown,501.0\n")
    assert "that is not 501" in pusula("import", "events", file)
    for options in (["--timezone", "Europe/Istanbul"], ["--type", "impression=shown"]):
        assert "undo import 1" in pusula.refuses("import", "events", file, *options)
    pusula("imports", "undo", 1)
    pusula("import", "events", file, "--type", "impression=shown")
    assert [row.type for row in stored()] == ["impression"]


def test_a_list_under_their_own_type_name_is_an_impression_for_each_item(pusula, stored):
    line = '{"timestamp": "2025-03-03", "user": "u", "type": "shown", "items": ["a", "b"]}'
    pusula("import", "events", write("e.jsonl", line), "--type", "impression=shown")
    assert [(row.type, row.item_id, row.position) for row in stored()] == [
        ("impression", "a", 1),
        ("impression", "b", 2),
    ]
