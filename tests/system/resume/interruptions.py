"""Three jobs on one real CLI are interrupted, each in its own way, and another worker finishes them all."""

import json
import re
import threading
from contextlib import ExitStack

from shunter.store import Store
from shunter.store.worker_side.checkpoints import StoredCheckpoints
from shunter_worker.checkpoints import storage
from shunter_worker.checkpoints.checkpoint import Unusable
from tests.support.fleet import categories
from tests.support.lost_workers import lose, make_due
from tests.support.real_clis import SHELL
from tests.support.repos import make_repo
from tests.support.resuming import (
    RATE_LIMITED,
    STALLED,
    TOKENS_A_CALL,
    Model,
    continuations,
    finished_steps,
    sandbox_settings,
)
from tests.support.waiting import until

STEPS = 3
SECOND_RESULT = {
    "codex": rb"function_call_output.*finished-102",
    "claude": rb"tool_result.*finished-102",
    "gemini": rb"functionResponse.*finished-102",
}
WAYS = ("in-a-tool", "in-mid-stream", "by-a-429")


def check_interruptions(fleet, name, mode):
    repo = {"url": str(make_repo(fleet.folder / "source", {"README": "text\n"}))}
    settings = {"repos": {"r": repo}, "concurrency": 3, **sandbox_settings(fleet, mode)}
    with ExitStack() as stack:
        models = {way: stack.enter_context(Model(name, STEPS)) for way in WAYS}
        others_are_ready = threading.Event()
        stack.callback(others_are_ready.set)

        def long_tool():
            """It comes last, since codex waits for a tool for only half a minute."""
            others_are_ready.wait()
            return SHELL[name]("sleep 600")

        models["in-a-tool"].instead[3] = [long_tool]
        models["in-mid-stream"].instead[3] = [STALLED[name]]
        models["by-a-429"].instead[3] = [RATE_LIMITED[name]] * 50

        def start_worker(**more):
            backends = {way: model.backend(fleet) for way, model in models.items()}
            return fleet.start(backends=backends, **settings, **more)

        # The rate-limited job is to be tried again only by the second worker.
        first = start_worker(retry={"backoff_seconds": 3600, "max_backoff_seconds": 3600})
        jobs = {way: fleet.client.submit("Do the steps", chain=way, repo="r", access="edit") for way in WAYS}
        fleet.await_job(jobs["by-a-429"], lambda job: job.attempts and job.attempts[0].error, 120)
        await_checkpoint(fleet, jobs["in-mid-stream"], name, calls=2)
        until(lambda: not models["in-mid-stream"].instead[3])
        others_are_ready.set()
        await_checkpoint(fleet, jobs["in-a-tool"], name, calls=3)
        lose(fleet, first)

        calls_before = {way: len(model.calls) for way, model in models.items()}
        models["by-a-429"].instead.clear()
        start_worker()
        make_due(fleet.redis.raw, "due", jobs["by-a-429"].id)
        ended = {way: fleet.client.wait(job.id, 120) for way, job in jobs.items()}

    for way, job in ended.items():
        cause = "rate_limit" if way == "by-a-429" else "worker_lost"
        assert categories(job) == [(way, cause), (way, None)], job.attempts[-1].error
        interrupted, resumed = job.attempts
        assert (resumed.resumed_from, resumed.session_id) == (1, interrupted.session_id)
        assert resumed.worker != interrupted.worker
        assert continuations(job) == [("resumed", "from the checkpoint of attempt 1")]
        assert job.result.changed_files == ("step1.txt", "step2.txt", "step3.txt")

        calls = models[way].calls[calls_before[way] :]
        assert list(map(finished_steps, calls)) == [[1, 2], [1, 2, 3]], way
        third_step = calls[0]
        assert "Do the steps" in json.dumps(third_step)
        if mode == "off":
            assert len(set(re.findall(r"shunter-worker-\w+/work-\w+", json.dumps(third_step)))) == 1

        completed_calls = 3 if way == "in-a-tool" else 2
        tokens = TOKENS_A_CALL[name]
        # A CLI may also know the input of the call that broke off.
        assert completed_calls * tokens <= interrupted.usage.total_tokens <= 3 * tokens, way
        assert resumed.usage.total_tokens == 2 * tokens, way

    spent = sum(attempt.usage.total_tokens for job in ended.values() for attempt in job.attempts)
    assert sum(row.input_tokens + row.output_tokens for row in fleet.client.usage()) == spent


def await_checkpoint(fleet, job, name, calls):
    """Until the store has both finished steps, and the usage of that many calls."""
    store = Store(fleet.client.settings)
    checkpoints = StoredCheckpoints(store.database, store.parts)

    def is_saved():
        try:
            manifest = storage.read_manifest(checkpoints, job.id, name)
            saved = manifest and storage.read_checkpoint(checkpoints, job.id, manifest, with_session=True)
        except Unusable:  # it was written between the two reads
            return False
        return saved and re.search(SECOND_RESULT[name], b"".join(saved.session.values()))

    def is_counted():
        usage = fleet.client.get(job.id).attempts[0].usage
        return usage and usage.total_tokens >= calls * TOKENS_A_CALL[name]

    until(is_saved, 120, every=0.1)
    until(is_counted, every=0.1)
    store.close()
