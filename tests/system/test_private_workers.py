"""What a command's own worker leaves behind for the others."""

import json

import pytest

from shunter.errors import Conflict
from tests.support.agents import ANSWER, REFUSED, agent, held_until
from tests.support.repos import make_repo
from tests.support.waiting import until


def test_a_command_with_a_short_retention_keeps_the_jobs_of_other_folders(laptop):
    laptop.configure(backends={"a": agent("sleep 1; echo ok")})
    kept = json.loads(laptop.cli("run", "task", "--json").stdout)["id"]

    laptop.configure(backends={"a": agent("sleep 1; echo ok")}, retention_days=0.1 / 86400)
    assert laptop.cli("run", "task").returncode == 0

    assert kept in laptop.client.ids()


def test_a_stage_that_is_retried_and_has_to_wait_outlives_its_command(laptop):
    gate = laptop.folder / "gate"
    backends = {"once": agent(REFUSED, ANSWER), "slow": agent(held_until(gate))}
    agents = {"pm": {"chain": ["once"]}, "ba": {"chain": ["slow"]}}
    client = laptop.configure(backends=backends, agents=agents).client
    command = laptop.spawn("team", "@pm,ba plan")
    [failed] = until(lambda: client.ids(state="failed"), 60)
    command.await_text("failed")
    client.pause("once")
    client.retry(failed)
    until(lambda: client.get(failed).state == "waiting")
    gate.touch()
    command.popen.wait(60)

    client.resume("once")
    laptop.worker()

    assert client.wait(failed, 60).result.text == "ok"
    assert client.ids(queue="default") == [failed]


def test_a_job_on_a_path_is_not_retried_where_it_cannot_run_and_the_advice_works(laptop, tmp_path):
    repo = make_repo(tmp_path / "app", {"a.txt": "a"})
    client = laptop.configure(backends={"a": agent(REFUSED, ANSWER)}).client
    laptop.worker()
    failed = client.get(json.loads(laptop.cli("run", "task", "--repo", repo, "--json").stdout)["id"])

    with pytest.raises(Conflict) as refusal:
        client.retry(failed.id)

    assert client.get(failed.id).error == failed.error
    _shunter, *arguments = refusal.value.hint.split("`")[1].split()
    assert laptop.cli(*arguments).stdout.strip() == "ok"


def test_a_repository_is_counted_and_found_under_its_name_however_a_job_gave_it(laptop, tmp_path):
    repo = make_repo(tmp_path / "app", {"a.txt": "a"})
    link = tmp_path / "link"
    link.symlink_to(repo)
    client = laptop.configure(backends={"a": agent(ANSWER)}, repos={"billing": {"url": str(link)}}).client

    def run(*arguments):
        return json.loads(laptop.cli(*arguments, "--json").stdout)["id"]

    by_name = run("run", "task", "--repo", "billing")
    by_path = run("run", "task", "--repo", repo)
    follow_up = run("follow-up", by_path, "more")

    assert [(row.repo, row.attempts) for row in client.usage(by=["repo"])] == [("billing", 3)]
    assert set(client.ids(repo="billing")) == {by_name, by_path, follow_up}
    assert set(client.ids(repo=str(repo))) == {by_path, follow_up}
