"""Regenerates dashboard.png. From the project's root: `python -m docs.images.dashboard`.

Every job is real: a real worker runs it, with a line of shell as its agent. Two things are staged. The error counters
of each wave of jobs are moved back by some hours, so that the chart covers a night, and the host's name is replaced.
"""

import getpass
import socket
import tempfile
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from tests.support import agents
from tests.support.api import serve
from tests.support.browser import chromium
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

PROMPTS = (
    "Review the change to the invoice rounding rules",
    "Find why test_refund_window is flaky, and fix it",
    "Upgrade the billing service to pydantic 2",
    "Write release notes for the payments API",
    "Add an index for the slow ledger query",
    "Summarise last night's failed deployments",
    "Remove the unused feature flags from checkout",
)
# A letter for each way in which codex fails a job, and the jobs of each hour up to this one.
FAULTS = {
    "o": agents.OVERLOADED,
    "n": agents.fails("stream disconnected before completion: connection reset by peer"),
    "c": agents.fails("Segmentation fault", 139),
    "r": agents.REFUSED,
    "q": agents.QUOTA,
    "h": agents.HANG,
    ".": agents.ANSWER,
}
NIGHT = [
    "n..",
    "..",
    "c.n.",
    "..",
    "o.",
    "n.c.",
    "o.o.n",
    "oo.ooon.",
    "oooo.ooon.o.c",
    "oooo.onn.",
    "o.o.n",
    "o.",
    "c.",
]
NIGHT += ["..", "n.", "n.n.o", "c.n.", "o..", "n.o.c"]


@contextmanager
def staged_night():
    """Yields the installation and its server, with jobs in every state."""
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis, Fleet(Path(folder, "f"), redis) as fleet:
        fault = Path(folder, "fault")
        scripted = f"case $(cat {fault}) in " + "".join(f"{key}) {step};; " for key, step in FAULTS.items()) + "esac"
        backends = {"codex": agents.agent(scripted), "claude": agents.agent("grep -q Upgrade && sleep 600; echo ok")}
        never_closed = {"overloaded": {"close_seconds": 0}, "network": {"close_seconds": 0}}
        fleet.start(backends=backends, retry={"attempts": 1}, policy=never_closed)
        server = serve(fleet)
        prompts = cycle(prompt for prompt in PROMPTS if "Upgrade" not in prompt)

        def run(letters):
            for letter in letters:
                fault.write_text(letter)
                fleet.run(next(prompts), tags=["nightly"])

        for hours_ago, letters in zip(range(len(NIGHT), 0, -1), NIGHT, strict=True):
            run(letters)
            _backdate_errors(redis.raw, hours_ago)
        run("o.rq")
        fleet.await_job(fleet.client.submit(next(prompts), chain="codex"), "waiting")
        fleet.await_job(fleet.client.submit(PROMPTS[2]), "running")
        run(".")
        until(lambda: fleet.client.workers()[0].running == 1)
        yield fleet, server


def _backdate_errors(redis, hours):
    hour = redis.time()[0] // 3600
    if redis.exists(key := f"shunter:errors:{hour}"):
        redis.rename(key, earlier := f"shunter:errors:{hour - hours}")
        redis.zadd("shunter:periods", {earlier: (hour - hours + 1) * 3600})


def photograph(fleet, url, path, height=None):
    """The top `height` pixels of the page, or all of it. Nothing in it may name this machine."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": height or 720}, color_scheme="dark")
        page.goto(url)
        rename = "host => document.body.innerHTML = document.body.innerHTML.replaceAll(`@${host}`, '@build-01')"
        page.evaluate(rename, socket.gethostname())
        private = (f"@{socket.gethostname()}", f"{getpass.getuser()}@", str(fleet.folder.parent))
        assert not any(text in page.inner_text("body") for text in private)
        page.screenshot(path=path, full_page=height is None)


def main():
    with staged_night() as (fleet, server):
        photograph(fleet, server.url, Path(__file__).with_suffix(".png"), height=1010)


if __name__ == "__main__":
    main()
