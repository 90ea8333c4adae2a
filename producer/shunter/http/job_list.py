"""A page of whole jobs as a response, with only one job in memory at a time."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from shunter.client.aio import AsyncClient
from shunter.model.job import Job
from shunter.model.summary import SummaryPage

_PIECE_BYTES = 1024 * 1024


async def page_response(client: AsyncClient, page: SummaryPage) -> StreamingResponse:
    """The JSON of a `Page`. It waits in a temporary file until it is whole, so that an error still gets its status."""
    with ExitStack() as stack:
        spool = stack.enter_context(SpooledTemporaryFile(_PIECE_BYTES))
        spool.write(b'{"jobs":[')
        separator = b""
        async for job in client.get_each(summary.id for summary in page.jobs):
            spool.write(separator)
            await asyncio.to_thread(_write, spool, job)
            separator = b","
        spool.write(f'],"next_cursor":{json.dumps(page.next_cursor)}}}'.encode())
        stack.pop_all()
    headers = {"Content-Length": str(spool.tell())}
    return StreamingResponse(_pieces(spool), headers=headers, media_type="application/json")


def _write(spool: IO[bytes], job: Job) -> None:
    spool.write(to_json(job))


def _pieces(spool: IO[bytes]) -> Iterator[bytes]:
    with spool:
        spool.seek(0)
        yield from iter(lambda: spool.read(_PIECE_BYTES), b"")
