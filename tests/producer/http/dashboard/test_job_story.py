"""A job's page where no browser is needed: the archive, tenants, bad addresses, and what a refresh reads."""

from contextlib import closing

import pytest

from shunter import Conflict
from shunter.http.dashboard.job.attempts import bill_of
from shunter.store import Store
from shunter_worker.background.archiver import Archiver
from tests.support import agents
from tests.support.archives import FolderArchive
from tests.support.pages import send, site_of, words
from tests.support.stories import Story, large_patch
from tests.support.trackers import tracker_data


def archive_all(fleet, archive, after_seconds):
    settings = fleet.new_client(archive={**archive.settings, "after_seconds": after_seconds}).settings
    with closing(Store(settings)) as store:
        Archiver(settings, store).finish()


def test_archived_steps_are_shown_and_an_archive_that_is_down_is_named(fleet, night, site):
    archive = FolderArchive(fleet.folder / "archive")
    job_id = Story(night, night.client.submit("A long task. " * 500).id).calls(200).end("crashed").id
    archive_all(fleet, archive, after_seconds=3600)

    with archive.down():
        page = site.get(f"/jobs/{job_id}")
    assert (page.status_code, "It went wrong" in words(page), "check 200" in words(page)) == (200, True, False)
    assert str(fleet.folder / "archive") in words(page).partition("cannot be shown")[2]
    assert "check 200" in words(site.get(f"/jobs/{job_id}"))

    archive_all(fleet, archive, after_seconds=0)
    with archive.down():
        page = site.get(f"/jobs/{job_id}")
        assert (page.status_code, str(fleet.folder / "archive") in words(page)) == (503, True)
    assert "A long task. " * 500 in site.get(f"/jobs/{job_id}").text
    assert "check 1Output" in words(site.get(f"/jobs/{job_id}/steps?attempt=1&after=1:0"))
    with archive.down():
        assert "Deleted job" in words(send(site, site.get(f"/jobs/{job_id}/delete"), "delete"))


@pytest.mark.parametrize("state", ["running", "failed", "succeeded"])
def test_a_refresh_reads_neither_the_steps_nor_the_patch_again(night, site, state):
    story = Story(night, night.client.submit("task " * 4000).id).calls(400, output="x" * 1000)
    if state != "running":
        story.end("crashed" if state == "failed" else None, patch=large_patch(300_000))
    site.get(f"/jobs/{story.id}")
    sent_before = night.raw.info("stats")["total_net_output_bytes"]

    assert "check 400" in site.get(f"/jobs/{story.id}").text
    assert night.raw.info("stats")["total_net_output_bytes"] - sent_before < 15_000


def test_a_page_that_has_fallen_far_behind_skips_to_the_latest_steps(night, site):
    story = Story(night, night.client.submit("task").id).calls(1)
    site.get(f"/jobs/{story.id}")
    story.calls(999)
    shown = words(site.get(f"/jobs/{story.id}"))
    assert ("check 1000" in shown, "check 851" in shown, "check 850" in shown) == (True, True, False)


def test_the_steps_of_early_attempts_are_a_link_away(night, site):
    job_id = night.client.submit("task").id
    for number in range(1, 33):
        Story(night, job_id).add("said", f"words {number}.").ship().end("crashed")
        night.client.retry(job_id)
    page = site.get(f"/jobs/{job_id}")

    assert ("words 27." in page.text, "words 26." in page.text, page.text.count("Show its steps")) == (True, False, 24)
    assert "Not shown: 2 earlier attempts" in words(page)
    assert "words 1." in site.get(f"/jobs/{job_id}/steps?attempt=1").text


def test_a_bad_address_gets_a_page_that_names_the_fault(night, site):
    story = Story(night, night.client.submit("task").id).calls(1)
    for query, cause in [
        ("steps?attempt=2", "has no attempt 2: it has had 1"),
        ("log?attempt=-1", "has no attempt -1"),
        ("prompt?attempt=<b>", "Not an attempt's number: '<b>'"),
        ("steps?up_to=x", "Not a cursor"),
        ("steps?after=2:0", "Not a cursor of attempt 1"),
    ]:
        page = site.get(f"/jobs/{story.id}/{query}")
        assert (page.status_code, cause in words(page)) == (400, True), query
    assert "has ended can be followed up" in words(send(site, site.get(f"/jobs/{story.id}/follow-up"), "follow-up"))


def test_a_tenant_sees_none_of_the_operators_jobs_that_wait_for_its_own(fleet, night):
    tokens = {"acme": {"token": "acme-secret", "role": "operator", "tenant": "acme"}}
    settings = fleet.new_client(tokens=tokens, tenants={"acme": {}}).settings
    first = night.client.submit("first", tenant="acme")
    own, other = (night.client.submit("later", after=[first.id], tenant=tenant) for tenant in ("acme", None))

    with site_of(settings) as site:
        site.headers["Authorization"] = "Bearer acme-secret"
        page = site.get(f"/jobs/{first.id}")
    assert (own.id in page.text, other.id in page.text) == (True, False)


def test_a_tenants_job_links_to_its_batch_only_if_the_tenant_may_open_that(fleet, night):
    tokens = {"acme": {"token": "acme-secret", "role": "operator", "tenant": "acme"}}
    [alone] = night.client.submit_many(["alone"], tenant="acme")
    mixed, _ = night.client.submit_many([{"prompt": "own", "tenant": "acme"}, "other"])

    with site_of(fleet.new_client(tokens=tokens).settings) as site:
        site.headers["Authorization"] = "Bearer acme-secret"
        assert f"/batches/{alone.batch}" in site.get(f"/jobs/{alone.id}").text
        assert f"/batches/{mixed.batch}" not in site.get(f"/jobs/{mixed.id}").text


def test_an_attempt_that_was_turned_away_casts_no_doubt_on_the_bill(night):
    [job_id] = night.ran("quota", "worker_lost", "auth")
    assert bill_of(night.client.get(job_id)).unpriced == 1


def test_what_is_added_to_a_prompt_is_kept_masked_for_every_kind_and_a_plain_prompt_is_not_kept_twice(fleet):
    fleet.env["HUSH_API_KEY"] = secret = "a-made-up-secret-value"
    backends = {
        "plain": agents.agent(agents.ANSWER),
        "tuned": agents.agent(agents.ANSWER, instructions=f"Use {secret}", pass_env=["HUSH_API_KEY"]),
    }
    fleet.start(backends=backends, chain=["plain"], retry={"attempts": 1})
    client = fleet.client
    plain = fleet.run("task")
    assert (client.given_prompt(plain.id).text, fleet.redis.raw.keys("*:given:*")) == ("task", [])

    instructions = client.given_prompt(fleet.run(chain="tuned", instructions="Be brief").id).instructions
    assert (instructions[:4], instructions[-8:], secret in instructions) == ("Use ", "Be brief", False)
    with site_of(client.settings) as site:
        for job in (client.search("rates"), client.submit_tracker("# Rates")):
            client.wait(job.id, 60)
            told = client.given_prompt(job.id).text
            assert job.prompt in told != job.prompt
            assert "What the agent was told" in words(site.get(f"/jobs/{job.id}"))


def test_a_stage_that_left_no_record_is_not_said_to_have_been_told_only_its_own_words(night):
    first, second = night.pipeline(2)
    with pytest.raises(Conflict, match="has had no attempt"):
        night.client.given_prompt(second)
    night.attempt(first, "ok")
    night.attempt(second, "ok")
    with pytest.raises(Conflict, match="no record"):
        night.client.given_prompt(second)


def test_each_job_of_a_build_links_to_the_build(night, site):
    build = night.client.build(tracker_data(), "shop", wait=False)
    job_ids = night.client.ids(batch=build.id)
    assert len(job_ids) > 1
    for job_id in job_ids:
        assert f'href="/batches/{build.id}?job={job_id}' in site.get(f"/jobs/{job_id}").text
