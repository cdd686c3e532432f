"""Draw, label and result, through the command line."""

from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from tests.judging import GRADES, comparison, drawn, label, listed, load_search, read_sheet, result, rows_of, write
from tests.samples import load_events, spec_file, traffic

MISSING = {pair: grade for pair, grade in GRADES.items() if int(pair[1].partition("-")[2]) >= 10}


@pytest.fixture
def search(request, pusula):
    if "each_database" in request.fixturenames:
        request.getfixturevalue("each_database")
    load_search(pusula)


def on_the_board(pusula):
    found = pusula.json("leaderboard", "search")["evaluation"]["comparisons"]
    return next(each for each in found if each["metric"] == "nDCG@10")


def with_all_labels(pusula):
    pd.DataFrame(rows_of(GRADES)).to_csv("all.csv", index=False)
    return pusula.json("eval", "all.csv", "old.csv", "new.csv", "-m", "nDCG@10")["comparisons"][0]


def test_a_round_settles_it_everywhere_and_can_be_undone(each_database, search, pusula):
    gate = ("judge", "result", "search", "new", "old", "--fail-if-worse", "nDCG@10")
    assert (comparison(pusula)["outcome"], on_the_board(pusula)["outcome"]) == ("unsettled", "unsettled")
    assert pusula.run(*gate)[0] == 4

    rows = drawn(pusula, 70)
    assert len({(row["query_id"], row["item_id"]) for row in rows} & set(MISSING)) == 70
    label(pusula, rows)
    found = comparison(pusula)
    assert (found["outcome"], found["labels_needed"], found["sampled"], found["unjudged"]) == ("better", 0, 70, 140)
    assert found["diff"] == approx(with_all_labels(pusula)["diff"], abs=0.05)
    board = on_the_board(pusula)
    assert (board["run"], board["outcome"], board["diff"]) == ("new", "better", approx(found["diff"]))
    (candidate,) = pusula.json("candidates", "search", "--production", "old")["candidates"]
    assert (candidate["outcome"], candidate["needs_labels"]) == ("better", False)
    assert pusula.run(*gate)[0] == 3

    pusula("imports", "undo", 5)
    assert (comparison(pusula)["unjudged"], on_the_board(pusula)["outcome"]) == (210, "unsettled")
    pusula("imports", "restore", 5)
    assert comparison(pusula) == found


def test_with_every_label_it_is_eval(search, pusula):
    label(pusula, drawn(pusula, 100))
    label(pusula, drawn(pusula, 1000))
    found, expected = comparison(pusula), with_all_labels(pusula)
    assert [found["diff"], *found["ci"]] == approx([expected["diff"], *expected["diff_ci"]])
    assert on_the_board(pusula)["diff"] == approx(-expected["diff"])
    assert drawn(pusula, 10) == []


def test_undoing_one_import_keeps_the_others_labels(search, pusula):
    rows = drawn(pusula, 60)
    for part in (rows[:30], rows[20:]):
        label(pusula, part)
    pusula("imports", "undo", 5)
    assert comparison(pusula)["unjudged"] == 170
    assert pusula.json("leaderboard", "search")["evaluation"]["runs"]["new"]["unjudged"] == 170
    pusula("imports", "undo", 1)
    assert "no ground truth" in pusula.refuses("judge", "result", "search", "old", "new")


def test_chosen_labels_and_a_models_are_no_sample(search, pusula):
    drawn(pusula, 100)
    label(pusula, rows_of({pair: 3 for pair, grade in MISSING.items() if grade == 3}))
    label(pusula, rows_of(GRADES), "--by-model", "--rater", "oracle")
    found = result(pusula)
    assert [found["comparisons"][0][name] for name in ("outcome", "sampled", "is_estimated")] == ["unsettled", 0, False]
    assert [(each["name"], each["alpha"], each["leniency"]) for each in found["raters"]["models"]] == [("oracle", 1, 0)]


def test_a_draw_is_no_sample_of_another_run(search, pusula):
    label(pusula, drawn(pusula, 100))
    others = [(query, f"x{rank}" if rank > 3 else f"d{query}-{rank + 9}", rank) for query, _, rank in listed("new")]
    pusula("import", "run", "third", write("third.csv", others, "query_id", "item_id", "rank"), "--truth", "search")
    (found,) = pusula.json("judge", "result", "search", "old", "third")["comparisons"]
    assert (found["outcome"], found["sampled"]) == ("unsettled", 0)


def test_runs_that_are_alike_need_more_queries(search, pusula):
    pusula("import", "run", "copy", "old.csv", "--truth", "search")
    (found,) = pusula.json("judge", "result", "search", "old", "copy")["comparisons"]
    assert (found["outcome"], found["labels_needed"]) == ("unclear", None)


def test_an_experiment_keeps_its_verdict(search, pusula):
    load_events(pusula, traffic(users=100))
    pusula("experiment", "apply", spec_file(offline={"truth": "search"}))
    before = pusula.json("analyze", "feed")
    label(pusula, rows_of(MISSING))
    after = pusula.json("analyze", "feed")
    assert (after["offline"], after["verdict"]) == (before["offline"], before["verdict"])


def test_a_sheet_survives_a_spreadsheet(search, pusula):
    """Excel in Turkish: semicolons, its own encoding, 007 as 7, sorted rows, and some grades left empty."""
    rows = drawn(pusula, 50)
    saved = pd.DataFrame(rows[:45] + [row | {"grade": ""} for row in rows[45:]]).sort_values("query_id")
    saved["query_id"] = saved["query_id"].astype(int)
    saved.to_csv("excel.csv", sep=";", encoding="cp1254", lineterminator="\r\n", index=False)
    saved.drop(columns="pair").to_excel("excel.xlsx", index=False)
    for name in ("excel.csv", "excel.csv", "excel.xlsx"):
        pusula("import", "labels", "search", name)
    assert [each["added"] for each in pusula.json("imports", "list") if each["kind"] == "labels"] == [45]
    assert [comparison(pusula)[name] for name in ("sampled", "skipped")] == [45, 0]


def test_odd_ids_and_texts_stay_text(pusula):
    ids = ["=1+1", "12345678901234567890", "1-2", "şapka", "-x"]
    mangled = dict(zip(["'=1+1", *ids[1:4], "'-x"], ["=1+1", "1.23457E+19", "2-Jan", "?apka", "#NAME?"], strict=True))
    pusula("import", "truth", "search", write("truth.csv", [("q", "a", 1)], "query_id", "item_id", "grade"))
    for run, items in (("old", ["a"]), ("new", ids)):
        rows = [("q", item, rank) for rank, item in enumerate(items, 1)]
        pusula("import", "run", run, write("run.csv", rows, "query_id", "item_id", "rank"), "--truth", "search")
    pusula("import", "queries", write("queries.csv", [("q", '=HYPERLINK("x")\nred')], "query_id", "text"))
    pusula("judge", "draw", "search", "old", "new", "--out", "sheet.csv")
    rows = read_sheet()
    assert {row["query_text"] for row in rows} == {'\'=HYPERLINK("x")\nred'}
    label(pusula, [row | {"item_id": mangled[row["item_id"]], "grade": 1} for row in rows])
    assert comparison(pusula)["unjudged"] == 0


def test_a_bad_sheet_stores_nothing(search, pusula):
    rows = drawn(pusula, 5)
    faults = [
        ({"grade": 7}, "not on the scale"),
        ({"item_id": "other"}, "Sort all columns"),
        ({"query_id": int(rows[4]["query_id"]) + 1}, "Sort all columns"),
    ]
    for fault, words in faults:
        pd.DataFrame([*rows[:4], rows[4] | fault]).to_csv("bad.csv", index=False)
        assert words in (refusal := pusula.refuses("import", "labels", "search", "bad.csv"))
        assert "line 6" in refusal
    pusula("import", "labels", "search", "sheet.csv")
    assert comparison(pusula)["unjudged"] == 210
    pusula("judge", "guide", "search", "--grade", "No=0", "--grade", "Yes=7")
    label(pusula, [rows[0] | {"grade": 7}])
    assert comparison(pusula)["unjudged"] == 209


def test_a_draw_repeats_and_does_not_overwrite_grades(search, pusula):
    rows = drawn(pusula, 5, "--seed", 3)
    assert drawn(pusula, 5, "--seed", 3) == rows != drawn(pusula, 5, "--seed", 4)
    pd.DataFrame(rows).to_csv("sheet.csv", index=False)
    pusula.refuses("judge", "draw", "search", "old", "new", "--out", "sheet.csv")
    pusula("import", "labels", "search", "sheet.csv")
    assert not {row["pair"] for row in rows} & {row["pair"] for row in drawn(pusula, 300)}


def test_raters_in_a_ground_truth_and_in_labels_count_together(pusula):
    grades = {"ann": (0, 2, 1), "bob": (0, 2, 1), "cem": (2, 2, 2)}
    rows = [("q", item, grade, name) for name, own in grades.items() for item, grade in zip("abc", own, strict=True)]
    write("rated.csv", rows, "query_id", "item_id", "grade", "rater")
    write("two.csv", rows[3:], "query_id", "item_id", "grade", "rater")
    Path("run.csv").write_text("query_id,item_id,rank\nq,a,1\nq,b,2\n")
    expected = pusula.json("eval", "rated.csv", "run.csv")["raters"]
    assert [each["leniency"] for each in expected["people"]] == [-0.5, -0.5, 1]
    assert [(each["item_id"], each["median"]) for each in expected["disputed"]] == [("a", 0), ("c", 1)]

    pusula("import", "truth", "search", "two.csv")
    for run in ("old", "new"):
        pusula("import", "run", run, "run.csv", "--truth", "search")
    label(pusula, rows_of({row[:2]: row[2] for row in rows[:3]}), "--rater", "ann")
    assert result(pusula)["raters"] == expected
    assert comparison(pusula, "-m", "MRR@10")["baseline_mean"] == 0.5


def test_a_user_is_shown_by_their_items_and_can_be_erased(each_database, pusula):
    load_search(pusula, query="user_id")
    acts = [("2025-03-01", "007", "click", "d001-1"), ("2025-03-02", "007", "save", "d002-2")]
    pusula("import", "events", write("acts.csv", acts, "timestamp", "user_id", "type", "item_id"))
    rows = drawn(pusula, 210)
    assert {row["recent_items"] for row in rows if row["query_id"] == "007"} == {"About d002-2; About d001-1"}
    label(pusula, rows)
    removed = pusula.json("erase-user", "007")["removed"]
    assert (removed["labels"], removed["drawn pairs"]) == (7, 7)
    label(pusula, rows, "--rater", "bob")
    assert pusula.json("leaderboard", "search")["evaluation"]["runs"]["new"]["queries"] == 29


def test_a_sheet_may_have_the_words_of_the_scale(search, pusula):
    words = ["Hayır", "Belki", "İyi", "Evet"]
    pusula("judge", "guide", "search", *(f"--grade={word}={grade}" for grade, word in enumerate(words)))
    rows = drawn(pusula, 30)
    label(pusula, [row | {"grade": words[row["grade"]].upper()} for row in rows], "--rater", "ann")
    label(pusula, rows, "--rater", "bob")
    assert [result(pusula)["raters"][name] for name in ("shared", "disagreements")] == [30, 0]


def test_a_draw_overwrites_no_grades_of_any_kind(search, pusula):
    rows = drawn(pusula, 5)
    label(pusula, rows)
    in_words = [row | {"grade": "good"} for row in rows]
    with_a_slip = [*rows[:4], rows[4] | {"grade": "2?"}]
    of_another_rater = [row | {"grade": 3 - row["grade"]} for row in rows]
    for unsaved in (in_words, with_a_slip, of_another_rater, rows_of(MISSING)):
        pd.DataFrame(unsaved).to_csv("sheet.csv", index=False)
        before = Path("sheet.csv").read_bytes()
        pusula.refuses("judge", "draw", "search", "old", "new", "--out", "sheet.csv")
        assert Path("sheet.csv").read_bytes() == before
