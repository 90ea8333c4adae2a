"""A model that works through numbered steps, for the real CLIs, and what tests of resuming need around it."""

import json
import re

from tests.support.mock_apis import claude, codex, gemini
from tests.support.real_clis import BACKENDS, MOCKS, SAY, SHELL
from tests.support.tools import program

RATE_LIMITED = {
    "codex": lambda: codex.http_error(429, "Rate limit reached. Try again in 1s.", code="rate_limit_exceeded"),
    "claude": lambda: claude.error(429, "rate_limit_error", "Too many requests"),
    "gemini": lambda: gemini.error(
        429, "RESOURCE_EXHAUSTED", "You exceeded your quota.", [gemini.detail("RetryInfo", retryDelay="1s")]
    ),
}
STALLED = {
    "codex": lambda: codex.unfinished(ending="hang"),
    "claude": lambda: claude.text("Half a sen", fault="stall"),
    "gemini": lambda: gemini.text("Half a sen", fault="stall"),
}
TOKENS_A_CALL = {"codex": 150, "claude": 110, "gemini": 110}


def step(number):
    """A command that makes one file. What it prints is not in its own text, so only a finished step has it."""
    return f"echo {number} > step{number}.txt; echo FINISHED-{100 + number} | tr A-Z a-z"


def finished_steps(request):
    return sorted({int(number) for number in re.findall(r"finished-1(\d\d)", json.dumps(request))})


class Model:
    """Asks for the first step whose result is not in the history, and answers when there is none.

    `instead` has, by a step's number, the replies that come before its own. `calls` are the requests so far.
    """

    def __init__(self, name, steps):
        self.name = name
        self.steps = steps
        self.instead = {}
        self.calls = []
        self.api = MOCKS[name]([self._reply])

    def _reply(self, request):
        self.calls.append(request)
        number = max(finished_steps(request), default=0) + 1
        if self.instead.get(number):
            reply = self.instead[number].pop(0)
            return reply() if callable(reply) else reply
        if number > self.steps:
            return SAY[self.name]("Done.")
        return SHELL[self.name](step(number))

    def backend(self, fleet):
        """With a new home each time."""
        return BACKENDS[self.name](self.api, fleet.folder)

    def __enter__(self):
        self.api.__enter__()
        return self

    def __exit__(self, *error):
        self.api.__exit__(*error)


def sandbox_settings(fleet, mode):
    if mode == "bubblewrap" and not (fleet.bin / "bwrap").exists():
        (fleet.bin / "bwrap").symlink_to(program("bwrap"))
    return {"sandbox": {"mode": mode}}


def checkpoint_keys(fleet, job):
    return fleet.redis.raw.keys(f"shunter:part:{job.id}:checkpoint:*")


def history(job, *events):
    return [(line.event, line.detail) for line in job.history if line.event in events]


def continuations(job):
    return history(job, "resumed", "handed_over", "started_afresh")
