"""The real CLIs go on with a conversation in the home that already holds it, and with each other's work."""

import json

import pytest

from tests.support.fleet import categories
from tests.support.mock_apis import claude, codex
from tests.support.real_clis import SAY, claude_backend, codex_backend
from tests.support.repos import make_repo
from tests.support.resuming import TOKENS_A_CALL, Model, continuations, finished_steps


def test_codex_runs_out_of_quota_claude_finishes_and_a_follow_up_continues_claudes_conversation(fleet):
    source = make_repo(fleet.folder / "source", {"notes.txt": "original\n"})
    codex_script = [codex.shell("echo by codex >> notes.txt"), codex.out_of_quota()]
    claude_script = [
        claude.tool("Bash", {"command": "echo by claude >> notes.txt"}),
        claude.text("The notes are finished."),
        claude.tool("Bash", {"command": "echo and more >> notes.txt"}),
        claude.text("Done."),
    ]
    with codex.MockOpenAI(codex_script) as openai, claude.MockAnthropic(claude_script) as anthropic:
        backends = {"codex": codex_backend(openai, fleet.folder), "claude": claude_backend(anthropic, fleet.folder)}
        fleet.start(backends=backends, repos={"r": {"url": str(source)}})
        job = fleet.run("Edit the notes", repo="r", require_changes=True, handover=True)
        follow_up = fleet.client.wait(fleet.client.follow_up(job.id, "Add more").id, 180)

    assert categories(job) == [("codex", "quota"), ("claude", None)]
    assert job.result.patch.endswith(" original\n+by codex\n+by claude\n")
    handed, _, continued, _ = (json.dumps(request["messages"]) for _, request in anthropic.requests)
    for part in ("Edit the notes", "Why it stopped: quota", "ran: echo by codex >> notes.txt", "- notes.txt"):
        assert part in handed

    assert (categories(follow_up), follow_up.chain) == ([("claude", None)], ("claude", "codex"))
    assert continued.index("The notes are finished.") < continued.index("Add more")
    assert follow_up.result.patch.endswith(" original\n+by codex\n+by claude\n+and more\n")
    assert follow_up.attempts[0].usage.total_tokens == 2 * TOKENS_A_CALL["claude"]


@pytest.mark.parametrize("name", ["codex", "claude", "gemini"])
def test_one_home_serves_a_failed_verify_and_two_follow_ups(fleet, name):
    repo = {"url": str(make_repo(fleet.folder / "source", {"README": "text\n"})), "verify": ["cat", "step2.txt"]}
    with Model(name, steps=2) as model:
        model.instead[2] = [SAY[name]("Too soon.")]
        fleet.start(backends={name: model.backend(fleet)}, repos={"r": repo}, concurrency=2)
        job = fleet.run("Do the steps", repo="r", access="edit")
        queued = [fleet.client.follow_up(job.id, prompt) for prompt in ("Go-left", "Go-right")]
        follow_ups = [fleet.client.wait(each.id, 180) for each in queued]

    assert (categories(job), job.attempts[1].resumed_from) == ([(name, "verify_failed"), (name, None)], 1)
    _, _, mending, _, *following = model.calls
    assert finished_steps(mending) == [1]
    assert "step2.txt: No such file" in json.dumps(mending)
    assert [attempt.usage.total_tokens for attempt in job.attempts] == [2 * TOKENS_A_CALL[name]] * 2

    assert sorted(("Go-left" in text, "Go-right" in text) for text in map(json.dumps, following)) == [
        (False, True),
        (True, False),
    ]
    assert [finished_steps(request) for request in following] == [[1, 2], [1, 2]]
    for each in follow_ups:
        assert continuations(each) == [("resumed", f"from job {job.id}")]
        assert (each.result.patch, each.attempts[0].usage.total_tokens) == (job.result.patch, TOKENS_A_CALL[name])
