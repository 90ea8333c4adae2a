"""A real `shunter serve` for a test's installation."""

import json

import httpx


def serve(fleet, *arguments):
    """Starts it on a free loopback port. The process that is returned has a `url`."""
    server = fleet.spawn("serve", "--port", 0, *arguments).await_text("api_ready")
    server.url = next(event["url"] for event in server.events if event["event"] == "api_ready")
    return server


def caller(server, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        response.text
    )
    body = response.json()
    assert (body["status"], body.keys()) == (status, {"type", "title", "status", "detail", "code", "hint"})
    return body


def read_events(response):
    """Server-sent events as they arrive, each with its `id`, `event` and parsed `data`."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            fields[name] = json.loads(value) if name == "data" else value
        elif fields and not line:
            yield fields
            fields = {}
