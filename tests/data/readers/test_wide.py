"""Files with many columns."""

import json

import pandas as pd
import pytest
from pytest import approx

from pusula.data.readers import raw, records
from pusula.data.readers.layouts import EVENTS
from pusula.data.readers.table import Reader
from tests.data.readers.saving import WAYS, saved
from tests.samples import copied, write

SCORES = pd.DataFrame(
    {"Model": ["old", "old", "new", "new"], "qid": [1, 2, 1, 2], "query": ["lamp", "desk"] * 2, "remark": "final"}
).assign(ndcg_cut_10=[0.25, 0.5, 0.5, 0.75], AUC=[None, None, 0.5, 1])
EVENT = {"timestamp": "2026-11-03", "user_id": "u", "type": "impression"}
PROPERTIES = {f"p{n}": n for n in range(30)}


@pytest.mark.parametrize("way", WAYS)
def test_scores_with_a_column_for_each_metric(pusula, way):
    pusula("import", "scores", saved(SCORES, way), "--truth", "t")
    reported = pusula.json("leaderboard", "t")["reported"]
    means = {(model, metric): score["mean"] for model, own in reported.items() for metric, score in own.items()}
    assert means == approx({("old", "nDCG@10"): 0.375, ("new", "nDCG@10"): 0.625, ("new", "AUC"): 0.75})


@pytest.mark.parametrize(
    ("text", "means"),
    [
        ("model,AUC\nold,0.3\nnew,0.4\nGrand Total,0.38", {"old": 0.3, "new": 0.4}),
        ("model,AUC\nold,0.12\nnew,0.113\nAverage,0.12\nSum,0.233", {"old": 0.12, "new": 0.113}),
        ("model,AUC\nold,0.7\nnew,0.8\nmean,0.5", {"old": 0.7, "new": 0.8, "mean": 0.5}),
        ("model,query,AUC\nold,a,0.3\nold,b,0.5\nold,Total,0.8", {"old": 0.4}),
        ("model,query,AUC\nold,a,0.3\nold,b,0.5\nold,total,0.1", {"old": 0.3}),
    ],
)
def test_a_summary_row_is_no_model_and_no_query(pusula, text, means):
    pusula("import", "scores", write("s.csv", text), "--truth", "t")
    reported = pusula.json("leaderboard", "t")["reported"]
    assert {model: own["AUC"]["mean"] for model, own in reported.items()} == approx(means)


def test_a_bad_score_names_its_line_and_a_second_query_column_is_asked_about(pusula):
    command = ("import", "scores", "s.csv", "--truth", "t")
    write("s.csv", "model,MRR,P@5\nold,0.5,0.2\nnew,failed,0.3\n")
    assert 'line 3, column "value": "failed" is not a number' in pusula.refuses(*command)
    write("s.csv", SCORES.assign(user=7))
    assert "could be query_id" in pusula.refuses(*command)


@pytest.fixture
def small_parts(monkeypatch):
    for module in (raw, records):
        monkeypatch.setattr(module, "CELLS_AT_ONCE", 300)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("items", [{"item_id": "a"}, {"items": ["a", "b"]}], ids=" ".join)
def test_a_wide_file_is_read_a_few_rows_at_a_time(way, items):
    file = saved(pd.DataFrame([EVENT | items | PROPERTIES] * 40), way)
    tables = list(Reader(EVENTS, file.name).file(file))
    assert max(map(len, tables)) <= 10
    assert [cell for table in tables for cell in table["other:p29"].to_pylist()] == ["29"] * 40 * len(*items.values())


@pytest.mark.usefixtures("small_parts")
def test_a_mapped_field_may_first_come_in_a_later_part(pusula, workspace):
    lines = [EVENT | {"item_id": name, name: 1} for name in PROPERTIES] + [EVENT | {"type": "order", "amount": 5}]
    file = write("e.jsonl", "\n".join(map(json.dumps, lines)))
    assert 'no column "amont"' in pusula.refuses("import", "events", file, "--map", "value=amont")
    pusula("import", "events", file, "--map", "value=amount")
    assert copied(workspace, "SELECT count(*), count(properties), sum(value) FROM events") == [(31, 30, 5)]
