"""The deployment files, checked by their own tools and against real processes. No container is built or run."""

import configparser
import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import redis
import yaml
from prometheus_client.parser import text_string_to_metric_families

from shunter.settings.loading import load_settings
from shunter_worker.worker import _HAND_BACK_SECONDS
from tests.support.fleet import Fleet
from tests.support.redis_server import free_port
from tests.support.tools import ROOT, agent_cli, program
from tests.support.waiting import until

DEPLOY = ROOT / "deploy"
SECRETS = {"REDIS_PASSWORD": "madeup0redis", "SHUNTER_API_TOKEN": "made-up-token", "SHUNTER_FLOWER_AUTH": "ops:made-up"}
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
MANIFESTS = {
    (found["kind"], found["metadata"]["name"]): found["spec"]
    for path in yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["resources"]
    for found in yaml.safe_load_all((DEPLOY / path).read_text())
}
SCALER = MANIFESTS["ScaledObject", "worker"]["triggers"][0]["metadata"]
PANELS = json.loads((DEPLOY / "grafana/shunter.json").read_text())["panels"]
QUERIES = [
    SCALER["query"],
    *(rule["expr"] for rule in RULES),
    *(target["expr"].replace("$__rate_interval", "5m") for panel in PANELS for target in panel["targets"]),
]


def run(*command, env=None):
    return subprocess.run(command, env=env or {}, cwd=ROOT, capture_output=True, text=True, timeout=240)


def compose_config(secrets):
    return run(program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json", env=secrets)


def promtool(*arguments):
    done = run(program("promtool"), *arguments)
    assert done.returncode == 0, done.stdout + done.stderr


class Host:
    """Runs Compose's services as plain processes, with 127.0.0.1 and free ports for the containers' addresses."""

    def __init__(self, services, fleet, stack):
        self._services, self._fleet, self._stack = services, fleet, stack
        self.folder = fleet.folder
        self.ports = {port: str(free_port()) for port in ("6379", "8080", "5555")}
        (fleet.bin / "shunter").symlink_to(Path(sys.executable).with_name("shunter"))

    def _local(self, text):
        text = text.replace("0.0.0.0", "127.0.0.1").replace("@redis:", "@127.0.0.1:")
        text = text.replace("/var/lib/shunter", str(self._fleet.folder))
        return re.sub(r"\b(6379|8080|5555)\b", lambda port: self.ports[port[0]], text)

    def env(self, name):
        given = {key: self._local(value) for key, value in self._services[name]["environment"].items() if value}
        return self._fleet.env | given | {"SHUNTER_CONFIG": str(DEPLOY / "shunter.toml")}

    def start(self, name, *extra):
        command = [*map(self._local, self._services[name]["command"]), *extra]
        process = self._stack.enter_context(subprocess.Popen(command, env=self.env(name), cwd=self._fleet.folder))
        self._stack.callback(process.kill)
        return process

    def check(self, name):
        kind, *command = map(self._local, self._services[name]["healthcheck"]["test"])
        return run(*(["sh", "-c"] if kind == "CMD-SHELL" else []), *command, env=self.env(name)).returncode


@pytest.fixture(scope="module")
def services():
    done = compose_config(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.fixture
def host(services, tmp_path):
    tools = [program(name) for name in ("redis-server", "redis-cli", "curl")]
    with Fleet(tmp_path / "host", tools=tools) as fleet, ExitStack() as stack:
        yield Host(services, fleet, stack)


@pytest.mark.parametrize("name", SECRETS)
def test_compose_has_no_default_for_a_secret(name):
    done = compose_config({key: value for key, value in SECRETS.items() if key != name})

    assert done.returncode != 0
    assert name in done.stderr


def test_every_service_restarts_and_publishes_only_on_loopback(services):
    assert {service["restart"] for service in services.values()} == {"unless-stopped"}
    published = {name: [port["host_ip"] for port in service.get("ports", [])] for name, service in services.items()}
    assert published == {"redis": [], "worker": [], "api": ["127.0.0.1"], "flower": ["127.0.0.1"]}


def test_each_services_command_passes_its_health_check_and_serves_the_metrics_that_are_named(host, services):
    assert all(host.check(name) != 0 for name in ("redis", "api", "flower"))
    server = host.start("redis", "--bind", "127.0.0.1")
    until(lambda: host.check("redis") == 0)
    assert host.check("worker") == 1
    processes = {name: host.start(name) for name in services if name != "redis"}
    for name in processes:
        until(lambda name=name: host.check(name) == 0, 180, every=0.2)

    with redis.Redis.from_url(host.env("api")["SHUNTER_REDIS_URL"], decode_responses=True) as store:
        assert store.config_get("appendonly") | store.config_get("maxmemory-policy") == {
            "appendonly": "yes",
            "maxmemory-policy": "noeviction",
        }
    login = {"Authorization": f"Bearer {SECRETS['SHUNTER_API_TOKEN']}"}
    url = f"http://127.0.0.1:{host.ports['8080']}"
    with httpx.Client(base_url=url, headers=login, timeout=120, trust_env=False) as api:
        job = api.post("/v1/jobs", json={"prompt": "task"}).raise_for_status().json()
        job = api.get(f"/v1/jobs/{job['id']}?wait=90").json()
        assert [attempt["backend"] for attempt in job["attempts"]] == ["codex", "claude"]  # neither is installed
        assert_served(api.get("/metrics").raise_for_status().text)
    assert (host.folder / "archive").is_dir()

    for process in processes.values():
        process.terminate()
    assert {name: process.wait(60) for name, process in processes.items()} == dict.fromkeys(processes, 0)
    server.kill()
    assert host.check("worker") == 3  # which the Kubernetes liveness probe forgives


def assert_served(metrics):
    """Every metric that a query names, with every label and label value that it selects or groups by."""
    samples = [sample for family in text_string_to_metric_families(metrics) for sample in family.samples]
    for query in QUERIES:
        query = query.replace("backend_category:shunter_attempts:increase15m", "shunter_attempts_total")
        names = set(re.findall(r"shunter_\w+", query))
        assert names, query
        assert names <= {sample.name for sample in samples}, query
        labels = {pair for sample in samples if sample.name in names for pair in sample.labels.items()}
        for label, values in re.findall(r'(\w+)[=!]~?=?"([^"]+)"', query):
            assert {(label, value) for value in values.split("|")} <= labels, query
        for group in re.findall(r"by \(([^)]+)\)", query):
            assert set(group.split(", ")) <= dict(labels).keys(), query


def test_the_alert_rules_pass_their_unit_tests_and_each_has_one_and_a_runbook_entry():
    promtool("check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/alerts.test.yml")

    cases = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check["exp_alerts"]}
    links = {rule["alert"]: rule["annotations"]["runbook"] for rule in RULES if "alert" in rule}
    headings = re.findall(r"^#+ (Shunter\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert fired == set(links)
    assert links == {heading: f"docs/runbook.md#{heading.lower()}" for heading in headings}


def test_every_query_is_valid_promql(tmp_path):
    rules = [{"record": f"query:{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]}))

    promtool("check", "rules", tmp_path / "rules.yml")


def test_every_stop_timeout_covers_the_drain_and_the_hand_back(services):
    worker = services["worker"]
    minutes, seconds = map(int, re.fullmatch(r"(\d+)m(\d+)s", worker["stop_grace_period"]).groups())
    pod = MANIFESTS["Deployment", "worker"]["template"]["spec"]
    pod_env = {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}
    unit = configparser.ConfigParser(strict=False)
    unit.read(DEPLOY / "systemd/shunter-worker.service")
    service = unit["Service"]

    for timeout, drain in (
        (60 * minutes + seconds, worker["environment"]["SHUNTER_DRAIN_SECONDS"]),
        (pod["terminationGracePeriodSeconds"], pod_env["SHUNTER_DRAIN_SECONDS"]),
        (service["TimeoutStopSec"], service["Environment"].removeprefix("SHUNTER_DRAIN_SECONDS=")),
    ):
        assert int(timeout) > int(drain) + _HAND_BACK_SECONDS
    assert service["KillMode"] == "mixed"
    assert SCALER["threshold"] == pod_env["SHUNTER_CONCURRENCY"]


def test_kubernetes_runs_the_same_commands_as_compose(services):
    for name in ("worker", "api", "flower"):
        [container] = MANIFESTS["Deployment", name]["template"]["spec"]["containers"]
        assert container["args"] == services[name]["command"]


def test_the_example_settings_load_with_every_comment_turned_on(tmp_path):
    text = re.sub(r"^# (?=\[|\w+ = )", "", (DEPLOY / "shunter.toml").read_text(), flags=re.MULTILINE)
    (tmp_path / "shunter.toml").write_text(text)

    assert list(load_settings(tmp_path / "shunter.toml").repos) == ["billing"]


def test_the_image_is_not_root_and_copies_only_files_that_reach_the_build():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    sources = {name for line in re.findall(r"^COPY (?!--)(.+) \S+$", dockerfile, re.MULTILINE) for name in line.split()}

    assert sources == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert [name for name in sources if not (ROOT / name).exists()] == []
    assert re.findall(r"^USER (\d+)", dockerfile, re.MULTILINE) == ["10001"]


def test_the_image_pins_the_clis_that_the_tests_run():
    modules = Path(agent_cli("codex")).parents[1]
    pins = dict(re.findall(r"(@[\w/-]+)@([\d.]+)", (DEPLOY / "Dockerfile").read_text()))

    assert len(pins) == 3
    assert pins == {name: json.loads((modules / name / "package.json").read_text())["version"] for name in pins}
