"""Record this version's interface and a small simulated database, for later versions to be held to.

python -m tests.releases.record
"""

import gzip
import hashlib
import json
import os
import tempfile
from contextlib import chdir
from pathlib import Path

import sqlalchemy as sa
from fastapi.testclient import TestClient

from pusula.actions.access import accounts, keys
from pusula.actions.access.roles import Role, Scope
from pusula.actions.analysis.inputs.inputs import pusula_version
from pusula.actions.analysis.run import analyze
from pusula.actions.imports.aliases import join_users
from pusula.data.store import tables
from pusula.data.workspace import Workspace
from pusula.server.app import create_app
from pusula.settings import load_settings
from pusula.times import utc_now
from pusula_jobs import cli
from tests.releases.interface import interface, manual_names
from tests.samples import OFFLINE, START, event, load_events, load_offline, spec_file, traffic, write

PASSWORD = "the fixture's password"
ROUTES = (
    "experiments", "experiments/feed", "experiments/feed/analysis", "experiments/done/analysis", "imports",
    "imports/4/set-aside", "leaderboards/march", "track-record", "metrics", "reports", "job-runs",
    "experiments/screen", "experiments/feed/forecast", "experiments/teams", "experiments/teams/analysis",
)  # fmt: skip


def run(*arguments):
    assert cli.run([str(argument) for argument in arguments]) == 0


def row_counts(workspace):
    with workspace.database.read() as connection:
        count = sa.select(sa.func.count())
        return {table.name: connection.scalar(count.select_from(table)) for table in tables.metadata.sorted_tables}


def report_digest(api):
    return hashlib.sha256(api.get("/reports/2025-W11?format=pdf").raise_for_status().content).hexdigest()


def fill(workspace):
    load_offline(run, old=0.3, new=0.6)
    log = traffic(users=150, rates=(0.35, 0.1))
    log["event_id"] = [f"e{n}" if n % 2 else None for n in range(len(log))]
    run("import", "events", write("all.csv", log.to_csv(index=False) + "never,u1,,,,,,click,,,\n"), "--skip-bad")
    load_events(run, [*log[:20].to_dict("records"), {**log.iloc[0], "user_id": "phone"}])
    join_users(workspace, [("phone", "u1")])
    run("import", "users", write("u.csv", "user,plan\nu1,free\nu2,paid\n"))
    run("import", "items", write("i.csv", "item,title\n1,Çanta\n"))
    run("import", "scores", write("s.csv", "model,metric,value\nold,AUC,0.7\nnew,AUC,0.8\n"), "--truth", "march")
    run("import", "history", write("h.csv", "experiment,side,metric,lift\nx,offline,MRR,0.1\nx,online,ctr,0.02\n"))
    run("metrics", "apply", write("m.yaml", "metrics: {spend: {type: mean, of: value(save)}}"))
    run("experiment", "apply", spec_file(offline=OFFLINE, segments=["plan"], owner="Search", title="Simulated"))
    run("experiment", "apply", spec_file(key="done", start=None, end=None, online={"metric": "kept"}))
    run("import", "outcomes", "done", write("o.csv", "variant,kept\n" + "a,1\na,0\nb,1\nb,0\nb,1\n" * 30))
    mixed = {"design": "interleaving", "surface": "home", "exclude": {"users": {"plan": "staff"}}}
    run("experiment", "apply", spec_file(key="screen", start=None, end=None, **mixed))
    load_events(run, [event("u1", "visit", days=-400, anonymous_id="laptop")])
    # Enough at once to be stored in blocks.
    visits = (event(f"m{n % 400}", "visit", seconds=n // 400) for n in range(20_000))
    entries = [event(f"m{n}", "exposure", "ab"[n // 8 % 2], experiment="teams", team_id=n // 8) for n in range(400)]
    load_events(run, [*entries, *visits])
    teams = {"key": "teams", "test": "hybrid", "unit": "team_id", "online": {"metric": "visits"}}
    for end in ("2025-03-10", "2025-03-17"):
        run("experiment", "apply", spec_file(**teams, end=end, metrics={"visits": {"type": "mean", "of": "visit"}}))
    run("import", "queries", write("q.csv", "query_id,text\nu1,çanta\n"))
    run("import", "labels", "march", write("l.csv", "query_id,item_id,grade\nu1,x,1\n"), "--rater", "fixture")
    run("expire", "--days", (utc_now().date() - START.date()).days + 300)
    run("worker", "--once")
    run("report", "--week", "2025-W11")
    run("experiment", "decide", "feed", "--keep-control", "--reason", "Users clicked less.")
    run("subscription", "add", "json://127.0.0.1/hook")


def main():
    folder = Path(__file__).with_name(pusula_version())
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {"PUSULA_HOME": "home", "PUSULA_DATABASE_URL": "", "LOGNAME": "fixture"}
        with Workspace(load_settings()) as workspace:
            fill(workspace)
            accounts.add_account(workspace, accounts.NewAccount(name="admin", role=Role.ADMIN), PASSWORD)
            _, key = keys.create_key(workspace, keys.NewKey(name="fixture", scope=Scope.READ))
            with workspace.database.write() as connection:
                connection.execute(tables.job_runs.update().values(worker="fixture"))
                connection.execute(tables.workers.delete())
            app = create_app(workspace)
            api = TestClient(app, "http://localhost/api/v1", headers={"Authorization": f"Bearer {key}"})
            replies = {route: api.get(f"/{route}").raise_for_status().json() for route in ROUTES}
            expected = {"key": key, "rows": row_counts(workspace), "replies": replies, "report": report_digest(api)}
            expected["counted"] = {"teams": analyze(workspace, "teams", store=False).users}
        run("db", "backup", "pusula.db")
        contents = {name: Path(name).read_bytes() for name in ("pusula.db", "all.csv")}
        contents["secret.key"] = Path("home", "secret.key").read_bytes()
        contents["interface.txt"] = "\n".join(interface(app.openapi())).encode()
        contents["manual.txt"] = "\n".join(manual_names()).encode()
        for name, content in (contents | {"expected.json": json.dumps(expected).encode()}).items():
            (folder / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main()
