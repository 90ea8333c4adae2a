"""Feeding recorded or made-up output to a reader."""

import json
from pathlib import Path

from shunter.settings.backends import BackendSettings
from shunter_worker.backends import adapter_for
from shunter_worker.backends.base import AgentRequest
from shunter_worker.process.types import Ending, Exit

NOWHERE = Path("/nonexistent")


def request_for(type, folder=NOWHERE, **options):
    fields = {"prompt": "Say hello.", "env": {"HOME": str(folder / "home")}, "cwd": folder / "work"} | options
    return AgentRequest(
        name=type, backend=BackendSettings(type=type, command=(type,)), scratch=folder / "scratch", **fields
    )


def fed(type, stdout="", stderr="", *, piece_bytes=65536, **options):
    reader = adapter_for(type).reader(request_for(type, **options))
    for stream, output in (("stdout", stdout), ("stderr", stderr)):
        data = output if isinstance(output, bytes) else output.encode()
        for start in range(0, len(data), piece_bytes):
            reader.feed(stream, data[start : start + piece_bytes])
    return reader


def read(type, stdout="", stderr="", code=0, ending=Ending.EXITED, **options):
    return fed(type, stdout, stderr, **options).finish(Exit(ending, code))


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def answering(type, text):
    """What the CLI prints for a good run."""
    return {
        "codex": lines(
            {"type": "thread.started", "thread_id": "session-1"},
            {"type": "item.completed", "item": {"type": "agent_message", "text": text}},
            {"type": "turn.completed", "usage": {"input_tokens": 9, "cached_input_tokens": 4, "output_tokens": 2}},
        ),
        "claude": lines(
            {"type": "system", "subtype": "init", "session_id": "session-1"},
            {
                "type": "result",
                "is_error": False,
                "result": text,
                "usage": {"input_tokens": 5, "cache_read_input_tokens": 4, "output_tokens": 2},
            },
        ),
        "gemini": lines(
            {"type": "init", "session_id": "session-1"},
            {"type": "message", "role": "assistant", "content": text, "delta": True},
            {"type": "result", "status": "success", "stats": {"input_tokens": 9, "cached": 4, "output_tokens": 2}},
        ),
        "command": text + "\n",
    }[type]


def failing(type, message):
    """What the CLI prints on stdout when its error event holds the message."""
    event = {
        "codex": {"type": "turn.failed", "error": {"message": message}},
        "claude": {"type": "result", "subtype": "success", "is_error": True, "result": message},
        "gemini": {"type": "result", "status": "error", "error": {"type": "Error", "message": message}},
    }[type]
    return lines(event)


def category(reading):
    return reading.failure and reading.failure.category
