"""How the commands show jobs that a later release stored."""

import json

import pytest

from shunter.cli import views

FAILURE = {"category": "budget", "message": "Over the tenant's budget", "hint": "Raise it.", "retryable": False}


@pytest.fixture
def later_job(fleet):
    """Submits a job, and then sets fields of its record as a later release might."""

    def store(prompt, **fields):
        job = fleet.client.submit(prompt, agent="pm")
        [key] = fleet.redis.raw.keys(f"*job:{job.id}")
        fleet.redis.raw.hset(key, mapping=fields)
        return fleet.client.get(job.id)

    return store


def test_the_list_names_each_unknown_value_and_hides_no_job(fleet, later_job):
    fleet.client.submit("ordinary")
    later_job("one", kind="review")
    later_job("two", state="held", reason="moonrise")
    later_job("three", state="failed", error=json.dumps(FAILURE))

    done = fleet.cli("list")
    _, three, two, one, ordinary = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert ordinary.endswith("ordinary")
    assert one.endswith("[review] @pm one")
    assert {"held", "moonrise"} <= set(two.split())
    assert {"failed", "budget"} <= set(three.split())


def test_a_page_names_each_unknown_value(later_job, capsys):
    job = later_job("one", kind="review", state="held", reason="moonrise", error=json.dumps(FAILURE))
    views.job_page(job)
    assert {
        f"Job {job.id}: held",
        "Kind:     review (from a later release)",
        "Waiting:  moonrise",
        "Error:    budget: Over the tenant's budget",
        "Hint:     Raise it.",
    } <= set(capsys.readouterr().out.splitlines())


def test_waiting_for_a_job_that_ended_in_an_unknown_state_says_so(fleet, later_job):
    job = later_job("one", state="declined", ended="1900000000")
    done = fleet.cli("wait", job.id, "--timeout", "20")
    assert (done.returncode, done.stdout) == (1, "")
    assert "The job is declined" in done.stderr


def test_an_agent_whose_job_is_in_an_unknown_state_has_it_as_its_detail(fleet, later_job):
    later_job("one", state="held")
    [status] = [agent for agent in fleet.client.agents() if agent.name == "pm"]
    assert (status.status, status.detail) == ("running", "held")
