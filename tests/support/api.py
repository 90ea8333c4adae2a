"""A real `shunter serve` for a test's installation."""

import httpx


def serve(fleet, *arguments):
    """Starts it on a free loopback port. The process that is returned has a `url`."""
    server = fleet.spawn("serve", "--port", 0, *arguments).await_text("api_ready")
    server.url = next(event["url"] for event in server.events if event["event"] == "api_ready")
    return server


def caller(server, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)
