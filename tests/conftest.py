import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from pusula_jobs import cli
from tests import mariadb as mariadb_server
from tests import openid_provider, spark
from tests.postgres import Postgres, find_binaries
from tests.processes import LASTING
from tests.receivers import mail_server, webhook
from tests.shortcuts import migrate

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every tool and data set, so a skip there is a check that silently did not run."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def lasting():
    with LASTING:
        yield


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PUSULA_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PUSULA_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def postgres():
    binaries = find_binaries()
    if binaries is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with Postgres(binaries) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    program = mariadb_server.find_program()
    if program is None:
        pytest.skip("MariaDB's server is not installed")
    with mariadb_server.running(program) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template(postgres, tmp_path_factory):
    return migrate(tmp_path_factory.mktemp("template"), postgres.new_database()).database


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database(request, monkeypatch, own_home):
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        url = server.new_database(template=request.getfixturevalue("postgres_template"))
        monkeypatch.setenv("PUSULA_DATABASE_URL", url)
        yield
        server.drop(url)
    else:
        yield


@pytest.fixture(params=["duckdb", "spark"])
def engine(request, monkeypatch):
    if request.param == "spark":
        if not shutil.which("java"):
            pytest.skip("Java is not installed")
        spark.configure(monkeypatch, two_executors="two_executors" in request.fixturenames)
    return request.param


@pytest.fixture
def two_executors():
    """With `engine`, Spark has two executors in processes of their own. That takes several times as long."""


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder with the demo's `home`, and with what its build `said.txt`. CI hands over the one that it built."""
    if built := os.environ.get("DEMO_FOLDER"):
        return Path(built)
    folder = tmp_path_factory.mktemp("demo")
    own = {"PUSULA_HOME": str(folder / "home"), "PUSULA_DATABASE_URL": "not a database"}
    others = {name: value for name, value in os.environ.items() if not name.startswith("PUSULA_")}
    command = [sys.executable, "-m", "pusula_jobs", "demo", "--no-serve"]
    (folder / "said.txt").write_bytes(subprocess.check_output(command, env=others | own, cwd=folder))
    return folder


@pytest.fixture
def workspace(request):
    if "each_database" in request.fixturenames:
        request.getfixturevalue("each_database")
    with Workspace(load_settings()) as opened:
        yield opened


@dataclass
class Command:
    """The command line, run in this process."""

    capsys: pytest.CaptureFixture

    def __call__(self, *arguments):
        status, out, err = self.run(*arguments)
        assert status == 0, err
        return out + err

    def json(self, *arguments):
        status, out, err = self.run(*arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    def key(self, scope):
        return re.search(r"pusula_\S{30,}", self("key", "create", scope, "--scope", scope))[0]

    def refuses(self, *arguments):
        status, out, err = self.run(*arguments)
        assert (status, out) == (2, ""), out + err
        return err

    def run(self, *arguments):
        status = cli.run([str(argument) for argument in arguments])
        return status, *self.capsys.readouterr()


@pytest.fixture
def pusula(capsys):
    return Command(capsys)


@pytest.fixture
def mailbox():
    with mail_server() as opened:
        yield opened


@pytest.fixture
def hook():
    with webhook() as opened:
        yield opened


@pytest.fixture(scope="session")
def openid(tmp_path_factory):
    with openid_provider.running(tmp_path_factory.mktemp("provider")) as started:
        yield started


@pytest.fixture
def company(openid, monkeypatch, own_home):
    """An OpenID provider that Pusula is set up to use."""
    monkeypatch.setenv("PUSULA_OIDC_ISSUER", openid.address)
    monkeypatch.setenv("PUSULA_OIDC_CLIENT_ID", openid_provider.CLIENT_ID)
    monkeypatch.setenv("PUSULA_OIDC_CLIENT_SECRET", openid_provider.CLIENT_SECRET)
    monkeypatch.setenv("PUSULA_OIDC_ROLES", json.dumps({"staff": "viewer", "data": "editor", "platform": "admin"}))
    return openid
