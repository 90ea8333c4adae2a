"""What reaches a pinned CLI when it is started: the worker's PATH, the user's policies and the instructions."""

import json
from pathlib import Path

import pytest

from tests.support.mock_apis import claude, codex, gemini
from tests.support.tools import program
from tests.worker.backends.replay import category, lines, read
from tests.worker.backends.test_real_clis import CLIS, MOCKS, SAY, SHELL, run, sent, work, write

__all__ = ["run", "work"]  # fixtures

INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/rules/style.md", "api/CLAUDE.md", "web/AGENTS.md")


def forbid(backend, *, program, secret_file="secret.txt"):
    """The user's own settings for each CLI, which forbid a program and the reading of a file."""
    home = Path(backend.env["HOME"])
    rules = f"""
[[rule]]
toolName = "run_shell_command"
commandPrefix = "{program}"
decision = "deny"
priority = 0

[[rule]]
toolName = "read_file"
argsPattern = "{secret_file}"
decision = "deny"
priority = 10
"""
    write(home / ".gemini/policies/mine.toml", rules)
    denied = [f"Bash({program}:*)", f"Read(./{secret_file})"]
    write(home / ".claude/settings.json", json.dumps({"permissions": {"deny": denied}}))
    rules = f'prefix_rule(pattern=["{program}"], decision="forbidden")\nprefix_rule(pattern=["mkdir"])\n'
    write(home / ".codex/rules/default.rules", rules)


@pytest.mark.parametrize("cli", CLIS)
def test_the_path_the_users_policies_and_the_instructions_reach_an_edit_job(run, work, tmp_path, cli):
    write(tmp_path / "bin/house-tool", "#!/bin/sh\necho ran > tool.txt\n")
    (tmp_path / "bin/house-tool").chmod(0o755)
    for name in INSTRUCTIONS:
        write(work / name, f"RULE-OF-{name}")

    def prepare(backend):
        backend.env["PATH"] += f":{tmp_path / 'bin'}"
        write(Path(backend.env["HOME"], ".profile"), "PATH=/usr/bin:/bin")
        forbid(backend, program="touch")

    with MOCKS[cli]([SHELL[cli]("house-tool"), SHELL[cli]("touch made.txt"), SAY[cli]("Done.")]) as api:
        assert run(cli, api, access="edit", prepare=prepare).text == "Done."
    first_request = next(text for text in map(json.dumps, api.requests) if "RULE-OF-AGENTS.md" in text)
    assert {name: first_request.count(f"RULE-OF-{name}") for name in INSTRUCTIONS} == dict.fromkeys(INSTRUCTIONS, 1)
    assert sorted(path.name for path in work.glob("*.txt")) == ["tool.txt"]


@pytest.mark.parametrize("cli", CLIS)
def test_what_the_user_forbids_is_forbidden_to_a_read_only_job_too(run, work, cli):
    write(work / "secret.txt", "FORBIDDEN-WORDS")
    write(work / "open.txt", "PERMITTED-WORDS")
    reads = {
        "codex": [codex.shell("cat secret.txt"), codex.shell("head open.txt"), codex.shell("mkdir made")],
        "claude": [claude.tool("Read", {"file_path": str(work / name)}) for name in ("secret.txt", "open.txt")],
        "gemini": [gemini.tool("read_file", {"file_path": name}) for name in ("secret.txt", "open.txt")],
    }
    with MOCKS[cli]([*reads[cli], SAY[cli]("Done.")]) as api:
        assert run(cli, api, prepare=lambda backend: forbid(backend, program="cat")).text == "Done."
    assert ("FORBIDDEN-WORDS" in sent(api), "PERMITTED-WORDS" in sent(api)) == (False, True)
    assert not (work / "made").exists()


@pytest.mark.parametrize("cli", CLIS)
def test_in_a_container_an_edit_job_may_write_any_project_file_but_not_what_the_user_forbids(run, work, cli):
    writes = {
        "codex": codex.shell("git init -q && echo x > .npmrc && git add .npmrc && echo x > package.json"),
        "claude": claude.tool("Write", {"file_path": str(work / ".npmrc"), "content": "x"}),
        "gemini": SHELL["gemini"]("echo {} > package.json"),
    }
    with MOCKS[cli]([writes[cli], SHELL[cli]("touch made.txt"), SAY[cli]("Done.")]) as api:
        run(cli, api, access="edit", contained=True, prepare=lambda backend: forbid(backend, program="touch"))
    assert (work / (".npmrc" if cli == "claude" else "package.json")).exists()
    assert not (work / "made.txt").exists()


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.parametrize(("status", "title"), [(403, "Just a moment..."), (401, "Sign in to Example Gateway")])
def test_a_proxys_page_is_no_refused_login(run, cli, status, title):
    page = f"<!DOCTYPE html><html><head><title>{title}</title></head><body>Access denied</body></html>"
    mock = {"codex": codex, "claude": claude, "gemini": gemini}[cli]
    with MOCKS[cli]([mock.Reply(status=status, body=page)]) as api:
        reading = run(cli, api)
    assert category(reading) == "network", reading.failure


def test_a_gemini_that_finds_no_shell_has_failed_on_this_host(run, tmp_path):
    (tmp_path / "node").symlink_to(program("node"))
    with gemini.MockGemini([SHELL["gemini"]("echo hi"), gemini.text("Done.")]) as api:
        reading = run("gemini", api, access="edit", prepare=lambda backend: backend.env.update(PATH=str(tmp_path)))
    assert (category(reading), reading.failure.host_fault) == ("config", "backend")


@pytest.mark.parametrize(("prefix", "expected"), [("", "config"), ("Exit code 1\n", None)])
def test_claudes_lack_of_a_shell_is_told_from_a_command_that_prints_those_words(prefix, expected):
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "make"}}
    error = {
        "type": "tool_result",
        "tool_use_id": "1",
        "is_error": True,
        "content": f"{prefix}No suitable shell found.",
    }
    stdout = lines(
        {"type": "assistant", "message": {"content": [call]}},
        {"type": "user", "message": {"content": [error]}},
        {"type": "result", "is_error": False, "result": "Done."},
    )
    assert category(read("claude", stdout)) == expected
