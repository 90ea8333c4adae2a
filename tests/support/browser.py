"""A headless Chromium that talks to nothing but loopback."""

import tempfile
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.tools import program

_PATIENCE_MILLISECONDS = 90_000
_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)

expect.set_options(timeout=_PATIENCE_MILLISECONDS)


@contextmanager
def chromium():
    executable = program("chromium-headless-shell")  # the full browser takes far more CPU for each page
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, sync_playwright() as playwright:
        env = {"HOME": home, "PATH": "/usr/bin:/bin"}
        with playwright.chromium.launch(executable_path=executable, args=_QUIET, env=env) as browser:
            yield browser


@contextmanager
def new_page(browser, server, **options):
    """A page with cookies of its own. An error in a script, or a breach of the content policy, fails the test."""
    faults = []
    with browser.new_context(base_url=server.url, **options) as context:
        context.set_default_timeout(_PATIENCE_MILLISECONDS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        yield page
    assert faults == []
