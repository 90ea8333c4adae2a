"""The dashboard as a browser without JavaScript uses it, over a real Redis."""

import html
import json
import re
from contextlib import ExitStack, closing

import httpx
import pytest

from shunter.store import Store
from shunter.store.worker_side.outbox import Outbox
from tests.support import agents
from tests.support.pages import send, site_of, words

TOKENS = {"ops": {"token": "ops-secret", "role": "operator"}, "ci": {"token": "ci-secret"}}
MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def open_site(fleet):
    def open_site(url="http://localhost", **settings):
        return stack.enter_context(site_of(fleet.new_client(**settings).settings, url))

    with ExitStack() as stack:
        yield open_site


@pytest.fixture
def site(open_site):
    return open_site()


def listed(page):
    return re.findall('<tr id="job-(.*?)"', page.text)


def cancelled(fleet, **options):
    return fleet.client.cancel(fleet.client.submit("task", **options).id)


def test_an_operator_logs_in_lands_where_they_were_going_and_logs_out(open_site):
    site = open_site("https://shunter.test", tokens=TOKENS)
    answer = send(site, site.get("/?state=failed&tag=a+b"), "login", follow=False, token="ops-secret")
    assert answer.headers["location"] == "/?state=failed&tag=a+b"
    cookie = answer.headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax", "Secure", "Max-Age=43200"} <= set(cookie.split("; "))
    assert "ops-secret" not in cookie

    replica = open_site("https://shunter.test", tokens=TOKENS)
    replica.cookies = site.cookies
    assert send(replica, site.get("/"), "logout").url.path == "/login"
    assert replica.get("/").url.path == "/login"


def test_a_cookie_that_is_put_back_after_logging_out_is_refused_by_every_replica(open_site):
    site, colleague, replica = (open_site(tokens=TOKENS) for _ in range(3))
    for each in (site, colleague):
        send(each, each.get("/"), "login", token="ops-secret")
    replica.cookies = httpx.Cookies(site.cookies)
    assert replica.get("/").url.path == "/"

    send(site, site.get("/"), "logout")

    assert replica.get("/").url.path == "/login"
    assert colleague.get("/").url.path == "/"
    assert send(replica, replica.get("/"), "login", token="ops-secret").url.path == "/"


def test_a_second_tab_logs_in_and_the_first_tabs_forms_still_work(fleet, open_site):
    site = open_site(tokens=TOKENS)
    first_tab, second_tab = site.get("/"), site.get("/?state=failed")
    first_tab = send(site, first_tab, "login", token="ops-secret")

    second_tab = send(site, second_tab, "login", token="ops-secret")

    assert (second_tab.status_code, second_tab.url.query) == (200, b"state=failed")
    assert send(site, first_tab, "backend-pause-codex").status_code == 200
    assert "paused" in {backend.state for backend in fleet.client.backends()}


@pytest.mark.parametrize(("token", "refusal"), [("ci-secret", "producer's token"), ("wröng", "Unknown token")])
def test_only_an_operators_token_logs_in(open_site, token, refusal):
    site = open_site(tokens=TOKENS)
    answer = send(site, site.get("/"), "login", token=token)
    assert (answer.status_code, refusal in words(answer), token in answer.text) == (403, True, False)
    assert site.get("/").url.path == "/login"


def test_a_login_never_leads_to_another_site(open_site):
    site = open_site(tokens=TOKENS)
    answer = send(site, site.get("/login"), "login", follow=False, token="ops-secret", next="//other.test/")
    assert answer.headers["location"] == "/"
    assert site.get("/login?next=https://other.test", follow_redirects=False).headers["location"] == "/"


def test_every_page_and_action_needs_an_operator_whose_bearer_token_will_do(fleet, open_site):
    site, job = open_site(tokens=TOKENS), cancelled(fleet)
    for path in ("/", "/retry", f"/jobs?id={job.id}", f"/jobs/{job.id}", f"/jobs/{job.id}/download/prompt.txt"):
        assert site.get(path).url.path == "/login"
        assert site.get(path, headers={"Authorization": "Bearer ci-secret"}).url.path == "/login"
        answer = site.get(path, headers={"Authorization": "Bearer ops-secret"})
        assert (answer.status_code, answer.url.path == "/login") == (200, False)
    csrf = re.search('name="csrf" value="(.*?)"', site.get("/login").text)[1]
    for path in ("/retry", f"/jobs/{job.id}/retry", f"/jobs/{job.id}/cancel", "/backends/codex/pause"):
        assert "nothing was done" in words(site.post(path, data={"csrf": csrf, "ids": job.id}))
    assert fleet.client.get(job.id).state == "cancelled"


@pytest.mark.parametrize("tokens", [TOKENS, {}])
def test_a_form_without_this_browsers_token_does_nothing(fleet, open_site, tokens):
    site, other = open_site(tokens=tokens), open_site(tokens=tokens)
    for each in (site, other) if tokens else ():
        send(each, each.get("/"), "login", token="ops-secret")
    page = site.get("/")
    assert send(site, page, "backend-pause-codex", csrf="").status_code == 403
    assert send(site, other.get("/"), "backend-pause-codex").status_code == 403
    site.headers["Sec-Fetch-Site"] = "cross-site"
    assert send(site, page, "backend-pause-codex").status_code == 403
    assert {backend.state for backend in fleet.client.backends()} == {"open"}


def test_without_a_token_only_localhost_is_served(open_site):
    assert open_site("http://other.test").get("/").status_code == 403


def test_buttons_act_and_record_who_pressed_them(fleet, open_site):
    site, job = open_site(tokens=TOKENS), fleet.client.submit("task")
    page = send(site, site.get(f"/jobs/{job.id[:8]}"), "login", token="ops-secret")
    assert "No worker serves its queue" in words(page)
    page = send(site, page, "cancel")
    assert "Cancelled by ops" in words(page)
    assert "Did you mean 'claude'?" in words(send(site, page, "retry", chain="claud"))
    assert "retried by ops, on claude, codex" in words(send(site, page, "retry", chain="claude, codex"))
    assert "Nothing was changed" in words(send(site, page, "retry"))

    page = send(site, site.get("/"), "backend-pause-codex")
    assert "Paused by ops" in words(page)
    assert "Resumed codex." in words(send(site, page, "finding-resume-codex"))
    assert "Resumed codex." not in words(site.get("/"))
    assert {backend.state for backend in fleet.client.backends()} == {"open"}


def test_a_bulk_retry_takes_exactly_the_jobs_that_were_counted(fleet, site):
    counted, untagged = [cancelled(fleet, tags=["a&b"]) for _ in range(3)], cancelled(fleet)
    link = re.search('id="retry-matching".*?href="(.*?)"', site.get("/?state=cancelled&tag=a%26b").text)[1]
    question = site.get(html.unescape(link))
    assert "Retry 3 cancelled jobs?" in words(question)
    late = cancelled(fleet, tags=["a&b"])
    fleet.client.retry(counted[0].id)

    assert "Retried 2 jobs. Skipped 1" in words(send(site, question, "retry-many", chain="claude"))
    assert set(fleet.client.ids(state="cancelled")) == {untagged.id, late.id}
    assert fleet.client.get(counted[1].id).chain == ("claude",)
    assert "Nothing to retry" in words(site.get("/retry"))


def test_the_list_is_filtered_and_paged(fleet, site):
    assert "No jobs yet" in words(site.get("/"))
    jobs = fleet.client.submit_many(["task"] * 30, tags=["night"], queue="gpu")
    fleet.client.submit("another")
    first = site.get("/?tag=night&state=&since=1h")
    second = site.get(html.unescape(re.search('href="([^"]*)">Older', first.text)[1]))
    assert listed(first) + listed(second) == [job.id for job in reversed(jobs)]
    assert "It holds 30 jobs. Start one with shunter worker --queue gpu." in words(first)
    assert "No job matches" in words(site.get("/?state=failed"))


def test_a_webhook_that_was_given_up_on_is_a_finding_that_leads_to_its_job(fleet, site):
    fleet.configure(webhooks={"allowed_hosts": ["ci.test"]})
    untold, _ = cancelled(fleet, webhook="https://ci.test/hook"), cancelled(fleet)
    with closing(Store(fleet.client.settings)) as store:
        outbox = Outbox(store.database)
        outbox.settle(outbox.claim("https://ci.test", 60), "HTTP 410", None)
    page = site.get("/")
    assert "1 webhook from the last 2 days could not be delivered" in words(page)
    link = re.search('id="finding-webhooks".*?href="(.*?)"', page.text, re.S)[1]
    assert listed(site.get(html.unescape(link))) == [untold.id]
    assert "Retry…" not in words(page)


def test_bad_input_gets_a_page_that_names_it(fleet, site):
    for path, status, cause in [
        ("/?state=faild", 400, "Did you mean 'failed'?"),
        ("/?since=ever", 400, "Unknown age"),
        ("/?window=1y", 400, "Unknown window"),
        ("/?acknowledged=maybe", 400, "Unknown answer"),
        ("/acknowledge?state=cancelled", 400, "Only failed jobs"),
        ("/?cursor=x", 400, "Not a cursor"),
        ("/?tag=%00", 400, "control character"),
        ("/retry?state=running", 400, "Only failed or cancelled"),
        (f"/jobs?id={MARKUP}", 404, "No job with id"),
        (f"/jobs/{cancelled(fleet).id}/download/changes.patch", 404, "has no 'changes.patch'"),
    ]:
        page = site.get(path)
        assert (page.status_code, cause in words(page), "<img" in page.text) == (status, True, False), path


def test_pages_forbid_outside_content_and_stay_out_of_openapi(site):
    page = site.get("/")
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in page.headers["content-security-policy"]
    assets = re.findall('(?:src|stylesheet" href)="(.*?)"', page.text)
    assert [site.get(path).headers["content-type"].split(";")[0] for path in assets] == ["text/css", "text/javascript"]
    assert not {"/", "/login", "/retry", "/jobs"} & set(site.get("/openapi.json").json()["paths"])


def test_a_large_result_is_cut_and_downloadable_and_stays_text(fleet, site, redis_server):
    job, answer = fleet.client.submit(MARKUP, tags=[MARKUP]), f"{MARKUP}\u202e" + "é" * 500_000
    patch = "diff --git a/f b/f\n@@ -0,0 +1,9000 @@\n" + f"+{MARKUP}\r\n" * 9000
    urls = ["https://a.test/?a=1&b", "HTTP://b.test", "javascript:alert(1)", " javascript://https://", "//c.test"]
    result = {"text": answer, "backend": "a", "patch": patch, "sources": [{"title": MARKUP, "url": u} for u in urls]}
    redis_server.raw.hset(f"shunter:job:{job.id}", mapping={"state": "succeeded", "result": json.dumps(result)})

    page = site.get(f"/jobs/{job.id}")
    assert len(page.text) < 300_000
    assert "<img" not in page.text + site.get("/").text
    assert f"{MARKUP}\\u202e" in words(page)
    assert f"first 60,000 of {len(answer):,} characters" in words(page)
    assert re.findall('<a href="([^"]*)" rel=', page.text) == ["https://a.test/?a=1&amp;b", "HTTP://b.test"]
    for name, content in (("answer.txt", answer), ("changes.patch", patch)):
        file = site.get(f"/jobs/{job.id}/download/{name}")
        assert file.content == content.encode()
        assert file.headers["content-disposition"].startswith("attachment")


def test_failures_show_their_cause_their_remedy_and_the_end_of_their_output(fleet, site):
    noisy = f"yes noise | head -n 20000; echo 'last {MARKUP}'; {agents.fails(f'policy {MARKUP}')}"
    fleet.start(backends={"codex": agents.agent(agents.QUOTA), "claude": agents.agent(noisy)}, retry={"attempts": 1})
    job = fleet.run(chain="claude")
    fleet.await_job(fleet.client.submit("task", chain="codex"), "waiting")

    overview, page = site.get("/"), site.get(f"/jobs/{job.id}")
    assert re.search(r"codex is closed: quota\. Reopens .{5,12} UTC \(in (2h 5\dm|3h)", words(overview))
    assert "shunter resume codex" in words(overview)
    assert f"1 job failed as unknown. The newest is {job.id[:8]}" in words(overview)
    assert "<title>quota: 1 from" in overview.text
    assert f"last {MARKUP}" in words(page)
    assert "Earlier steps" in words(page)
    assert "<img" not in overview.text + page.text
    assert site.get(f"/jobs/{job.id}/download/output.txt").text.count("noise\n") == 20000


def test_a_job_that_waits_for_approval_is_found_and_approved(fleet, site):
    job = fleet.client.submit("task", approval="start")
    fleet.client.submit("another")
    assert "Approval is awaited for 1 job" in words(site.get("/"))
    assert listed(site.get("/?waiting=approval")) == [job.id]

    page = send(site, site.get(f"/jobs/{job.id}"), "approve")

    assert ("Approved." in words(page), 'id="approve"' in page.text) == (True, False)
    assert fleet.client.get(job.id).state == "queued"


def test_a_jobs_page_links_to_its_pull_request_and_shows_the_forges_words_as_text(fleet, site):
    job = cancelled(fleet)
    publication = {"branch": "shunter/1", "url": "https://git.example.com/a/b/pulls/7", "detail": MARKUP}
    fleet.redis.raw.hset(
        f"shunter:job:{job.id}", mapping={"publishing": "owed", "publication": json.dumps(publication)}
    )

    page = site.get(f"/jobs/{job.id}")

    assert f'href="{publication["url"]}"' in page.text
    assert (MARKUP in words(page), MARKUP in page.text) == (True, False)
