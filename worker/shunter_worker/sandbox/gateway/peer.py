"""One end of a connection, and passing HTTP or plain bytes between two. Nothing is held but the piece in hand."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import h11

Header = tuple[bytes, bytes]

_PIECE_BYTES = 65536
# These describe one connection, and so are not passed on. h11 reads and writes the framing itself.
_HOP_BY_HOP = frozenset(
    {
        b"connection",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"upgrade",
    }
)
_CLOSE = (b"connection", b"close")


class Peer:
    """A connection that carries one HTTP exchange, or becomes a tunnel."""

    def __init__(
        self, role: type[h11.CLIENT] | type[h11.SERVER], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._role = role
        self._http = h11.Connection(role)
        self._early = b""
        self.reader = reader
        self.writer = writer
        self.on_data: Callable[[], object] = lambda: None
        """Called whenever bytes come from this side."""

    async def _read(self) -> bytes:
        data = await self.reader.read(_PIECE_BYTES)
        if data:
            self.on_data()
        return data

    async def receive(self) -> object:
        """The next of h11's events."""
        while True:
            event = self._http.next_event()
            if event is not h11.NEED_DATA:
                return event
            self._http.receive_data(await self._read())

    async def send(self, *events: h11.Event) -> None:
        """Returns once the other side has room for more."""
        for event in events:
            self.writer.write(self._http.send(event) or b"")
        await self.writer.drain()

    async def answer(self, status: HTTPStatus, text: str) -> None:
        """The gateway's own reply. The rest of the request is read, or closing would reset the connection."""
        headers = [(b"content-type", b"text/plain"), _CLOSE]
        await self.send(h11.Response(status_code=status, reason=status.phrase, headers=headers))
        await self.send(h11.Data(f"Shunter's sandbox: {text}\n".encode()), h11.EndOfMessage())
        while self._http.their_state is h11.SEND_BODY:
            await self.receive()

    def start_again(self) -> None:
        """After a CONNECT has succeeded, what follows is a new conversation."""
        self._early = bytes(self._http.trailing_data[0])
        self._http = h11.Connection(self._role)

    async def pour_into(self, other: "Peer") -> None:
        """Passes bytes on until this side has no more."""
        other.writer.write(self._early)
        while data := await self._read():
            other.writer.write(data)
            await other.writer.drain()
        if other.writer.can_write_eof():
            other.writer.write_eof()

    async def close(self) -> None:
        """Once all that was written has been sent."""
        self.writer.close()
        await self.writer.wait_closed()

    def abort(self) -> None:
        """At once."""
        self.writer.transport.abort()


def end_to_end(headers: Iterable[Header]) -> list[Header]:
    """The headers to pass on. Each connection serves one request, so that each request is checked."""
    kept = [(name, value) for name, value in headers if name not in _HOP_BY_HOP]
    if any(name == b"transfer-encoding" for name, _ in kept):  # with both, two servers could disagree on the end
        kept = [(name, value) for name, value in kept if name != b"content-length"]
    return [*kept, _CLOSE]


async def splice(client: Peer, server: Peer) -> None:
    """Passes bytes both ways, until both sides have finished or one fails."""
    await _run_until(asyncio.FIRST_EXCEPTION, client.pour_into(server), server.pour_into(client))


async def exchange(client: Peer, server: Peer, request: h11.Request) -> None:
    """Streams the request and its response. A client that hangs up ends it, so that no model writes for nobody."""
    await server.send(request)
    await _run_until(asyncio.FIRST_COMPLETED, _pass_request(client, server), _pass_response(server, client))


async def _pass_request(client: Peer, server: Peer) -> None:
    with suppress(OSError):  # a server may refuse a request before it has read it all, and its answer must get through
        await _pass_body(client, server)
    while await client.reader.read(_PIECE_BYTES):
        pass


async def _pass_response(server: Peer, client: Peer) -> None:
    head = await server.receive()
    while isinstance(head, h11.InformationalResponse):
        await client.send(h11.InformationalResponse(status_code=head.status_code, headers=[]))
        head = await server.receive()
    if isinstance(head, h11.Response):
        headers = end_to_end(head.headers)
        await client.send(h11.Response(status_code=head.status_code, reason=head.reason, headers=headers))
        await _pass_body(server, client)


async def _pass_body(source: Peer, target: Peer) -> None:
    event = await source.receive()
    while isinstance(event, h11.Data):
        await target.send(h11.Data(event.data))
        event = await source.receive()
    await target.send(h11.EndOfMessage())


async def _run_until(condition: str, *work: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=condition)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)  # either side may drop, which the other sees for itself
