"""The dashboard as a browser without JavaScript uses it, with the application in this process."""

import asyncio
import html
import re
from contextlib import contextmanager

import httpx

from shunter import AsyncClient
from shunter.http.app import create_app


class InProcess(httpx.BaseTransport):
    def __init__(self, app):
        self._transport = httpx.ASGITransport(app)

    def handle_request(self, request):
        async def answer():
            response = await self._transport.handle_async_request(request)
            return httpx.Response(response.status_code, headers=response.headers, content=await response.aread())

        return asyncio.run(answer())


@contextmanager
def site_of(settings, url="http://localhost"):
    client = AsyncClient(settings=settings)
    try:
        yield httpx.Client(transport=InProcess(create_app(client)), base_url=url, follow_redirects=True)
    finally:
        asyncio.run(client.close())


def send(site, page, form_id, *, follow=True, **typed):
    """Submits one of a page's forms."""
    action, body = re.search(
        f'<form id="{form_id}" method="post" action="(.*?)">(.*?)</form>', page.text, re.S
    ).groups()
    hidden = {name: html.unescape(value) for name, value in re.findall('"hidden" name="(.*?)" value="(.*?)"', body)}
    return site.post(action, data=hidden | typed, follow_redirects=follow)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", page.text)).split())
