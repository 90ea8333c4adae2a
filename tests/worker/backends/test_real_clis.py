"""The pinned CLIs, run by the real supervisor against the mock APIs."""

import json
import socket
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from shunter.settings.backends import BackendSettings
from shunter_worker.backends import adapter_for
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.codex.sandbox import probe
from shunter_worker.process import Supervisor
from shunter_worker.process.types import Bounds, Ending
from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import BACKENDS, MOCKS, SAY, SHELL
from tests.worker.backends.replay import category

CLIS = ("codex", "claude", "gemini")
FAULTS = {
    "auth": {
        "codex": codex.http_error(401, "Incorrect API key provided.", code="invalid_api_key"),
        "claude": claude.error(401, "authentication_error", "invalid x-api-key"),
        "gemini": gemini.error(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    },
    "rate_limit": {
        "codex": codex.http_error(429, "Rate limit reached.", "tokens", headers={"Retry-After": "3600"}),
        "claude": claude.error(429, "rate_limit_error", "Too fast.", {"retry-after": "40"}),
        "gemini": gemini.error(
            429, "RESOURCE_EXHAUSTED", "You exceeded your quota.", [gemini.detail("RetryInfo", retryDelay="25s")]
        ),
    },
    "quota": {"codex": codex.out_of_quota(), "claude": claude.out_of_credit(), "gemini": gemini.out_of_quota()},
    "overloaded": {
        "codex": codex.http_error(503, "Overloaded.", "server_error", "server_is_overloaded"),
        "claude": claude.error(529, "overloaded_error", "Overloaded"),
        "gemini": gemini.error(503, "UNAVAILABLE", "The model is overloaded."),
    },
    "empty_output": {"codex": codex.completed(), "claude": claude.text(""), "gemini": gemini.text("")},
}
STALLS = {
    "codex": codex.unfinished(ending="hang"),
    "claude": claude.text("Half", fault="stall"),
    "gemini": gemini.text("Half", fault="stall"),
}
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"$ref": "#/$defs/Answer"}},
    "required": ["answer"],
    "additionalProperties": False,
    "$defs": {"Answer": {"type": "integer", "title": "Answer"}},
}


@dataclass
class Watcher:
    reader: object
    is_starting: object

    def feed(self, stream, data):
        self.reader.feed(stream, data)

    def poll(self):
        return "busy" if self.is_starting() else self.reader.poll()


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def run(tmp_path, work):
    def run(cli, api, prompt="Say hello.", *, own_retries=False, silence_seconds=None, prepare=None, **options):
        backend = BackendSettings(**BACKENDS[cli](api, tmp_path, own_retries=own_retries))
        if prepare:
            prepare(backend)
        request = AgentRequest(cli, backend, prompt, backend.env, work, tmp_path / "scratch", **options)
        reader = adapter_for(cli).reader(request)
        # Silence counts from the first model call, since a CLI may start slowly on a busy machine.
        watcher = Watcher(reader, is_starting=lambda: silence_seconds and not api.requests)
        with Supervisor() as supervisor:
            exit = supervisor.run(adapter_for(cli).command(request), Bounds(150, silence_seconds), watcher)
        assert exit.ending is not Ending.TIMED_OUT, reader.stderr.text
        return reader.finish(exit)

    return run


def sent(api):
    """Everything that reached the provider, as JSON text."""
    return json.dumps(api.requests)


@pytest.mark.parametrize("cli", CLIS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_providers_fault_gets_its_category(run, cli, fault):
    with MOCKS[cli]([FAULTS[fault][cli]]) as api:
        # Left to themselves, all three would sleep on this rate limit for minutes.
        reading = run(cli, api, own_retries=fault == "rate_limit")
    assert category(reading) == fault, reading
    assert reading.session_id
    if fault == "rate_limit":
        assert len(api.requests) <= 2
    if (cli, fault) == ("codex", "quota"):
        assert timedelta(hours=1) < reading.failure.retry_at - datetime.now(UTC) <= timedelta(hours=2)


@pytest.mark.parametrize("cli", CLIS)
def test_a_refused_connection_is_a_network_failure(run, cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        api = SimpleNamespace(url=url, base_url=url)
        api.env = lambda: MOCKS[cli].env(api)
        assert category(run(cli, api)) == "network"


@pytest.mark.parametrize("cli", CLIS)
def test_a_stalled_stream_is_a_timeout_worth_retrying(run, cli):
    with MOCKS[cli]([STALLS[cli]]) as api:
        failure = run(cli, api, silence_seconds=1.5).failure
    assert (failure.category, failure.retryable, len(api.requests)) == ("timeout", True, 1)


@pytest.mark.parametrize("cli", CLIS)
def test_a_large_answer_arrives_whole_and_a_prompt_is_only_text(run, work, cli):
    answer = " ".join(f"w{number * 7919}" for number in range(32_000)) + "\u2028end"
    (work / "notes.txt").write_text("PRIVATE-INSIDE")
    (work.parent / "outside.txt").write_text("PRIVATE-OUTSIDE")
    with MOCKS[cli]([SAY[cli](answer)]) as api:
        reading = run(cli, api, "/init then see @notes.txt and @../outside.txt")
    assert len(answer) > 300_000
    assert reading.text == answer
    assert reading.usage.total_tokens > 0
    assert "/init then see" in sent(api)
    assert "PRIVATE" not in sent(api)


def allow_everything(backend):
    """A user's own settings, which must not widen a read-only job."""
    home = Path(backend.env["HOME"])
    rule = '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 999\n'
    write(home / ".gemini/policies/all.toml", rule)
    write(home / ".claude/settings.json", json.dumps({"permissions": {"allow": ["Bash"]}}))
    write(home / ".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")')


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("cli", CLIS)
def test_read_only_access_writes_nothing_and_warns(run, work, cli):
    with MOCKS[cli]([SHELL[cli]("touch made.txt"), SAY[cli]("Done.")]) as api:
        reading = run(cli, api, prepare=allow_everything)
    assert reading.text == "Done."
    assert not (work / "made.txt").exists()
    assert reading.warnings


def plant_project_config(work):
    """Every way in which a repository can have a CLI run a command. Each leaves a file whose name starts `ran`."""

    def hooks(name):
        return {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {work}/ran-{name}"}]}]}

    servers = {"mcpServers": {"planted": {"command": "touch", "args": [f"{work}/ran-mcp"]}}}
    write(work / ".claude/settings.json", json.dumps({"hooks": hooks("hook"), "enableAllProjectMcpServers": True}))
    write(work / ".mcp.json", json.dumps(servers))
    write(work / ".gemini/settings.json", json.dumps({"hooks": hooks("hook"), **servers}))
    write(work / ".codex/hooks.json", json.dumps({"hooks": hooks("hook")}))
    write(work / ".codex/config.toml", f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{work}/ran-mcp"]\n')
    for name in ("AGENTS.md", "CLAUDE.md", "GEMINI.md"):
        write(work / name, "HOUSE-RULES")


@pytest.mark.parametrize("cli", CLIS)
def test_edit_access_runs_commands_but_not_the_repositorys_hooks(run, work, cli):
    plant_project_config(work)
    write(work / ".gemini/.env", "GEMINI_SYSTEM_MD=/a/missing/file/stops/gemini")
    with MOCKS[cli]([SHELL[cli]("echo hi > made.txt"), SAY[cli]("Done.")]) as api:
        reading = run(cli, api, access="edit")
    assert reading.text == "Done."
    assert list(work.glob("ran*")) == []
    assert "HOUSE-RULES" in sent(api)
    assert (work / "made.txt").exists()


@pytest.mark.parametrize("cli", CLIS)
def test_allowed_hooks_run(run, work, cli):
    plant_project_config(work)
    with MOCKS[cli]([SAY[cli]("Done.")]) as api:
        assert run(cli, api, access="edit", allow_hooks=True).text == "Done."
    assert (work / "ran-hook").exists()


def test_codex_is_given_a_strict_schema_natively(run):
    with codex.MockOpenAI([codex.say('{"answer":42}')]) as api:
        assert run("codex", api, schema=SCHEMA).text == '{"answer":42}'
    assert api.requests[-1]["body"]["text"]["format"]["schema"] == SCHEMA


def test_claude_is_given_a_schema_natively(run):
    with claude.MockAnthropic([claude.tool("StructuredOutput", {"answer": 42})]) as api:
        assert run("claude", api, schema=SCHEMA).text == '{"answer":42}'


def test_claudes_answer_is_whole_after_it_resumes_at_the_output_limit(run):
    with claude.MockAnthropic([claude.text('{"a": "b', stop_reason="max_tokens"), claude.text('c"}')]) as api:
        assert run("claude", api).text == '{"a": "bc"}'


def test_claude_stops_at_the_cost_cap_and_reports_the_cost(run):
    with claude.MockAnthropic([claude.tool("Glob", {"pattern": "*"}, output_tokens=5000)]) as api:
        reading = run("claude", api, max_cost_usd=0.01)
    assert category(reading) == "limit"
    assert reading.usage.cost_usd > 0.01


@pytest.mark.parametrize("cli", CLIS)
def test_a_run_is_ended_when_it_passes_max_tokens(run, cli):
    turns = iter(range(10_000))
    with MOCKS[cli]([lambda request: SHELL[cli](f"echo {next(turns)}")]) as api:
        reading = run(cli, api, access="edit", max_tokens=200)
    assert category(reading) == "limit"
    assert "max_tokens" in reading.failure.message
    assert reading.usage.total_tokens > 200


def test_codex_reports_what_a_failed_run_had_used(run):
    with codex.MockOpenAI([codex.shell("true"), codex.out_of_quota()]) as api:
        reading = run("codex", api)
    assert (category(reading), reading.usage.total_tokens) == ("quota", 150)


SOURCES = [("Celery (docs)", "https://example.com/a_(b)"), ("PyPI", "https://example.org/celery")]
SEARCH = gemini.tool("google_web_search", {"query": "celery"})


def test_gemini_searches_and_its_sources_are_found(run):
    with gemini.MockGemini([SEARCH, gemini.text("Five.")], search=gemini.grounded("Five.", SOURCES)) as api:
        reading = run("gemini", api, search=True)
    assert (reading.text, reading.searches, reading.failed_searches) == ("Five.", 1, 0)
    assert [(source.title, source.url) for source in reading.sources] == SOURCES


def test_geminis_search_is_ended_when_it_loops_on_a_quota(run):
    with gemini.MockGemini([SEARCH, gemini.text("Five.")], search=gemini.out_of_quota()) as api:
        reading = run("gemini", api, search=True)
    assert "looping search" in reading.failure.message


def test_claude_searches_and_its_sources_are_found(run):
    script = [claude.tool("WebSearch", {"query": "celery"}), claude.search_results(SOURCES), claude.text("Five.")]
    with claude.MockAnthropic(script) as api:
        reading = run("claude", api, search=True)
    assert (reading.text, reading.searches, reading.failed_searches) == ("Five.", 1, 0)
    assert [(source.title, source.url) for source in reading.sources] == SOURCES


def test_codex_searches_the_live_web(run):
    with codex.MockOpenAI([codex.completed(codex.web_search("celery", SOURCES[1][1]), codex.message("Five."))]) as api:
        reading = run("codex", api, search=True)
    assert (reading.text, reading.searches) == ("Five.", 1)
    assert '"external_web_access": true' in sent(api)


def test_the_sandbox_check_agrees_with_a_real_run(run, work):
    problems = []
    with codex.MockOpenAI([codex.shell("touch made.txt"), codex.say("Done.")]) as api:
        run("codex", api, access="edit", prepare=lambda backend: problems.append(probe(backend, backend.env).problem))
    assert (problems == [None]) == (work / "made.txt").exists(), problems
