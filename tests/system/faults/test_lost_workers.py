from signal import SIGCONT, SIGSTOP, SIGTERM

from tests.support.agents import ANSWER, HANG, held_until
from tests.support.fleet import categories
from tests.support.lost_workers import take_over_from
from tests.support.waiting import until
from tests.system.faults.scenes import LEASE_SECONDS, logged
from tests.worker.process.pids import linux_only, living


@linux_only
def test_at_default_settings_a_killed_workers_tree_dies_and_its_job_runs_elsewhere(fleet, stage):
    doomed = fleet.start(backends={"a": stage.agent(stage.tree(), ANSWER)})
    job = fleet.client.submit("task")
    pids = stage.living_tree(job)
    fleet.worker()

    doomed.kill()

    stage.await_run(job, 2)
    assert not living(pids)
    job = fleet.client.wait(job.id, 60)
    assert categories(job) == [("a", "worker_lost"), ("a", None)]
    assert job.attempts[0].worker != job.attempts[1].worker
    assert stage.runs(job) == 2


def test_a_job_that_loses_three_workers_fails(fleet, stage):
    fleet.configure(backends={"a": stage.agent(HANG), "b": stage.agent(ANSWER)}, lease_seconds=2)
    workers = [fleet.spawn("worker") for _ in range(4)]
    job = fleet.client.submit("task")

    def kill_its_worker():
        latest = fleet.client.get(job.id)
        for worker in workers if latest.state == "running" else ():
            if latest.attempts[-1].worker.startswith(f"shunter-{worker.pid}@"):
                worker.kill()
        return latest.ended and latest

    job = until(kill_its_worker, 90)
    assert job.error.category == "worker_lost"
    assert categories(job) == [("a", "worker_lost")] * 3


@linux_only
def test_a_frozen_workers_tree_dies_before_the_job_moves_and_its_late_outcome_is_refused(fleet, stage):
    # The guardian has about a third of a lease in which to end the tree.
    frozen = fleet.start(backends={"a": stage.agent(stage.tree(), ANSWER)}, lease_seconds=2 * LEASE_SECONDS)
    job = fleet.client.submit("task")
    pids = stage.living_tree(job)
    other = fleet.worker()

    frozen.signal(SIGSTOP)

    stage.await_run(job, 2)
    assert not living(pids)
    job = fleet.client.wait(job.id, 60)
    assert categories(job) == [("a", "worker_lost"), ("a", None)]
    frozen.signal(SIGCONT)
    frozen.await_text("outcome_not_recorded")
    assert fleet.client.get(job.id) == job
    other.kill()
    stage.await_run(fleet.client.submit("the thawed worker serves again"))


def test_a_success_that_a_frozen_worker_reports_late_is_refused(fleet, stage):
    pid_file = stage.folder / "pid"
    late = f"echo $$ > {pid_file}; {held_until(stage.gate, 'echo late')}"
    frozen = fleet.start(backends={"a": stage.agent(late, "echo second")}, lease_seconds=120)
    job = fleet.client.submit("task")
    pid = int(until(lambda: pid_file.exists() and pid_file.read_text()))
    frozen.signal(SIGSTOP)
    stage.gate.touch()
    until(lambda: not living([pid]))
    take_over_from(fleet, frozen)
    fleet.worker()
    job = fleet.client.wait(job.id, 60)

    frozen.signal(SIGCONT)

    [refusal] = until(lambda: logged(frozen, "outcome_not_recorded"))
    assert refusal["exit_code"] == 0
    assert fleet.client.get(job.id) == job
    assert job.result.text == "second"


def test_sigterm_lets_a_running_job_finish_and_starts_no_other(fleet, stage):
    worker = fleet.start(backends={"a": stage.agent(held_until(stage.gate))})
    running = fleet.client.submit("first")
    stage.await_run(running)

    worker.signal(SIGTERM)
    worker.await_text("draining")
    later = fleet.client.submit("second")
    stage.gate.touch()

    assert worker.popen.wait(60) == 0
    assert categories(fleet.client.get(running.id)) == [("a", None)]
    assert (fleet.client.get(later.id).state, stage.runs(later)) == ("queued", 0)


@linux_only
def test_after_the_drain_a_job_is_handed_back_at_no_cost_in_attempts(fleet, stage):
    backends = {"a": stage.agent(stage.tree(), ANSWER)}
    worker = fleet.start(backends=backends, drain_seconds=0.1, retry={"attempts": 1})
    job = fleet.client.submit("task")
    pids = stage.living_tree(job)

    assert worker.stop() == 0

    assert not living(pids)
    assert fleet.client.get(job.id).state == "queued"
    fleet.worker()
    assert categories(fleet.client.wait(job.id, 60)) == [("a", "interrupted"), ("a", None)]
