"""The morning after, in Chromium: the overview, the list and the pages that ask first."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.api import serve
from tests.support.browser import new_page
from tests.support.fleet import Fleet

# Badges and buttons that stick out of the card that holds them, which would cut them off.
CLIPPED = """() => [...document.querySelectorAll(".card :is(.badge, .button, button)")].filter((each) => {
  const [inner, outer] = [each, each.closest(".card")].map((e) => e.getBoundingClientRect());
  return inner.right > outer.right - 1 || each.scrollWidth > each.clientWidth + 1;
}).map((each) => each.outerHTML)"""


@pytest.fixture
def night(site):
    site.night.raw.flushall()
    return site.night


def press(page, cause, name):
    page.locator(f"#finding-failed-{cause}").get_by_role("link", name=name).click()


def test_each_cause_has_its_count_example_remedy_and_jobs_and_attempts_are_apart(night, page):
    night.ran("auth", count=3, chain="claude", message="Invalid <b>key</b>")
    night.ran("empty_output", count=4)
    night.ran("empty_output", "refused", count=2)
    night.ran("empty_output", "ok", count=5)
    page.goto("/")

    expect(page.locator("#finding-failed-auth")).to_contain_text(
        re.compile("3 jobs failed as auth.*Invalid <b>key</b>.*shunter resume claude", re.S)
    )
    expect(page.locator("#finding-failed-refused")).to_contain_text("2 jobs")
    expect(page.locator("#error-empty_output-codex .count")).to_have_text("11")
    press(page, "empty_output", "Show")
    expect(page.locator("#job-count")).to_have_text("4 jobs match")
    press(page, "empty_output", "Retry")
    page.get_by_role("button", name="Retry 4 jobs").click()
    expect(page.locator("#notice")).to_have_text("Retried 4 jobs.")
    assert night.causes() == {"auth": 3, "refused": 2}


def test_failures_are_acknowledged_by_cause_by_filter_or_singly_and_come_back(night, page):
    [again, _] = night.ran("refused", count=2)
    night.ran("timeout", repo="shop")
    [single] = night.ran("crashed")
    page.goto("/")
    press(page, "refused", "Acknowledge")
    page.get_by_role("button", name="Acknowledge 2 jobs").click()
    expect(page.locator(f"#job-{again}")).to_contain_text(re.compile("failed.*Acknowledged by localhost", re.S))

    page.goto("/jobs?repo=shop")
    page.get_by_role("link", name="Acknowledge failures").click()
    page.get_by_role("button", name="Acknowledge 1 job").click()
    expect(page.locator("#notice")).to_have_text("Acknowledged 1 job.")
    page.goto(f"/jobs/{single}")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#acknowledged")).to_contain_text("localhost")
    assert night.causes() == {}

    night.client.retry(again)
    night.submitted_days_ago(again, 3)
    night.attempt(again, "refused")
    page.goto("/")
    expect(page.locator("#finding-failed-refused")).to_contain_text("1 job failed")


def test_a_form_applies_once_though_it_is_clicked_twice_or_sent_from_an_older_page(night, page):
    ids = night.ran("crashed", count=10)
    older = page.context.new_page()
    for each in (older, page):
        each.goto("/retry")

    page.get_by_role("button", name="Retry 10 jobs").evaluate("b => { b.click(); setTimeout(() => b.click(), 40) }")
    expect(page.locator("#notice")).to_have_text("Retried 10 jobs.")
    for job_id in ids:
        night.attempt(job_id, "crashed")
    older.get_by_role("button", name="Retry 10 jobs").click()

    expect(older.locator("#notice")).to_contain_text("Retried 0 jobs. Skipped 10")
    assert night.causes() == {"crashed": 10}


def test_a_retry_reports_its_dependents_and_can_give_them_its_chain(night, page):
    stages = night.pipeline(chain="codex")
    night.attempt(stages[0], "crashed")
    page.goto("/retry")
    page.get_by_role("button", name="Retry 3 jobs").click()
    expect(page.locator("#notice")).to_have_text("Retried 3 jobs.")

    night.attempt(stages[0], "config")
    page.goto("/retry?failed_as=config")
    page.get_by_label("Chain").fill("claude")
    page.get_by_label("Later jobs take it too").check()
    page.get_by_role("button", name="Retry 1 job").click()
    expect(page.locator("#notice")).to_have_text("Retried 1 job. That also resumed 2 later jobs.")
    assert night.client.get(stages[2]).chain == ("claude",)


def test_one_box_finds_words_tags_repositories_and_ids(night, page):
    [ledger] = night.ran("ok", prompt="Prüfe das Hauptbuch", repo="billing", tags=["Nightly"])
    night.ran("ok", count=30, tags=["nightly"])
    page.goto("/?repo=billing")
    expect(page.locator("#job-count")).to_have_text("1 job matches")
    page.get_by_role("link", name="Clear").click()
    page.get_by_label("Tag").fill("NIGHTLY ")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#job-count")).to_have_text("31 jobs match")

    def search(text):
        page.get_by_label("Search jobs").fill(text)
        page.keyboard.press("Enter")

    for text, count in (("PRÜFE", "1 job matches"), (" nightly ", "31 jobs match"), ("billing", "1 job matches")):
        search(text)
        expect(page.locator("#job-count")).to_have_text(count)
    for text in (f"{ledger}-2", ledger[:6]):
        page.goto("/")
        search(text)
        expect(page).to_have_url(re.compile(f"/jobs/{ledger}$"))


def test_a_paused_backend_shows_its_closure_and_only_the_pause_can_be_ended(night, page):
    job = night.client.submit("task", chain="codex")
    night.attempt(job.id, "quota", last=False, closes_seconds=3600)
    night.claim(job.id)
    page.goto("/")
    page.get_by_role("button", name="Pause codex").click()

    expect(page.locator("#finding-backend-codex")).to_contain_text("Closed for quota until")
    expect(page.locator(f"#job-{job.id}")).to_contain_text("codex is paused")
    expect(page.locator(f"#job-{job.id}")).not_to_contain_text("until")
    page.locator("#finding-backend-codex").get_by_role("button", name="End pause").click()
    expect(page.locator("#finding-backend-codex")).to_contain_text("codex is closed: quota")


def test_the_selection_outlives_a_mistyped_chain_and_the_period_outlives_a_filter(night, page):
    night.ran("crashed", count=2, tags=["a"])
    page.goto("/")
    page.get_by_role("link", name="7 days").click()
    page.get_by_label("Tag").fill("a")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("#job-count")).to_have_text("2 jobs match")
    page.get_by_role("link", name="Retry matching").click()
    night.ran("crashed", tags=["a"])
    page.get_by_label("Chain").fill("claud")
    page.keyboard.press("Enter")

    expect(page.locator("#refusal")).to_contain_text("Did you mean 'claude'?")
    expect(page.locator("h1")).to_have_text("Retry 2 failed jobs?")
    expect(page.get_by_label("Chain")).to_have_value("claud")
    page.get_by_role("link", name="Go back").click()
    expect(page.get_by_label("Tag")).to_have_value("a")
    expect(page.locator("#errors [aria-current]")).to_have_text("7 days")


def test_colours_hold_a_resolved_finding_goes_and_a_narrow_screen_clips_nothing(night, page):
    def colours():
        swatches = [page.locator(f"#error-{cause}-codex .swatch") for cause in ("timeout", "crashed")]
        return [swatch.evaluate("e => getComputedStyle(e).color") for swatch in swatches]

    night.ran("timeout", count=2)
    night.ran("crashed")
    page.goto("/")
    before = colours()
    page.locator("#finding-failed-timeout").get_by_role("link", name="Retry").focus()
    night.ran("crashed", count=3)
    night.client.acknowledge_many(failed_as="timeout")
    page.evaluate("refresh()")

    expect(page.locator("#finding-failed-timeout")).to_have_count(0)
    expect(page.locator("#findings")).to_be_focused()
    assert colours() == before
    assert len(set(before)) == 2

    page.set_viewport_size({"width": 320, "height": 700})
    for path in ("/", "/retry", "/acknowledge", "/jobs?text=task"):
        page.goto(path)
        assert (page.evaluate(CLIPPED), page.evaluate("document.documentElement.scrollWidth")) == ([], 320), path


def test_a_second_tab_logs_in_and_a_cookie_that_is_put_back_after_logging_out_is_refused(night, browser, tmp_path):
    tokens = {"ops": {"token": "ops-secret", "role": "operator"}}
    with (
        Fleet(tmp_path / "fleet", night.redis).configure(tokens=tokens) as fleet,
        new_page(browser, serve(fleet)) as page,
    ):
        context = page.context
        tabs = [page, context.new_page()]
        for tab in tabs:
            tab.goto("/")
        for tab in tabs:
            tab.get_by_label("Operator's token").fill("ops-secret")
            tab.keyboard.press("Enter")
            expect(tab.get_by_role("button", name="Log out")).to_be_visible()

        cookies = context.cookies()
        tab.get_by_role("button", name="Log out").click()
        expect(tab.get_by_label("Operator's token")).to_be_visible()
        context.add_cookies(cookies)
        tab.goto("/")
        expect(tab.get_by_label("Operator's token")).to_be_visible()
