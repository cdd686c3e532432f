from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from pusula.server.app import create_app
from pusula_jobs.worker import Worker


def test_prometheus_sees_whether_a_worker_is_alive(workspace):
    client = TestClient(create_app(workspace), "http://localhost")

    def alive():
        families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
        return next(each.samples[0].value for each in families if each.name == "pusula_workers_alive")

    assert alive() == 0
    Worker(workspace).sign_in()
    assert alive() == 1
