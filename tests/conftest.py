import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from pusula.data.workspace import Workspace
from pusula.settings import load_settings
from pusula_jobs import cli
from tests import mariadb as mariadb_server
from tests.postgres import Postgres, find_binaries
from tests.receivers import mail_server, webhook

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"
ENGINES = ["duckdb", pytest.param("spark", marks=pytest.mark.xdist_group("spark"))]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every tool and data set, so a skip there is a check that silently did not run."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report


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


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database(request, monkeypatch, own_home):
    if request.param == "postgresql":
        monkeypatch.setenv("PUSULA_DATABASE_URL", request.getfixturevalue("postgres").new_database())


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    if request.param == "spark":
        if not shutil.which("java"):
            pytest.skip("Java is not installed")
        config = {
            "spark.sql.shuffle.partitions": "2",
            "spark.ui.enabled": "false",
            "spark.sql.codegen.wholeStage": "false",
        }
        monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        monkeypatch.setenv("PUSULA_SPARK_MASTER", "local-cluster[2,1,1024]")
        monkeypatch.setenv("PUSULA_SPARK_CONFIG", json.dumps(config))
    return request.param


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
