import gzip
import json
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pusula.data.readers import layouts, streams
from pusula.data.readers.problems import Problems
from pusula.data.readers.raw import ReadOptions
from pusula.data.readers.table import Reader
from pusula.errors import InputError
from pusula.phrasing import NO_ITEM
from pusula.times import to_micros
from tests.samples import write

CLEAN = 'query_id,item_id,grade\n007,NA,0.5\n7,1234567890123456789,2\nÇağrı,"a,b",1\n'
ROWS = [("007", "NA", 0.5), ("7", "1234567890123456789", 2), ("Çağrı", "a,b", 1)]
SEMICOLONS = "query_id;item_id;grade\n007;NA;0,5\n7;1234567890123456789;2\nÇağrı;a,b;1\n"


@pytest.fixture(autouse=True, params=["one block", "many blocks"])
def block_size(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(streams, "BLOCK_BYTES", 96)


def read(content, layout=layouts.TRUTH, problems=None, **options):
    path = content if isinstance(content, Path) else write("f.csv", content)
    tables = Reader(layout, "f.csv", ReadOptions(**options), problems).file(path)
    return list(chain.from_iterable(table.to_pylist() for table in tables))


def refusal(*arguments, **options):
    with pytest.raises(InputError) as error:
        read(*arguments, **options)
    return str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1254"),
        gzip.compress(CLEAN.encode(), mtime=0),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "Ratings export\n\n" + CLEAN,
        CLEAN.replace("query_id,item_id,grade", "User ID, ITEM , Relevance").replace(',"a', ', "a'),
        "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
        "\n".join(json.dumps({"user": q, "item": int(i) if i.isdigit() else i, "grade": g}) for q, i, g in ROWS),
    ],
)
def test_ways_of_saving_one_table(content):
    assert [(row["query_id"], row["item_id"], row["grade"]) for row in read(content)] == ROWS


def test_parquet_keeps_its_types():
    moment = datetime(2025, 3, 3, 9, tzinfo=UTC)
    pq.write_table(pa.table({"user": [7], "item": [12.0], "grade": [True], "timestamp": [moment]}), "f.parquet")
    expected = {"query_id": "7", "item_id": "12", "grade": 1, "timestamp": to_micros(moment), "line": 1}
    assert read(Path("f.parquet")) == [expected]


def test_line_numbers_survive_blank_lines_and_quoted_line_breaks():
    body = "".join(f'q,"two\nlines {n}",1\n\n' for n in range(30))
    assert 'f.csv, line 92, column "grade": "high" is not a number.' in refusal(
        f"query_id,item_id,grade\n{body}q,x,high\n"
    )


def test_bad_rows_can_be_set_aside_with_their_content():
    aside = []
    rows = read(
        "query_id,item_id,grade\nq,a,1\nq,b\nq,,1\nq,c,inf\nq,d\x00,1\nq,e,\nq,f,2\n", problems=Problems(aside.append)
    )
    assert [row["item_id"] for row in rows] == ["a", NO_ITEM, "f"]
    assert [(p.line, p.column) for p in aside] == [
        (3, None),
        (4, "item_id"),
        (5, "grade"),
        (6, "item_id"),
    ]
    assert aside[0].content == "q,b"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("query_id,thing\nq,a\n", "no column for item_id. Found: query_id, thing"),
        ("query_id,item_id,Item ID,grade,grade\nq,a,a,1,1\n", '"grade" appears 2 times'),
        ('query_id,item_id\nq,"a\nq,b\nq,c\n', "line 2: a quote"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        (b"PK\x03\x04....", "not a readable workbook"),
        (b"PAR1 not really", "not a readable Parquet"),
        ("1 0 a 1\n1 0 b\n", "line 2: 3 fields where a TREC ground truth has 4"),
        ("196\t242\t3\t881250949\n", "the header seems to be missing"),
        ('{"user": 1, "item": 2}\n{"user": 1,\n', "line 2: not valid JSON"),
    ],
)
def test_refusals_name_the_cause(content, words):
    assert words in refusal(content)


def test_a_claimed_column_is_not_read_under_its_own_name():
    (row,) = read(
        "timestamp,user,type,position,note\n2025-03-03,u,click,top,hi\n",
        layouts.EVENTS,
        renames={"surface": "position"},
    )
    assert (row["surface"], row["other:note"], "position" in row) == ("top", "hi", False)
    assert 'no column "ratng" to read as grade' in refusal(CLEAN, renames={"grade": "ratng"})
    assert "Did you mean grade?" in refusal(CLEAN, renames={"grde": "grade"})


def test_trec_runs_with_comments_mixed_space_and_extra_words():
    plain = "".join(f"1 Q0 d{n} {n} {n}.5 tag\n" for n in range(20))
    rows = read(f"# note\n{plain}\n 2\tQ0  CR#1 1\t-1e3 tag more words\n", layouts.RUN)
    assert rows[19] == {"query_id": "1", "item_id": "d19", "score": 19.5, "line": 21}
    assert rows[20] == {"query_id": "2", "item_id": "CR#1", "score": -1000, "line": 23}


def times(cells, **options):
    return [row["timestamp"] for row in read("user;item;timestamp\n" + "".join(f"u;i;{c}\n" for c in cells), **options)]


NINE = to_micros(datetime(2025, 3, 3, 9, tzinfo=UTC))
SPELLINGS = [
    "2025-03-03 09:00:00", "2025-03-03T09:00:00Z", "2025-03-03T12:00:00+03:00", "2025-03-03 12:00:00 +0300",
    "2025/03/03 09:00", "2025-03-03 09:00:00 UTC", "2025-03-03T09:00:00.000000000", "1740992400", "1740992400000",
    "1740992400.0", "1740992400000000000", "20250303090000",
]  # fmt: skip


def test_one_instant_in_many_spellings_alone_and_mixed():
    assert [times([spelling])[0] for spelling in SPELLINGS] == times(SPELLINGS) == [NINE] * len(SPELLINGS)


def test_a_zone_applies_only_to_times_that_name_none():
    cells = ["2025-03-03 12:00:00", "2025-03-03T09:00:00Z", "1740992400"]
    assert times(cells, timezone="Europe/Istanbul") == [NINE] * 3
    assert times(cells[:1], timezone="Europe/Istanbul") == [NINE]


@pytest.mark.parametrize("others", [[], ["1740992400"]])
def test_clock_changes_read_alike_on_the_quick_and_the_slow_path(others):
    repeated, skipped = (
        times([cell, *others], timezone="Europe/Berlin")[0] for cell in ("2025-10-26 02:30", "2025-03-30 02:30")
    )
    assert repeated == to_micros(datetime(2025, 10, 26, 0, 30, tzinfo=UTC))
    assert skipped == to_micros(datetime(2025, 3, 30, 1, 30, tzinfo=UTC))


@pytest.mark.parametrize("cell", ["03/04/2026", "45719.5", "2025-02-30", "0001-01-01"])
def test_doubtful_times_are_refused(cell):
    with pytest.raises(InputError, match='line 2, column "timestamp"'):
        times([cell])


def test_positions_from_zero_need_their_flag():
    content = "timestamp,user,type,position\n2025-03-03,u,click,0\n"
    assert "--first-position 0" in refusal(content, layouts.EVENTS)
    assert "--first-position 0" in refusal(content, layouts.EVENTS, Problems(lambda problem: None))
    assert read(content, layouts.EVENTS, first_position=0)[0]["position"] == 1


def grades(cells, delimiter="\t", **options):
    rows = "".join(delimiter.join(["u", str(n), cell]) + "\n" for n, cell in enumerate(cells))
    return [row["grade"] for row in read(delimiter.join(["user", "item", "grade\n"]) + rows, **options)]


def test_a_separator_is_read_only_when_the_column_or_the_user_settles_it():
    assert grades(["0,5", "1,250", "1.000,5"]) == [0.5, 1.25, 1000.5]
    assert grades(["0.5", "1,250", "1,000.5"]) == [0.5, 1250, 1000.5]
    assert grades(["2.125", "3"]) == [2.125, 3]
    assert grades(["990", "1,250"], decimal="point") == grades(["990", "1.250"], ";", decimal="comma") == [990, 1250]
    for cells, delimiter in ((["990", "1,250"], "\t"), (["990", "1.250"], ";"), (["0,5", "0.5"], ";")):
        with pytest.raises(InputError, match="--decimal"):
            grades(cells, delimiter)


def test_a_repeated_header_is_no_row():
    assert [row["query_id"] for row in read("user,item\nu1,a\nuser,item\nu2,a\n")] == ["u1", "u2"]


def test_stray_quotes_swallow_no_rows():
    assert "line 2: a stray quote" in refusal('user\titem\tnote\nu\ta\t"Weird Al\nu\tb\tx\nu\tc\tSingle 12"\n')


def test_values_that_a_spreadsheet_has_damaged_are_refused():
    assert "lost digits" in refusal("user,item\nu,1.23457E+18\n")
    assert "lost digits" in refusal("user,item,timestamp\nu,i,1.79361E+12\n")
    assert "too large" in refusal("user,item,grade\nu,i,1e200\n")


def test_one_record_never_changes_how_another_is_read():
    aside, base = [], {"timestamp": "2025-03-03", "type": "click"}
    records = [
        {"user": "u", "item": "a"},
        {"user_id": None},
        {"user_id": "v", "item_id": "b"},
        {"user": "w", "item": ["a", "b"]},
    ]
    table = Reader(layouts.EVENTS, "batch", problems=Problems(aside.append)).records({**base, **r} for r in records)
    assert table.select(["user_id", "item_id"]).to_pydict() == {"user_id": ["u", "v"], "item_id": ["a", "b"]}
    assert sorted(problem.line for problem in aside) == [1, 3]
