"""A headless Chromium that talks to nothing but loopback."""

import tempfile
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import program

_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextmanager
def chromium():
    executable = program("chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, sync_playwright() as playwright:
        env = {"HOME": home, "PATH": "/usr/bin:/bin"}
        with playwright.chromium.launch(executable_path=executable, args=_QUIET, env=env) as browser:
            yield browser
