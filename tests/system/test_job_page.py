"""A job's page in Chromium, over one server and one worker. Jobs on the queue `manual` are moved on by hand."""

import json
import re
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from shunter.model.attempt import Usage
from tests.support import agents, api
from tests.support.browser import new_page
from tests.support.fleet import Fleet
from tests.support.mock_apis import codex
from tests.support.nights import Night
from tests.support.real_clis import codex_backend
from tests.support.receiver import SECRET, Receiver
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.resumable_agent import resumable_agent
from tests.support.stories import Story, large_patch
from tests.support.waiting import until

MARKUP = '<img src=x onerror="alert(1)">'
OBJECTION = json.dumps({"approved": False, "summary": "Not yet", "objections": ["Name it better"]})
APPROVAL = json.dumps({"approved": True, "summary": "Good", "objections": []})
REAL_SCRIPT = [
    codex.completed(codex.message("Looking first.", "commentary"), codex.function_call("exec_command", cmd="seq 40")),
    *[codex.shell("sleep 600")] * 6,
]


def backends(folder, mock):
    fifty = {"steps": 'echo "step $STEP"; yes | head -n 8', "count": 50}
    return {
        "codex": agents.agent(f"echo 'Reading {MARKUP}'; {agents.OVERLOADED}"),
        "claude": resumable_agent([fifty, {"say": "Done."}]),
        "real": codex_backend(mock, folder / "homes"),
        "echo": agents.agent(agents.ECHO),
        "refuses-once": agents.agent(agents.REFUSED, agents.ANSWER),
        "mumbles": agents.agent(f"printf 'Thinking'; {agents.held_until(folder / 'go-on', 'printf ...')}; sleep 600"),
        "author": resumable_agent(["echo a > new.txt", {"say": "First"}], ["echo b > new.txt", {"say": "Second"}]),
        "reviewer": agents.agent("true", f"echo '{OBJECTION}'", f"echo '{APPROVAL}'"),
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("story")
    with (
        RedisServer() as redis,
        Fleet(folder / "fleet", redis) as fleet,
        closing(Night(fleet)) as night,
        codex.MockOpenAI(REAL_SCRIPT) as mock,
        Receiver(410) as receiver,
    ):
        worker = fleet.configure(
            backends=backends(folder, mock),
            chain=["echo"],
            retry={"attempts": 1},
            agents={"pm": {}, "ba": {"chain": ["refuses-once"]}, "qa": {"instructions": "You test things."}},
            repos={"shop": {"url": str(make_repo(folder / "repo", {"a.txt": "a\n"}))}},
            webhooks={"allowed_hosts": [receiver.host], "secret": SECRET, "attempts": 1},
        ).spawn("worker")
        server = api.serve(fleet)
        worker.await_text("worker_ready")
        yield SimpleNamespace(fleet=fleet, night=night, server=server, receiver=receiver, folder=folder)


@pytest.fixture
def fleet(site):
    return site.fleet


def by_hand(site, prompt="task", **options):
    return site.fleet.client.submit(prompt, queue="manual", **options).id


def refresh_until(page, selector, text):
    """Cuts the pauses between the page's own refreshes short."""

    def has_arrived():
        page.wait_for_load_state()
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        return text in "".join(page.locator(selector).all_text_contents())

    until(has_arrived, 60, every=0.1)


def buttons(page):
    page.wait_for_load_state()
    return page.locator("#buttons :is(button, .button)").all_inner_texts()


def commands(page):
    page.wait_for_load_state()
    return page.locator("#steps-1 > [data-is=ran] .words").all_text_contents()


def checks(first, last):
    return [f"check {number}" for number in range(first, last + 1)]


def test_each_attempt_has_its_own_steps_with_long_output_folded_and_its_raw_log(fleet, page):
    job = fleet.run(chain="codex, claude")
    page.goto(f"/jobs/{job.id}")

    expect(page.locator("#attempt-1 .steps")).to_contain_text(f"Reading {MARKUP}")
    calls = page.locator("#attempt-2 [data-is=ran]")
    expect(calls).to_have_count(50)
    assert "session_id" not in page.locator("#attempts").inner_text()
    expect(calls.last.locator("pre")).to_be_hidden()
    calls.last.get_by_text("Output").click()
    expect(calls.last.locator("pre")).to_contain_text("step 50\ny\ny")
    expect(page.locator("#usage-total")).to_contain_text(f"{job.attempts[1].usage.total_tokens:,}")

    page.get_by_role("link", name="Raw log of attempt 2").click()
    expect(page.locator("body")).to_contain_text('"type": "tool_use"')
    page.goto(f"/jobs/{job.id}/log?attempt=1")
    expect(page.locator("body")).to_contain_text(MARKUP)
    expect(page.locator("body")).not_to_contain_text("tool_use")


def test_a_real_clis_steps_come_live_and_the_page_cancels_it_and_stays_true(fleet, page):
    job = fleet.client.submit("Count", chain="real", access="edit")
    page.goto(f"/jobs/{job.id}")

    expect(page.locator("#steps-1 .badge.running").last).to_be_visible()
    expect(page.locator("#steps-1")).to_contain_text(re.compile("Looking first.*seq 40.*sleep 600", re.S))
    page.get_by_role("button", name="Cancel job").click()

    expect(page.locator("h1")).to_contain_text("cancelled")
    expect(page.locator("#notice, #cancelling, #steps-1 .badge.running")).to_have_count(0)
    assert buttons(page) == ["Retry", "Follow up…", "Delete…"]
    assert not [process for process in fleet.leftovers() if process.info["cmdline"] == ["sleep", "600"]]


def test_words_with_no_newline_show_and_grow_on_their_line(site, fleet, page):
    job = fleet.client.submit("task", chain="mumbles")
    page.goto(f"/jobs/{job.id}")
    refresh_until(page, "#steps-1", "Thinking")
    (site.folder / "go-on").touch()
    refresh_until(page, "#steps-1", "...")
    expect(page.locator("#steps-1 .words")).to_have_text(["Thinking..."])
    fleet.client.cancel(job.id)


def test_reviews_revisions_resumes_and_what_each_was_told_are_marked(fleet, page):
    job = fleet.run("Add a file", chain="author", repo="shop", review={"chain": ["reviewer"]})
    page.goto(f"/jobs/{job.id}")

    expect(page.locator("#attempts .mark .chip")).to_have_text(["Review 1", "Revision", "Resumed", "Review 2"])
    expect(page.locator(".attempt-title .badge")).to_have_text(["succeeded", "objected", "succeeded", "approved"])
    expect(page.locator("#told")).to_have_count(0)
    page.locator("#attempt-3").get_by_role("link", name="What it was told").click()
    expect(page.locator("body")).to_contain_text("Name it better")
    assert "Add a file" in fleet.client.given_prompt(job.id, 2).text
    assert fleet.client.given_prompt(job.id).text == "Add a file"


def test_the_last_stage_leads_to_the_one_to_retry_and_shows_what_it_was_told(site, fleet, page):
    line = fleet.client.team("@pm plan the ledger -> @ba check -> @qa test it -> @pm sum up")
    first, middle, stage, last = fleet.client.wait_team(line, 60).jobs
    page.goto(f"/jobs/{last.id}")
    assert "Retry" not in buttons(page)
    expect(page.locator("#obstacle")).to_contain_text("@ba")

    page.get_by_role("link", name="Go to the job that stopped it").click()
    expect(page).to_have_url(re.compile(middle.id))
    expect(page.locator(f"#before-{first.id}")).to_contain_text("succeeded")
    expect(page.locator("#batch")).to_have_attribute("href", re.compile(f"/batches/{middle.batch}"))
    page.get_by_role("button", name="Retry").click()
    fleet.await_job(last, "succeeded")
    page.locator("#after").get_by_role("link", name=stage.id[:8]).click()

    told = fleet.client.get(stage.id).result.text  # its agent is `cat`
    assert told.startswith("You test things.\n\n=== Output from @ba ===\nok")
    expect(page.locator("#prompt pre")).to_have_text(["test it", told])
    assert fleet.cli("show", stage.id, "--prompt").stdout == told + "\n"
    with api.caller(site.server) as http:
        assert http.get(f"/v1/jobs/{stage.id}/prompt").json() == {"attempt": 1, "text": told, "instructions": ""}
        api.problem(http.get(f"/v1/jobs/{stage.id}/prompt?attempt=2"), 422)


def test_a_stages_page_names_the_input_that_it_lacked(fleet, page):
    *_, last = fleet.client.wait_team(fleet.client.team("@pm,ba plan -> @qa check"), 60).jobs
    page.goto(f"/jobs/{last.id}")
    expect(page.locator("main")).to_contain_text("It ran without the output of @ba")
    expect(page.locator("#before .badge")).to_have_text(["succeeded", "failed"])


def test_a_retry_runs_once_though_it_is_clicked_twice_or_sent_from_an_older_page(site, page):
    job_id = Story(site.night, by_hand(site)).end("crashed").id
    older = page.context.new_page()
    older.goto(f"/jobs/{job_id}")
    older.get_by_role("button", name="Live").click()
    page.goto(f"/jobs/{job_id}")

    page.get_by_role("button", name="Retry").evaluate("b => { b.click(); setTimeout(() => b.click(), 40) }")
    expect(page.locator("#notice")).to_have_text("Retried on echo.")
    Story(site.night, job_id).end("crashed")
    expect(page.locator("h1")).to_contain_text("failed")  # by the page's own refresh
    expect(page.locator("#notice")).to_have_count(0)
    expect(page.locator("#attempt-2 .mark")).to_have_text("Retried by localhost")

    older.get_by_role("button", name="Retry").click()
    expect(older.locator("#notice")).to_contain_text("Nothing was changed")
    expect(older.locator("#attempt-2")).to_be_visible()
    assert site.fleet.client.summary(job_id).state == "failed"


def test_cancel_goes_though_it_has_focus_as_the_job_fails_and_no_button_takes_its_place(site, page):
    story = Story(site.night, by_hand(site, chain="claude"))
    page.goto(f"/jobs/{story.id}")
    page.get_by_role("button", name="Cancel job").focus()
    story.end("auth")
    refresh_until(page, "h1", "failed")

    assert buttons(page) == ["Retry", "Acknowledge", "Follow up…", "Delete…"]
    expect(page.locator("#buttons")).to_be_focused()
    expect(page.locator("#error")).to_contain_text("shunter resume claude")


def test_a_job_is_approved_followed_up_once_and_deleted(site, fleet, page):
    job = fleet.client.submit("Count the ledgers", approval="start", access="edit")
    page.goto(f"/jobs/{job.id}")
    assert buttons(page) == ["Approve", "Cancel job"]
    page.get_by_role("button", name="Approve").click()
    refresh_until(page, "h1", "succeeded")

    page.get_by_role("link", name="Follow up").click()
    page.get_by_label("What should it do next?").fill(f"Why?\n</textarea>{MARKUP}")
    page.get_by_label("only a question").check()
    page.get_by_label("Chain").fill("ech")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("Did you mean 'echo'?")
    page.get_by_label("Chain").fill("")
    with page.expect_request(lambda request: request.method == "POST") as sent:
        page.get_by_role("button", name="Submit follow-up").click()
    page.get_by_role("button", name="Approve").click()  # it has inherited the need
    refresh_until(page, "h1", "succeeded")
    again = page.request.post(sent.value.url, form=sent.value.post_data_json)
    follow_up = fleet.client.get(page.url.rpartition("/")[2])
    assert again.url == page.url
    assert (follow_up.prompt, follow_up.access) == (f"Why?\n</textarea>{MARKUP}", "read-only")
    expect(page.locator("#attempt-1 .mark")).to_contain_text(f"Handed over from job {job.id}")

    page.locator("#before").get_by_role("link").click()
    waiting_id = by_hand(site, after=[job.id])
    page.get_by_role("link", name="Delete").click()
    expect(page.locator("#refusal")).to_contain_text(waiting_id)
    page.get_by_role("link", name="Go back").click()
    assert buttons(page) == ["Follow up…"]
    fleet.client.cancel(waiting_id)
    refresh_until(page, "#buttons", "Delete")
    page.get_by_role("link", name="Delete").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator("#notice")).to_have_text(f"Deleted job {job.id[:8]}.")
    page.goto(f"/jobs/{waiting_id}")
    expect(page.locator("#obstacle")).to_contain_text("A job that it needs has been deleted")
    assert buttons(page) == ["Delete…"]


def test_a_webhook_that_was_given_up_on_is_sent_again(site, fleet, page):
    job = fleet.client.submit("task", webhook=site.receiver.url)
    page.goto(f"/jobs/{job.id}")
    refresh_until(page, "#webhook", "Resend")
    page.get_by_role("button", name="Resend").click()
    expect(page.locator("#history")).to_contain_text("webhook resent by localhost")
    until(lambda: len(site.receiver.calls) == 2)


def test_a_refresh_keeps_folds_scroll_focus_and_earlier_steps(site, page):
    story = Story(site.night, by_hand(site)).calls(200)
    page.goto(f"/jobs/{story.id}")
    steps = page.locator("#steps-1")
    expect(page.locator("#call-1-200")).to_be_attached()
    story.add("ran", "slow", phase="started", tool="Bash", call_id="slow").ship()
    refresh_until(page, "#call-1-201", "running")
    assert steps.evaluate("list => isAtEnd(list)")

    fold = page.locator("#call-1-60 summary")
    fold.press("Enter")
    place = fold.bounding_box()
    story.add("ran", "slow", phase="ended", tool="Bash", call_id="slow", exit_code=3).calls(100)
    refresh_until(page, "#call-1-301", "check 300")

    assert commands(page) == [*checks(51, 200), "slow", *checks(201, 300)]
    expect(page.locator("#call-1-201 .badge")).to_have_text("exit code 3")
    expect(page.locator("details[open] > summary")).to_be_focused()
    assert fold.bounding_box() == place

    page.get_by_text("Earlier steps").click()
    expect(page.locator("#call-1-1")).to_be_attached()
    story.calls(1).end(usage=Usage(input_tokens=1200, output_tokens=34, cost_usd=1.5))
    refresh_until(page, "h1", "succeeded")
    assert commands(page) == [*checks(1, 200), "slow", *checks(201, 301)]
    expect(page.locator("#usage-total")).to_have_text("In all1,234$1.50")


def test_a_job_with_5000_steps_and_a_5_mb_patch_opens_small_and_answers(site, page):
    story = Story(site.night, by_hand(site)).calls(5000).end(patch=large_patch())
    response = page.goto(f"/jobs/{story.id}")

    assert len(response.body()) < 800_000
    assert page.evaluate("document.querySelectorAll('*').length") < 20_000
    page.locator("#call-1-5000 summary").click()
    expect(page.locator("#call-1-5000 pre")).to_be_visible()
    page.get_by_text("Earlier steps").click()
    expect(page.locator("#call-1-4601")).to_be_attached()
    assert commands(page) == checks(4601, 5000)

    page.set_viewport_size({"width": 320, "height": 700})
    for path in ("", "/steps", "/follow-up", "/delete"):
        page.goto(f"/jobs/{story.id}{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 320, path


def test_every_step_is_reached_without_javascript_in_either_direction(site, browser):
    story = Story(site.night, by_hand(site)).calls(450).end()
    with new_page(browser, site.server, java_script_enabled=False) as page:

        def pieces(name):
            link = page.get_by_text(name)
            yield commands(page)
            while link.count():
                page.goto(link.get_attribute("href"))
                yield commands(page)

        page.goto(f"/jobs/{story.id}")
        assert [text for piece in reversed(list(pieces("Earlier steps"))) for text in piece] == checks(1, 450)
        page.goto(f"/jobs/{story.id}")
        page.get_by_text("Read from the start").click()
        assert [text for piece in pieces("Later steps") for text in piece] == checks(1, 450)


def test_the_history_says_why_the_first_backend_was_skipped(site, fleet, page):
    fleet.client.pause("mumbles")
    job = fleet.run(chain="mumbles, echo")
    fleet.client.resume("mumbles")
    page.goto(f"/jobs/{job.id}")
    expect(page.locator("#history")).to_contain_text("attempt 1 on echo, as mumbles is")
