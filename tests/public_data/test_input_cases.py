"""The shared cases of files and of UBI, each with the right value that its README derives."""

import shlex

import pytest

from tests.samples import copied

MARCO, ALS = (
    "--run-columns query_id,item_id,rank",
    "--map item_id=recommendations.movieId --map score=recommendations.rating",
)
SOLD = "--map query_id=customer_id --map item_id=prediction"


@pytest.mark.parametrize(
    ("case", "command", "value"),
    [
        ("headerless-refused", f"qrels.tsv marco.tsv {MARCO} -m MRR@10", 0.75),
        ("headerless-refused", "ratings.dat run.csv --truth-columns user,item,rating,- --min-grade 4 -m MRR@10", 0.75),
        ("headerless-refused", "lists.txt run.csv --truth-columns user,items -m MRR@10", 0.75),
        ("hint-eats-first-row", "u.test run.csv --truth-columns user,item,rating,timestamp --min-grade 4 -m P@1", 0.5),
        ("id-score-pairs", "truth.csv run.json -m MRR", 0.75),
        ("json-empty-query", "truth.json run.json -m P@1", 0.5),
        ("list-in-a-cell", f"solution.csv run.csv {SOLD} -m R@10", 1),
        ("list-in-a-cell", f"truth.csv submission.csv {SOLD} -m MRR", 0.75),
        ("minus-one-padding", "truth.csv run.csv -m P@3", 1 / 3),
        ("nbsp-in-query", "truth.csv run.csv -m MRR", 0.5),
        (
            "nested-rows",
            "judgments.json run.csv --min-grade 1 --map item_id=ratings.docId --map grade=ratings.rating -m MRR",
            0.5,
        ),
        ("ratings-read-as-qrels", "t.rating run.csv --truth-columns user,item,grade,- -m P@1", 1),
        ("spark-als-output", f"truth.csv als.json {ALS} -m MRR", 0.75),
        ("spark-als-output", f"truth.csv als.parquet {ALS} -m MRR", 0.75),
        ("spark-als-output", "truth.csv items.parquet -m MRR", 0.75),
        ("top-list-read-as-trec", "truth.csv top.txt --run-columns user,items -m MRR", 0.75),
        ("unrated-rows", "truth.csv run.csv --min-grade 1 -m MRR", 0.5),
    ],
)
def test_files(pusula, shared, monkeypatch, case, command, value):
    monkeypatch.chdir(shared.parent / "cases" / "files" / case)
    (run,) = pusula.json("eval", *shlex.split(command))["runs"].values()
    assert [score["mean"] for score in run["metrics"].values()] == [pytest.approx(value)]


@pytest.mark.parametrize(
    ("file", "users", "shown"),
    [
        ("arm_on_event.jsonl", 1, [("a", 1)]),
        ("bulk.ndjson", 1, [("a", 1), ("b", 2)]),
        ("null_client.jsonl", 1, [("a", 1), ("b", 2)]),
        ("one_client_many_users.jsonl", 6, [("a", 1)] * 6),
        ("page_two.jsonl", 1, [("a", 1), ("b", 2), ("c", 3), ("d", 4)]),
        ("search_response.json", 1, [("a", 1), ("a", 1), ("b", 2), ("b", 2)]),
        ("service_client.jsonl", 1, [("a", 1), ("b", 2)]),
    ],
)
def test_ubi(pusula, workspace, shared, file, users, shown):
    pusula("import", "ubi", shared.parent / "cases" / "ubi" / file)
    assert copied(workspace, "SELECT count(DISTINCT user_id) FROM events") == [(users,)]
    assert copied(workspace, "SELECT item_id, position FROM events WHERE type = 'impression' ORDER BY 1") == shown
