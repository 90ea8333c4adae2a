"""Whose turn follows, in a job with `review`, and what its pull request says of that."""

from datetime import UTC, datetime

import pytest

from shunter import Attempt, Job, Result, Settings
from shunter.model.failures import Category, Failure
from shunter_worker import policy
from shunter_worker.publishing import description

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SETTINGS = Settings.model_validate({"pools": {"any": {"members": ["claude", "gemini"]}}})


def attempt(backend, dollars=0, approved=None):
    fields = {"number": 1, "backend": backend, "worker": "w", "started_at": NOW, "usage": {"cost_usd": dollars}}
    if approved is not None:
        objections = [] if approved else ["Ask @ann, and close #1"]
        fields |= {"role": "reviewer", "verdict": {"round": 1, "approved": approved, "objections": objections}}
    return Attempt.model_validate(fields)


def job_with(attempts):
    fields = {"id": "1", "prompt": "task", "state": "running", "created_at": NOW, "deadline_at": NOW}
    return Job(**fields, chain=("any", "codex"), review={}, max_cost_usd=1, attempts=attempts)


@pytest.mark.parametrize(
    ("history", "action", "route", "keeps_draft"),
    [
        ([attempt("claude")], "resend", ("codex", "any"), True),
        ([attempt("codex"), attempt("claude", approved=False)], "resend", ("codex", "any"), False),
        ([attempt("claude", 1)], "fail", (), True),
        ([attempt("claude", 0.5), attempt("codex", 0.5, approved=False)], "fail", (), False),
        ([attempt("claude", 0.5), attempt("codex", 0.5, approved=True)], "succeed", (), False),
    ],
)
def test_another_backend_reviews_and_no_turn_starts_past_the_budget(history, action, route, keeps_draft):
    verdict = policy.decide(job_with(history), history, ["codex"], SETTINGS, NOW, 0)
    assert (verdict.action, verdict.route, bool(verdict.reviewers)) == (action, route, keeps_draft)
    assert (verdict.error and verdict.error.category) == ("limit" if action == "fail" else None)


def test_the_pull_request_has_each_verdict_as_inert_text():
    turns = [attempt("claude"), attempt("codex", approved=False), attempt("claude"), attempt("codex", approved=True)]
    body = description.body(job_with(turns), Result(text="Done", backend="claude"))
    assert "### Review\n\nA second agent, on the backend codex, approved" in body
    assert ("and close" in body, "@ann" in body, "#1" in body) == (True, False, False)


@pytest.mark.parametrize("error", [None, Failure.of(Category.VERIFY_FAILED, "The merged work fails its tests")])
def test_a_merge_that_called_no_agent_does_not_reopen_its_backend(error):
    history = [attempt("codex").model_copy(update={"without_agent": True, "error": error})]
    assert not policy.decide(job_with(history), history, ["codex"], SETTINGS, NOW, 0).healthy
