"""A column that could change the result is never picked, or passed over, on a guess."""

import pandas as pd
import pytest
from pytest import approx

import pusula as library
from tests.samples import write
from tests.server.dashboard.pages.reading import Site

SEARCHES = {"user": ["u1", "u1", "u2"], "query": ["red shoes", "lamp", "desk"]}
TRUTH = pd.DataFrame({**SEARCHES, "item": list("abc")})
RUN = pd.concat([TRUTH.assign(score=0.5), TRUTH[1:2].assign(item="x", score=0.8)])
# The hits are at ranks 1, 2 and 1.
BY_SEARCH = (1 + 1 / 2 + 1) / 3
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
}


def mrr(result):
    (run,) = result["runs"].values()
    return run["metrics"]["MRR"]["mean"]


@pytest.mark.parametrize(
    ("kind", "options"), [("csv", []), ("jsonl", []), ("parquet", []), ("parquet", ["--engine", "duckdb"])]
)
def test_a_user_beside_a_search_is_refused_until_one_is_named(pusula, kind, options):
    WRITERS[kind](TRUTH, f"truth.{kind}")
    WRITERS[kind](RUN, f"run.{kind}")
    command = ("eval", f"truth.{kind}", f"run.{kind}", "-m", "MRR", *options)
    assert "--map query_id=query" in pusula.refuses(*command)
    assert mrr(pusula.json(*command, "--map", "query_id=query")) == approx(BY_SEARCH)


@pytest.mark.parametrize(
    "command",
    [
        "import truth t both.csv",
        "import truth t plain.csv --train both.csv",
        "import run m both.csv --truth t",
        "import run m lists.jsonl --truth t",
        "import scores both.csv --truth t",
        "audit both.csv",
        "audit plain.csv --train log.csv",
        "eval plain.csv both.csv",
        "eval plain.csv plain.csv --weights both.csv",
    ],
)
def test_every_reader_of_queries_refuses_alike(pusula, command):
    write("both.csv", TRUTH.assign(score=1, weight=1, model="m", metric="MRR", value=1))
    write("plain.csv", TRUTH.drop(columns="user").assign(score=1))
    write("log.csv", TRUTH.rename(columns={"user": "user_id", "query": "query_id"}))
    write("lists.jsonl", '{"user": "u1", "search_term": "lamp", "items": ["a", "b"]}\n')
    assert "could be query_id" in pusula.refuses(*command.split())


def test_python_refuses_too_and_reads_a_column_that_leaves_no_doubt():
    with pytest.raises(library.InputError, match="could be query_id"):
        library.evaluate(TRUTH, RUN)
    for change in (
        lambda frame: frame.rename(columns={"query": "query_id"}),
        lambda frame: frame.drop(columns="user").assign(qid=frame["query"].str[0]),
    ):
        assert library.evaluate(change(TRUTH), change(RUN), "MRR")["MRR"].mean == approx(BY_SEARCH)


def test_two_columns_of_grades_are_refused(pusula):
    write("truth.csv", "query,item,label,score\nq,a,0,0.9\n")
    assert "--map grade=label" in pusula.refuses("audit", "truth.csv")


def test_a_split_takes_the_column_that_its_option_names(pusula):
    write("log.csv", pd.concat([TRUTH, TRUTH.assign(item="z")]).rename(columns={"query": "qid"}))
    pusula("split", "log.csv", "--out", "out", "--method", "random", "--test-share", 0.5, "--query", "query_id")
    assert set(pd.read_csv("out/truth.csv").query_id) <= set(SEARCHES["query"])


@pytest.mark.parametrize("options", [[], ["--engine", "duckdb"]])
@pytest.mark.parametrize(("column", "values"), [("clicked", [0, 1]), ("stars", [1, 5])])
def test_grades_under_an_unknown_name_do_not_all_count_as_relevant(pusula, column, values, options):
    pd.DataFrame({"query": "q", "item": ["a", "b"], column: values}).to_parquet("truth.parquet")
    pd.DataFrame({"query": "q", "item": ["a", "b"], "rank": [1, 2]}).to_parquet("run.parquet")
    command = ("eval", "truth.parquet", "run.parquet", "-m", "MRR", "--min-grade", 1.0 * values[1], *options)
    assert f"--map grade={column}" in pusula.refuses(*command)
    assert mrr(pusula.json(*command, "--map", f"grade={column}")) == 1 / 2
    assert mrr(pusula.json(*command[:5], *options, "--ignore", column)) == 1


def test_a_log_with_impressions_is_no_ground_truth_and_a_quantity_is_no_grade(pusula):
    log = write("log.csv", "user,item,type\nu,a,impression\nu,b,click\n")
    assert "pusula split" in pusula.refuses("import", "truth", "t", log)
    assert "t@1" in pusula("import", "truth", "t", write("orders.csv", "user,item,quantity\nu,a,1\nu,b,2\n"))


def test_the_upload_page_asks_which_column_is_the_query(workspace):
    client = Site(workspace).client
    page = client.post("/data/upload", data={"kind": "truth"}, files={"file": ("t.csv", TRUTH.to_csv(index=False))})
    assert "Say which column holds query_id" in page.text
    form = {"kind": "truth", "name": "t"}
    refusal = client.post(page.url.path, data=form)
    assert (refusal.status_code, "Choose the one that holds query_id" in refusal.text) == (422, True)
    assert client.post(page.url.path, data=form | {"column_query_id": "query"}).url.path == "/data/imports/1"
