import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pusula.actions.judging import chat_server
from tests.judging import comparison, load_search, result


class Model(BaseHTTPRequestHandler):
    """Gives the server's `script` in turn, and then the grade 2. A number is a status, and None hangs up."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        step = self.server.script.pop(0) if self.server.script else "2"
        self.server.seen.append((self.path, self.headers["Authorization"], body, step))
        if step is None:
            return
        is_reply = isinstance(step, str)
        fault = {"error": {"message": f"Refused {self.headers['Authorization']}"}}
        self.send_response(200 if is_reply else step)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": step}}]} if is_reply else fault).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(pusula, monkeypatch):
    load_search(pusula)
    monkeypatch.setattr(chat_server, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.setenv("PUSULA_MODEL_KEY", "secret-key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.script, server.seen = [], []
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.command = ("judge", "ask", "search", "old", "new", "--url", url, "--model", "tiny")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_retries_resumes_and_pays_once(each_database, model, pusula):
    model.script = [429, 503, None, "It depends.", 400]
    first = pusula.json(*model.command, "--count", 20)
    assert [first[name] for name in ("labelled", "set_aside", "left")] == [18, 1, 191]
    second = pusula.json(*model.command)
    assert [second[name] for name in ("labelled", "known", "left")] == [191, 19, 0]
    assert pusula.json(*model.command)["known"] == 210

    paid = Counter(body["messages"][1]["content"] for *_, body, step in model.seen if isinstance(step, str))
    assert (len(paid), set(paid.values())) == (210, {1})
    assert {each[:2] for each in model.seen} == {("/v1/chat/completions", "Bearer secret-key")}
    assert "It depends." in pusula("imports", "set-aside", first["import_id"])
    assert result(pusula)["raters"]["models"][0]["labels"] == 209
    assert [comparison(pusula)[name] for name in ("outcome", "unjudged")] == ["unsettled", 210]


@pytest.mark.parametrize(("fault", "requests"), [(401, 1), (302, 1), (500, 18), (400, 10), ("No.", 50)])
def test_a_lasting_fault_stops_it_and_keeps_what_was_paid_for(model, pusula, fault, requests):
    model.script = ["1", "1", *[fault] * 300]
    assert "secret-key" not in pusula.refuses(*model.command, "--parallel", 1)
    assert len(model.seen) == 2 + requests
    assert result(pusula)["raters"]["models"][0]["labels"] == 2
