"""`shunter serve` as a process."""

import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.api import caller, problem, read_events, serve
from tests.support.waiting import until


def refusal(done):
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


def test_it_starts_without_redis_answers_503_and_recovers(fleet):
    fleet.redis.kill()
    with caller(serve(fleet)) as api:
        for response in (
            api.post("/v1/jobs", json={"prompt": "x"}),
            api.get("/v1/jobs/a?wait=60"),
            api.get("/healthz"),
        ):
            assert problem(response, 503)["code"] == "store_unavailable"
            assert response.headers["retry-after"] == "2"
        assert "redis.sock" not in api.get("/healthz").text
        assert api.get("/livez").status_code == 200
        assert [line for line in api.get("/metrics").text.splitlines() if line[0] != "#"] == ["shunter_redis_up 0.0"]

        fleet.redis.start()
        path = api.post("/v1/jobs", json={"prompt": "x"}).headers["location"]
        assert api.get("/healthz").status_code == 200

        with api.stream("GET", f"{path}/events") as stream:
            events = read_events(stream)
            assert next(events)["data"]["state"] == "queued"
            fleet.redis.kill()
            problem(api.get(path), 503)
            fleet.redis.start()
            assert api.post(f"{path}/cancel").status_code == 200
            assert [event["event"] for event in events] == ["state", "end"]


def test_sigterm_answers_waiters_ends_streams_and_exits_cleanly(fleet):
    server = serve(fleet)
    path = f"/v1/jobs/{fleet.client.submit('x').id}"
    with caller(server) as api, ThreadPoolExecutor() as pool:
        waiter = pool.submit(api.get, f"{path}?wait=300")
        until(lambda: fleet.redis.raw.pubsub_numsub("shunter:changes")[0][1])
        with api.stream("GET", f"{path}/events") as stream:
            events = read_events(stream)
            next(events)
            assert server.stop() == 0
            assert list(events) == []
        assert waiter.result().json()["state"] == "queued"
    assert [event["event"] for event in server.events] == ["api_ready", "api_stopped"]


def test_it_refuses_to_listen_beyond_loopback_without_a_token(fleet):
    assert "SHUNTER_API_TOKEN" in refusal(fleet.cli("serve", "--host", "0.0.0.0", "--port", 0))


def test_a_port_in_use_is_named(fleet):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"{port}: Address already in use" in refusal(fleet.cli("serve", "--port", port))


def test_without_the_web_extra_it_says_what_to_install(fleet):
    program = "import sys; sys.modules['fastapi'] = None; from shunter.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "serve"], env=fleet.env, capture_output=True, text=True)
    assert "shunter[web]" in refusal(done)
