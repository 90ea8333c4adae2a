"""The pages of spending and of backends compared, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.spending import Spender
from tests.support.waiting import stay_within_one_day

# Cells that stick out of their card, which would cut them off.
CLIPPED = """() => [...document.querySelectorAll(".card :is(td, th, a)")]
  .filter((each) => each.getBoundingClientRect().right > each.closest(".card").getBoundingClientRect().right)
  .map((each) => each.outerHTML)"""


@pytest.fixture(scope="module", autouse=True)
def _a_fortnights_spending(site):
    stay_within_one_day(150)
    spender = Spender(site.night)
    spender.released_worker_spent("claude", attempts=4, cost_usd=100)
    spender.make_older(days=14)
    spender.ran("timeout", "interrupted", "ok", chain="claude", repo="shop", tenant="a", cost_usd=2, seconds=60)
    spender.ran("ok", chain="codex", repo="billing", tokens=7000)
    spender.announce("limits", backends={"claude": {"daily_cost_usd": 50}}, tenants={"a": {"daily_cost_usd": 5}})


def test_spending_is_shown_by_day_and_by_who_spent_it_and_a_row_leads_to_its_jobs(page):
    page.goto("/jobs")
    page.get_by_role("navigation", name="Site").get_by_role("link", name="Spending").click()

    expect(page.locator("#totals")).to_contain_text("at least $6.00")
    expect(page.locator("#doubts")).to_contain_text("No cost is known for 1 attempt")
    expect(page.locator("#repo-billing")).to_contain_text("unpriced")
    expect(page.locator("#backend-claude")).to_contain_text("of $50.00 today")
    expect(page.locator("#tenant-a")).to_contain_text("of $5.00 today")
    expect(page.locator("#chart rect")).to_have_text([re.compile(r"claude.*\$6\.00")])

    page.get_by_role("link", name="Tokens").click()
    expect(page.locator("#chart rect")).to_have_count(2)
    page.get_by_role("link", name="30 days").click()
    expect(page.locator("#chart rect")).to_have_count(3)
    expect(page.locator("#totals")).to_contain_text("at least $106.00")
    expect(page.locator("#by-repo tbody tr").first).to_contain_text(re.compile(r"Unattributed.*\$100\.00", re.S))
    page.get_by_text("As a table").click()
    expect(page.locator("#days tbody tr").last).to_contain_text("$100.00")

    page.get_by_role("link", name="shop").click()
    expect(page.locator("#job-count")).to_have_text("1 job matches")
    expect(page.get_by_label("Ended")).to_have_value("30d")


def test_backends_are_compared_over_the_chosen_period_and_a_cause_leads_to_its_jobs(page):
    page.goto("/spending?window=30d")
    page.get_by_role("link", name="Compare backends").click()

    expect(page.get_by_role("link", name="30 days")).to_have_attribute("aria-current", "true")
    expect(page.locator("#stats-claude")).to_contain_text(re.compile(r"50\.0%.*1 of 2.*3m.*\$6\.00", re.S))
    expect(page.locator("#stats-codex")).to_contain_text(re.compile(r"100\.0%.*7\.0k.*unpriced", re.S))
    expect(page.locator("#causes-claude")).to_contain_text(re.compile("Excluded: 1 interrupted.*4 attempts", re.S))
    page.get_by_role("link", name="timeout").click()
    expect(page.locator("#job-count")).to_have_text("1 job matches")


@pytest.mark.parametrize("path", ["/spending?window=90d", "/stats?window=90d"])
def test_nothing_is_cut_off_on_a_phone(page, path):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(path)

    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.evaluate(CLIPPED) == []


@pytest.mark.parametrize("path", ["/spending?window=1y", "/spending?measure=euros", "/stats?window=0"])
def test_an_unknown_choice_is_refused_by_name(page, path):
    assert page.goto(path).status == 400
    expect(page.locator("#problem")).to_contain_text(path.partition("=")[2])
