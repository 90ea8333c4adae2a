"""In Chromium: batches, pipelines, builds, schedules, workers, approvals and storage."""

import json
import re

import pytest
from playwright.sync_api import expect

from shunter.model.fleet import Withheld
from tests.support.busy_fleet import PULL_REQUEST, WORKER, BusyFleet

# The lines whose ends are not at the edges of two cards.
LOOSE_LINES = """() => [...document.querySelectorAll(".edge")].filter((line) => {
  const cards = [...document.querySelectorAll(".node")].map((card) => card.getBoundingClientRect());
  return [0, line.getTotalLength()].some((length) => {
    const { x, y } = line.getPointAtLength(length).matrixTransform(line.getScreenCTM());
    const within = (c, gap) => x > c.left - gap && x < c.right + gap && y > c.top - gap && y < c.bottom + gap;
    return !cards.some((card) => within(card, 8) && !within(card, -1));
  });
}).length"""


@pytest.fixture
def busy(site):
    site.night.raw.flushall()
    return BusyFleet(site.night)


def node(page, job_id):
    return page.locator(f"#node-{job_id}")


def states(busy, ids):
    return [busy.client.summary(job_id).state for job_id in ids]


def test_the_navigation_marks_each_page_and_an_empty_one_says_how_to_begin(busy, page):
    busy.night.raw.flushall()
    page.goto("/")
    hints = {
        "Batches": "shunter team",
        "Approvals": "--approval start",
        "Schedules": "shunter schedule add",
        "Workers": "shunter worker",
        "Storage": "[archive]",
    }
    for title, hint in hints.items():
        page.get_by_role("navigation", name="Site").get_by_role("link", name=title).click()
        expect(page.locator(".site [aria-current]")).to_have_text(title)
        expect(page.locator(".empty")).to_contain_text(hint)


def test_a_team_line_whose_middle_stage_fails_shows_every_stage_and_the_one_to_retry(busy, page):
    plan, build, review = busy.broken_team_line()
    page.goto("/batches")
    expect(page.locator(f"#batch-{plan.batch}")).to_contain_text(re.compile(r"1 succeeded, 2 failed\s*\$0.50"))
    page.locator(f"#batch-{plan.batch}").get_by_role("link").click()

    expect(page.locator(".node .name")).to_contain_text(["@pm", "@builder-1", "@reviewer"])
    expect(page.locator(".node .badge")).to_have_text(["succeeded", "failed", "failed"])
    expect(node(page, build.id)).to_contain_text("pytest failed")
    expect(node(page, review.id).get_by_role("link", name="Retry @builder-1")).to_have_attribute(
        "href", f"/jobs/{build.id}"
    )
    page.get_by_role("button", name="Retry @builder-1").click()

    expect(node(page, review.id)).to_contain_text("Waits for @builder-1")
    expect(page.locator("#to-retry")).to_have_count(0)
    assert states(busy, [build.id, review.id]) == ["queued", "waiting"]


def test_a_pipeline_outside_any_batch_is_retried_and_cancelled_as_counted_and_no_other_job_is(busy, page):
    ids = busy.night.pipeline(3)
    busy.finish(ids[0], "timeout")
    others = [*busy.night.ran("timeout"), busy.client.submit("other").id]
    page.goto(f"/jobs/{ids[1][:8]}/pipeline")
    expect(node(page, ids[1])).to_have_attribute("aria-current", "true")
    expect(page.locator("#cost")).to_contain_text("$0.25")

    page.get_by_role("link", name="Retry its failures").click()
    page.get_by_role("button", name="Retry 3 jobs").click()
    page.get_by_role("link", name="Cancel the rest").click()
    expect(page.locator("#question h1")).to_have_text("Cancel 3 unfinished jobs?")
    busy.finish(ids[0])
    page.get_by_role("button", name="Cancel 3 jobs").click()
    expect(page.locator("#notice")).to_have_text("Cancelled 2 jobs. Skipped 1 that had already ended.")
    assert states(busy, [*ids, *others]) == ["succeeded", "cancelled", "cancelled", "failed", "queued"]

    page.get_by_role("link", name="Retry the cancelled").click()
    page.get_by_role("button", name="Retry 2 jobs").click()
    expect(page.locator(".node .badge")).to_have_text(["succeeded", "queued", "waiting"])


def test_a_build_shows_its_features_by_name_its_pull_request_and_what_the_merge_lacks(busy, page):
    build = busy.build(publish="pr")
    ids = {feature.id: feature.job_id for feature in build.features}
    for name in ("F001", "F002", "F005"):
        busy.finish(ids[name])
    busy.finish(ids["F003"], "timeout")
    busy.finish(build.job_id)
    busy.open_pull_request()
    page.goto(f"/batches/{build.id}")

    expect(node(page, ids["F004"])).to_contain_text(re.compile("F004 Monthly statement.*Retry F003", re.S))
    expect(page.get_by_role("link", name="Pull request #42")).to_have_attribute("href", PULL_REQUEST)
    expect(page.locator("#done-before")).to_contain_text("F006 Menu page")
    expect(page.locator("#incomplete")).to_contain_text("shunter build")
    expect(page.locator(".edge")).to_have_count(6)
    assert page.evaluate(LOOSE_LINES) == 0
    page.get_by_role("link", name="List", exact=True).click()
    expect(page.locator(".listed")).to_be_visible()
    expect(node(page, ids["F004"]).locator(".after")).to_have_text("After F002, F003.")

    busy.client.retry(ids["F003"])
    busy.finish(ids["F003"])
    busy.finish(ids["F004"])
    page.reload()
    expect(page.locator("#incomplete")).to_contain_text("lacks F003, F004")


def test_a_builds_earlier_run_is_counted_and_neither_drawn_nor_retried(busy, page):
    earlier = busy.build()
    busy.finish(earlier.features[0].job_id, "timeout")
    build = busy.build(effort="high")
    busy.finish(build.features[0].job_id, "timeout")
    page.goto(f"/batches/{build.id}")

    expect(page.locator("#earlier")).to_contain_text("5 jobs of earlier runs")
    expect(page.locator(".node")).to_have_count(6)
    page.get_by_role("link", name="Retry its failures").click()
    expect(page.locator("#question h1")).to_have_text("Retry 4 failed jobs?")


def test_a_large_batch_is_paged_and_a_deep_pipeline_names_its_failure_on_every_page(busy, page):
    jobs = busy.client.submit_many([f"task {number}" for number in range(120)])
    page.goto(f"/batches/{jobs[0].batch}?job={jobs[70].id}")
    expect(page.locator("#graph h2")).to_have_text("Jobs 51 to 100 of 120")
    for number, status in (("0", 400), ("x", 400), ("99", 200)):
        assert page.request.get(f"/batches/{jobs[0].batch}?page={number}").status == status
    page.get_by_role("link", name="Last").click()
    expect(page.locator(".node")).to_have_count(20)
    page.get_by_role("link", name="120 queued").click()
    expect(page.locator("#job-count")).to_have_text("120 jobs match")

    ids = busy.night.pipeline(56)
    busy.finish(ids[0], "timeout")
    while busy.night.leases.sweep().more:  # one script fails only so many later jobs
        pass
    page.goto(f"/jobs/{ids[-1]}/pipeline")
    expect(node(page, ids[-1]).locator(".to-retry")).to_have_attribute("href", f"/jobs/{ids[0]}")
    expect(node(page, ids[50]).locator(".elsewhere")).to_contain_text(ids[49][:8])
    expect(page.locator(".down .edge")).to_have_count(5)
    assert page.evaluate(LOOSE_LINES) == 0


def test_a_schedule_is_run_paused_resumed_and_removed(busy, page):
    busy.client.schedule("deps", "Update <b>all</b>", cron="0 3 29 2 *")
    page.goto("/schedules")
    row = page.locator("#schedule-deps")
    expect(row).to_contain_text(re.compile("Update <b>all</b>.*03:00 UTC.*not run yet", re.S))

    page.get_by_role("button", name="Run now deps").click()
    expect(row.locator(".last")).to_contain_text("queued")
    [job_id] = busy.client.ids(schedule="deps")
    expect(row.locator(".last a")).to_have_attribute("href", f"/jobs/{job_id}")
    page.get_by_role("button", name="Pause deps").click()
    expect(row.locator(".next")).to_have_text("Paused by localhost")
    page.get_by_role("button", name="Resume deps").click()
    expect(row.locator(".next")).to_contain_text("03:00 UTC")

    page.get_by_role("link", name="Remove deps").click()
    expect(page.locator("pre")).to_contain_text("Update <b>all</b>")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#notice")).to_contain_text("Removed deps")
    assert busy.client.schedules() == []
    page.goto("/batches")
    expect(page.locator("#left-out")).to_contain_text("1 run of schedules")


def test_workers_show_what_they_run_and_cannot_serve_and_the_jobs_that_none_can(busy, page):
    busy.troubled_workers()
    busy.announce("w1@old", queues=["old"], features=["tenant"])
    busy.announce("w1@full", withheld=[Withheld(scope="host", message="The sandbox cannot start")])
    busy.start(busy.client.submit("Mend the login").id)
    busy.start(busy.client.submit("Left behind").id, "w1@gone")
    busy.client.submit("task", queue="nobody")
    busy.client.submit("task", queue="heavy", repo="shop")
    busy.start(busy.client.submit("task", queue="old", sandbox=True).id, "w1@old")
    page.goto("/")
    page.locator("#finding-queue-nobody").get_by_role("link", name="Open Workers").click()

    expected = {
        WORKER: "Mend the login",
        "w1@build-02": "Cannot serve the backend claude. claude is not installed",
        "w1@build-03": "Takes no new job",
        "w1@full": "Cannot serve any job. The sandbox cannot start",
        "w1@old": "earlier release",
    }
    for name, words in expected.items():
        expect(page.locator(f"[id='worker-{name}']")).to_contain_text(words)
    expect(page.locator("#unheld")).to_contain_text("Left behind")
    expect(page.locator("#troubles li")).to_contain_text(["queue nobody", "supports sandbox", "the repo shop"])
    page.locator("#finding-unmet-heavy-repo-shop").get_by_role("link", name="Show jobs").click()
    expect(page.locator("#job-count")).to_have_text("1 job matches")


def test_approvals_say_what_is_asked_and_an_old_page_cannot_approve_a_later_step(busy, page):
    unwanted = busy.awaiting_publication()
    job = busy.client.submit("Mend <i>it</i>", repo="shop", access="edit", publish="branch", approval="start")
    busy.night.raw.hset(f"shunter:job:{job.id}", "approval", "start,publish")  # as when its repository asks too
    older = page.context.new_page()
    older.goto("/approvals")
    older.locator("#live").click()
    page.goto("/")
    page.get_by_role("link", name="Open Approvals").click()

    expect(page.locator(f"#approval-{unwanted}")).to_contain_text(
        re.compile("Open a pull request on billing.*rounded once.*src/tax.py.*for main", re.S)
    )
    card = page.locator(f"#approval-{job.id}")
    expect(card).to_contain_text(re.compile("Start an agent with edit access on shop.*Mend <i>it</i>", re.S))
    card.get_by_role("button", name="Approve").click()
    expect(card).to_have_count(0)
    busy.finish(job.id)
    older.get_by_role("button", name=f"Approve job {job.id[:8]}").click()
    expect(older.locator("#notice")).to_contain_text("has run since")

    page.get_by_role("button", name=f"Cancel job {unwanted[:8]}").click()
    expect(page.locator("#notice")).to_have_text("Cancelled.")
    expect(card).to_contain_text("Push a branch on shop")
    card.get_by_role("button", name="Approve").click()
    expect(page.locator("#none")).to_contain_text("Nothing waits")
    assert busy.client.summary(job.id).waiting.reason == "publication"
    assert states(busy, [unwanted]) == ["cancelled"]


def test_storage_says_what_is_left_and_what_to_do(busy, page):
    raw = busy.night.raw
    busy.night.ran("ok", count=2)
    raw.hset("shunter:archive:locations", "a", json.dumps({"url": "s3://jobs"}))
    raw.hset("shunter:archive:status", mapping={"location": "a", "after_seconds": 60, "move_error": "Access denied"})
    raw.setrange("ballast", 20_000_000, "x")
    raw.config_set("maxmemory", int(busy.client.overview().memory.used_bytes / 0.8))
    try:
        page.goto("/")
        page.locator("#finding-archive").get_by_role("link", name="Open Storage").click()
        expect(page.locator("#finding-memory")).to_contain_text("Raise its maxmemory")
        expect(page.locator("#redis")).to_contain_text(re.compile(r"MiB used of .* MiB\s+.* MiB left"))
        expect(page.locator("#archive")).to_contain_text(re.compile("s3://jobs.*2 jobs to move.*Access denied", re.S))
    finally:
        raw.config_set("maxmemory", 0)


def test_no_page_is_wider_than_a_phone(busy, page):
    busy.troubled_workers()
    busy.awaiting_publication("x" * 300)
    busy.client.schedule("s" * 64, "task", every=60)
    batch_id = busy.broken_team_line()[0].batch
    page.set_viewport_size({"width": 320, "height": 640})
    for path in ("/batches", f"/batches/{batch_id}", "/approvals", "/schedules", "/workers", "/storage"):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 320, path
        assert page.evaluate("[...document.querySelectorAll('.card')].every(c => c.scrollWidth <= c.clientWidth)"), path
