"""Ground truths as people and labelling tools save them."""

import json
from math import log2

import pandas as pd
import pytest
from pytest import approx

import pusula as library
from tests.data.readers.saving import WAYS, saved
from tests.samples import write

PAIRS = pd.DataFrame({"query_id": "q", "item_id": list("xyz")})
GRADES = {"x": 3, "y": 0, "z": 2}


def ndcg(x=3, y=0, z=2):
    """Of the list y, z, x."""
    best = sorted([x, y, z], reverse=True)
    return (y + z / log2(3) + x / 2) / (best[0] + best[1] / log2(3) + best[2] / 2)


@pytest.fixture(autouse=True)
def run(own_home):
    write("run.csv", PAIRS.assign(rank=[3, 1, 2]))


def score(pusula, truth, *options):
    return pusula.json("eval", truth, "run.csv", "-m", "nDCG@10", *options)["runs"]["run.csv"]["metrics"]["nDCG@10"][
        "mean"
    ]


def stored_score(pusula, truth, *options):
    pusula("import", "truth", "t", truth, *options)
    pusula("import", "run", "m", "run.csv", "--truth", "t")
    return pusula.json("leaderboard", "t")["evaluation"]["runs"]["m"]["metrics"]["nDCG@10"]["mean"]


def refusal(pusula, truth, *options):
    return pusula.refuses("eval", truth, "run.csv", *options)


@pytest.mark.parametrize("way", WAYS)
def test_words_for_grades(pusula, way):
    truth = saved(PAIRS.assign(label=["Tam İsabet", "ALAKASIZ", "partly"]), way)
    asked = refusal(pusula, truth, "--skip-bad")
    assert "--grade 'Tam İsabet'=GRADE --grade ALAKASIZ=GRADE --grade partly=GRADE" in asked
    given = ["--grade=tam isabet=3", "--grade=alakasız=0", "--grade=Partly=2"]
    assert "--grade partly=GRADE" in refusal(pusula, truth, *given[:2], "--skip-bad")
    assert score(pusula, truth, *given) == approx(ndcg())


def test_words_in_an_import_and_in_python(pusula):
    table = PAIRS.assign(rating=["Good", "Unsure", "2"])
    given = ("--grade", "Good=3", "--grade", "Bad=0", "--grade", "Unsure=none")
    assert stored_score(pusula, write("t.csv", table), *given) == approx(ndcg())
    result = library.evaluate(table, "run.csv", "nDCG@10", grades={"Good": 3, "Unsure": 0})
    assert result["nDCG@10"].mean == approx(ndcg())
    assert "WORD=GRADE" in refusal(pusula, "t.csv", "--grade", "Good=GRADE")


VOTES = pd.DataFrame(
    {"ann": [3, 0, 2], "bob": [2, 0, None], "cem": [None, 3, 1]}, pd.MultiIndex.from_frame(PAIRS)
).reset_index()
RATED = VOTES.melt(list(PAIRS), var_name="Annotator ID", value_name="grade")
MEDIANS = ndcg(x=2.5, y=0, z=1.5)


@pytest.mark.parametrize("way", WAYS)
def test_a_pair_gets_the_median_of_its_raters(pusula, way):
    assert score(pusula, saved(RATED, way)) == approx(MEDIANS)
    assert "--map grade=ann,bob,cem" in refusal(pusula, wide := saved(VOTES, way))
    assert score(pusula, wide, "--map", "grade=ann,bob,cem") == approx(MEDIANS)


def test_a_negative_grade_has_no_say_beside_a_judgment(pusula):
    assert score(pusula, write("t.csv", RATED.fillna(-1))) == approx(MEDIANS)


def test_a_rater_counts_once_with_their_latest_grade(pusula):
    earlier = RATED[:3].assign(grade=1, timestamp="2026-01-01")
    truth = write("t.csv", pd.concat([RATED.assign(timestamp="2026-02-01"), earlier, earlier]))
    assert (score(pusula, truth), stored_score(pusula, truth)) == approx((MEDIANS, MEDIANS))


def test_raters_under_an_unknown_name_are_not_taken_for_later_grades(pusula):
    table = RATED.rename(columns={"Annotator ID": "checked_by"})
    assert "--map rater=THEIR_NAME" in refusal(pusula, write("t.csv", table.drop(columns="checked_by")))
    truth = write("t.csv", table.assign(timestamp=range(1_790_000_000, 1_790_000_009)))
    assert "--map rater=checked_by" in refusal(pusula, truth)
    assert score(pusula, truth, "--map", "rater=checked_by") == approx(MEDIANS)


@pytest.mark.parametrize("way", WAYS)
def test_the_latest_grade_counts_wherever_its_row_is(pusula, way):
    latest = PAIRS.assign(grade=GRADES.values(), timestamp=pd.Timestamp("2026-03-02"))
    table = pd.concat([latest[:2], latest.assign(grade=1, timestamp=pd.Timestamp("2026-02-20")), latest[2:]])
    assert score(pusula, saved(table, way)) == approx(ndcg())


def test_times_are_checked_only_if_they_decide_and_a_tie_is_a_bad_row(pusula):
    table = PAIRS.assign(grade=GRADES.values(), timestamp="03/04/2026")
    assert score(pusula, write("t.csv", table)) == approx(ndcg())
    truth = write("t.csv", pd.concat([table, table[:1].assign(grade=1, timestamp="04/03/2026")]))
    assert "--date-order" in refusal(pusula, truth)
    assert score(pusula, truth, "--date-order", "dmy") == approx(ndcg())
    assert score(pusula, truth, "--date-order", "mdy") == approx(ndcg(x=1))
    tie = write("t.csv", pd.concat([table, table[:1].assign(grade=1)]))
    assert "has grade 1 here and 3 on line 2" in refusal(pusula, tie, "--date-order", "dmy")


@pytest.mark.parametrize(
    "line",
    [
        "{grade} qid:q # {item}",
        "{grade}\tqid:q\t1:0.5\t2:7 #{item} red shoes, size 5\r",
        "{grade} qid:q 1:0.5 #docid = {item} inc = 1 prob = 0.2",
    ],
)
def test_ranklib_lines(pusula, line):
    lines = ["# qid:q: red shoes", "", *(line.format(item=item, grade=grade) for item, grade in GRADES.items())]
    assert score(pusula, write("t.txt", "\n".join(lines))) == approx(ndcg())
    assert "t.txt, line 6: A RankLib line" in refusal(pusula, write("t.txt", "\n".join([*lines, "1 qid:q 1:0.5"])))
    assert "names no items" in refusal(pusula, write("t.txt", "1 qid:q 1:0.5\n"))


@pytest.mark.parametrize("way", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize(
    "wrap", [lambda g: [str(g)], lambda g: [[g]], lambda g: [{"rating": g}], lambda g: {"choices": [str(g)]}]
)
def test_a_grade_inside_a_list_or_an_object(pusula, way, wrap):
    assert score(pusula, saved(PAIRS.assign(label=list(map(wrap, GRADES.values()))), way)) == approx(ndcg())


def test_two_labels_in_one_list_are_refused(pusula):
    assert "several answers (1 and 2)" in refusal(pusula, saved(PAIRS.assign(label=[[1, 2], [0], []]), "jsonl"))


@pytest.mark.parametrize("way", ["jsonl", "parquet"])
def test_tasks_with_their_data_and_each_raters_annotation(pusula, way):
    def annotation(rater, grade):
        results = [{"value": {"text": ["A remark"]}}, {"value": {"choices": [f"level {grade:.0f}"]}}]
        return {"completed_by": {"email": rater}, "was_cancelled": bool(pd.isna(grade)), "result": results}

    tasks = [
        {"id": 1, "data": {"query": "q", "doc_id": item}, "annotations": [annotation(*each) for each in votes.items()]}
        for item, votes in VOTES.set_index("item_id").drop(columns="query_id").iterrows()
    ]
    truth = saved(pd.DataFrame(tasks), way)
    words = [*(f"--grade=level {grade}={grade}" for grade in range(4))]
    assert score(pusula, truth, *words) == approx(MEDIANS)
    path = ("--map", "item_id=data.doc_id", "--map", "grade=annotations.result.value.choices")
    assert score(pusula, truth, *words, *path, "--grade=level nan=none") == approx(MEDIANS)
    assert score(pusula, write("t.json", json.dumps(tasks, indent=2)), *words) == approx(MEDIANS)


@pytest.mark.parametrize(
    "columns",
    [
        {"match": ["Exact", "Irrelevant", "Partial"]},
        {"esci": list("EIS")},
        {"puan": [5, 1, 3]},
        {"gain": [1, 0.01, 0.1]},
        {"accept": [["2"], ["0"], ["1"]]},
        {"score": [7.5, 9.1, 3.2], "clicked": [1, 0, 1]},
        {"label": [1, 0, 1], "human_grade": [3, 0, 2]},
    ],
    ids=" ".join,
)
def test_a_column_that_could_hold_the_grades_is_asked_about(pusula, columns):
    assert f"--map grade={list(columns)[-1]}" in refusal(pusula, saved(PAIRS.assign(**columns), "jsonl"))


def test_a_few_recurring_words_could_be_grades_in_any_language(pusula):
    table = pd.DataFrame({"query": "q", "item": range(21), "category": list("xyz") * 7})
    assert score(pusula, write("t.csv", table)) == 0
    assert "--map grade=uygunluk" in refusal(pusula, write("t.csv", table.assign(uygunluk=["Tam", "Az", "Yok"] * 7)))
