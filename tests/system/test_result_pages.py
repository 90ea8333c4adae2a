"""What jobs produced on a real worker, in Chromium. Each job's prompt is the shell script that its agent runs."""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.agents import agent
from tests.support.api import caller, serve
from tests.support.archives import FolderArchive
from tests.support.browser import new_page
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.waiting import until

SECRET = "made-up-secret-0123456789"
FIX = "echo 'def add(a, b): return a + b' > calc.py"
FILES = {
    "calc.py": "def add(a, b): return a - b\n",
    "old.txt": "".join(f"line {number}\n" for number in range(20)),
    "setup.bat": "@echo off\r\nrem one\r\n",
    "docs/résumé.md": "# One\n",
}
VERIFY = "! grep -H 'a [*] b' calc.py"
TOOLS = ("seq", "split")
TOKENS = {name: {"token": f"{name}-secret", "role": "operator", "tenant": name} for name in ("ours", "theirs")}
RUNS_ITS_PROMPT = 'eval "$(sed -n "s/^run: //p" | head -n 1)"; echo'
OBJECTS = json.dumps({"approved": False, "summary": "Not <b>yet</b>.", "objections": ["It has no test."]})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One worker and one server for all of the tests. Whatever ends is moved to the archive."""
    folder = tmp_path_factory.mktemp("results")
    archive = FolderArchive(folder / "archive")
    repo = {"url": str(make_repo(folder / "source", FILES)), "verify": ["sh", "-c", VERIFY], "allow_publish": True}
    with RedisServer() as redis, Fleet(folder / "fleet", redis, tools=TOOLS) as fleet:
        backends = {"author": agent(RUNS_ITS_PROMPT, pass_env=["MY_TOKEN"]), "critic": agent(f"echo '{OBJECTS}'")}
        fleet.configure(
            backends=backends,
            repos={"r": repo},
            retry={"attempts": 2, "backoff_seconds": 0.01},
            archive=archive.settings | {"after_seconds": 0},
            tokens=TOKENS,
        )
        fleet.worker(env={"MY_TOKEN": SECRET})
        server = serve(fleet)
        with caller(server, "ours-secret") as api:
            yield SimpleNamespace(fleet=fleet, server=server, api=api, archive=archive)


@pytest.fixture
def page(browser, site):
    with new_page(browser, site.server, extra_http_headers={"Authorization": "Bearer ours-secret"}) as page:
        yield page


def run(site, script, **options):
    """The job, once it has ended or waits for approval."""
    options = {"repo": "r", "access": "edit", "chain": ["author"], "tenant": "ours"} | options
    job = site.fleet.client.submit(f"run: {script}; echo Done.", **options)
    return site.fleet.await_job(job, lambda job: job.ended or job.result, 120)


def file(page, name):
    return page.locator(".changed-file", has=page.locator(".path", has_text=name))


def test_an_image_and_a_lock_file_are_folded_and_the_fix_is_shown(site, page):
    job = run(site, f"head -c 60000 /dev/urandom > a.png; seq 2500 > Cargo.lock; {FIX}")
    page.goto(f"/jobs/{job.id}")

    expect(page.locator(".changed-file .path")).to_have_text(["calc.py", "Cargo.lock", "a.png"])
    expect(file(page, "calc.py").locator("ins")).to_have_text("def add(a, b): return a + b")
    expect(file(page, "calc.py").locator("ins .tk").first).to_be_visible()
    expect(file(page, "a.png")).to_have_text(re.compile(r"^\s*a.png\s+added\s+binary, 60,000 bytes\s*$"))
    lock = file(page, "Cargo.lock")
    expect(lock).to_contain_text(re.compile(r"generated\s+\+2,500"))
    expect(lock.locator("ins")).to_have_count(0)

    lock.locator("summary").press("Enter")
    expect(lock.locator("ins").first).to_have_text("1")
    lock.get_by_role("link", name="Next page").click()
    expect(page.locator("ins").last).to_have_text("2500")
    page.get_by_role("link", name="All files").click()
    expect(page.locator(".changed-file")).to_have_count(3)


def test_a_rename_is_one_file_crlf_lines_are_clean_and_a_name_is_real(site, page):
    job = run(site, r"mv old.txt new.txt; printf 'rem two\r\n' >> setup.bat; echo Two >> docs/résumé.md")
    page.goto(f"/jobs/{job.id}")

    expect(page.locator(".changed-file .path")).to_have_text(["docs/résumé.md", "old.txt → new.txt", "setup.bat"])
    expect(page.locator("#patch .totals")).to_contain_text("3 files")
    assert file(page, "setup.bat").locator("ins").text_content() == "rem two"
    expect(page.locator("#patch")).not_to_contain_text("\\")
    assert site.api.get(f"/v1/jobs/{job.id}").json()["result"]["changed_file_count"] == 3
    assert "3 changed file(s)" in site.fleet.cli("wait", job.id).stderr


def test_a_silent_verify_is_seen_to_pass_and_each_rejected_patch_is_readable(site, page):
    wrong = 'echo "def add(a, b): return a * b * $JOB_ATTEMPT" > calc.py'
    job = run(site, f'if [ "$JOB_ATTEMPT" = 1 ]; then {wrong}; else {FIX}; fi')
    page.goto(f"/jobs/{job.id}")
    expect(page.locator("#checks")).to_contain_text(re.compile(r"passed\s+Verify.*grep -H.*printing nothing", re.S))
    first = page.locator("#attempt-1-results")
    expect(first).to_contain_text(re.compile(r"failed\s+Verify.*calc.py:def add", re.S))
    first.get_by_text("Rejected patch of attempt 1").click()
    expect(first.locator("ins")).to_have_text("def add(a, b): return a * b * 1")

    page.goto(f"/jobs/{run(site, wrong).id}")
    expect(page.locator("#patch h2")).to_have_text("Rejected patch of attempt 2")
    expect(page.locator("#patch ins")).to_have_text("def add(a, b): return a * b * 2")
    expect(page.locator("#checks pre").first).to_be_visible()


def test_a_withheld_patch_says_why_and_a_review_says_what_it_objects_to(site, page):
    page.goto(f"/jobs/{run(site, 'echo $MY_TOKEN > config.py; exit 1').id}")
    expect(page.locator("#patch")).to_contain_text("withheld, as it adds a secret: the value of MY_TOKEN in config.py")
    assert SECRET not in page.content()

    page.goto(f"/jobs/{run(site, FIX, review={'chain': ['critic'], 'rounds': 1}).id}")
    expect(page.locator("#checks")).to_contain_text(re.compile("passed.*objected.*Not <b>yet</b>.*no test", re.S))
    expect(page.locator("#patch ins")).to_have_text("def add(a, b): return a + b")


def test_an_answer_is_markdown_that_loads_nothing_and_an_artifact_is_only_downloaded(site, page):
    answer = r"# Found\n\n| a |\n| --: |\n| **1** |\n\n![x](http://example.com/x.png) <script>alert(1)</script>\n"
    files = "echo '<script>alert(1)</script>' > 'a #1.html'; mkdir node_modules; touch node_modules/x"
    job = run(site, f"printf '{answer}'; {files}", artifacts=["*.html"])
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(f"/jobs/{job.id}")

    expect(page.locator("#result h3")).to_have_text("Found")
    expect(page.locator("#result td strong")).to_have_text("1")
    expect(page.locator("#result .prose")).to_contain_text("[image: x] <script>alert(1)</script>")
    expect(page.locator("#warnings")).to_contain_text("Left out of the patch, as by-products: node_modules/")
    page.get_by_text("Plain text").click()
    expect(page.locator("#answer-source pre")).to_contain_text("| **1** |")
    assert all(url.startswith(site.server.url) for url in requested)
    assert page.evaluate("document.documentElement.scrollWidth") == 320

    link = page.locator("#artifacts a")
    with page.expect_download() as download:
        link.click()
    assert download.value.path().read_text() == "<script>alert(1)</script>\n"
    headers = site.api.get(link.get_attribute("href")).headers
    assert (headers["content-type"], headers["content-disposition"][:10]) == ("application/octet-stream", "attachment")
    with caller(site.server, "theirs-secret") as other:
        for path in (link.get_attribute("href"), f"/jobs/{job.id}/diff", f"/jobs/{job.id}/diff?file=1"):
            assert (site.api.get(path).status_code, other.get(path).status_code) == (200, 404)


@pytest.mark.parametrize(
    ("script", "last_file"),
    [
        ("seq -f 'x = %030.0f' 150000 > huge.py", "huge.py"),
        ("seq -f 'x = %0200.0f' 24000 | split -l 12 -d -a 4 --additional-suffix=.py - f", "f0299.py"),
    ],
    ids=["one huge file", "thousands of files"],
)
def test_a_5_mb_patch_that_awaits_approval_is_bounded_usable_and_not_read_again(site, page, script, last_file):
    job = run(site, script, publish="branch", approval="publish")
    assert len(job.result.patch) > 5_000_000
    assert len(page.goto(f"/jobs/{job.id}").body()) < 600_000
    assert page.locator("*").count() < 10_000

    folded = file(page, last_file)
    folded.locator("summary").click()
    expect(folded.locator("ins").first).to_contain_text("x = 0")
    assert page.locator("*").count() < 20_000

    def bytes_read_by_a_refresh():
        before = site.fleet.redis.raw.info("stats")["total_net_output_bytes"]
        assert site.api.get(f"/jobs/{job.id}", headers={"X-Refresh": "1"}).is_success
        return site.fleet.redis.raw.info("stats")["total_net_output_bytes"] - before

    assert min(bytes_read_by_a_refresh() for _ in range(3)) < 200_000  # the worker may read meanwhile
    site.fleet.client.cancel(job.id)
    expect(page.locator("#publication .badge")).to_have_text("cancelled")
    expect(folded.locator("ins").first).to_be_visible()  # the refresh left it open
    page.get_by_role("link", name="Last page").click()
    expect(page.locator(".diff-pages")).to_contain_text(re.compile(r"page (\d+) of \1"))


def test_an_address_that_names_no_part_of_a_patch_says_so(site):
    job = run(site, FIX)
    for query, status, words in (
        ("diff?file=2", 404, "the patch has 1 file"),
        ("diff?file=1&page=2", 404, "the last is 1"),
        ("diff?attempt=9", 404, "has no patch"),
        ("diff?page=-1", 400, "must be a number from 1"),
        ("artifacts/calc.py", 404, "has no artifact"),
    ):
        answer = site.api.get(f"/jobs/{job.id}/{query}")
        assert (answer.status_code, words in answer.text) == (status, True)


def test_an_archived_patch_is_shown_and_a_down_archive_is_named(site, page):
    job = run(site, "seq 400 > numbers.txt")
    until(lambda: site.fleet.client.summary(job.id).archived, 60)
    with site.archive.down():
        for path in (f"/jobs/{job.id}", f"/jobs/{job.id}/diff"):
            page.goto(path)
            expect(page.locator("main")).to_contain_text(re.compile("archive is unavailable", re.I))
    page.goto(f"/jobs/{job.id}")
    expect(page.locator("#patch ins")).to_have_count(400)
