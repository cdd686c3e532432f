"""Files in the shapes that other tools write."""

import json
import os
import subprocess
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx

from tests.samples import copied, spec_file, write

TRUTH = "user,item\n1,10\n2,23\n"
LISTS = {1: [10, 11], 2: [20, 23]}


def mrr(pusula, run, *options, truth=TRUTH):
    """With TRUTH and LISTS, the hits are at ranks 1 and 2, so it is 0.75."""
    found = pusula.json(
        "eval", write("truth", truth), run if isinstance(run, os.PathLike) else write("run", run), "-mMRR", *options
    )
    return next(iter(found["runs"].values()))["metrics"]["MRR"]["mean"], " ".join(found["notes"])


def lines(make):
    return "".join(make(user, items) + "\n" for user, items in LISTS.items())


@pytest.mark.parametrize(
    ("run", "options"),
    [
        ("1\t10\t1\n1\t11\t2\n2\t20\t1\n2\t23\t2\n", ["--run-columns", "query_id,item_id,rank"]),
        ("1::x::10::2\r\n1::x::11::1\r\n2::x::20::2\r\n2::x::23::1", ["--run-columns", "user,-,item,score"]),
        ("user@item@rank\n1@10@1\n2@20@1\n2@23@2\n", ["--delimiter", "@"]),
        ("user,item,rank\n1,10,1\n2,20,1\n2,23,2\n", ["--run-columns", "query_id,item_id,rank"]),
        ("1 10 11\n2  20 23\n3\n", ["--run-columns", "query_id,items"]),
        ("user,item\n" + lines(lambda u, i: f'{u},"{i}"'), []),
        ("user,item\n" + lines(lambda u, i: f"{u},{np.array(i)}"), []),
        ("user,item\n" + lines(lambda u, i: f'{u},"{[str(n) for n in i]}"'), []),
        ("user;recs\n" + lines(lambda u, i: f"{u};{i[0]} {i[1]}"), ["--map", "item_id=recs"]),
        ("user,items\n" + lines(lambda u, i: f"{u},{i[0]}|{i[1]}"), []),
        (json.dumps({u: [[str(n), -place] for place, n in enumerate(i)] for u, i in LISTS.items()}), []),
        (lines(lambda u, i: json.dumps({"user": u, "recs": i})), ["--map", "items=recs"]),
        (lines(lambda u, i: json.dumps({"user": u, "items": [{"id": n, "score": -n} for n in i[::-1]]})), []),
        (
            lines(lambda u, i: json.dumps({"userId": u, "recs": [{"movie": n, "r": -n} for n in i[::-1]]})),
            ["--map", "item_id=recs.movie", "--map", "score=recs.r"],
        ),
        ("user,items\n" + lines(lambda u, i: f'{u},"{tuple(i)}"'), []),
        ("user,item\n" + lines(lambda u, i: f'{u},"{list(np.array(i))}"'), []),
        (lines(lambda u, i: f"{u}\t{i[0]},{i[1]}"), ["--run-columns", "user,items"]),
        ("uid,movie,n\n1,10,1\n2,20,1\n2,23,2\n", ["--run-columns", "user,item,rank"]),
        (lines(lambda u, i: json.dumps({"user": u, "items": i[::-1], "scores": [0.1, 0.9]})), []),
        (lines(lambda u, i: json.dumps({"user": u, "items": i[::-1], "p": [0.1, 0.9]})), ["--map", "score=p"]),
        (
            lines(lambda u, i: json.dumps({"user": u, "items": [{"id": n, "position": i.index(n)} for n in i[::-1]]})),
            [],
        ),
        ("user,item,score\n1,10,1\n1,-1,-3.4e38\n1,-1,-3.4e38\n2,20,2\n2,23,1\n", []),
        ("user,item,rank\n1,10,1\n1,11,soon\n2,20,1\n2,23,2\n", ["--skip-bad"]),
    ],
)
def test_a_run_in_many_shapes(pusula, run, options):
    assert mrr(pusula, run, *options)[0] == 0.75


@pytest.mark.parametrize("member", [lambda n: n, lambda n: {"item_id": n, "score": -n}])
def test_lists_in_parquet_and_in_a_table(pusula, tmp_path, member):
    pd.DataFrame({"user": list(LISTS), "items": [list(map(member, each)) for each in LISTS.values()]}).to_parquet(
        "r.parquet"
    )
    assert mrr(pusula, tmp_path / "r.parquet")[0] == 0.75


@pytest.mark.parametrize(
    ("truth", "run", "options", "words"),
    [
        ("1\t10\t5\t887000000\n", TRUTH, [], "--columns query_id,item_id,rating,- "),
        (
            "1\t10\t5\t887000000\n2\t23\t4\t887000001\n",
            TRUTH,
            ["--map", "query_id=1", "--map", "item_id=10"],
            "--truth-columns",
        ),
        ("0\t5\t1\t0\n1\t25\t1\t0\n", TRUTH, [], "header seems to be missing"),
        (TRUTH, "1 10 11 12 13 14\n2 20 21 22 23 24\n", [], "--run-columns"),
        (TRUTH, "user,items\n1,[11 12 ... 99 10]\n", [], "cut short"),
        (TRUTH, '{"1": [[10, 1], [11, 2], [12, 3]]}', [], "look like ranks"),
        (TRUTH, "1,10,1\n", ["--run-columns", "query_id,item_id"], "the first line has 3 fields"),
        (TRUTH, "Algorithm,user,item,rank\nals,1,10,1\nknn,1,98,1\n", [], '"Algorithm" has als and knn'),
    ],
)
def test_what_would_be_misread_is_refused(pusula, truth, run, options, words):
    assert words in pusula.refuses("eval", write("t", truth), write("r", run), *options)


@pytest.mark.parametrize(
    ("truth", "value", "words"),
    [
        ('{"1": {"10": 1}, "2": {}}', 0.5, ""),
        ("user,item,grade\n1,10,\n1,11,2\n2,23,\n", 0.25, "2 rows with no grade"),
        ("user,item\n1,9 11\n2,23\n", 0.5, "read as lists of ids"),
        ("1 4.5 doc-x 0\n1 2 doc-y 1\n", 0, ""),
    ],
)
def test_a_ground_truth_that_needs_care(pusula, truth, value, words):
    run = "user,item,rank\n1,10,1\n1,11,2\n2,20,1\n2,23,2\n"
    found, notes = mrr(pusula, run, truth=truth)
    assert (found, words in notes) == (value, True)
    pusula("import", "truth", "t", "truth")
    pusula("import", "run", "m", "run", "--truth", "t")
    assert pusula.json("leaderboard", "t")["evaluation"]["runs"]["m"]["metrics"]["MRR@10"]["mean"] == value


def test_ids_with_spaces_are_no_lists_and_a_no_break_space_is_a_space(pusula):
    run = "query,item,rank\nred\u00a0mug,x,1\nred mug,Blade Runner 2049,2\n"
    assert mrr(pusula, run, truth="query,item\nred mug,Blade Runner 2049\n")[0] == 0.5


def test_the_output_of_trec_eval_is_scores(pusula):
    text = "num_ret \t301\t9\nmap   \t301\t0.2\nmap   \t302\t0.4\nrunid \tall\tbm25\nmap   \tall\t0.3\n"
    pusula("import", "scores", write("out.txt", text), "--truth", "t")
    assert pusula.json("leaderboard", "t")["reported"]["bm25"]["MAP"]["mean"] == approx(0.3)


GA4 = {"t": "1793700000000000", "name": "view_item_list", "user": "u", "items": [{"item_id": "a"}, {"item_id": "b"}]}
GA4["params"] = [{"key": "arm", "value": {"int_value": None, "string_value": "control"}}]


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "csv"])
def test_nested_events(pusula, workspace, kind):
    table = pd.DataFrame([GA4, GA4 | {"name": "select_item", "params": [], "items": [{"item_id": "b"}]}])
    table.to_parquet("e.parquet")
    table.to_json("e.jsonl", orient="records", lines=True)
    table.assign(**{name: table[name].map(json.dumps) for name in ("items", "params")}).to_csv("e.csv", index=False)
    maps = [f"--map={each}" for each in ("timestamp=t", "type=name", "variant=params.arm")]
    pusula("import", "events", f"e.{kind}", *maps, "--type=impression=view_item_list", "--type=click=select_item")
    assert copied(workspace, "SELECT type, item_id, position, variant FROM events ORDER BY 1, 2") == [
        ("click", "b", None, None),
        ("impression", "a", 1, "control"),
        ("impression", "b", 2, "control"),
    ]


def test_a_path_through_a_list_gives_a_row_for_each_member(pusula, workspace):
    session = {"s": 4, "events": [{"aid": 71, "ts": 1793700000000, "type": kind} for kind in ("click", "cart")]}
    maps = ("user_id=s", "timestamp=events.ts", "type=events.type", "item_id=events.aid")
    pusula("import", "events", write("s.jsonl", json.dumps(session)), *(f"--map={each}" for each in maps))
    assert copied(workspace, "SELECT user_id, type, item_id FROM events ORDER BY 2") == [
        ("4", "cart", "71"),
        ("4", "click", "71"),
    ]


def test_a_member_keeps_its_other_fields_and_a_key_may_be_named_value(pusula, workspace):
    params = [{"key": key, "value": {"double_value": n, "int_value": None}} for key, n in (("tax", 3), ("value", 4))]
    session = [{"type": "impression", "ts": "2026-11-02", "items": ["a", "b"]}, {"type": "order", "ts": "2026-11-02"}]
    record = {"user": "u", "events": [session[0], session[1] | {"value": 9}]}
    pusula(
        "import", "events", write("s.json", json.dumps(record)), "--map=type=events.type", "--map=timestamp=events.ts"
    )
    for user, path in (("v", "p.value"), ("w", "p.value.double_value")):
        order = {"user": user, "type": "order", "timestamp": "2026-11-02", "p": params}
        pusula("import", "events", write("o.json", json.dumps(order)), f"--map=value={path}")
    assert copied(workspace, "SELECT user_id, item_id, value FROM events ORDER BY 1, 2") == [
        ("u", "a", None),
        ("u", "b", None),
        ("u", None, 9),
        ("v", None, 4),
        ("w", None, 4),
    ]


def test_a_list_beside_an_item_column_is_read_and_one_of_another_name_is_refused(pusula):
    record = '{"timestamp": "2026-11-02", "user": "u", "type": "impression", "shown": ["a", "b"]}'
    log = 'timestamp,user,type,event_id,item_id,items\n2026-11-02,u,impression,NULL,,"[1, 2]"\n'
    log += "2026-11-02,u,click,NULL,1,\n2026-11-09,u,click,NULL,1,\n"
    assert "Added 4 events" in pusula("import", "events", write("e.csv", log))
    for name, content in (("f.csv", log.replace("items", "shown")), ("f.jsonl", record)):
        file = write(name, content)
        assert "--map item_id=shown" in pusula.refuses("import", "events", file)
        for option, count in ((("--map", "item_id=shown"), 2), (("--ignore", "shown"), 1)):
            assert f"impression {count}" in pusula("import", "events", file, *option, "--dry-run")


def test_a_reused_id_is_no_retry(pusula):
    header, first = "timestamp,user,type,event_id,item_id,value\n", "2026-11-03,u,order,1,a,10\n"
    assert "with another value" in pusula.refuses(
        "import", "events", write("e.csv", header + first + first.replace("10", "99"))
    )
    pusula("import", "events", write("e.csv", header + first * 2))
    assert "with another item" in pusula.refuses(
        "import", "events", write("e.csv", header + first.replace(",a,", ",b,"))
    )
    assert "and another value" in pusula("import", "events", write("e.csv", header + first.replace("10", "11")))


def test_yes_and_no_are_an_outcome(pusula):
    pusula("experiment", "apply", spec_file(start=None, end=None, online={"metric": "Bought"}))
    file = write("o.csv", "variant,Bought,country\na,Yes,NO\na,no,SE\nb,YES,NO\nb,,NO\n")
    pusula("import", "outcomes", "feed", file, "--blank", "skip")
    assert [pusula.json("analyze", "feed")["online"][0][name] for name in ("control_value", "value")] == [0.5, 1]


def test_split_reads_a_label_and_refuses_a_grade_that_it_does_not_know(pusula):
    log = "user,item,label,timestamp\nu,a,1,2026-10-01\nu,b,1,2026-10-20\nu,c,0,2026-10-20\n"
    pusula("split", write("log.csv", log), "--test-from", "2026-10-15", "--out", "s")
    assert pd.read_csv("s/truth.csv").set_index("item_id").grade.to_dict() == {"b": 1, "c": 0}
    assert "--map grade=stars" in pusula.refuses("split", write("log.csv", log.replace("label", "stars")), "--out", "t")


def test_output_is_utf8_in_any_locale():
    files = write("t.csv", "query,item\nkış,a\n"), write("r.csv", "query,item,rank\nkış,a,1\n")
    command = [sys.executable, "-m", "pusula_jobs", "eval", *files, "--per-query", "--format", "csv"]
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "kış".encode() in subprocess.run(command, env=os.environ | plain, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1254", ["Gül Yılmaz", "Çağrı Şahin"]),
        ("cp1250", ["Kovács Győző", "Szűcs Ödön", "Erdős Pál"]),
        ("cp1250", ["Đurđa Kovačić", "Željko Šimić"]),
        ("cp1252", ["François Müller", "José Gonçalves", "Zoë Lefèvre"]),
        ("cp1251", ["Иван Петров"]),
        ("utf-16-le", ["Gül"]),
    ],
)
def test_a_code_page_is_found(pusula, workspace, encoding, names):
    said = pusula(
        "import",
        "users",
        write("u.csv", "\n".join(["user,name", *(f"{n},{name}" for n, name in enumerate(names))]).encode(encoding)),
    )
    assert [name for (name,) in copied(workspace, "SELECT value FROM attributes ORDER BY user_id")] == names
    assert f"read as {encoding}" in said or encoding.startswith("utf")


def test_a_workbook_its_sheet_and_its_dates(pusula, workspace):
    book = openpyxl.Workbook()
    book.active.append(["Notes about this export"])
    for title, when in (("March", datetime.fromisoformat("2026-03-04 09:30")), ("April", "03/04/2026 09:30")):
        sheet = book.create_sheet(title)
        for row in (["Clicks"], [], ["Timestamp", "User ID", "Type"], [when, 7, title]):
            sheet.append(row)
    book.save("e.xlsx")
    assert "--sheet" in pusula.refuses("import", "events", "e.xlsx")
    assert "Did you mean April?" in pusula.refuses("import", "events", "e.xlsx", "--sheet", "Aprl")
    assert "--date-order" in pusula.refuses("import", "events", "e.xlsx", "--sheet", "april")
    assert "2026-03-04 09:30" in pusula("import", "events", "e.xlsx", "--sheet", "March")
    for order, day in (("mdy", "2026-03-04"), ("dmy", "2026-04-03")):
        assert day in pusula("import", "events", "e.xlsx", "--sheet", "April", "--date-order", order, "--source", order)
    assert copied(workspace, "SELECT DISTINCT user_id FROM events") == [("7",)]
