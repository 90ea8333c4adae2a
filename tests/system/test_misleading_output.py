"""Output that reads as one thing and means another, replayed by a script that stands in for the CLI."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo


def result(text, **fields):
    return json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": text, **fields})


def claude_printing(*lines, code=0, pause_seconds=0):
    printing = "; ".join(f"echo {shlex.quote(line)}; sleep {pause_seconds}" for line in lines)
    return {"type": "claude", "command": ["sh", "-c", f"cat >/dev/null; {printing}; exit {code}"]}


RESET = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(hours=12)
RESET_HOUR = f"{RESET:%I%p}".lstrip("0").lower()  # such as 11pm
PAGE = "unexpected status 403 Forbidden: <html><title>Just a moment...</title>"
STASH = "cat >/dev/null; echo fix >> calc.py; git stash -q; echo Done."
BACKENDS = {
    "limit": claude_printing(f"You've hit your weekly limit · resets {RESET_HOUR} (UTC)"),
    "notice": claude_printing(
        result("", num_turns=0, origin={"kind": "task-notification"}),
        result("The answer.", num_turns=1),
        pause_seconds=2,
    ),
    "page": {"type": "command", "command": ["sh", "-c", f"echo '{PAGE}' >&2; exit 1"]},
    "garbled": claude_printing(
        result("API Error: 400 due to tool use concurrency issues.", is_error=True, api_error_status=400), code=1
    ),
    "stash": {"type": "command", "command": ["sh", "-c", STASH]},
    "stash-and-fail": {"type": "command", "command": ["sh", "-c", f"{STASH}; exit 1"]},
}


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misleading")
    repos = {"app": {"url": str(make_repo(folder / "app", {"calc.py": ""}))}}
    with RedisServer() as redis, Fleet(folder / "fleet", redis) as fleet:
        fleet.start(backends=BACKENDS, repos=repos, retry={"attempts": 1}, timeouts={"exit_seconds": 1}, concurrency=5)
        jobs = {name: fleet.client.submit("task", chain=[name], repo="app", access="edit") for name in BACKENDS}
        yield lambda name: fleet.await_job(jobs[name], lambda job: job.attempts and job.attempts[0].ended_at, 60)


def test_a_limit_in_plain_text_with_exit_0_is_a_quota(ended):
    error = ended("limit").attempts[0].error
    assert (error.category, error.retry_at) == ("quota", RESET)


def test_a_notice_of_a_task_before_the_real_turn_is_not_the_answer(ended):
    assert ended("notice").result.text == "The answer."


@pytest.mark.parametrize(("name", "category"), [("page", "network"), ("garbled", "crashed")])
def test_an_error_that_only_reads_like_auth_or_config_is_neither(ended, name, category):
    assert ended(name).attempts[0].error.category == category


def test_an_empty_patch_says_so_when_all_the_work_is_in_a_stash(ended):
    result = ended("stash").result
    assert not result.patch
    assert result.warnings == ("Left out of the patch, as work that is only in stash@{0}: calc.py",)


def test_a_failed_attempt_says_what_its_patch_lacks_too(ended):
    [warning] = ended("stash-and-fail").attempts[0].warnings
    assert "stash@{0}: calc.py" in warning
