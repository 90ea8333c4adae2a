"""A scripted, stdlib-only mock of the OpenAI Responses API (SSE) on 127.0.0.1.

    with MockOpenAI([http_error(500, "boom"), say("hello")]) as api:
        ...  # point the provider's base_url at api.base_url
        api.requests  # everything the client sent

Each POST to /responses consumes one reply of the script; the last reply repeats.
A reply is a Reply, or a function from the decoded request body to a Reply.
"""

from __future__ import annotations

import itertools
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {
    "input_tokens": 120,
    "input_tokens_details": {"cached_tokens": 20},
    "output_tokens": 30,
    "output_tokens_details": {"reasoning_tokens": 10},
    "total_tokens": 150,
}
_counter = itertools.count(1)


@dataclass
class Reply:
    """A plain HTTP body, or (when `events` is set) an SSE stream."""

    status: int = 200
    body: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    events: list[dict] | None = None
    ending: str = "clean"  # "clean", "cut" (drop the socket) or "hang" (go silent)
    pause_seconds: float = 0  # before each event


def _id(prefix: str) -> str:
    return f"{prefix}_{next(_counter):04d}"


# Output items


def message(text: str, phase: str | None = None) -> dict:
    item = {
        "type": "message",
        "id": _id("msg"),
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }
    return {**item, "phase": phase} if phase else item


def refusal(text: str) -> dict:
    return {**message(""), "content": [{"type": "refusal", "refusal": text}]}


def reasoning(text: str) -> dict:
    return {"type": "reasoning", "id": _id("rs"), "summary": [{"type": "summary_text", "text": text}]}


def function_call(name: str, **arguments) -> dict:
    return {
        "type": "function_call",
        "id": _id("fc"),
        "call_id": _id("call"),
        "name": name,
        "arguments": json.dumps(arguments),
    }


def custom_tool_call(name: str, text: str) -> dict:
    return {"type": "custom_tool_call", "id": _id("ctc"), "call_id": _id("call"), "name": name, "input": text}


# Replies


def _stream(items, last: str | None = None, ending: str = "clean", **fields) -> Reply:
    response_id = _id("resp")
    events = [{"type": "response.created", "response": {"id": response_id}}]
    for index, item in enumerate(items):
        for stage in ("added", "done"):
            events.append({"type": f"response.output_item.{stage}", "output_index": index, "item": item})
    if last:
        events.append({"type": f"response.{last}", "response": {"id": response_id, "status": last, **fields}})
    return Reply(events=events, ending=ending)


def completed(*items: dict) -> Reply:
    return _stream(items, "completed", usage=USAGE)


def say(text: str) -> Reply:
    return completed(message(text))


def shell(command: str, yield_time_ms: int = 30_000, **options) -> Reply:
    """After `yield_time_ms`, codex leaves the command in the background. The default is the most that it takes."""
    return completed(function_call("exec_command", cmd=command, yield_time_ms=yield_time_ms, **options))


def agent_tool(name: str, **arguments) -> Reply:
    """A call to one of the tools for sub-agents, which have a namespace of their own."""
    return completed({**function_call(name, **arguments), "namespace": "multi_agent_v1"})


def incomplete(reason: str, *items: dict) -> Reply:
    return _stream(items, "incomplete", incomplete_details={"reason": reason}, usage=USAGE)


def failed(code: str, text: str) -> Reply:
    """HTTP 200 whose stream ends in response.failed."""
    return _stream([], "failed", error={"code": code, "message": text})


def unfinished(*items: dict, ending: str = "cut") -> Reply:
    """A stream that never sends a terminal event."""
    return _stream(items, ending=ending)


def http_error(
    status: int,
    text: str,
    type: str = "invalid_request_error",
    code: str | None = None,
    param: str | None = None,
    headers: dict[str, str] | None = None,
    **extra,
) -> Reply:
    error = {"message": text, "type": type, "param": param, "code": code, **extra}
    return Reply(status, json.dumps({"error": error}, indent=2), headers or {})


def out_of_quota(resets_in_seconds: int = 7200) -> Reply:
    """A subscription's usage limit."""
    resets_at = int(time.time()) + resets_in_seconds
    return http_error(429, "The usage limit has been reached", "usage_limit_reached", resets_at=resets_at)


def web_search(query: str, *urls: str) -> dict:
    action = {"type": "search", "query": query, "sources": [{"type": "url", "url": url} for url in urls]}
    return {"type": "web_search_call", "id": _id("ws"), "status": "completed", "action": action}


# Server


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args) -> None:
        pass

    def do_GET(self) -> None:
        self._record(None)
        self._send(http_error(404, "Not found"))

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            body = json.loads(raw)
        except ValueError:
            body = None
        self._record(body)
        if self.path.endswith("/responses"):
            self._send(self.server.api.next_reply(body))
        else:
            self._send(http_error(404, "Not found"))

    def _record(self, body) -> None:
        self.server.api.requests.append(
            {
                "at": time.monotonic(),
                "method": self.command,
                "path": self.path,
                "headers": {k.lower(): v for k, v in self.headers.items()},
                "body": body,
            }
        )

    def _send(self, reply: Reply) -> None:
        self.close_connection = True
        self.send_response(reply.status)
        for name, value in {"Connection": "close", "x-request-id": "req_mock", **reply.headers}.items():
            self.send_header(name, value)
        try:
            if reply.events is None:
                self._send_body(reply.body.encode())
            else:
                self._send_events(reply)
        except ConnectionError:
            pass  # the client went away

    def _send_body(self, data: bytes) -> None:
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _send_events(self, reply: Reply) -> None:
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in reply.events:
            self.server.api.closed.wait(reply.pause_seconds)
            data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if reply.ending == "clean":
            self.wfile.write(b"0\r\n\r\n")
        elif reply.ending == "hang":
            self.server.api.closed.wait()


class MockOpenAI:
    def __init__(self, script, port: int = 0):
        self.script = list(script)
        self.requests: list[dict] = []
        self.closed = threading.Event()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.base_url = f"{self.url}/v1"

    def next_reply(self, body) -> Reply:
        with self._lock:
            reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return reply(body) if callable(reply) else reply

    def __enter__(self) -> MockOpenAI:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exc) -> None:
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()
