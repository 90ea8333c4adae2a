"""Answers the connections that a sandbox makes to its own loopback."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

import h11
import structlog

from shunter.settings.hosts import GATEWAY_PORT
from shunter.text import preview
from shunter_worker.sandbox.gateway.peer import Header, Peer, end_to_end, exchange, splice
from shunter_worker.sandbox.gateway.rules import Address, Destination, Rules, matches, may_have_key
from shunter_worker.sandbox.gateway.upstream import Route, Upstream, is_same_host, login_header, own_addresses, resolve
from shunter_worker.sandbox.needs import Provider, stand_in

log = structlog.get_logger()

_MOST_CONNECTIONS = 128
"""At once, on each port. Later ones wait in the kernel, so one sandbox cannot use up the worker's descriptors."""
MOST_NAMED = 20
"""Hosts that are recorded as refused, and as unreachable."""
_REQUEST_SECONDS = 60
_SHORTAGE_PAUSE_SECONDS = 0.2
_ITSELF = (Destination("127.0.0.1", GATEWAY_PORT), Destination("localhost", GATEWAY_PORT))

_Handler = Callable[[Peer], Awaitable[None]]


class _Refused(Exception):
    """The rules forbid it."""


class _Unreachable(Exception):
    """It is allowed, but no connection could be made."""


class Gateway:
    """One for each sandbox, so that whoever can reach it is entitled to all that its rules allow."""

    def __init__(self, rules: Rules, upstream: Upstream) -> None:
        self._rules = rules
        self._upstream = upstream
        self._services = [Destination.parse(service) for service in rules.services]
        self.ports = [GATEWAY_PORT, *(service.port for service in self._services)]
        """Where it must listen inside."""
        self.refused: dict[str, str] = {}
        """The reason for each HOST:PORT that was refused."""
        self.unreachable: dict[str, str] = {}
        """The error for each HOST:PORT that is allowed, and failed when it was last tried."""
        self.received = threading.Event()
        """Set whenever data comes from outside. Whoever watches for signs of life clears it."""

    async def serve(self, listeners: Sequence[socket.socket]) -> None:
        """Runs until it is cancelled. There is one listener for each of `ports`."""
        handlers: list[_Handler] = [self._handle_http]
        handlers += [partial(self._handle_service, service) for service in self._services]
        async with asyncio.TaskGroup() as group:
            for listener, handler in zip(listeners, handlers, strict=True):
                group.create_task(_accept(listener, handler, group))

    async def _handle_service(self, service: Destination, client: Peer) -> None:
        with suppress(_Refused, _Unreachable):
            server = await self._open(service, None, tunnel=True)
            await _using(server, splice(client, server))

    async def _handle_http(self, client: Peer) -> None:
        try:
            async with asyncio.timeout(_REQUEST_SECONDS):
                request = await client.receive()
            if isinstance(request, h11.Request):
                await self._dispatch(client, request)
        except _Refused as refusal:
            await client.answer(HTTPStatus.FORBIDDEN, str(refusal))
        except _Unreachable as error:
            await client.answer(HTTPStatus.BAD_GATEWAY, str(error))
        except (ValueError, h11.RemoteProtocolError) as error:
            await client.answer(HTTPStatus.BAD_REQUEST, preview(str(error)))

    async def _dispatch(self, client: Peer, request: h11.Request) -> None:
        target = request.target.decode("ascii")
        if request.method == b"CONNECT":
            await self._tunnel(client, Destination.parse(target))
        elif target.startswith("/"):
            await self._call_provider(client, request, target)
        elif Destination.of_url(target) in _ITSELF:  # from a client that ignores NO_PROXY
            await self._call_provider(client, request, _path_and_query(target))
        else:
            server, onward = await self._prepare(request, target, end_to_end(request.headers))
            await _using(server, exchange(client, server, onward))

    async def _tunnel(self, client: Peer, destination: Destination) -> None:
        server = await self._open(destination, "https", tunnel=True)

        async def carry() -> None:
            await client.receive()  # the end of the request
            await client.send(h11.Response(status_code=HTTPStatus.OK, reason="Connection established", headers=[]))
            client.start_again()
            await splice(client, server)

        await _using(server, carry())

    async def _call_provider(self, client: Peer, request: h11.Request, target: str) -> None:
        provider = self._rules.provider
        if provider is None:
            raise _Refused("this is a proxy, so a request must name a host")
        if any(name == b"upgrade" and value.lower() == b"websocket" for name, value in request.headers):
            await client.answer(HTTPStatus.UPGRADE_REQUIRED, "WebSockets are not passed on")  # a CLI then uses HTTP
            return
        headers = end_to_end(request.headers)
        if provider.keys:
            if request.method not in (b"GET", b"POST") or not may_have_key(provider, target):
                raise _Refused("the key is added only to requests for a model")
            headers = _with_keys(headers, provider)
        if not any(name == b"authorization" for name, _ in headers):
            headers += login_header(b"authorization", provider.url)
        base = urlsplit(provider.url)
        # No reply at all, as without a gateway: a CLI would take a 502 for the provider's own.
        with suppress(_Unreachable):
            server, onward = await self._prepare(request, f"{base.scheme}://{base.netloc}{target}", headers)
            await _using(server, exchange(client, server, onward))

    async def _prepare(self, request: h11.Request, url: str, headers: list[Header]) -> tuple[Peer, h11.Request]:
        """A connection for the URL, and the request to send on it. Its Host is the one that was checked."""
        destination = Destination.of_url(url)
        parts = urlsplit(url)
        authority = parts.netloc.rpartition("@")[2]
        headers = [(b"host", authority.encode()), *(header for header in headers if header[0] != b"host")]
        target = _path_and_query(url)
        tls = parts.scheme == "https"
        proxy = self._upstream.proxy_for(destination, parts.scheme)
        if proxy and not tls:
            target = f"http://{authority}{target}"
            headers += login_header(b"proxy-authorization", proxy)
        onward = h11.Request(method=request.method, target=target, headers=headers)
        return await self._open(destination, parts.scheme, tunnel=tls, tls=tls), onward

    async def _open(self, destination: Destination, scheme: str | None, *, tunnel: bool, tls: bool = False) -> Peer:
        """Checks the destination, and connects. A service has no `scheme`: settings name it, and it has no proxy."""
        try:
            if scheme is None:
                route = Route(destination, await resolve(destination))
            else:
                route = await self._allowed_route(destination, self._upstream.proxy_for(destination, scheme))
            if await self._is_redis(route):
                raise self._refusal(destination, "it is the fleet's Redis")
            server = await self._upstream.open(route, tunnel=tunnel, tls=tls)
        except (OSError, ValueError, h11.ProtocolError) as error:
            cause = preview(str(error)) or "it timed out"
            _record(self.unreachable, destination, cause)
            raise _Unreachable(f"cannot reach {destination}: {cause}") from None
        self.unreachable.pop(str(destination), None)
        server.on_data = self.received.set
        return server

    async def _allowed_route(self, destination: Destination, proxy: str | None) -> Route:
        if not self._rules.allows_name(destination):
            raise self._refusal(destination, "it is not in hosts")
        try:
            addresses = await resolve(destination)
        except socket.gaierror:
            if proxy:  # behind one, a host often cannot look up outside names
                return Route(destination, (), proxy)
            raise
        own = own_addresses()
        allowed = [address for address in addresses if self._rules.allows_address(destination, address, own)]
        if not allowed or (proxy and allowed != addresses):  # a proxy picks among them for itself
            raise self._refusal(destination, "its address is private, and not in private_networks")
        return Route(destination, allowed, proxy)

    async def _is_redis(self, route: Route) -> bool:
        redis = self._rules.redis
        if redis is None or redis.port != route.destination.port:
            return False
        addresses: list[Address] = await resolve(redis)
        return any(is_same_host(address, addresses) for address in route.addresses)

    def _refusal(self, destination: Destination, reason: str) -> _Refused:
        if not matches(destination, self._rules.unneeded_hosts):
            _record(self.refused, destination, reason)
        return _Refused(f"{destination} is refused: {reason}")


async def _accept(listener: socket.socket, handler: _Handler, group: asyncio.TaskGroup) -> None:
    listener.setblocking(False)
    slots = asyncio.Semaphore(_MOST_CONNECTIONS)

    async def serve(connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError, h11.ProtocolError):
                client = Peer(h11.SERVER, *await asyncio.open_connection(sock=connection))
                await _using(client, handler(client))
        except Exception as error:  # one connection must not end the others, nor the watch on the caps
            log.error("gateway_failed", exc_info=error)
        finally:
            slots.release()

    while True:
        await slots.acquire()
        try:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # such as when the worker has no descriptor to spare
            slots.release()
            await asyncio.sleep(_SHORTAGE_PAUSE_SECONDS)
        else:
            group.create_task(serve(connection))


async def _using(peer: Peer, work: Awaitable[None]) -> None:
    """Does the work, and closes the connection whatever comes of it."""
    try:
        await work
        await peer.close()
    finally:
        peer.abort()


def _with_keys(headers: list[Header], provider: Provider) -> list[Header]:
    """Only in the headers that are meant for a key: a server might repeat any other in its reply."""
    replaced = []
    for name, value in headers:
        if name.decode() in provider.key_headers:
            for variable, key in provider.keys.items():
                value = value.replace(stand_in(variable).encode(), key.strip().encode())
        replaced.append((name, value))
    return replaced


def _path_and_query(url: str) -> str:
    parts = urlsplit(url)
    path = parts.path or "/"
    return f"{path}?{parts.query}" if parts.query else path


def _record(reasons: dict[str, str], destination: Destination, reason: str) -> None:
    if len(reasons) < MOST_NAMED:
        reasons[preview(str(destination))] = reason
