"""From a CLI's output to steps, and from steps to signs of life, unfinished work and spending."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter.settings.backends import BackendSettings
from shunter_worker.backends import adapter_for
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.codex.denials import sandbox_denial
from shunter_worker.backends.reading.buffers import LineFilter
from shunter_worker.backends.reading.open_calls import never_ends
from shunter_worker.backends.reading.session_file import SessionFile
from shunter_worker.process.types import Ending, Exit
from tests.worker.backends.replay import answering, category, fed, lines, read, request_for


def codex_item(stage, **item):
    return {"type": f"item.{stage}", "item": {"id": "1", **item}}


def claude_says(*blocks, **message):
    return {"type": "assistant", "message": {"content": list(blocks), **message}}


def claude_task(subtype, **fields):
    return {"type": "system", "subtype": subtype, "task_id": "t", **fields}


def claude_result(text, **fields):
    return {"type": "result", "is_error": False, "result": text, **fields}


def streamed(type, **fields):
    return {"type": "stream_event", "event": {"type": type, **fields}}


TOOL_STARTS = {
    "codex": codex_item("started", type="command_execution", command="/bin/bash -lc 'make test'"),
    "claude": claude_says({"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "make test"}}),
    "gemini": {"type": "tool_use", "tool_id": "1", "tool_name": "shell", "parameters": {"command": "make test"}},
}
TOOL_ENDS = {
    "codex": codex_item("completed", type="command_execution", status="completed"),
    "claude": {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1"}]}},
    "gemini": {"type": "tool_result", "tool_id": "1", "status": "success"},
}
CLAUDE_STARTS_A_BUILD = claude_task("task_started", description="make all", is_backgrounded=True)
every_cli = pytest.mark.parametrize("type", TOOL_STARTS)


def steps_of(type, stdout, stderr=""):
    steps = []
    reader = fed(type)
    reader.subscribe(steps.append)
    reader.feed("stdout", stdout.encode())
    reader.feed("stderr", stderr.encode())
    reader.finish(Exit(Ending.EXITED, 0))
    return steps


def test_an_error_that_ends_the_turn_is_one_step():
    error = {"message": "You've hit your usage limit."}
    steps = steps_of("codex", lines({"type": "error", **error}, {"type": "turn.failed", "error": error}))
    assert [(step.type, step.text) for step in steps] == [("error", error["message"])]


@every_cli
def test_a_subscriber_gets_a_tools_start_and_end_what_was_said_and_the_usage(type):
    said = lines(claude_says({"type": "text", "text": "Hi"})) if type == "claude" else ""
    steps = steps_of(type, lines(TOOL_STARTS[type], TOOL_ENDS[type]) + said + answering(type, "Hi"))
    assert [(step.type, step.phase, step.text) for step in steps if step.phase != "continues"] == [
        ("ran", "started", "make test"),
        ("ran", "ended", "make test"),
        ("said", "ended", "Hi"),
        ("usage", "ended", "11 tokens"),
    ]


def test_a_commands_lines_are_steps():
    assert [step.text for step in steps_of("command", "one\r\n\nlast", "note\n")] == ["one", "note", "last"]


@every_cli
def test_a_run_is_busy_while_a_tool_is_open_and_not_after(type):
    reader = fed(type, lines(TOOL_STARTS[type]))
    assert [reader.poll(), reader.poll()] == ["busy", "busy"]
    reader.feed("stdout", lines(TOOL_ENDS[type]).encode())
    assert [reader.poll(), reader.poll()] == ["busy", "running"]


def test_work_in_the_background_does_not_hide_a_stalled_model():
    reader = fed("claude", lines(CLAUDE_STARTS_A_BUILD))
    assert [reader.poll(), reader.poll()] == ["busy", "running"]


def test_a_turn_that_only_gives_notice_of_a_task_is_no_answer():
    reader = fed("claude", lines(claude_result("", num_turns=0, origin={"kind": "task-notification"})))
    assert not reader.answered
    reader.feed("stdout", answering("claude", "Hi").encode())
    assert reader.finish(Exit(Ending.EXITED, 0)).text == "Hi"


@pytest.mark.parametrize(
    ("status", "ending", "expected"),
    [("completed", "exited", None), ("killed", "exited", "truncated_output"), ("failed", "timed_out", "timeout")],
)
def test_claudes_first_answer_stands_only_if_its_background_work_ended_well(status, ending, expected):
    reader = fed("claude", lines(CLAUDE_STARTS_A_BUILD, claude_result("Soon")))
    assert not reader.answered
    reader.feed("stdout", lines(claude_task("task_notification", status=status)).encode())
    assert category(reader.finish(Exit(Ending(ending), 0))) == expected


def test_a_later_turn_of_claudes_does_not_lose_its_structured_answer():
    events = lines(claude_result("", structured_output={"a": 1}), claude_result("The build has ended."))
    assert read("claude", events).text == '{"a":1}'


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("npm run dev", True),
        ("cd web && PORT=3000 pnpm start > dev.log 2>&1", True),
        ("uv run uvicorn app:app --reload | tee log", True),
        ("python3 manage.py runserver", True),
        ("npx tsc --watch", True),
        ("tail -n 5 -f log", True),
        ("sleep 600", True),
        ("while true; do date >> log; sleep 1; done", True),
        ("while true; do make && break; done", False),
        ("sleep 600; echo x >> calc.py", False),
        ("npm install && npm run dev", False),
        ("npm run dev:build", False),
        ("npx jest --watch=false", False),
        ("vite build", False),
        ("pytest tests/server", False),
        ("sleep 5", False),
        ("", False),
    ],
)
def test_a_command_never_ends_only_if_all_of_its_work_is_endless(command, expected):
    assert never_ends(command) == expected


@pytest.mark.parametrize(
    ("command", "code", "output", "expected"),
    [
        ("git fetch", 128, "fatal: unable to access: Could not resolve host: example.com", "no network: fatal"),
        ("npm ci", 1, "noise\n" * 1000 + "npm error code EAI_AGAIN", "no network: npm error"),
        ("curl -s https://example.com", 6, "", "no network"),
        ("git add . || true", 0, "index.lock: Read-only file system\n", "index.lock"),
        ("cat errors.md", 0, "Operation not permitted", None),
        ("pytest", 1, "1 failed", None),
    ],
)
def test_what_codexs_sandbox_stopped_is_told_from_the_output(command, code, output, expected):
    denial = sandbox_denial(request_for("codex"), command, code, output)
    assert denial.startswith(expected) if expected else denial is None
    assert sandbox_denial(request_for("codex", access="unsafe"), command, code, output) is None


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([b"drop", b"drop it", b"dro", b"keep drop", b""])), st.integers(1, 12))
def test_unwanted_lines_are_taken_out_however_the_stream_is_cut(texts, piece_bytes):
    stream = b"".join(text + b"\n" for text in texts)
    line_filter = LineFilter(b"drop")
    kept = [line_filter.add(stream[start : start + piece_bytes]) for start in range(0, len(stream), piece_bytes)]
    assert b"".join(kept) == b"".join(text + b"\n" for text in texts if not text.startswith(b"drop"))


@every_cli
def test_prices_give_a_cost_to_tokens_that_have_none(type, tmp_path):
    backend = BackendSettings(type=type, command=(type,), prices={"input": 2, "cached": 1, "output": 10})
    reader = adapter_for(type).reader(AgentRequest(type, backend, "", {"HOME": str(tmp_path)}, tmp_path, tmp_path))
    reader.feed("stdout", answering(type, "Hi").encode())
    usage = reader.finish(Exit(Ending.EXITED, 0)).usage
    assert (usage.cost_usd, usage.estimated) == (pytest.approx((5 * 2 + 4 * 1 + 2 * 10) / 1e6), False)


def test_a_reply_that_is_cut_off_is_estimated_from_its_length():
    start = streamed("message_start", message={"id": "m", "usage": {"input_tokens": 500, "output_tokens": 1}})
    piece = streamed("content_block_delta", delta={"text": "x" * 400})
    usage = read("claude", lines(start, piece, piece), code=-15, ending=Ending.TIMED_OUT).usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (500, 200, True)
    assert usage.cost_usd > 0


def test_claudes_turns_are_summed_without_what_a_resumed_session_had_spent():
    result = claude_result(
        "Hi",
        total_cost_usd=9,
        modelUsage={"m": {"inputTokens": 9000}},
        model_usage_since_last_result={"m": {"inputTokens": 100, "costUSD": 0.25}},
    )
    usage = read("claude", lines(result, result)).usage
    assert (usage.input_tokens, usage.cost_usd) == (200, 0.5)


def test_codexs_total_is_without_what_a_resumed_session_had_spent(tmp_path):
    now = datetime.now(UTC)
    timestamp = (now - timedelta(minutes=1)).isoformat()
    # The earlier run was cut off before its last call had reached the total that codex reports.
    totals = [{"info": {"total_token_usage": {"input_tokens": 6}}}, {"thread_token_usage": {"input_tokens": 8}}]
    path = tmp_path / f"sessions/{now:%Y/%m/%d}/rollout-session-1.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text("".join(json.dumps({"timestamp": timestamp, "payload": total}) + "\n" for total in totals))
    assert read("codex", answering("codex", "Hi"), env={"CODEX_HOME": str(tmp_path)}).usage.input_tokens == 3


def test_a_pipe_in_place_of_a_session_file_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "session.jsonl")
    assert list(SessionFile(tmp_path / "session.jsonl", b'"').new_records()) == []
