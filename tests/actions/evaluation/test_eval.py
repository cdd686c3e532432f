import csv
import io
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats

import pusula as library
from tests.samples import TRUTH, ranked, write


@pytest.fixture
def files():
    return [
        write("truth.csv", TRUTH),
        *(write(f"runs/{n}.csv", ranked(s, r)) for s, (n, r) in enumerate(RATES.items())),
    ]


RATES = {"a": 0.3, "b": 0.6, "c": 0.35}


def test_json_has_the_documented_shape_and_needs_no_database(pusula, files):
    result = pusula.json("eval", *files, "-m", "mrr", "--per-query")
    values = {name: list(run["metrics"]["MRR"]["per_query"].values()) for name, run in result["runs"].items()}
    assert list(values) == ["a.csv", "b.csv", "c.csv"]
    strong, weak = result["comparisons"]
    assert (strong["baseline"], strong["run"], strong["metric"]) == ("a.csv", "b.csv", "MRR")
    assert strong["p"] == approx(stats.ttest_rel(values["b.csv"], values["a.csv"]).pvalue)
    assert (strong["p_adjusted"], weak["p_adjusted"]) == approx((2 * strong["p"], weak["p"]))
    assert strong["wins"] == (np.array(values["b.csv"]) > values["a.csv"]).sum()
    assert not Path("home").exists()


def test_the_table_defaults_to_five_metrics_and_marks_significance(pusula, files):
    lines = pusula("eval", *files).splitlines()
    assert [line.split()[0] for line in lines if "a.csv  " in line and "@" in line] == [
        "P@10",
        "R@10",
        "MRR@10",
        "MAP@10",
        "nDCG@10",
    ]
    assert [sum("▲" in line and run in line for line in lines) for run in ("b.csv", "c.csv")] == [3, 0]


def test_randomisation_is_seeded_and_near_the_t_test(pusula, files):
    def p(*options):
        return pusula.json("eval", files[0], files[1], files[3], "-m", "MRR", *options)["comparisons"][0]["p"]

    assert p("--test", "randomisation") == p("--test", "randomisation") != p("--test", "randomisation", "--seed", 1)
    assert p("--test", "randomisation") == approx(p(), abs=0.1)


def test_names_stay_text_in_every_format(pusula, files):
    arguments = ("eval", files[0], f"@sum|x_1&[b]={files[1]}", files[2], "-m", "MRR", "--format")
    first, second = csv.DictReader(io.StringIO(pusula(*arguments, "csv")))
    assert (first["run"], first["p"], second["queries"]) == ("'@sum|x_1&[b]", "", "200")
    assert r"| @sum\|x\_1\&\[b\] |" in pusula(*arguments, "markdown")
    assert r"@sum\textbar{}x\_1\&{[}b{]} & " in pusula(*arguments, "latex")
    assert "@sum|x_1&[b]" in pusula(*arguments, "table")
    assert len(pusula(*arguments, "csv", "--per-query").splitlines()) == 401


@pytest.mark.parametrize(
    ("truth", "run", "words"),
    [
        (
            "user,item\nq,a\n",
            "user,item,rank\nq,a,1\nq,b,2\nq,a,3\n",
            'run.csv, line 4, column "item_id": item "a" of query "q" is listed here and on line 2',
        ),
        ("user,item\nq,a\n", "q Q0 a 1 2 t\nq Q0 b 2 nan t\n", "run.csv, line 2"),
        ("user,item\nq,a\n", "user,item,score\nq,a,\n", "line 2"),
        ("user,item\nq,a\n", "user,item\nq,a\n", "no column for rank or score"),
        (
            "user,item,grade\nq,a,1\nq,a,2\n",
            "user,item,rank\nq,a,1\n",
            'line 3, column "grade": item "a" of query "q" has grade 2 here and 1 on line 2',
        ),
        ("user,item,rating\nq,a,1\n", "user,item,rank\nq,a,1\n", "needs --min-grade"),
        ("user,item\n", "user,item,rank\nq,a,1\n", "has no rows"),
    ],
)
def test_bad_input(pusula, truth, run, words):
    assert words in pusula.refuses("eval", write("truth.csv", truth), write("run.csv", run))


def test_two_runs_with_one_name_are_refused(pusula, files):
    assert "NAME=PATH" in pusula.refuses("eval", files[0], files[1], write("other/a.csv", ranked(0, 1)))


def test_rank_outranks_score_in_a_table_but_not_in_a_trec_run():
    truth = {"q": ["a"]}
    assert library.evaluate(truth, write("t.csv", "user,item,rank,score\nq,a,1,0\nq,b,2,9\n"), "MRR")["MRR"].mean == 1
    assert library.evaluate(truth, write("t.run", "q Q0 a 1 0 x\nq Q0 b 2 9 x\n"), "MRR")["MRR"].mean == 0.5


def test_likely_mistakes_are_pointed_out():
    assert "007 is not 7" in library.evaluate({"007": ["a"]}, {7: ["a"]}).notes[0]
    frame = pd.DataFrame({"user": ["q"], "item": ["a"], "clicked": [0]})
    assert "Not read: clicked" in library.evaluate(frame, {"q": ["a"]}).notes[0]


@pytest.mark.parametrize("words", [("meh", "spot on"), ("level 1", "level 2", "level 1")])
def test_a_small_ground_truth_is_asked_about_unknown_words(pusula, words):
    rows = "".join(f"q,{item},{word}\n" for item, word in zip("abc", words, strict=False))
    files = write("t.csv", f"query,item,verdict\n{rows}"), write("r.csv", "query,item,rank\nq,a,1\nq,b,2\n")
    assert "--map grade=verdict" in pusula.refuses("eval", *files)
    grades = "--grade", f"{words[0]}=0", "--grade", f"{words[1]}=1"
    assert "0.5000" in pusula("eval", *files, "-m", "MRR", "--map", "grade=verdict", *grades)


def test_tables_dictionaries_files_and_row_order_give_one_result(files):
    run = ranked(0, 0.3)
    lists = run.groupby("query_id").item_id.agg(list).to_dict()
    shuffled = run.sample(frac=1, random_state=0)
    in_chunks = pa.concat_tables(pa.table(part) for part in (shuffled[:250], shuffled[250:]))
    forms = [run, shuffled.set_index("query_id"), run.astype({"item_id": "category"}), in_chunks, lists]
    expected = library.evaluate(files[0], files[1])
    for form in forms:
        assert library.evaluate(TRUTH, form).per_query == expected.per_query


def test_says_when_metrics_pick_different_winners():
    truth = {q: list("abc") for q in range(40)}
    early = {q: list("axyz" if q else "xayz") for q in range(40)}
    thorough = {q: list("xabc" if q else "xyab") for q in range(40)}
    between_metrics, *cutoffs = library.compare(truth, {"thorough": thorough, "early": early}, ["MRR", "MAP"]).findings
    assert between_metrics.decided
    assert between_metrics.message.startswith(
        "early leads on MRR, but thorough leads on MAP: "
        "with early the first hit came earlier, and later ones were lost."
    )
    assert [finding.message for finding in cutoffs] == [
        "The winner on MAP changes with k: early at k = 1, then thorough at k = 3. Both leads are significant."
    ]
    assert not library.compare(truth, {"one": early, "same": early}).findings


def test_explain_shows_the_working(pusula):
    truth, run = (
        write("t.csv", "user,item,grade\nq,a,1\nq,b,3\nq,c,1\n"),
        write("r.csv", "user,item,rank\nq,a,1\nq,x,2\nq,b,3\n"),
    )
    walk = pusula.json("eval", truth, run, "--explain", "q")["r.csv"]
    third = walk["steps"][2]
    assert (third["hit"], third["precision"], third["discount"], third["gain"]) == (True, approx(2 / 3), 0.5, 3)
    assert (walk["steps"][1]["grade"], walk["missed"]) == (None, ["c"])
    means = pusula.json("eval", truth, run)["runs"]["r.csv"]["metrics"]
    for working in walk["workings"]:
        total = sum(step["terms"][working["metric"]] for step in walk["steps"])
        assert total / working["divisor"] == approx(means[working["metric"]]["mean"])
    assert "MAP@10 = 1.66667 / 3 = 0.5556" in pusula("eval", truth, run, "--explain", "q")
    assert 'no query "qq". Did you mean q?' in pusula.refuses("eval", truth, run, "--explain", "qq")


def test_the_library_loads_only_what_it_needs():
    program = """
import sys, pusula
assert "numpy" not in sys.modules
assert pusula.evaluate({"q": ["a"]}, {"q": ["a"]})["mrr@10"].mean == 1
assert not {"sqlalchemy", "duckdb", "fastapi", "scipy.stats"} & set(sys.modules)
assert all(getattr(pusula, name) for name in pusula.__all__)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_map_must_find_its_column_and_a_mapped_score_orders_the_list(pusula):
    truth, run = write("t.csv", "user,item\nq,a\n"), write("r.csv", "user,item,rank,new\nq,a,2,9\nq,b,1,0\n")
    assert (
        pusula.json("eval", truth, run, "-m", "MRR", "--map", "score=new")["runs"]["r.csv"]["metrics"]["MRR"]["mean"]
        == 1
    )
    assert 'has a column "neww"' in pusula.refuses("eval", truth, run, "--map", "score=neww")
    assert "--min-grade" in pusula.refuses(
        "eval", write("t.csv", "user,item,rating\nq,a,1\n"), run, "--map", "grade=ratnig"
    )
    assert 'read from its "score" column' in pusula("eval", write("t.csv", "user,item,score\nq,a,1\n"), run)


def test_series_are_mappings_and_odd_ids_are_text():
    assert library.evaluate({"u": [7]}, {"u": pd.Series({5: 2.0, 7: 1.0})}, "MRR")["MRR"].mean == 0.5
    key = uuid.UUID(int=1)
    assert library.evaluate({key: [1, "x"]}, pd.Series({str(key): ["x"]}), "R@1")["R@1"].mean == 0.5
    with pytest.raises(library.InputError, match="row 2"):
        library.evaluate(pd.DataFrame({"user": "u", "item": [1, pd.NA, "x"]}), {"u": [1]})


def test_ratings_below_the_threshold_earn_no_binary_gain(pusula):
    files = write("t.csv", "user,item,rating\nu,a,5\nu,b,2\n"), write("r.csv", "user,item,rank\nu,b,1\n")
    command = ("eval", *files, "--min-grade", "4")
    assert "gain=binary" in pusula(*command, "-m", "nDCG@10")
    scores = pusula.json(*command, "-m", "nDCG(gain=binary)@10")["runs"]["r.csv"]["metrics"]
    assert scores["nDCG(gain=binary)@10"]["mean"] == 0
