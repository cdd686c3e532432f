"""The same requests, good and bad, through the command and the route of every action."""

import json
import re
import shlex
import shutil
import sqlite3
from contextlib import chdir, closing
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from pusula.actions.access.audit_log import AuditRequest, read_audit_log
from pusula.actions.foresight.candidates.boards import Setup, save_setup
from pusula.actions.imports.kinds import KINDS
from pusula.data.store import experiments, imports, job_runs, sql_sources, subscriptions
from pusula.data.workspace import Workspace, open_workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from pusula.times import utc_now
from pusula_jobs import cli
from tests.samples import (
    OFFLINE,
    TRUTH,
    assert_same,
    leaves,
    load_events,
    load_offline,
    ranked,
    spec,
    spec_file,
    traffic,
    write,
)

ORDERS = {"metrics": {"orders": {"type": "mean", "of": "order"}}}
NEW = spec(key="next", start="2025-04-01", end=None)
AMENDED = spec(key="open", end=None, alpha=0.1)
SOURCE = {"name": "shop", "url": "sqlite:///shop.db", "query": "SELECT * FROM log", "cursor": "timestamp"}
ADD_SOURCE = "source add {} sqlite:///shop.db --query 'SELECT * FROM log' --cursor timestamp"
HOOK = "http://127.0.0.1:9/hook"
JUDGED = {"truth": "march", "runs": ["old", "new"]}
FILES = {
    "events": "timestamp,user_id,type\n2025-03-04T10:00:00Z,u1,visit\n",
    "ubi": '{"query_id": "s", "client_id": "c", "timestamp": "2025-03-04", "query_response_hit_ids": [1]}\n',
    "truth": TRUTH.to_csv(index=False),
    "run": ranked(7, 0.5).to_csv(index=False),
    "scores": "model,metric,value\nold,AUC,0.7\n",
    "outcomes": "variant,clicks\na,1\nb,0\n",
    "users": "user_id,plan\nu1,paid\n",
    "items": "item_id,title\n1,Hat\n",
    "queries": "query_id,text\n1,red hat\n",
    "labels": "query_id,item_id,grade\nu1,unjudged,1\n",
    "history": "experiment,side,metric,lift\nx,offline,MRR,0.1\nx,online,ctr,0.02\n",
}


@dataclass(frozen=True)
class Case:
    """A command that ends in --json must print what the route returns."""

    command: str
    route: str
    body: object = None
    # Words that both refusals must have. None if both must accept.
    refused: str | None = None
    # Both get these first.
    before: list[str] = field(default_factory=list)


def upload(kind, arguments="", parameters="", options="", refused=None):
    command = f"import {kind} {arguments} {kind}/upload {options}"
    return Case(command, f"POST /uploads/{kind}?{parameters}", FILES[kind], refused)


def decision(options, refused=None, **body):
    command = f"experiment decide feed --reason why {options}"
    return Case(command, "POST /experiments/feed/decision", {"reason": "why", **body}, refused)


def replay(options, refused=None, **body):
    return Case(f"replay {options} --json", "POST /replay", body, refused)


def candidates(options, refused=None, **body):
    return Case(f"candidates march {options} --json", "POST /candidates", {"truth": "march", **body}, refused)


CASES = [
    Case("experiment apply new.json --json", "POST /experiments", NEW),
    Case("experiment apply new.json --dry-run --json", "POST /experiments?dry_run=true", NEW),
    Case("experiment apply amended.json", "POST /experiments", AMENDED, "needs an amendment"),
    Case("experiment apply amended.json --amend why --json", "POST /experiments?amend=why", AMENDED),
    Case("experiment apply new.json --phase-start 1950-01-01", "POST /experiments?phase_start=1950-01-01", NEW, "1950"),
    Case("experiment list --json", "GET /experiments"),
    Case("experiment show feed --json", "GET /experiments/feed"),
    Case("experiment show fed", "GET /experiments/fed", refused="Did you mean feed"),
    Case("analyze feed --json", "GET /experiments/feed/analysis"),
    Case("experiment stop open --at 2025-03-10", "POST /experiments/open/stop", {"at": "2025-03-10"}),
    Case("experiment stop open --at soon", "POST /experiments/open/stop", {"at": "soon"}, "not a time"),
    Case("experiment stop feed", "POST /experiments/feed/stop", refused="already ended"),
    decision("--ship b", action="ship", variant="b"),
    decision("--ship b --dry-run", action="ship", variant="b", dry_run=True),
    decision("--keep-control", action="keep_control"),
    decision("--ship c", 'no variant "c"', action="ship", variant="c"),
    decision("--ab-test", "Only an interleaving", action="ab_test"),
    Case(
        "experiment decide feed --withdraw --reason why",
        "POST /experiments/feed/decision/withdraw",
        {"reason": "why"},
        before=["experiment decide feed --abandon --reason why"],
    ),
    Case(
        "experiment resume open --reason why",
        "POST /experiments/open/resume",
        {"reason": "why"},
        before=["experiment stop open --at 2025-03-10"],
    ),
    Case("experiment resume open --reason why", "POST /experiments/open/resume", {"reason": "why"}, "not stopped"),
    Case("experiment accept feed --reason why", "POST /experiments/feed/accept", {"reason": "why"}, "no tracking gap"),
    Case("experiment delete draft", "DELETE /experiments/draft"),
    Case("experiment delete feed", "DELETE /experiments/feed", refused="Users have entered"),
    Case("metrics apply orders.json", "POST /metrics", ORDERS),
    Case("metrics apply orders.json --dry-run", "POST /metrics?dry_run=true", ORDERS),
    Case("metrics list --json", "GET /metrics"),
    Case("explore feed --by surface --json", "POST /explore", {"experiment": "feed", "by": "surface"}),
    Case("explore --by event_id", "POST /explore", {"by": "event_id"}, "cannot filter"),
    Case("forecast --offline MRR --lift 5% --json", "GET /forecast?offline=MRR&lift=5%25"),
    Case("forecast --lift 0.05", "GET /forecast?lift=0.05", refused="with its lift"),
    Case("shipped --json", "GET /shipped"),
    Case(
        "shipped --since 2025-02-01 --until 2025-01-01", "GET /shipped?since=2025-02-01&until=2025-01-01", None, "end"
    ),
    Case("track-record --json", "GET /track-record"),
    Case("leaderboard march --metric P@1 --json", "GET /leaderboards/march?metric=P@1"),
    Case("leaderboard march --metric nope", "GET /leaderboards/march?metric=nope", refused="nope"),
    replay("new --surface home", runs=["new"], surface="home"),
    replay("new new", "given twice", runs=["new", "new"]),
    replay("new --surface all --surface home", "stands alone", runs=["new"], surface=["all", "home"]),
    replay("new --since 1950-01-01", "out of range", runs=["new"], since="1950-01-01"),
    replay("none", '"none"', runs=["none"]),
    candidates(""),
    candidates("--production old --offline P@1", production="old", offline_metric="P@1"),
    candidates("--surface all --surface home", "stands alone", surface=["all", "home"]),
    candidates("--production none", "has no run", production="none"),
    upload("events"),
    upload("events", parameters="dry_run=true", options="--dry-run"),
    upload("events", parameters="first_position=2", options="--first-position 2", refused="less than or equal to 1"),
    upload("ubi"),
    upload("truth", "april", "name=april"),
    upload("run", "third", "model=third&truth=march", "--truth march"),
    upload("run", "third", "model=third&truth=march&ranks=any", "--truth march --ranks any", "'exact'"),
    upload("scores", "", "truth=march", "--truth march"),
    upload("outcomes", "draft", "experiment=draft"),
    upload("labels", "march", "truth=march&rater=ann", "--rater ann"),
    Case("judge draw march old new --count 5 --json", "POST /judge/draw", JUDGED | {"count": 5}),
    Case("judge draw march old none", "POST /judge/draw", JUDGED | {"runs": ["old", "none"]}, "has no run"),
    Case("judge result march old new --json", "GET /judge/result?truth=march&runs=old&runs=new"),
    Case("judge guide march --guideline Why --json", "POST /judge/guide", {"truth": "march", "guideline": "Why"}),
    Case(
        "judge ask march old new --url x --model m", "POST /judge/ask", JUDGED | {"url": "x", "model": "m"}, "address"
    ),
    upload("users"),
    upload("items"),
    upload("queries"),
    upload("history"),
    Case("imports list --json", "GET /imports"),
    Case("imports set-aside 1", "GET /imports/1/set-aside"),
    Case("imports undo 2", "POST /imports/2/undo"),
    Case("imports undo 99", "POST /imports/99/undo", refused="no import 99"),
    Case("imports restore 2", "POST /imports/2/restore", before=["imports undo 2"]),
    Case("erase-user u1 --json", "POST /erasures", {"user_id": "u1"}),
    Case("erase-user u1 --dry-run --json", "POST /erasures", {"user_id": "u1", "dry_run": True}),
    Case("erase-user null", "POST /erasures", {"user_id": "null"}, "placeholder"),
    Case("expire --days 90 --dry-run --json", "POST /expire", {"days": 90, "dry_run": True}),
    Case("expire --days 1", "POST /expire", {"days": 1}, "Keep events for"),
    Case(ADD_SOURCE.format("other"), "POST /sources", SOURCE | {"name": "other"}),
    Case(ADD_SOURCE.format("shop"), "POST /sources", SOURCE, "already a source"),
    Case(ADD_SOURCE.format("shop --replace --every 2h"), "POST /sources?replace=true", SOURCE | {"every": "2h"}),
    Case("source list --json", "GET /sources"),
    Case("job run source shop --queue", "POST /sources/shop/sync"),
    Case("source remove shop", "DELETE /sources/shop"),
    Case("job list --json", "GET /jobs"),
    Case("job run report --queue", "POST /jobs/report/run"),
    Case("job run analysis fed --queue", "POST /jobs/analysis/run", {"subject": "fed"}, "Did you mean feed"),
    Case("job runs --job analysis --json", "GET /job-runs?job=analysis", before=["job run analysis feed --queue"]),
    Case("job runs --job analyses", "GET /job-runs?job=analyses", refused="Did you mean analysis"),
    Case(f"subscription add {HOOK}2 --owner Nobody", "POST /subscriptions", {"url": f"{HOOK}2", "owner": "Nobody"}),
    Case(f"subscription add {HOOK}", "POST /subscriptions", {"url": HOOK}, "already sends there"),
    Case(f"subscription add {HOOK} --replace 1 --no-alerts", "PUT /subscriptions/1", {"url": HOOK, "alerts": False}),
    Case("subscription list --json", "GET /subscriptions"),
    Case("subscription test 9", "POST /subscriptions/9/test", refused="no subscription 9"),
    Case("subscription remove 1", "DELETE /subscriptions/1"),
    Case("subscription attempts --json", "GET /delivery-attempts"),
]
# What only a program or a page asks for.
WITHOUT_COMMAND = {
    "GET /experiments/{key}/assignment",
    "GET /experiments/{key}/forecast",
    "GET /job-runs/{run_id}",
    "GET /judge/rounds/{round_id}/sheet",
    "GET /leaderboards",
    "GET /product",
    "GET /reports",
    "GET /reports/{week}",
    "POST /events",
    "POST /experiments/{key}/analysis",
    "POST /experiments/{key}/users",
    "POST /interleave",
    "POST /ubi",
}

pytestmark = pytest.mark.xdist_group("doors")


def run(*arguments):
    assert cli.run([str(each) for each in arguments]) == 0


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A folder with the cases' files and a home, in which the treatment of `feed` lost; and one application."""
    folder = tmp_path_factory.mktemp("doors")
    with chdir(folder), pytest.MonkeyPatch.context() as environment:
        environment.setenv("PUSULA_HOME", "home")
        load_offline(run, old=0.3, new=0.6)
        load_events(run, traffic(users=200, rates=(0.4, 0.1)))
        for fields in ({"offline": OFFLINE, "surface": "all"}, {"key": "open", "end": None}):
            run("experiment", "apply", spec_file(**fields))
        run("experiment", "apply", spec_file(key="draft", start=None, end=None))
        with closing(sqlite3.connect("shop.db")) as shop:
            traffic(users=2).to_sql("log", shop, index=False)
        for command in (ADD_SOURCE.format("shop"), f"subscription add {HOOK}", "analyze feed", "track-record"):
            run(*shlex.split(command))
        run("leaderboard", "march")
        for name, content in {"new": NEW, "amended": AMENDED, "orders": ORDERS}.items():
            write(f"{name}.json", json.dumps(content))
        for kind, content in FILES.items():
            write(f"{kind}/upload", content)
        with open_workspace() as workspace:
            saved = Setup(truth="march", production="new", surface="home", offline_metric="MRR")
            save_setup(workspace.database, saved, "", utc_now())
            return folder, create_app(workspace)


def timeless(value):
    """Each value by its path, without today's times, which differ between two runs."""
    today = re.compile(rf"{utc_now():%Y-%m-%d}[T ]\d\d:[\d:.+Z]+")
    plain = json.loads(json.dumps(value, default=lambda each: getattr(each, "__dict__", str(each))))
    return {at: today.sub("now", each) if isinstance(each, str) else each for at, each in leaves(plain)}


def stored(workspace):
    with workspace.database.read() as connection:
        return timeless(
            {
                "experiments": experiments.every(connection),
                "metrics": experiments.shared_metrics(connection),
                "imports": [[each.kind, each.added, each.undone_at] for each in imports.recent(connection, 100)],
                "sources": [each.definition for each in sql_sources.every(connection).values()],
                "subscriptions": subscriptions.every(connection),
                "jobs": [[each.job, each.subject] for each in job_runs.recent(connection, 100)],
                "audit": [
                    [each.kind, each.subject, each.change] for each in read_audit_log(workspace, AuditRequest(), 100)
                ],
            }
        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(case.command.split()))
def test_the_command_and_the_route_agree(case, prepared, pusula, tmp_path):
    folder, app = prepared
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    for command in case.before:
        pusula(*shlex.split(command))
    shutil.copytree("home", "served")
    method, path = case.route.split()

    with Workspace(load_settings().model_copy(update={"home": Path("served")})) as served:
        before = stored(served)
        app.state.workspace = served
        content = {"content": case.body} if isinstance(case.body, str) else {"json": case.body}
        reply = TestClient(app, "http://localhost/api/v1").request(method, path, **content)
        by_route = stored(served)
    status, printed, complaints = pusula.run(*shlex.split(case.command))
    with open_workspace() as workspace:
        assert stored(workspace) == by_route

    if case.refused or "dry-run" in case.command:
        assert by_route == before
    if case.refused:
        assert (status, reply.is_client_error) == (2, True)
        assert case.refused in complaints
        assert case.refused in reply.json()["error"]["message"]
        return
    assert (status, reply.is_success) == (0, True), (complaints, reply.text)
    document = reply.json()
    if case.command.endswith("--json"):
        shown = json.loads(printed)
        document.pop("next_offset", None)
        # The engine adds in no fixed order, so the last digits of two runs may differ.
        assert_same(timeless(shown), timeless(document["items"] if isinstance(shown, list) else document))
    else:
        assert re.findall("Warning: (.*)", complaints) == document.get("warnings", [])


def test_every_route_has_a_case(prepared):
    paths = prepared[1].openapi()["paths"]
    routes = {
        f"{method.upper()} {path.removeprefix('/api/v1')}"
        for path, methods in paths.items()
        for method in methods
        if path.startswith("/api/v1")
    }
    tried = [case.route.partition("?")[0] for case in CASES]
    untried = {route for route in routes if not any(re.fullmatch(re.sub("{.*?}", "[^/]+", route), t) for t in tried)}
    assert untried == WITHOUT_COMMAND
    assert FILES.keys() == KINDS.keys()


@pytest.fixture
def api(prepared, tmp_path):
    folder, app = prepared
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    with open_workspace() as app.state.workspace:
        yield TestClient(app, "http://localhost/api/v1")


def test_a_variant_that_lost_is_warned_of(api):
    reply = api.post("/experiments/feed/decision", json={"action": "ship", "variant": "b", "reason": "why"})
    assert "lost to old" in reply.json()["warnings"][0]


def test_candidates_are_compared_as_the_team_saved_them(api):
    found = api.post("/candidates", json={"truth": "march"}).json()
    assert (found["production"], found["surfaces"], found["offline_metric"]) == ("new", ["home"], "MRR")


@pytest.mark.parametrize(
    ("path", "body"), [("/experiments/open/stop", {}), ("/erasures", {"user_id": "u1"}), ("/imports/2/undo", None)]
)
def test_a_parameter_that_a_route_lacks_is_never_passed_over(api, path, body):
    before = stored(api.app.state.workspace)
    assert api.post(path, params={"dry_run": True}, json=body).status_code == 422
    assert stored(api.app.state.workspace) == before
