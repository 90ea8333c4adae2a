"""The gateway's connections to the outside: direct, or through the worker's own proxy."""

import asyncio
import base64
import ipaddress
import os
import socket
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from urllib.parse import unquote, urlsplit

import h11

from shunter_worker.sandbox.gateway.peer import Header, Peer
from shunter_worker.sandbox.gateway.rules import Address, Destination, matches, unwrapped

CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
)
"""Each names certificates that a program trusts, so the gateway trusts them on its behalf."""

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Route:
    """How to reach a destination that has been allowed."""

    destination: Destination
    addresses: Sequence[Address]
    """The very ones that were checked, so that a second look-up cannot give others."""
    proxy: str | None = None
    """The URL of the worker's proxy, if that is to make the connection."""


class Upstream:
    """Connects as a program with this environment would, outside a sandbox."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def proxy_for(self, destination: Destination, scheme: str) -> str | None:
        """The proxy that the usual variables choose for it. This host's loopback is never behind one."""
        proxy = self._variable(f"{scheme}_proxy") or self._variable("all_proxy")
        exceptions = ["localhost", "127.0.0.0/8", "::1", *self._variable("no_proxy").replace(",", " ").split()]
        if not proxy or any(_is_excepted(destination, entry) for entry in exceptions):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _variable(self, name: str) -> str:
        return self._env.get(name) or self._env.get(name.upper(), "")

    async def open(self, route: Route, *, tunnel: bool, tls: bool = False) -> Peer:
        """Without `tunnel`, a route with a proxy ends at that proxy, which is then to be sent whole URLs."""
        if route.proxy:
            proxy = Destination.of_url(route.proxy)
            peer = await _connect(await resolve(proxy), proxy.port)
        else:
            peer = await _connect(route.addresses, route.destination.port)
        try:
            async with asyncio.timeout(3 * _CONNECT_SECONDS):
                if route.proxy and route.proxy.startswith("https:"):
                    await self._start_tls(peer, proxy.host)
                if route.proxy and tunnel:
                    await _open_tunnel(peer, route.destination, route.proxy)
                if tls:
                    await self._start_tls(peer, route.destination.host)
        except BaseException:
            peer.abort()
            raise
        return peer

    async def _start_tls(self, peer: Peer, host: str) -> None:
        trusted = tuple(self._env[name] for name in CERTIFICATE_VARIABLES if self._env.get(name))
        await peer.writer.start_tls(_tls_context(trusted), server_hostname=host)


async def resolve(destination: Destination) -> list[Address]:
    """Its addresses, in the order in which to try them."""
    found = await asyncio.get_running_loop().getaddrinfo(*destination, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ipaddress.ip_address(address[0]) for *_, address in found))


def own_addresses() -> set[Address]:
    """Those of this host's interfaces."""
    import psutil  # on use, since every worker loads this module

    links = [link for links in psutil.net_if_addrs().values() for link in links]
    addresses = [link.address for link in links if link.family in (socket.AF_INET, socket.AF_INET6)]
    return {ipaddress.ip_address(address.partition("%")[0]) for address in addresses}


def is_same_host(address: Address, others: Sequence[Address]) -> bool:
    """Whether it is one of the others, or it and one of them both lead to this host."""
    own = own_addresses()

    def is_here(each: Address) -> bool:
        return each.is_loopback or each.is_unspecified or each in own

    address = unwrapped(address)
    return any(address == other or (is_here(address) and is_here(other)) for other in map(unwrapped, others))


def login_header(name: bytes, url: str) -> list[Header]:
    """The header for the login that a URL holds, if it holds one."""
    parts = urlsplit(url)
    if parts.username is None:
        return []
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    return [(name, b"Basic " + base64.b64encode(login.encode()))]


def _is_excepted(destination: Destination, entry: str) -> bool:
    """An entry of NO_PROXY is a network, or a name that includes those below it."""
    try:
        return ipaddress.ip_address(destination.host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        name = entry.removeprefix("*.").removeprefix(".")
    try:
        return matches(destination, [name, f"*.{name}"])
    except ValueError:
        return False


async def _connect(addresses: Sequence[Address], port: int) -> Peer:
    failure = OSError("it has no address")
    for address in addresses:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return Peer(h11.CLIENT, *await asyncio.open_connection(str(address), port))
        except OSError as error:
            failure = error
    raise failure


async def _open_tunnel(peer: Peer, destination: Destination, proxy: str) -> None:
    authority = str(destination).encode()
    headers = [(b"host", authority), *login_header(b"proxy-authorization", proxy)]
    await peer.send(h11.Request(method="CONNECT", target=authority, headers=headers), h11.EndOfMessage())
    reply = await peer.receive()
    if not isinstance(reply, h11.Response):
        raise OSError("the worker's proxy gave no answer")
    if not 200 <= reply.status_code < 300:
        raise OSError(f"the worker's proxy answered {reply.status_code}")
    peer.start_again()


@cache
def _tls_context(trusted: tuple[str, ...]) -> ssl.SSLContext:
    import httpx  # on use, since every worker loads this module

    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    for path in trusted:
        if os.path.isdir(path):
            context.load_verify_locations(capath=path)
        elif os.path.isfile(path):
            context.load_verify_locations(cafile=path)
    return context
