"""The dashboard in Chromium, over a real server, worker and Redis."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support import agents
from tests.support.api import caller, serve
from tests.support.browser import new_page
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import until

TOKENS = {"ops": {"token": "ops-secret", "role": "operator"}, "ci": {"token": "ci-secret"}}

# Visible text whose contrast with its background is under WCAG's 4.5 to 1. A canvas does the blending.
FAINT_TEXT = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour) => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); };
  const behind = (e) => { if (e) { behind(e.parentElement); paint(getComputedStyle(e).backgroundColor); } };
  const linear = (v) => (v <= 10 ? v / 3294.6 : ((v / 255 + 0.055) / 1.055) ** 2.4);
  const light = () => {
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const hasText = (e) => e.checkVisibility() && [...e.childNodes].some((node) => node.data?.trim());
  return [...document.querySelectorAll("body *")].filter(hasText).filter((e) => {
    behind(e);
    const background = light();
    paint(getComputedStyle(e).color);
    return Math.max(light() / background, background / light()) < 4.5;
  }).map((e) => e.outerHTML.slice(0, 80));
}"""


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def start(fleet, browser):
    """Starts a worker and a server with those settings, and gives the server and a page."""

    def start(**settings):
        worker = fleet.configure(**settings).spawn("worker")
        server = serve(fleet)
        worker.await_text("worker_ready")
        return server, stack.enter_context(new_page(browser, server))

    with ExitStack() as stack:
        yield start


def test_a_job_sent_over_http_fails_is_retried_with_a_click_and_its_webhook_verifies(start, receiver):
    server, page = start(
        backends={"codex": agents.agent(agents.REFUSED, "echo The ledger balances")},
        tokens=TOKENS,
        webhooks={"allowed_hosts": ["127.0.0.1"], "secret": SECRET},
    )
    with caller(server, "ci-secret") as api:
        job = api.post("/v1/jobs", json={"prompt": "Check the ledger", "webhook": receiver.url}).raise_for_status()
    job_id = job.json()["id"]
    until(lambda: receiver.calls)

    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(server.url)
    page.get_by_label("Operator's token").fill("ops-secret")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("Output blocked by content filtering policy")
    page.locator("#jobs").get_by_role("link", name=job_id[:8]).click()
    expect(page.locator("h1")).to_contain_text("failed")

    page.get_by_role("button", name="Retry").click()

    expect(page.locator("h1")).to_contain_text("succeeded")
    expect(page.locator("#result")).to_contain_text("The ledger balances")
    expect(page.locator("#history")).to_contain_text("retried by ops")
    expect(page.locator("#webhook")).to_contain_text("delivered")
    until(lambda: len(receiver.calls) == 2)
    events = [call.verified() for call in receiver.calls]
    assert [(event["type"], event["data"]["id"]) for event in events] == [
        ("job.failed", job_id),
        ("job.succeeded", job_id),
    ]
    assert complaints == []


def test_live_pages_respect_the_reader_stay_legible_and_outlast_an_outage(fleet, start, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    talking = f"echo '<b>one</b>'; {agents.held_until(first, 'echo two')}; {agents.held_until(second, 'echo three')}"
    server, page = start(backends={"codex": agents.agent(agents.QUOTA), "claude": agents.agent(talking)})
    job = fleet.await_job(fleet.client.submit("word" * 100), lambda job: len(job.attempts) == 2)
    page.goto(f"{server.url}/jobs/{job.id}")

    def refreshing_until(selector, text):
        def arrived():
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # cuts the pause short
            return text in "".join(page.locator(selector).all_inner_texts())

        until(arrived, every=0.1)

    # Output arrives as text, and the focus and an open detail stay.
    refreshing_until("#log", "<b>one</b>")
    page.get_by_text("Standard error").press("Enter")
    first.touch()
    refreshing_until("#log", "two")
    expect(page.locator("details[open] > summary")).to_be_focused()

    # Nothing changes under a selection.
    page.locator("#log").select_text()
    selected = page.evaluate("String(getSelection())")
    second.touch()
    fleet.await_job(job, "succeeded")
    page.evaluate("refresh()")
    expect(page.locator("#live")).to_have_text("Paused while text is selected")
    assert page.evaluate("String(getSelection())") == selected
    page.evaluate("getSelection().removeAllRanges()")
    refreshing_until("#result", "three")

    for path in (f"/jobs/{job.id}", "/"):
        page.goto(server.url + path)
        for scheme, width in (("light", 320), ("dark", 1280)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate(FAINT_TEXT) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width

    # What is being typed outlives a refresh and an outage, during which the page says that it is out of date.
    page.get_by_label("Tag").fill("half-typed")
    fleet.redis.kill()
    refreshing_until("#stale", "Cannot reach Redis")
    fleet.redis.start()
    refreshing_until(f"#job-{fleet.client.submit('later', delay=600).id}", "waiting")
    expect(page.locator("#stale")).to_be_hidden()
    expect(page.get_by_label("Tag")).to_have_value("half-typed")
    expect(page.get_by_label("Tag")).to_be_focused()

    fleet.redis.kill()
    assert page.reload().status == 503
    expect(page).to_have_title(re.compile("Redis is unavailable"))
    fleet.redis.start()
    refreshing_until("#status", "codex is closed")
