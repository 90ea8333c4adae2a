"""The cards of results, drawn for jobs that are made up here or that the first release stored."""

import asyncio
import html
import json
import re
from pathlib import Path

import pytest

from shunter import Job
from shunter.http.dashboard import rendering
from shunter.http.dashboard.job.results import page_values
from tests.support.trackers import NOW, tracker_data
from tests.support.trackers import job as make_job

FORMAT_1 = json.loads((Path(__file__).parents[3] / "store" / "format-1.json").read_text())["jobs"]
PATCH = "diff --git a/f b/f\n@@ -1 +1 @@\n-old\n+new\n"


def drawn(job):
    values = {"job": job} | asyncio.run(page_values(None, job))
    page = rendering.render("job/results.html", values) + rendering.render("job/publication.html", values)
    return page + "".join(rendering.render("job/attempt_results.html", values | {"attempt": a}) for a in job.attempts)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def answered(text="Done.", kind="prompt", **result):
    return drawn(make_job(kind=kind, state="succeeded", result={"text": text, "backend": "a", **result}))


def attempt(number, **fields):
    return {"number": number, "backend": "a", "worker": "w", "started_at": NOW, "ended_at": NOW} | fields


def test_json_is_laid_out_and_rows_that_are_alike_are_a_table():
    data = {"<i>": "two\nlines", "rows": [{"file": "a", "line": 1}, {"line": 2, "file": "b"}], "odd": [[], None, ""]}
    page = answered(data=data)
    assert '<i> two lines rows file line a 1 b 2 odd [] null "" JSON {' in words(page)
    assert ("<th>file</th>" in page, "<i>" in page, "answer.json" in page) == (True, False, True)


@pytest.mark.parametrize("data", [False, 0, "", [], {}, [{}], "text", [1, {"items": 2, "keys": [3]}]])
def test_any_json_value_is_an_answer(data):
    assert 'class="prose is-data"' in answered(data=data)


@pytest.mark.parametrize("data", [list(range(3000)), json.loads("[" * 50 + "]" * 50), ["x" * 100_000]])
def test_json_that_is_too_large_or_deep_to_lay_out_is_shown_as_it_is(data):
    page = answered(data=data)
    assert ("is-data" in page, "<pre" in page, len(page) < 200_000) == (False, True, True)


def test_text_that_is_json_keeps_its_indentation():
    assert '\n  <span class="tf">&quot;*a*&quot;</span>' in answered('{\r\n  "*a*": 1\r\n}')


def test_a_tracker_is_its_features_and_one_of_a_later_release_is_still_shown():
    shown = words(answered(kind="tracker", data=tracker_data()))
    assert "F002 Feature 2 medium after F001 Stamps for the café T002 Store them AC002 It adds by unit test" in shown
    assert "version 3.0.0" in words(answered(kind="tracker", data={"version": "3.0.0"}))


def test_an_attempt_says_what_else_went_wrong_and_a_request_its_doubts():
    faults = {"warnings": ["Bash was denied"], "checkpoint_error": "Too large", "refused_hosts": ["example.com:443"]}
    shown = words(drawn(make_job(warnings=["The schema checks nothing"], attempts=[attempt(1, **faults)])))
    assert shown == (
        "1 warning The schema checks nothing Bash was denied Its latest checkpoint was not saved: Too large "
        "The sandbox refused to reach: example.com:443"
    )


def test_an_objection_to_earlier_work_is_not_among_the_checks_of_later_work():
    check = {"name": "setup", "command": "make", "passed": True, "cached": True, "seconds": 0}
    verdict = {"round": 1, "approved": False, "objections": ["No test"]}
    attempts = [attempt(1, patch=PATCH), attempt(2, role="reviewer", verdict=verdict), attempt(3, checks=[check])]
    cards, _, of_attempts = drawn(make_job(attempts=attempts)).partition('id="attempt-1-results"')
    assert "passed Set-up make an earlier run was reused" in words(cards)
    assert ("No test" in cards, "No test" in of_attempts) == (False, True)


def test_a_failed_publication_says_why_and_its_job_still_shows_the_work():
    publication = {"state": "failed", "branch": "shunter/1", "detail": "The branch is protected"}
    result = {"text": "Done.", "backend": "a", "patch": PATCH}
    shown = words(drawn(make_job(state="failed", result=result, publish="pr", publication=publication)))
    assert re.search("1 file .* old new .*failed Pull request not opened .* The branch is protected", shown)
    published = drawn(make_job(publication={"state": "published", "url": "https://example.com/pulls/7"}))
    assert '<a href="https://example.com/pulls/7"' in published


def test_what_the_first_release_stored_is_shown():
    jobs = [Job.model_validate(stored) for stored in FORMAT_1.values()]
    shown = " ".join(words(drawn(job)) for job in jobs)
    assert ("score 4" in shown, "a.txt +1 −0 @@ -1 +1,2 @@ one two" in shown) == (True, True)  # noqa: RUF001
    assert [job.result.changed_file_count for job in jobs if job.result and job.result.patch] == [1]
