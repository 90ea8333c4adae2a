"""A scripted stand-in for the Gemini API (stdlib only, loopback only).

    with MockGemini([error(503, "UNAVAILABLE", "overloaded"), text("hi")]) as api:
        write_settings(home)
        subprocess.run(["gemini", "-o", "json"], env={**env, **api.env()}, input=b"hello")

Each agent turn (streamGenerateContent) takes the next reply of the script; the last
one repeats. A script entry may also be a callable that maps the request body to a
reply. Web searches get ``search``; other side calls (model routing) get ``side``.
"""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.support.mock_apis.server import Handler, MockServer

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}


def write_settings(home, extra=None):
    """Write ~/.gemini/settings.json; ``extra`` is merged one level deep."""
    settings = {section: dict(values) for section, values in SETTINGS.items()}
    for section, values in (extra or {}).items():
        settings.setdefault(section, {}).update(values)
    path = Path(home, ".gemini", "settings.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


@dataclass
class Reply:
    """One answer: ``body`` verbatim when given, otherwise a candidate made of ``parts``."""

    parts: list = field(default_factory=list)
    finish_reason: str = "STOP"
    grounding: dict | None = None
    status: int = 200
    body: dict | str | None = None
    headers: dict = field(default_factory=dict)
    # drop: close the socket mid-stream; eof: end the body early but cleanly;
    # stall: go silent mid-stream; hang: never answer.
    fault: str | None = None
    pause_seconds: float = 0  # before each chunk of the stream

    def chunks(self):
        """As in the real API, each part is a chunk, and only the last says why it ended and counts the output."""
        if self.body is not None or len(self.parts) < 2:
            return [self.payload()]
        prompt_only = {"promptTokenCount": USAGE["promptTokenCount"], "totalTokenCount": USAGE["promptTokenCount"]}
        earlier = [
            {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}], "usageMetadata": prompt_only}
            for part in self.parts[:-1]
        ]
        return [*earlier, replace(self, parts=self.parts[-1:]).payload()]

    def payload(self):
        if self.body is not None:
            return self.body
        candidate = {"content": {"role": "model", "parts": self.parts}, "index": 0}
        if not self.fault:
            candidate["finishReason"] = self.finish_reason
        if self.grounding:
            candidate["groundingMetadata"] = self.grounding
        return {"candidates": [candidate], "usageMetadata": USAGE, "responseId": "mock"}


def text(value, **options):
    return Reply(parts=[{"text": value}], **options)


def tool(name, arguments, say=None):
    call = {"functionCall": {"name": name, "args": arguments}}
    return Reply(parts=[{"text": say}, call] if say else [call])


def error(code, status, message, details=(), headers=None):
    body = {"code": code, "message": message, "status": status}
    if details:
        body["details"] = list(details)
    return Reply(status=code, body={"error": body}, headers=headers or {})


def detail(kind, **fields):
    """A google.rpc error detail such as QuotaFailure, RetryInfo or ErrorInfo."""
    return {"@type": f"type.googleapis.com/google.rpc.{kind}", **fields}


def out_of_quota():
    violation = {"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}
    details = [detail("QuotaFailure", violations=[violation])]
    return error(429, "RESOURCE_EXHAUSTED", "You exceeded your current quota.", details)


def blocked_prompt(reason="PROHIBITED_CONTENT"):
    return Reply(body={"promptFeedback": {"blockReason": reason}, "usageMetadata": USAGE})


def grounded(value, sources):
    """A search answer; ``sources`` is a list of (title, uri)."""
    segment = {"startIndex": 0, "endIndex": len(value.encode()), "text": value}
    return text(
        value,
        grounding={
            "groundingChunks": [{"web": {"title": title, "uri": uri}} for title, uri in sources],
            "groundingSupports": [{"segment": segment, "groundingChunkIndices": list(range(len(sources)))}],
        },
    )


ROUTER_REPLY = text(json.dumps({"complexity_reasoning": "mock", "complexity_score": 90}))


class _Handler(Handler):
    def do_POST(self):
        mock = self.server.mock
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        model, _, method = self.path.split("?")[0].rsplit("/", 1)[-1].partition(":")
        if method == "countTokens":
            mock.other.append(f"POST {self.path}")
            self._send(200, {"totalTokens": len(raw) // 4})
            return
        if method not in ("generateContent", "streamGenerateContent"):
            self.do_GET()
            return
        streaming = method == "streamGenerateContent"
        reply = mock.next_reply({**json.loads(raw), "model": model, "stream": streaming})
        if reply.fault == "hang":
            self._go_silent()
        elif streaming and reply.status == 200:
            events = [f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in reply.chunks()]
            self._send_events(events, reply.fault, pause_seconds=reply.pause_seconds)
        else:
            self._send(reply.status, reply.payload(), reply.headers)


class MockGemini(MockServer):
    def __init__(self, script, search=None, side=ROUTER_REPLY):
        super().__init__(_Handler, script)
        self.search = search or grounded("No results.", [])
        self.side = side
        self._turn = 0

    def env(self):
        return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": "made-up-key"}

    def next_reply(self, request):
        with self._lock:
            self.requests.append((time.monotonic(), request))
            if request["stream"]:
                step = self.script[min(self._turn, len(self.script) - 1)]
                self._turn += 1
            elif any("googleSearch" in entry for entry in request.get("tools", [])):
                step = self.search
            else:
                step = self.side
        return step(request) if callable(step) else step
