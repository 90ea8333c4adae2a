"""A Redis that is not Shunter's alone: ACLs, other Celery apps, and Sentinel with TLS and logins."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from celery import Celery

from shunter import Client, Settings
from shunter.errors import StoreUnavailable
from tests.support.agents import ANSWER, OVERLOADED, agent
from tests.support.redis_server import RedisServer, free_port
from tests.support.tools import ROOT, missing, program
from tests.support.waiting import until

TABLE_QUERY = "draw=1&start=0&length=9&search[value]=&order[0][column]=0&order[0][dir]=asc&columns[0][data]=uuid"
BACKENDS = {"a": agent(OVERLOADED, ANSWER)}


def log_in(fleet, *rules):
    fleet.redis.raw.execute_command("ACL", "SETUSER", "shunter", "reset", "on", ">secret", *rules)
    fleet.env["SHUNTER_REDIS_URL"] = fleet.redis.url.replace("://", "://shunter:secret@")
    return fleet.configure(backends=BACKENDS).client


def can_be_asked(fleet):
    """Whether this Redis can say what a user may do."""
    return not fleet.redis.raw.info()["redis_version"].startswith("6.")


@pytest.fixture
def redis_7(fleet):
    if not can_be_asked(fleet):
        missing("Redis 7 or newer")


def permissions_check(fleet):
    checks = json.loads(fleet.cli("doctor", "--json").stdout)["checks"]
    return next(check for check in checks if check["name"] == "redis permissions")


def assert_a_job_runs_and_flower_sees_it(fleet):
    port = free_port()
    fleet.spawn("flower", "--port", port).await_text("flower_ready")
    fleet.worker()
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as flower:
        [worker] = until(lambda: flower.get("/workers?json=1").json()["data"], 60, every=0.2)
        job = fleet.run()
        assert job.result.text == "ok"
        until(lambda: job.id in flower.get("/tasks/datatable?" + TABLE_QUERY).text, every=0.2)
        until(lambda: flower.get(f"/worker/{worker['hostname']}").status_code == 200, every=0.2)  # it was inspected


@pytest.mark.usefixtures("redis_7")
def test_a_user_with_no_channels_runs_jobs_and_is_told_what_it_lacks(fleet):
    log_in(fleet, "~*", "+@all")

    worker = fleet.worker()

    assert fleet.run().result.text == "ok"
    assert "remote_control_off" in worker.text
    assert [event for event in worker.events if event["level"] == "error"] == []
    assert permissions_check(fleet)["status"] == "warning"
    flower = fleet.cli("flower", "--port", free_port())
    assert (flower.returncode, "PSUBSCRIBE" in flower.stderr) == (3, True)


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        (["~*", "+@all", "-zadd"], "ZADD"),
        (["~*", "+@all", "-lpush"], "LPUSH"),
        (["~shunter:*", "+@all"], "shunter.*"),
        (["%R~*", "+@all"], "shunter:*"),
        (["~*", "+@all", "-@scripting"], "evalsha"),
        (["~*", "+@all", "-time"], "ACL"),
    ],
)
@pytest.mark.usefixtures("redis_7")
def test_a_user_that_could_write_only_part_of_a_job_is_refused_whole(fleet, rules, named):
    client = log_in(fleet, "&*", *rules)

    with pytest.raises(StoreUnavailable, match=re.escape(named)) as refusal:
        client.submit("task")

    assert refusal.value.code == "store_forbidden"
    assert fleet.redis.raw.dbsize() == 0


@pytest.mark.usefixtures("redis_7")
def test_a_worker_that_may_not_take_messages_does_not_start_and_doctor_says_why(fleet):
    log_in(fleet, "~*", "&*", "+@all", "-brpop")

    worker = fleet.cli("worker")

    assert (worker.returncode, "BRPOP" in worker.stderr) == (3, True)
    assert permissions_check(fleet)["status"] == "error"


def test_every_command_of_every_script_is_checked_against_the_acl():
    folder = ROOT / "producer/shunter/store/lua"
    source = "".join(path.read_text() for path in folder.rglob("*.lua"))
    used = set(re.findall(r"redis\.call\('([A-Z]+)'", source)) - {"TIME"}  # which comes before any write
    checked = set(re.findall(r"\b([A-Z]+) = \d", (folder / "lib/access.lua").read_text()))
    assert used - checked == set(), "add these to lib/access.lua"


def test_the_documented_acl_is_enough(fleet):
    documented = re.search(r"ACL SETUSER shunter on >\S+ (.*?)```", (ROOT / "docs/redis.md").read_text(), re.DOTALL)
    log_in(fleet, *documented[1].split())

    assert_a_job_runs_and_flower_sees_it(fleet)

    assert permissions_check(fleet)["status"] == ("ok" if can_be_asked(fleet) else "warning")
    assert [(entry["reason"], entry["object"]) for entry in fleet.redis.raw.acl_log()] == []


def test_another_celery_apps_shutdown_leaves_our_workers_alone(fleet):
    worker = fleet.start(backends=BACKENDS)
    url = fleet.redis.url.replace("unix://", "redis+socket://")
    with Celery(broker=url, set_as_current=False) as other:
        other.control.shutdown()
        assert other.control.ping(timeout=1) == []

    assert fleet.run().state == "succeeded"
    assert "draining" not in worker.text
    celery = [sys.executable, "-m", "celery", "-b", url, "--config", "shunter_worker.broker.exchanges"]
    subprocess.run([*celery, "control", "shutdown"], env=fleet.env, capture_output=True)
    assert worker.popen.wait(60) == 0


@pytest.fixture
def sentinel_url(tmp_path):
    """Of a master and a sentinel that speak only TLS, each with a user of its own."""
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
    ]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request, "subjectAltName=IP:127.0.0.1", *files], check=True)
    tls = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-ca-cert-file", certificate]
    tls += ["--tls-auth-clients", "no", "--tls-replication", "yes"]
    master_port, port = free_port(), free_port()
    configuration = tmp_path / "sentinel.conf"
    configuration.write_text(
        f"port 0\nbind 127.0.0.1\ntls-port {port}\nsentinel monitor jobs 127.0.0.1 {master_port} 1\n"
        "sentinel auth-user jobs app\nsentinel auth-pass jobs p@ss\n"
        "user default off\nuser watcher on >look +@all\n"
    )
    with ExitStack() as stack:
        users = ["--user", "app", "on", ">p@ss", "~*", "&*", "+@all", "--requirepass", "unused"]
        stack.enter_context(RedisServer("--tls-port", str(master_port), *tls, *users))
        command = [program("redis-server"), configuration, "--sentinel", *tls]
        sentinel = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        stack.callback(sentinel.kill)
        assert any("+monitor" in line for line in sentinel.stdout)
        options = f"sentinel_username=watcher&sentinel_password=look&ssl_ca_certs={certificate}"
        yield f"sentinels://app:p%40ss@127.0.0.1:{port}/jobs/2?{options}"


def test_sentinel_works_with_tls_and_user_names(fleet, sentinel_url):
    fleet.env["SHUNTER_REDIS_URL"] = sentinel_url
    fleet.configure(backends=BACKENDS)

    assert_a_job_runs_and_flower_sees_it(fleet)

    with Client(settings=Settings(redis_url=sentinel_url.replace("sentinels:", "sentinel:") + "&ssl=true")) as client:
        assert len(client.ids()) == 1
    wrong_urls = {
        "refused the login": sentinel_url.replace("=look", "=x"),
        "certificate": sentinel_url.split("&ssl")[0],
    }
    for cause, url in wrong_urls.items():
        with Client(settings=Settings(redis_url=url)) as client, pytest.raises(StoreUnavailable, match=cause):
            client.ids()
