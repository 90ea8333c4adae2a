"""The gateway on a loopback port of the test's own, in front of the test's own servers."""

import asyncio
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler

import httpx
import pytest

from shunter_worker.sandbox.gateway.rules import Rules
from shunter_worker.sandbox.gateway.server import MOST_NAMED, Gateway
from shunter_worker.sandbox.gateway.upstream import Upstream
from shunter_worker.sandbox.needs import Provider, stand_in
from tests.support.sandboxes import Canary, make_certificate

STAND_IN = stand_in("KEY")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def serve(stack, env=None, **rules):
    """A running gateway, with `url` added."""
    gateway = Gateway(Rules(**rules), Upstream(env or {}))
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    loop = stack.enter_context(asyncio.Runner()).get_loop()
    task = loop.create_task(gateway.serve([listener]))

    def run():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run)
    thread.start()
    stack.callback(thread.join)
    stack.callback(loop.call_soon_threadsafe, task.cancel)
    gateway.address = listener.getsockname()
    gateway.url = f"http://127.0.0.1:{gateway.address[1]}"
    return gateway


def provider(url):
    return Provider(f"{url}/v1", "/messages", ("x-api-key",), {"KEY": "made-up-key"})


def call(url, proxy=None, **options):
    return httpx.post(url, proxy=proxy, trust_env=False, timeout=30, **options)


def raw(gateway, data):
    with socket.create_connection(gateway.address, timeout=30) as connection, connection.makefile("rb") as reply:
        connection.sendall(data)
        return reply.readline()


@pytest.fixture
def certificate(tmp_path):
    return tmp_path / "server.pem"


@pytest.fixture
def tls(certificate):
    return make_certificate(certificate, "localhost", "api.example.com")


def test_the_key_is_added_in_its_own_header_and_only_for_a_model(stack):
    api = stack.enter_context(Canary())
    gateway = serve(stack, provider=provider(api.url))
    headers = {"x-api-key": STAND_IN, "x-other": STAND_IN, "host": "elsewhere.example.com"}

    assert call(f"{gateway.url}/v1/messages?beta=1", headers=headers, content="x" * 3_000_000).json() == "reached"
    assert call(f"{gateway.url}/v1/files", headers=headers, content="x" * 3_000_000).status_code == 403
    assert call(f"{api.url}/v1/files", gateway.url, headers=headers).json() == "reached"

    model, other = api.requests
    assert (model["line"], len(model["body"])) == ("POST /v1/messages?beta=1", 3_000_000)
    assert [model["headers"][name] for name in headers] == ["made-up-key", STAND_IN, api.address]
    assert other["headers"]["x-api-key"] == STAND_IN


def test_a_providers_certificate_is_checked_before_it_gets_the_key(stack, certificate, tls):
    api = stack.enter_context(Canary(tls=tls))
    url = f"https://localhost:{api.server_port}"
    doubting = serve(stack, provider=provider(url))
    with pytest.raises(httpx.TransportError):
        call(f"{doubting.url}/v1/messages")
    assert ("CERTIFICATE_VERIFY_FAILED" in str(doubting.unreachable), api.requests) == (True, [])

    trusting = serve(stack, {"NODE_EXTRA_CA_CERTS": str(certificate)}, provider=provider(url))
    assert call(f"{trusting.url}/v1/messages").json() == "reached"


def test_a_reply_is_streamed_and_ends_when_its_client_hangs_up(stack):
    hung_up = threading.Event()

    class Streaming(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n")
            with suppress(OSError):
                self.rfile.read()
            hung_up.set()

    gateway = serve(stack, provider=provider(stack.enter_context(Canary(Streaming)).url))
    with httpx.stream("GET", f"{gateway.url}/v1/messages", trust_env=False, timeout=30) as reply:
        pieces = reply.iter_raw()
        assert (next(pieces), hung_up.is_set()) == (b"first", False)
    assert hung_up.wait(30)


def test_a_reply_that_is_cut_off_does_not_look_whole(stack):
    class Cut(BaseHTTPRequestHandler):
        def do_POST(self):
            self.wfile.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n")

    gateway = serve(stack, provider=provider(stack.enter_context(Canary(Cut)).url))
    with pytest.raises(httpx.TransportError):
        call(f"{gateway.url}/v1/messages")


def test_a_listed_name_with_a_private_address_needs_its_network_listed(stack, certificate, tls):
    server = stack.enter_context(Canary(tls=tls))
    url, trust = f"https://localhost:{server.server_port}", ssl.create_default_context(cafile=certificate)
    with pytest.raises(httpx.ProxyError, match="403"):
        call(url, serve(stack, hosts=["local*"]).url, verify=trust)
    with pytest.raises(httpx.ProxyError, match="403"):
        call(url, serve(stack, whole_network=True).url, verify=trust)
    assert server.requests == []
    assert call(url, serve(stack, hosts=["local*"], private_networks=["127.0.0.0/8"]).url, verify=trust).is_success


def test_the_workers_own_proxy_carries_what_is_allowed(stack, certificate, tls, monkeypatch):
    def only_numbers(host, *arguments, look_up=socket.getaddrinfo, **options):
        if str(host).endswith("example.com"):
            raise socket.gaierror("behind a proxy, no outside name is known")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_numbers)
    proxy = stack.enter_context(Canary(tunnel_tls=tls))
    env = {"ALL_PROXY": f"http://me:pw@{proxy.address}", "SSL_CERT_FILE": str(certificate)}
    gateway = serve(stack, env, hosts=["files.example.com"], provider=provider("https://api.example.com"))

    assert call("http://files.example.com/a", gateway.url).is_success
    assert call("http://other.example.com/a", gateway.url).status_code == 403
    assert call(f"{gateway.url}/v1/messages").is_success
    assert [(request["line"], request["headers"].get("proxy-authorization")) for request in proxy.requests] == [
        ("POST http://files.example.com/a", "Basic bWU6cHc="),
        ("CONNECT api.example.com:443", "Basic bWU6cHc="),
        ("POST /v1/messages", None),
    ]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", b"400"),
        (b"CONNECT example.com HTTP/1.1\r\nhost: a\r\n\r\n", b"400"),
        (b"GET ftp://example.com/ HTTP/1.1\r\nhost: a\r\n\r\n", b"400"),
        (b"GET http://[::1/ HTTP/1.1\r\nhost: a\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nhost: a\r\nx: " + b"a" * 20_000, b"400"),
        (b"GET / HTTP/1.1\r\nhost: a\r\n\r\n", b"403"),
    ],
    ids=["not http", "no port", "scheme", "host", "endless header", "no provider"],
)
def test_a_bad_request_is_answered_and_the_gateway_goes_on(stack, request_bytes, status):
    gateway = serve(stack)
    assert [raw(gateway, request_bytes).split()[1] for _ in range(2)] == [status] * 2


def test_refusals_are_recorded_up_to_a_limit_and_without_telemetry(stack):
    gateway = serve(stack, unneeded_hosts=["0.example.com"])
    for number in range(MOST_NAMED + 5):
        assert b"403" in raw(gateway, b"CONNECT %d.example.com:443 HTTP/1.1\r\nhost: a\r\n\r\n" % number)
    assert list(gateway.refused) == [f"{number + 1}.example.com:443" for number in range(MOST_NAMED)]
