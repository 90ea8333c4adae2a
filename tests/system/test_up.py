import json
import signal
import socket

import httpx
import psutil

from tests.support.agents import HANG, agent, held_until
from tests.support.fleet import categories
from tests.support.redis_server import free_port
from tests.support.waiting import until


def up(fleet, *options):
    process = fleet.spawn("up", "--port", port := free_port(), *options)
    return process.await_text("at once, from queue"), f"http://127.0.0.1:{port}"


def part(process, command):
    [child] = [child for child in psutil.Process(process.pid).children() if command in child.cmdline()]
    return child


def test_it_serves_everything_other_commands_find_it_and_ctrl_c_drains(laptop):
    gate = laptop.folder / "gate"
    laptop.configure(backends={"gated": agent(held_until(gate))})
    process, api = up(laptop, "--flower-port", flower_port := free_port(), "--concurrency", 2)
    flower = f"http://127.0.0.1:{flower_port}/"
    assert f"{api}/\n" in process.text
    assert flower in process.text

    with httpx.Client(trust_env=False, timeout=60) as http:
        assert "shunter_worker_slots 2.0" in http.get(f"{api}/metrics").text
        http.get(f"{flower}api/tasks").raise_for_status()
        job_id = laptop.cli("submit", "task").stdout.strip()
        until(lambda: http.get(f"{api}/v1/jobs/{job_id}").json()["state"] == "running")
        process.signal(signal.SIGINT)
        process.await_text("draining")
        assert http.get(f"{api}/healthz").status_code == 200
    gate.touch()

    assert process.popen.wait(60) == 0
    until(lambda: not laptop.leftovers())
    assert categories(laptop.client.get(job_id)) == [("gated", None)]


def test_killing_it_leaves_nothing_running_and_hands_the_job_back(laptop):
    laptop.configure(backends={"stuck": agent(f"echo started; {HANG}")})
    process, _ = up(laptop, "--flower-port", free_port())
    job = laptop.client.submit("task")
    until(lambda: list(laptop.client.logs(job.id)))
    laptop.client.close()

    process.kill()

    until(lambda: not laptop.leftovers())
    job = laptop.client.get(job.id)
    assert (job.state, categories(job)) == ("queued", [("stuck", "interrupted")])


def test_a_part_that_dies_is_named_at_once_and_a_second_signal_ends_the_drain(fleet):
    fleet.configure(backends={"stuck": agent(HANG)})
    process, _ = up(fleet, "--no-flower")
    job = fleet.await_job(fleet.client.submit("task"), "running")

    part(process, "serve").kill()

    process.await_text("The API was ended by a signal").await_text("draining")
    assert process.stop() == 1
    assert categories(fleet.client.get(job.id)) == [("stuck", "interrupted")]
    until(lambda: not fleet.leftovers())


def test_with_no_redis_installed_it_says_so_and_how_to_reach_its_stand_in(bare_laptop):
    bare_laptop.configure(backends={"echo": agent("cat")})
    process, _ = up(bare_laptop, "--no-flower")
    assert "nothing is kept" in process.text
    url = process.text.partition("SHUNTER_REDIS_URL=")[2].split()[0]

    done = bare_laptop.cli("run", "hello", "--json", env={"SHUNTER_REDIS_URL": url})

    assert json.loads(done.stdout)["result"]["text"] == "hello"
    assert process.stop() == 0


def test_a_taken_port_is_refused_before_anything_starts(laptop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = laptop.cli("up", "--port", free_port(), "--flower-port", port)

    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"port {port}: Address already in use" in done.stderr
    assert "--flower-port" in done.stderr
    assert not (laptop.folder / "home" / "shunter").exists()


def test_with_tokens_flower_needs_an_operators_and_the_dashboard_links_to_it(laptop):
    tokens = {"ops": {"token": "ops-secret", "role": "operator"}, "ci": {"token": "ci-secret"}}
    laptop.configure(backends={"echo": agent("cat")}, tokens=tokens)
    _, api = up(laptop, "--flower-port", flower_port := free_port())
    flower = f"http://127.0.0.1:{flower_port}"
    job = laptop.run()

    with httpx.Client(trust_env=False, timeout=60) as http:
        logins = (None, ("ci", "ci-secret"), ("ops", ""), ("anyone", "ops-secret"))
        assert [http.get(f"{flower}/api/tasks", auth=login).status_code for login in logins] == [401, 401, 401, 200]
        assert http.post(f"{flower}/api/task/revoke/{job.id}-1").status_code == 401
        page = http.get(f"{api}/jobs/{job.id}", headers={"Authorization": "Bearer ops-secret"})
    assert f'href="{flower}/job/{job.id}"' in page.text
