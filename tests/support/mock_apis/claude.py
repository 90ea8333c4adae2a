"""A scripted stand-in for the Anthropic Messages API (stdlib only, loopback only).

    with MockAnthropic([error(529, "overloaded_error", "Overloaded"), text("hi")]) as api:
        subprocess.run(["claude", "-p"], env={**env, **api.env()}, input=b"hello")

Each POST /v1/messages takes the next reply of the script; the last one repeats.
A script entry may also be a callable that maps the request body to a reply.
"""

from __future__ import annotations

import json
import time
import uuid
from dataclasses import dataclass, field

from tests.support.mock_apis.server import Handler, MockServer, cut


@dataclass
class Reply:
    """One answer: an HTTP error when ``status`` is not 200, otherwise a message."""

    blocks: list = field(default_factory=list)
    stop_reason: str = "end_turn"
    status: int = 200
    body: dict | str | None = None
    headers: dict = field(default_factory=dict)
    input_tokens: int = 100
    output_tokens: int = 10
    cached_tokens: int = 0
    pieces: int = 1  # how many deltas each block is streamed in
    pause_seconds: float = 0  # before each event of the stream
    # drop: close the socket mid-stream; eof: end the body early but cleanly;
    # error: send an SSE error event; stall: go silent mid-stream; hang: never answer.
    fault: str | None = None


def text(value, **options):
    return Reply(blocks=[{"type": "text", "text": value}], **options)


def tool(name, arguments, **options):
    block = {"type": "tool_use", "name": name, "input": arguments}
    return Reply(blocks=[block], stop_reason="tool_use", **options)


def error(status, kind, message, headers=None):
    body = {"type": "error", "error": {"type": kind, "message": message}, "request_id": "req_mock"}
    return Reply(status=status, body=body, headers=headers or {})


def out_of_credit():
    return error(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API.")


def search_results(sources):
    """The reply to the request that the WebSearch tool makes; ``sources`` is a list of (title, url)."""
    results = [{"type": "web_search_result", "title": title, "url": url} for title, url in sources]
    return Reply(blocks=[{"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": results}])


def _message(reply, model):
    blocks = [{**b, "id": f"toolu_{uuid.uuid4().hex[:20]}"} if b["type"] == "tool_use" else b for b in reply.blocks]
    return {
        "id": f"msg_{uuid.uuid4().hex[:20]}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": reply.stop_reason,
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
        },
    }


def _events(message, pieces):
    """Yield the server-sent events that spell out ``message``. As in the real API, only the end counts its output."""
    opening = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in cut(block["text"], pieces)]
        elif block["type"] == "web_search_tool_result":
            start, deltas = block, []
        else:
            start = {**block, "input": {}}
            arguments = json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in cut(arguments, pieces)]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"], "stop_sequence": None},
        "usage": message["usage"],
    }
    yield {"type": "message_stop"}


class _Handler(Handler):
    do_HEAD = do_CONNECT = Handler.do_GET

    def do_POST(self):
        mock = self.server.mock
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.split("?")[0]
        if path == "/v1/messages/count_tokens":
            mock.other.append(f"POST {path}")
            self._send(200, {"input_tokens": len(raw) // 4})
            return
        if path != "/v1/messages":
            self.do_GET()
            return
        request = json.loads(raw)
        reply = mock.next_reply(request)
        if reply.fault == "hang":
            self._go_silent()
            return
        if reply.status != 200 or reply.body is not None:
            self._send(reply.status, reply.body, reply.headers)
            return
        message = _message(reply, request["model"])
        if request.get("stream"):
            self._stream(reply, list(_events(message, reply.pieces)))
        elif reply.fault == "error":
            self._send(529, error(529, "overloaded_error", "Overloaded").body)
        elif reply.fault == "stall":
            self._go_silent()
        elif reply.fault:
            self.close_connection = True
        else:
            self._send(200, message, reply.headers)

    def _start(self, status, headers):
        super()._start(status, {"request-id": "req_mock", **headers})

    def _stream(self, reply, events):
        if reply.fault:
            events = events[:3]  # up to and including the first delta
        if reply.fault == "error":
            events.append(error(529, "overloaded_error", "Overloaded").body)
        lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self._send_events(lines, reply.fault, reply.headers, reply.pause_seconds)


class MockAnthropic(MockServer):
    def __init__(self, script):
        super().__init__(_Handler, script)

    def env(self):
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "made-up-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def next_reply(self, request):
        with self._lock:
            step = self.script[min(len(self.requests), len(self.script) - 1)]
            self.requests.append((time.monotonic(), request))
        return step(request) if callable(step) else step
