import psutil

from shunter.settings.values import MIB
from tests.support.agents import ANSWER, agent
from tests.support.fleet import categories
from tests.support.waiting import until
from tests.worker.process.pids import linux_only, living


@linux_only
def test_cancel_timeout_and_normal_exit_leave_no_child(fleet, stage):
    fleet.start(backends={"hangs": stage.agent(stage.tree()), "exits": stage.agent(stage.tree(ANSWER))})
    cancelled = fleet.client.submit("task", chain="hangs")
    timed_out = fleet.client.submit("task", chain="hangs", timeout=4)
    exited = fleet.client.submit("task", chain="exits")
    stage.living_tree(cancelled)
    fleet.client.cancel(cancelled.id, wait=False)

    for job, category in ((cancelled, "cancelled"), (exited, None), (timed_out, "timeout")):
        job = fleet.client.wait(job.id, 60)
        assert not living(stage.pids(job))
        assert [kind for _, kind in categories(job)] == [category]


def test_a_gigabyte_of_output_costs_bounded_memory_and_disk(fleet):
    backends = {
        "stdout": agent("yes 'on and on' | head -c 1000000000"),
        "stderr": agent("yes 'on and on' | head -c 1000000000 >&2; echo ok"),
        "one-line": agent("head -c 1000000000 /dev/zero | tr '\\0' '\\377' >&2; echo ok"),
        "calm": agent(ANSWER),
    }
    worker = psutil.Process(fleet.start(backends=backends, retry={"attempts": 1}).pid)
    before_bytes, peak_bytes = worker.memory_info().rss, 0

    def has_ended(job):
        nonlocal peak_bytes
        peak_bytes = max(peak_bytes, worker.memory_info().rss)
        return job.ended

    for name in ("stdout", "stderr", "one-line"):
        job = fleet.await_job(fleet.client.submit("task", chain=name), has_ended, 180)
        assert job.error.category == "limit"
        assert 0 < sum(len(chunk.text.encode()) for chunk in fleet.client.logs(job.id)) < 1.1 * MIB

    assert peak_bytes - before_bytes < 150 * MIB
    assert fleet.redis.raw.info("memory")["used_memory"] < 30 * MIB
    until(lambda: not list((fleet.folder / "tmp").glob("*/work-*")))
    assert fleet.run(chain="calm").state == "succeeded"


def test_invalid_utf8_and_an_unread_prompt_do_no_harm(fleet):
    garbled = agent(r"printf 'caf\351 \000\377\n' >&2; printf 'caf\351 \303\251'")
    fleet.start(backends={"garbled": garbled, "deaf": agent(ANSWER), "stuck": agent("exec sleep 600")})

    job = fleet.run(chain="garbled")
    assert job.result.text == "caf\ufffd é"
    assert "caf\ufffd" in "".join(chunk.text for chunk in fleet.client.logs(job.id) if chunk.stream == "stderr")
    assert fleet.run("x" * MIB, chain="deaf").result.text == "ok"
    assert fleet.run("x" * MIB, chain="stuck", timeout=0.3).error.category == "timeout"
