"""What is particular to one adapter, or to the CLIs' own retries."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest

from shunter.settings.backends import BackendSettings
from shunter_worker.backends import adapter_for
from shunter_worker.backends.claude.adapter import takes_schema as claude_takes
from shunter_worker.backends.codex.sandbox import probe
from shunter_worker.backends.codex.schemas import closed_copy
from shunter_worker.backends.reading import json_lines
from shunter_worker.process.types import Ending, Exit
from tests.worker.backends.replay import answering, category, failing, fed, lines, read, request_for

RETRY = {
    "codex": ("stdout", lines({"type": "error", "message": "Reconnecting... 1/5 (unexpected status 503)"})),
    "claude": ("stdout", lines({"type": "system", "subtype": "api_retry", "error_status": 503, "retry_delay_ms": 500})),
    "gemini": ("stderr", "Attempt 1 failed with status 503. Retrying with backoff... _ApiError: {}\n"),
}
WORK = {
    "codex": lines({"type": "item.completed", "item": {"type": "command_execution"}}),
    "claude": lines({"type": "assistant", "message": {"content": [{"type": "tool_use", "name": "Bash"}]}}),
    "gemini": lines({"type": "tool_use", "tool_name": "glob"}),
}
every_cli = pytest.mark.parametrize("type", RETRY)


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr(json_lines, "SETTLE_SECONDS", 0)


def retry(reader, type, times):
    stream, text = RETRY[type]
    reader.feed(stream, text.encode() * times)


@every_cli
def test_a_run_stuck_in_retries_from_the_start_is_ended_with_their_cause(type):
    reader = fed(type)
    retry(reader, type, 1)
    assert not reader.should_abort
    retry(reader, type, 3)
    assert reader.should_abort
    assert category(reader.finish(Exit(Ending.STOPPED, -15))) == "overloaded"


@every_cli
def test_a_run_that_has_done_paid_work_gets_more_retries(type):
    reader = fed(type, WORK[type])
    retry(reader, type, 4)
    assert not reader.should_abort
    retry(reader, type, 1)
    assert reader.should_abort


@every_cli
@pytest.mark.parametrize("ending", [Ending.SILENT, Ending.TIMED_OUT])
def test_a_timeout_takes_the_cause_of_a_retry_only_if_nothing_came_after_it(type, ending):
    stuck, recovered = fed(type), fed(type)
    retry(stuck, type, 1)
    retry(recovered, type, 1)
    recovered.feed("stdout", WORK[type].encode())
    assert category(stuck.finish(Exit(ending, -15))) == "overloaded"
    assert category(recovered.finish(Exit(ending, -15))) == "timeout"


def test_codex_is_left_to_fall_back_from_its_websocket():
    message = "Reconnecting... 2/5 (unexpected status 404 Not Found, url: wss://example.com/v1/responses)"
    assert not fed("codex", lines({"type": "error", "message": message}) * 5).should_abort


def test_claudes_reset_comes_from_its_structured_event():
    reset = (datetime.now(UTC) + timedelta(days=3)).replace(microsecond=0)
    stdout = lines(
        {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": reset.timestamp()}},
        {"type": "result", "is_error": True, "api_error": "usage_limit_reached", "result": "?", "total_cost_usd": 0.5},
    )
    reading = read("claude", stdout, code=1)
    assert (reading.failure.category, reading.failure.retry_at, reading.usage.cost_usd) == ("quota", reset, 0.5)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("banner", ["", "Loaded cached credentials.\n", '[debug] {"level": 1}\n'])
def test_geminis_json_format_is_read_amid_banners(banner, indent):
    stats = {"tools": {"byName": {"google_web_search": {"success": 1, "fail": 2}}}}
    document = json.dumps({"session_id": "s", "response": "Hi {", "stats": stats}, indent=indent)
    reader = fed("gemini", f"{banner}{document}\n", piece_bytes=5)
    reading = reader.finish(Exit(Ending.LINGERED, -15))
    assert (reading.text, reading.session_id, reading.searches, reading.failed_searches) == ("Hi {", "s", 1, 2)


def test_gemini_without_tool_counts_cannot_tell_whether_it_searched():
    assert read("gemini", '{"response": "Hi"}').searches is None


@pytest.mark.parametrize(
    ("stdout", "expected", "words"),
    [
        ("Here is prose. " * 100, "invalid_output", "not valid JSON: Here is prose."),
        ('{"response": oops, "a": 1}', "invalid_output", "not valid JSON"),
        ('{"answer": "Hi"}', "invalid_output", "Invalid response format"),
        ('{"type": "reply", "response": 5}', "invalid_output", "Invalid response format"),
        ('{"response": null}', "invalid_output", "Invalid response format"),
        ('["Hi"]', "invalid_output", "Invalid response format"),
        ('{\n  "response": "Hi', "truncated_output", "cut off"),
        ('{\n  "response": "Hi",\n  "stats": {"a": {"error": 1}', "truncated_output", "cut off"),
        ("Loaded cached credentials.\n", "empty_output", "Empty response"),
    ],
)
def test_geminis_malformed_output_is_named(stdout, expected, words):
    failure = read("gemini", stdout).failure
    assert (failure.category, words in failure.message, len(failure.message) < 260) == (expected, True, True)


@pytest.mark.parametrize(("code", "expected"), [(41, "auth"), (53, "limit"), (173, "rate_limit"), (247, "overloaded")])
def test_geminis_exit_code_decides_when_its_words_do_not(code, expected):
    assert category(read("gemini", "", "Hm.", code)) == expected


@pytest.mark.parametrize(("status", "times", "expected"), [("error", 5, "unknown"), ("success", 51, "limit")])
def test_a_search_that_goes_on_and_on_is_ended(status, times, expected):
    use = {"type": "tool_use", "tool_name": "google_web_search", "tool_id": "t"}
    search = lines(use, {"type": "tool_result", "tool_id": "t", "status": status})
    assert not fed("gemini", search * (times - 1), search=True).should_abort
    reader = fed("gemini", search * times, search=True)
    assert reader.should_abort
    assert category(reader.finish(Exit(Ending.STOPPED, -15))) == expected


def test_a_tools_error_on_stderr_is_not_the_runs():
    stderr = "Error executing tool web_fetch: 401 Unauthorized\n"
    assert category(read("gemini", answering("gemini", ""), stderr)) == "empty_output"


def test_a_command_gets_the_prompt_exactly(tmp_path):
    prompt = "/clear @notes.txt\r\n "
    assert adapter_for("command").command(request_for("command", tmp_path, prompt=prompt)).stdin == prompt.encode()


def test_a_failed_commands_stdout_counts_only_if_it_is_short_and_stderr_is_silent():
    assert category(read("command", "Invalid API key", "", 1)) == "auth"
    assert category(read("command", "Invalid API key", "boom", 1)) == "unknown"
    assert category(read("command", "Invalid API key" + " and so on" * 500, "", 1)) == "unknown"


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "codex", "claude"),
    [
        (closed(a={"type": "array", "items": closed(b={"type": ["string", "null"]})}), True, True),
        (closed(a={"type": "string"}) | {"required": []}, True, True),
        (closed(a={"type": "object"}), False, True),
        (closed(a={}), False, True),
        (closed(a={"type": "string", "default": "x"}), True, True),
        (closed(**{"a b": {"type": "string"}}), True, False),
        (closed(a=True), False, False),
        (closed(a={"oneOf": [{"type": "string"}]}), True, False),
        (closed(a={"type": "string", "description": "x" * 200_000}), False, False),
        ({"type": "array", "items": {"type": "string"}}, False, False),
    ],
)
def test_a_schema_goes_natively_only_where_it_can_be_taken(schema, codex, claude):
    assert (closed_copy(schema) is not None, claude_takes(schema)) == (codex, claude)


def test_a_host_without_user_namespaces_has_a_sandbox_problem():
    said = "bwrap: No permissions to create a new namespace"
    backend = BackendSettings(type="codex", command=(sys.executable, "-c", f"raise SystemExit('{said}')"))
    assert probe(backend, {}).problem == said


def test_codexs_message_from_a_reply_that_broke_off_is_not_the_answer():
    half = lines({"type": "item.completed", "item": {"type": "agent_message", "text": "Half"}})
    broken = half + RETRY["codex"][1]
    assert category(read("codex", broken + lines({"type": "turn.completed"}))) == "empty_output"
    assert read("codex", broken + answering("codex", "Whole.")).text == "Whole."


def test_a_bare_json_body_from_codex_is_a_rejected_request():
    assert category(read("codex", failing("codex", '{"detail": "No, thank you"}'), code=1)) == "config"
    assert category(read("codex", failing("codex", "No, thank you"), code=1)) == "unknown"


def test_geminis_notes_about_the_terminal_are_not_quoted_as_a_cause():
    notes = "Warning: 256-color support not detected. Use another terminal.\nRipgrep is not available.\n"
    assert read("gemini", answering("gemini", ""), notes).failure.message == "Empty response from gemini"


@pytest.mark.parametrize("reason", ["connection closed: initialize response", "Broken pipe (os error 32)"])
def test_an_mcp_server_that_does_not_start_is_named_whatever_codex_says_of_it(reason):
    cause = f"required MCP servers failed to initialize: bad: handshaking with MCP server failed: {reason}: {reason}"
    stderr = f"ERROR codex_core::session: Failed to create session: {cause}\nError: thread/start failed: {cause}\n"
    failure = read("codex", stderr=stderr, code=1).failure
    assert (failure.category, failure.message[:46]) == ("config", "required MCP servers failed to initialize: bad")
