"""What a sandboxed job can and cannot do, shown by canaries. The agent is a shell that runs its prompt."""

import json
import os
import subprocess
import tomllib
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import psutil
import pytest

from tests.support.fleet import SHUNTER, Fleet, categories
from tests.support.redis_server import RedisServer, free_port
from tests.support.repos import make_repo
from tests.support.sandboxes import Canary, as_plain_user
from tests.support.tools import ROOT, program
from tests.support.waiting import until
from tests.worker.process.pids import living

MIB = 1 << 20
SHELL = {"type": "command", "command": ["sh", "-c", 'eval "$(sed -n "s/^run: //p")"']}
PASSWORD = "madeup0redis0password"
FIND_PASSWORD = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | grep -ac 'madeup0redis0[p]assword'; true"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    with ExitStack() as stack:
        listed, unlisted, service = (stack.enter_context(Canary()) for _ in range(3))
        redis = stack.enter_context(RedisServer(port=free_port()))
        fleet = stack.enter_context(Fleet(folder / "fleet", redis, tools=[program("bwrap")]))
        fleet.env["SHUNTER_REDIS_URL"] = f"redis://127.0.0.1:{redis.port}"
        program("curl")
        (fleet.folder / "home" / "canary").write_text("private")
        (fleet.folder / "tool.txt").write_text("shown")
        (folder / "outside.txt").write_text("private")
        url = str(make_repo(folder / "repo", {"calc.py": "x = 1\n", "check.sh": "true\n"}))
        repos = {
            "calc": {"url": url, "verify": ["sh", "check.sh"], "hosts": [listed.address], "services": [service.address]}
        }
        reaching = f"curl -sf {service.url} && ! curl -sf --noproxy '' {unlisted.url} && pwd > ~/set-up-in"
        repos["prepared"] = {"url": url, "setup": ["sh", "-c", reaching], "services": [service.address]}
        sandbox = {
            "mode": "bubblewrap",
            "mounts": [str(fleet.folder)],
            "hosts": [f"localhost:{unlisted.server_port}", f"127.0.0.1:{redis.port}"],
            "memory_bytes": 150 * MIB,
            "processes": 40,
            "disk_bytes": 20 * MIB,
        }
        backends = {"sh": SHELL, "absent": {"type": "command", "command": ["no-such-agent"]}}
        fleet.start(backends=backends, chain=["sh"], repos=repos, sandbox=sandbox, retry={"attempts": 1})
        yield SimpleNamespace(
            fleet=fleet, folder=folder, redis=redis, listed=listed, unlisted=unlisted, service=service
        )


def sh(world, line, **options):
    return world.fleet.run(f"run: {line}", **options)


def said(job):
    assert job.result, job.error
    return job.result.text.split()


def test_it_has_its_own_folder_home_user_and_processes(world):
    line = "pwd; echo $HOME; id -un; find ~ /var/tmp /workspace -mindepth 1 | wc -l; ls /proc | grep -c '^[0-9]'"
    *names, processes = said(sh(world, line))
    assert names == ["/workspace", "/home/agent", "agent", "0"]
    assert int(processes) < 8


def test_the_host_is_absent_and_the_workers_secrets_are_covered_even_in_a_mount(world):
    fleet = world.fleet
    hidden = [world.folder / "outside.txt", world.folder / "repo", world.redis.folder, "/etc/shadow"]
    hidden += [fleet.folder / "home" / "canary", f"{fleet.folder}/tmp/shunter-worker-*/work-*"]
    line = f"ls -d {' '.join(map(str, hidden))} 2>/dev/null; cat {fleet.folder}/shunter.toml {fleet.folder}/tool.txt"
    assert said(sh(world, f"{line}; true")) == ["shown"]


def test_nothing_but_its_own_folders_can_be_written(world):
    places = f"/ /usr /etc /dev {world.fleet.folder} /workspace ~ /tmp"
    line = f"mount -o remount,rw /usr; for p in {places}; do touch $p/made 2>/dev/null && echo $p; done; true"
    assert said(sh(world, line, access="edit")) == ["/workspace", "/home/agent", "/tmp"]


def test_a_read_only_job_reads_the_history_and_cannot_write_the_checkout(world):
    job = sh(world, "git log --format=%s; echo 2 > calc.py || echo refused", repo="calc")
    assert (said(job), job.result.changed_files) == (["change", "refused"], ())


def test_verify_is_confined_too(world):
    check = f"test \\$PWD = /workspace && test ! -e {world.folder}/outside.txt && curl -sf {world.service.url}"
    assert sh(world, f'echo "{check}" > check.sh; echo ok', repo="calc", access="edit").state == "succeeded"
    job = sh(world, f"echo cat {world.folder}/outside.txt > check.sh; echo ok", repo="calc", access="edit")
    assert categories(job) == [("sh", "verify_failed")]


def test_set_up_is_confined_and_kept_from_the_hosts_loopback(world):
    job = sh(world, "cat ~/set-up-in", repo="prepared")
    assert (said(job), job.attempts[0].refused_hosts) == (["/workspace"], (world.unlisted.address,))
    assert world.unlisted.requests == []


def test_listed_hosts_and_services_are_reached_and_the_rest_are_named(world):
    port = world.unlisted.server_port
    proxied = "curl -sf --noproxy ''"
    tries = [
        f"{proxied} {world.listed.url}",
        f"{proxied} --proxytunnel {world.listed.url}",
        f"curl -sf {world.service.url}",
        f"curl -sf {world.unlisted.url}",
        f"{proxied} {world.unlisted.url}",
        f"{proxied} http://localhost:{port}",
        f"{proxied} --proxytunnel http://127.0.0.1:{world.redis.port}",
    ]
    job = sh(world, "; ".join(f"{each} >/dev/null && echo yes || echo no" for each in tries), repo="calc")

    assert said(job) == ["yes"] * 3 + ["no"] * 4
    assert world.unlisted.requests == []
    assert job.attempts[0].refused_hosts == (f"127.0.0.1:{port}", f"localhost:{port}", f"127.0.0.1:{world.redis.port}")
    assert [warning.rpartition(": ")[2] for warning in job.result.warnings] == [
        "it is not in hosts",
        "its address is private, and not in private_networks",
        "it is the fleet's Redis",
    ]


def test_a_repositorys_hosts_are_not_other_jobs_and_a_failure_names_the_refusal(world):
    job = sh(world, f"curl -sf --noproxy '' {world.listed.url}")
    assert f"The sandbox refused {world.listed.address}" in job.attempts[0].error.message


@pytest.mark.parametrize(
    ("line", "setting"),
    [
        ("{ head -c 300000000 /dev/zero; sleep 60; } | tail -c 300000000", "memory_bytes"),
        ("for i in $(seq 50); do sleep 60 & done; wait", "processes"),
        ("for f in a ~/b /tmp/c; do head -c 8000000 /dev/zero > $f; done; sleep 60", "disk_bytes"),
        ("head -c 90000000 /dev/zero > big", "disk_bytes"),
        ("head -c 90000000 /dev/zero > /tmp/big; echo unaware", "disk_bytes"),
    ],
)
def test_passing_a_cap_fails_that_job_alone(world, line, setting):
    job = sh(world, line, access="edit")
    assert categories(job) == [("sh", "limit")]
    assert (setting in job.error.hint, job.attempts[0].error.host_fault) == (True, None)
    assert said(sh(world, "echo next")) == ["next"]


@pytest.mark.parametrize(("line", "code"), [("exit 173", 173), ("kill -KILL $$", -9)])
def test_a_signal_is_told_from_a_high_exit_code(world, line, code):
    assert sh(world, line).attempts[0].exit_code == code


def test_a_missing_program_is_the_backends_fault_and_not_the_sandboxs(world):
    error = world.fleet.run(chain=["absent"]).attempts[0].error
    assert (error.category, error.host_fault, "no-such-agent" in error.message) == ("config", "backend", True)


def test_an_agent_that_is_stopped_has_time_to_tidy(world):
    client = world.fleet.client
    job = client.submit("run: trap 'echo tidied >&2; exit 1' TERM; sleep 600 & echo ready; wait")
    until(lambda: list(client.logs(job.id)))
    job = client.wait(client.cancel(job.id).id, 60)
    assert (categories(job), "tidied" in job.attempts[0].stderr_tail) == ([("sh", "cancelled")], True)


def with_bubblewrap(fleet):
    (fleet.bin / "bwrap").symlink_to(program("bwrap"))
    return fleet


def test_nothing_outlives_a_worker_that_is_killed_with_its_guardian(fleet):
    worker = with_bubblewrap(fleet).start(backends={"sh": SHELL})
    fleet.client.submit("run: setsid sleep 601 & sleep 602", sandbox=True)

    def sleepers():
        family = psutil.Process(worker.pid).children(recursive=True)
        with suppress(psutil.NoSuchProcess):  # one of those that only start the agent
            return [process for process in family if process.name() == "sleep"][1:] and family

    family = until(sleepers, 60)
    for process in psutil.Process(worker.pid).children():
        process.kill()
    worker.kill()
    until(lambda: not living([process.pid for process in family]))


def test_without_bubblewrap_the_host_is_at_fault_and_nothing_runs(fleet):
    fleet.start(backends={"sh": SHELL}, sandbox={"mode": "bubblewrap"})
    error = fleet.run(f"run: touch {fleet.folder}/ran").attempts[0].error

    assert (error.category, error.host_fault, "Install bubblewrap" in error.hint) == ("config", "host", True)
    assert not (fleet.folder / "ran").exists()
    assert fleet.cli("doctor").returncode == 1


def test_a_job_that_asks_for_the_sandbox_waits_for_a_worker_that_has_one(fleet):
    fleet.start(backends={"sh": SHELL}, sandbox={"mode": "container"})
    job = fleet.await_job(fleet.client.submit("run: pwd", sandbox=True), "waiting")
    assert "sandbox" in job.waiting.detail

    with_bubblewrap(fleet).worker()
    assert said(fleet.client.wait(job.id, 60)) == ["/workspace"]


def test_where_user_namespaces_are_denied_run_names_the_remedy_and_runs_nothing(bare_laptop):
    with_bubblewrap(bare_laptop).configure(backends={"sh": SHELL})
    denying = [program("bwrap"), "--unshare-user", "--disable-userns", "--uid", "1000", "--dev-bind", "/", "/"]
    command = [*denying, *SHUNTER, "run", "--sandbox", "--json", f"run: touch {bare_laptop.folder}/ran"]
    done = subprocess.run(command, env=bare_laptop.env, cwd=bare_laptop.folder, capture_output=True, timeout=180)

    assert "user namespaces" in json.loads(done.stdout)["error"]["hint"]
    assert not (bare_laptop.folder / "ran").exists()


@pytest.mark.parametrize(("mode", "finds"), [(None, False), ("container", False), ("off", True)])
def test_with_the_shipped_settings_an_agent_cannot_read_the_redis_password(tmp_path, mode, finds):
    """`off` shows that the canary works. The worker has processes of its own, so the canary sees no others."""
    shipped = tomllib.loads((ROOT / "deploy" / "shunter.toml").read_text())
    with RedisServer("--requirepass", PASSWORD, port=free_port()) as redis, Fleet(tmp_path / "host") as fleet:
        fleet.env["SHUNTER_REDIS_URL"] = f"redis://:{PASSWORD}@127.0.0.1:{redis.port}"
        with_bubblewrap(fleet).configure(**shipped | {"backends": shipped["backends"] | {"sh": SHELL}})
        secrets = fleet.folder / "worker.env"
        secrets.write_text(f"export SHUNTER_REDIS_URL={fleet.env.pop('SHUNTER_REDIS_URL')}")
        script = f'. {secrets} && rm {secrets} && exec "$@"'
        worker = ["/bin/sh", "-c", script, "sh", *SHUNTER, "worker"]
        own_processes = [program("unshare"), "--pid", "--mount-proc", "--kill-child"]
        if os.getuid() != 0:
            own_processes.append("--map-current-user")
        env = fleet.env | ({"SHUNTER_SANDBOX__MODE": mode} if mode else {})
        with subprocess.Popen([*own_processes, *as_plain_user(fleet.folder, worker)], env=env, cwd=fleet.folder) as run:
            try:
                job = fleet.run(f"run: {FIND_PASSWORD}", chain=["sh"])
            finally:
                run.kill()

    assert (said(job) != ["0"]) == finds
