from datetime import UTC, datetime

import pytest

from shunter import Settings
from shunter.model.attempt import Attempt, Usage
from shunter.model.failures import Category, Failure
from shunter.model.job import Job
from shunter_worker import policy
from shunter_worker.attempt.host_faults import follows_the_job, host_fault_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)
JOB = Job(id="1", prompt="p", state="running", created_at=NOW, deadline_at=NOW, chain=("a", "b"), max_tokens=100)


def failed(category, message="It failed", *, exit_code=None, tokens=0, **marks):
    error = Failure.of(Category(category), message).model_copy(update=marks)
    usage = Usage(input_tokens=tokens)
    return Attempt(number=1, backend="a", worker="w", started_at=NOW, exit_code=exit_code, error=error, usage=usage)


@pytest.mark.parametrize(
    ("attempt", "installed", "fault"),
    [
        (failed("auth", exit_code=1), True, "backend"),
        (failed("config"), False, "backend"),
        (failed("config", exit_code=127), True, "backend"),
        (failed("config", "Unknown model", exit_code=1), True, None),
        (failed("workspace", "Cannot write: No space left on device"), True, "host"),
        (failed("workspace", "No such branch"), True, None),
        (failed("workspace", "Cannot fetch the repository: Authentication failed"), True, "repo"),
        (failed("workspace", host_fault="repo"), True, "repo"),
        (failed("quota", exit_code=1), True, None),
    ],
)
def test_only_what_another_host_could_do_better_is_the_host_s_fault(attempt, installed, fault):
    assert host_fault_of(attempt, installed=installed) == fault


@pytest.mark.parametrize(
    ("earlier", "latest", "own"),
    [
        (failed("auth", exit_code=1, excused=True), failed("auth", exit_code=1), False),
        (failed("auth", exit_code=1, excused=True), failed("auth", tokens=5), False),
        (failed("auth", tokens=5, excused=True), failed("auth", tokens=5), True),
        (failed("workspace", exit_code=1, excused=True), failed("workspace", exit_code=1), True),
        (failed("workspace", exit_code=1, excused=True), failed("workspace"), False),
        (failed("crashed", exit_code=1), failed("workspace", exit_code=1), False),
    ],
)
def test_a_fault_is_the_job_s_own_once_it_has_been_paid_for_on_two_hosts(earlier, latest, own):
    assert follows_the_job(latest, [earlier]) is own


def decide(*history):
    return policy.decide(JOB, history, ("a", "b"), Settings(), NOW, 0)


def test_excused_attempts_keep_the_route_close_nothing_and_use_up_no_tries():
    excused = [failed("auth", excused=True)] * 5
    verdict = decide(*excused)
    assert (verdict.action, verdict.route, verdict.closure) == ("resend", ("a", "b"), None)
    assert decide(*excused, failed("crashed")).detail == decide(failed("crashed")).detail == "retrying a in 10.0 s"


def test_what_an_excused_attempt_spent_still_counts_towards_the_job_s_cap():
    assert decide(failed("workspace", tokens=100, excused=True)).error.category == "limit"
