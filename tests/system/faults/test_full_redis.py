import json

import pytest
from celery import Celery
from fastapi.testclient import TestClient

from shunter import AsyncClient, Settings
from shunter.errors import StoreUnavailable
from shunter.http.app import create_app
from tests.support.agents import ANSWER, OVERLOADED, agent
from tests.support.fleet import Fleet, categories
from tests.support.redis_server import RedisServer, free_port
from tests.support.repos import make_repo
from tests.support.waiting import until

REAL_SIZE = "yes 'a line of the log' | head -c 600000 >&2; yes 'a line' | head -c 45000 > new.txt; echo ok"


@pytest.fixture
def fleet(tmp_path):
    with RedisServer(port=free_port()) as redis, Fleet(tmp_path / "fleet", redis) as fleet:
        yield fleet


def fill_to(fleet, share):
    fleet.redis.raw.config_set("maxmemory", int(fleet.redis.raw.info()["used_memory"] / share))


def api(fleet):
    app = create_app(AsyncClient(settings=Settings(redis_url=fleet.redis.url)))
    return TestClient(app, base_url="http://127.0.0.1")


def test_a_full_redis_refuses_new_jobs_by_name_and_finishes_the_accepted_ones(fleet, tmp_path):
    repos = {"app": {"url": str(make_repo(tmp_path / "app", {"a.txt": "a"}))}}
    backends = {"a": agent(REAL_SIZE), "flaky": agent(OVERLOADED, ANSWER)}
    client = fleet.configure(backends=backends, repos=repos).client
    accepted = [client.submit("p" * 20_000, repo="app", access="edit", chain="a") for _ in range(3)]
    flaky = client.submit("task", chain="flaky")
    after = client.submit("task", chain="a", after=[flaky.id])
    repeatable = [{"prompt": "task", "queue": "unserved", "idempotency_key": "once"}]
    [unwanted] = client.submit_many(repeatable)
    url = f"redis://127.0.0.1:{fleet.redis.port}"
    with Celery(broker=url, backend=url, set_as_current=False) as sender:
        sent = sender.send_task("shunter.submit", ["task"], queue="shunter.default")
        fill_to(fleet, 1.5)

        fleet.worker()

        with pytest.raises(ConnectionError, match=r"store_full: .* out of memory"):
            sent.get(timeout=60)
    with pytest.raises(StoreUnavailable, match="out of memory"):
        client.submit("task")
    assert client.submit_many(repeatable)[0].id == unwanted.id
    command = fleet.cli("submit", "task")
    assert (command.returncode, "out of memory" in command.stderr) == (3, True)
    with api(fleet) as http:
        response = http.post("/v1/jobs", json={"prompt": "task"})
    assert (response.status_code, "store_full" in response.text) == (503, True)
    for job in accepted:
        assert len(client.wait(job.id, 60).result.patch) > 50_000
        assert sum(len(chunk.text) for chunk in client.logs(job.id)) > 600_000
    assert client.wait(after.id, 60).state == "succeeded"
    assert [category is None for _, category in categories(client.get(flaky.id))] == [False, True]

    assert client.cancel(unwanted.id).state == "cancelled"
    client.delete(unwanted.id)
    client.purge(state="succeeded")
    assert client.ids() == []


def test_the_archive_empties_a_full_redis(fleet, tmp_path):
    archive = {"url": (tmp_path / "archive").as_uri(), "after_seconds": 0}
    client = fleet.configure(backends={"a": agent(REAL_SIZE)}, archive=archive).client
    job = client.submit("task")
    fill_to(fleet, 1.5)

    fleet.worker()

    client.wait(job.id, 60)
    until(lambda: fleet.redis.raw.memory_usage(f"shunter:log:{job.id}:1") < 1000)
    assert sum(len(chunk.text) for chunk in client.logs(job.id)) > 600_000


def test_findings_metrics_and_doctor_warn_before_redis_is_full(fleet):
    def titles():
        return [finding.title for finding in fleet.client.findings() if "Redis" in finding.title]

    fleet.configure(backends={"a": agent(ANSWER)})
    fleet.redis.raw.setrange("ballast", 10_000_000, "x")
    assert (titles(), fleet.client.overview().memory.headroom_bytes) == ([], None)
    fill_to(fleet, 0.5)
    assert titles() == []

    fill_to(fleet, 0.8)
    assert titles()[0].endswith("% full")
    assert fleet.client.overview().memory.headroom_bytes > 0
    checks = {check["name"]: check["status"] for check in json.loads(fleet.cli("doctor", "--json").stdout)["checks"]}
    assert checks["redis memory"] == "warning"
    with api(fleet) as http:
        assert "shunter_redis_memory_limit_bytes " in http.get("/metrics").text

    fleet.redis.raw.config_set("maxmemory-policy", "allkeys-lru")
    assert titles()[0] == "Redis deletes jobs when it is full"
    fleet.redis.raw.config_set("maxmemory-policy", "noeviction")
    fill_to(fleet, 1.5)
    assert titles() == ["Redis is full, so new jobs are refused"]
    assert fleet.client.overview().memory.headroom_bytes == 0
