import json
import signal

from tests.support.agents import ECHO, REFUSED, agent, held_until
from tests.support.fleet import categories
from tests.support.lost_workers import lose
from tests.support.waiting import until


def roster(**backends):
    """Settings in which each agent has a backend of its own, and no instructions."""
    return {"backends": backends, "agents": {name: {"chain": [name]} for name in backends}}


def test_outputs_flow_through_stages_and_references_on_a_single_slot(fleet, tmp_path):
    gate = tmp_path / "gate"
    fleet.start(concurrency=1, **roster(a=agent(held_until(gate, "echo A")), b=agent("echo B"), c=agent(ECHO)))
    client = fleet.new_client()  # it learns the roster from the worker

    first = client.team("@a,b start -> @c join")
    later = client.team(r"@c quote $a, not \$b")
    assert [job.state for job in (first.jobs[-1], *later.jobs)] == ["waiting", "waiting"]
    gate.touch()

    joined = "=== Output from @a ===\nA\n\n=== Output from @b ===\nB\n\n=== Your Task ===\njoin"
    assert client.wait_team(first, 60).output == f"=== @a ===\nA\n\n=== @b ===\nB\n\n=== @c ===\n{joined}"
    assert (
        client.wait_team(later, 60).output.strip() == "=== Output from @a ===\nA\n\n=== Your Task ===\nquote $a, not $b"
    )
    assert "[No output available]" in client.wait_team(client.team("@c quote $a", team="other"), 60).output
    statuses = json.loads(fleet.cli("agents", "--team", "other", "--json").stdout)
    assert {status["name"]: status["status"] for status in statuses} == {"a": "idle", "b": "idle", "c": "completed"}


def test_a_failed_stage_stops_those_after_it_and_retrying_it_resumes_them(fleet):
    fleet.start(**roster(a=agent("echo A"), b=agent(REFUSED, "echo B"), c=agent(ECHO)))

    done = fleet.cli("team", "@a one -> @b two -> @c three -> @c", "--json")
    [a], [b], [c], [last] = json.loads(done.stdout)["stages"]
    assert (done.returncode, b["error"]["category"], last["error"]["category"]) == (1, "refused", "dependency_failed")
    assert f"shunter retry {b['id'][:8]}" in done.stderr
    assert c["attempts"] == []

    fleet.client.retry(b["id"])
    assert "=== Output from @b ===\nB" in fleet.client.wait(last["id"], 60).result.text
    assert len(fleet.client.get(a["id"]).attempts) == 1

    partial = fleet.client.wait_team(fleet.client.team("@a,b one -> @c two"), 60)
    assert "=== Output from @b ===\n[@b failed (refused): " in partial.jobs[-1].result.text
    assert not partial.succeeded


def test_a_pipeline_survives_the_death_of_its_producer_and_of_a_worker(fleet, tmp_path):
    started = tmp_path / "started"
    b = agent(f"touch '{started}'; exec sleep 600", "echo B")
    worker = fleet.start(**roster(a=agent("echo A"), b=b, c=agent(ECHO)))
    producer = fleet.spawn("team", "@a one -> @b two -> @c three $a")
    until(started.exists, 60)
    producer.kill()
    lose(fleet, worker)

    fleet.worker()
    last = fleet.client.wait(fleet.client.ids(agent="c")[0], 60)
    assert last.result.text.startswith("=== Output from @b ===\nB\n\n=== Output from @a ===\nA\n")
    runs = [categories(job) for job in reversed(fleet.client.list())]
    assert runs == [[("a", None)], [("b", "worker_lost"), ("b", None)], [("c", None)]]


def test_ctrl_c_cancels_a_line_and_a_hang_up_leaves_it(fleet):
    for number, states in {signal.SIGINT: ["cancelled"] * 2, signal.SIGHUP: ["waiting", "queued"]}.items():
        producer = fleet.spawn("team", "@pm a -> @ba b", "--team", number.name).await_text("[@pm] job")
        assert producer.stop(number) == 128 + number
        assert [job.state for job in fleet.client.list(team=number.name)] == states


def test_a_refused_line_exits_with_2_and_one_json_object(fleet):
    done = fleet.cli("team", "@pm plan -> @wrtier draft &", "--json")
    assert (done.returncode, done.stdout, fleet.client.ids()) == (2, "", [])
    assert json.loads(done.stderr) == {
        "code": "unknown_agent",
        "message": "Unknown agent: 'wrtier'. Valid agents: ba, builder-1, builder-2, pm, reviewer, writer",
        "hint": "Did you mean 'writer'?",
    }


def test_on_a_laptop_a_background_line_is_stored_and_wait_runs_it(laptop):
    laptop.configure(**roster(a=agent("echo A"), b=agent(ECHO)))
    stored = laptop.cli("team", "@a one -> @b two &")
    [_, (last, name)] = map(str.split, stored.stdout.splitlines())
    assert (stored.returncode, name) == (0, "@b")
    assert f"shunter wait {last[:8]}" in stored.stderr
    assert laptop.cli("wait", last).stdout.startswith("=== Output from @a ===\nA\n")


def test_piped_lines_share_outputs_go_on_after_a_refusal_and_wait_for_the_background(bare_laptop):
    bare_laptop.configure(default_agent="b", **roster(a=agent("echo A"), b=agent(ECHO)))
    done = bare_laptop.cli("team", "--json", stdin="\ufeff@a one\r\n\r\n# note\r\n@nobody two\r\nquote $a &\r\n")
    [a], [b] = json.loads(done.stdout)["stages"]
    assert (done.returncode, a["state"]) == (2, "succeeded")
    assert b["result"]["text"].startswith("=== Output from @a ===\nA\n")
    assert "Unknown agent: 'nobody'" in done.stderr
