"""The upload page and the API ask the same questions about a file as the command line, and take the same answers."""

import pytest
from fastapi.testclient import TestClient

from pusula.server.app import create_app
from tests.samples import spec_file
from tests.server.dashboard.pages.reading import Page

# The kind, its file, its other fields, the option, the same on the page, and the page's question.
QUESTIONS = [
    (
        "truth",
        "query,item,label\nq,a,Very good\nq,b,Bad\n",
        {"name": "t"},
        {"grade": ["Very good=2", "Bad=0"]},
        {"grade": "Very good=2\r\nBad=0\r\n"},
        "Write them under “Words for grades”, each on a line as WORD=GRADE.",
    ),
    (
        "run",
        "query,item,rank\nq,a,3\n",
        {"model": "m", "truth": "t"},
        {"ranks": "exact"},
        {"ranks": "exact"},
        "set “Ranks” to exact.",
    ),
    (
        "run",
        "query,item\nq,a\n",
        {"model": "m", "truth": "t"},
        {"ranks": "rows"},
        {"ranks": "rows"},
        "“Ranks” to rows.",
    ),
    (
        "outcomes",
        "user,variant,spend\n1,a,\n2,b,3\n",
        {"experiment": "feed"},
        {"blank": "zero"},
        {"blank": "zero"},
        "set “Empty cells” to zero.",
    ),
    (
        "events",
        "timestamp,user,item,is_click\n2026-11-03,u,a,1\n",
        {},
        {"map": "clicked=is_click"},
        {"column_clicked": "is_click"},
        "write is_click in the field clicked.",
    ),
]


@pytest.mark.parametrize(("kind", "content", "fields", "option", "answer", "question"), QUESTIONS)
def test_a_question_and_its_answer(pusula, workspace, kind, content, fields, option, answer, question):
    pusula("experiment", "apply", spec_file(start=None, end=None))
    client, route = TestClient(create_app(workspace), "http://localhost"), f"/api/v1/uploads/{kind}"
    assert f"--{next(iter(option))} " in client.post(route, params=fields, content=content).json()["error"]["message"]

    page = client.post("/data/upload", data={"kind": kind}, files={"file": ("f.csv", content)}).url.path
    assert question in Page(client.post(page, data={"kind": kind} | fields).text).text
    assert client.post(page, data={"kind": kind} | fields | answer).url.path == "/data/imports/1"

    again = client.post(route, params=fields | option, content=content).json()
    assert (again["added"], again["duplicates"] > 0) == (0, True)


def test_the_preview_knows_a_column_for_each_metric(workspace):
    client = TestClient(create_app(workspace), "http://localhost")
    page = client.post("/data/upload", data={"kind": "scores"}, files={"file": ("s.csv", "model,MRR\nold,0.5\n")})
    assert ("Every needed column is there" in page.text, "MRR ✓ metric" in Page(page.text).text) == (True, True)
