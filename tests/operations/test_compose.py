"""The compose file's own commands and health checks, as processes. No container is built or run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import yaml
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from pusula.settings import Settings
from tests.processes import eventually, serving
from tests.samples import write

COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"
PASSWORD = "a long enough password"


def configured(**variables):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    write(".env", "".join(f"{name}={value}\n" for name, value in variables.items()))
    command = ["docker-compose", "--file", shutil.copy(COMPOSE, "."), "config"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True, check=False)


def test_every_setting_in_the_env_file_is_passed_on():
    settings = {f"PUSULA_{name.upper()}": f"my-{name}" for name in Settings.model_fields} | {"AWS_REGION": "eu-west-1"}
    given = configured(**settings, POSTGRES_PASSWORD="x", PUSULA_ADMIN_PASSWORD=PASSWORD)
    for name in ("migrate", "api", "worker"):
        passed = yaml.safe_load(given.stdout)["services"][name]["environment"]
        assert passed.items() >= (settings | {"PUSULA_HOME": "/data", "PUSULA_ADMIN_PASSWORD": ""}).items()


def test_every_service_has_the_same_secret_key_and_the_database_has_not():
    services = yaml.safe_load(configured(POSTGRES_PASSWORD="x", PUSULA_SECRET_KEY="my-key").stdout)["services"]
    database = services.pop("database")
    assert "my-key" not in str(database)
    assert {each["environment"]["PUSULA_SECRET_KEY"] for each in services.values()} == {"my-key"}
    # Without that setting, the key is a file in the home.
    (home,) = {str(each["volumes"]) for each in services.values()}
    assert ("/data" in home, "home" in home, "home" in str(database["volumes"])) == (True, True, False)


def test_a_proxy_behind_dockers_gateway_is_believed_and_an_outsider_is_not():
    api = yaml.safe_load(configured(POSTGRES_PASSWORD="x").stdout)["services"]["api"]
    trusted = ProxyHeadersMiddleware(None, api["environment"]["FORWARDED_ALLOW_IPS"]).trusted_hosts
    assert ("172.18.0.1" in trusted, "203.0.113.7" in trusted) == (True, False)


def test_there_is_no_default_password(pusula):
    refused = configured()
    assert (refused.returncode != 0, "set POSTGRES_PASSWORD" in refused.stderr) == (True, True)
    services = yaml.safe_load(configured(POSTGRES_PASSWORD="x").stdout)["services"]
    assert not services["admin"]["environment"]["PUSULA_ADMIN_PASSWORD"]
    assert "PUSULA_ADMIN_PASSWORD" in pusula.refuses(*services["admin"]["command"])


def test_the_services_start_in_order_and_become_healthy(postgres, monkeypatch, pusula):
    services = yaml.safe_load(configured(POSTGRES_PASSWORD="x", PUSULA_ADMIN_PASSWORD=PASSWORD).stdout)["services"]
    after = {name: list(service.get("depends_on", ())) for name, service in services.items()}
    assert after == {
        "database": [],
        "migrate": ["database"],
        "admin": ["migrate"],
        "api": ["admin"],
        "worker": ["admin"],
    }
    here = {"PUSULA_DATABASE_URL": postgres.new_database(), "PUSULA_HOME": "home"}
    for name, value in (services["admin"]["environment"] | here).items():
        monkeypatch.setenv(name, value)
    for name in ("migrate", "admin", "admin"):
        pusula(*services[name]["command"])

    def is_healthy(name):
        _, program, *words = services[name]["healthcheck"]["test"]
        words = [word.replace("http://127.0.0.1:8000", address) for word in words]
        return (
            subprocess.run(
                [Path(sys.executable).with_name(program), *words], capture_output=True, check=False
            ).returncode
            == 0
        )

    with serving(*(word.replace("0.0.0.0", "127.0.0.1") for word in services["api"]["command"])) as (_, address):
        assert (is_healthy("api"), is_healthy("worker"), httpx2.get(f"{address}/readyz").status_code) == (
            True,
            False,
            503,
        )
        with subprocess.Popen([sys.executable, "-m", "pusula_jobs", *services["worker"]["command"]]) as worker:
            try:
                eventually(lambda: is_healthy("worker"))
                assert httpx2.get(f"{address}/readyz").status_code == 200
            finally:
                worker.terminate()
        assert httpx2.get(f"{address}/api/v1/experiments").status_code == 401
        assert httpx2.post(f"{address}/sign-in", data={"name": "admin", "password": PASSWORD}).status_code == 303
