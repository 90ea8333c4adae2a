"""The calls that have started and not ended, and whether one that is left in the background is unfinished work.

An agent that ends its turn while a build or an edit still runs has not finished. One that leaves a server running has.
A command is taken for a server if it is seen to accept connections, or if its words say that it never ends.
"""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from shunter_worker.backends.steps import Step
from shunter_worker.process.inspection import activities

MOST_OPEN_CALLS = 1000
"""How many calls are remembered while their ends are awaited."""
LOOK_SECONDS = 0.5
"""How often the processes of background commands are looked at."""

_BUSY_SHARE = 0.2  # of one core. A server that polls for changed files uses less, and a test suite more
_SEPARATOR = re.compile(r"&&|\|\||[;\n|]|(?<!>)&(?!>)")
_ENDLESS_LOOP = re.compile(r"\s*while (?:true|:)\s*[;\n](?!.*\b(?:break|exit)\b).*\bdone\b[^;\n]*", re.DOTALL)
_ENDLESS = re.compile(
    r"""(?:(?:\w+=\S*|nohup|exec|env|npx|bunx|(?:uv|poetry|pipenv)\ run|bundle\ exec)\ +)*
    (?: (?:npm|pnpm|yarn|bun|make)\ (?:run\ )?(?:dev|start|serve|watch|preview|storybook)
      | (?:python[\d.]*\ (?:-u\ )?-m\ )?(?:http\.server|uvicorn|gunicorn|flask\ run|mkdocs\ serve|streamlit\ run)
      | (?:next|nuxt|astro|ng|vite|webpack|jekyll|hugo|rails|cargo)\ (?:dev|start|serve|server|watch)
      | vite(?!\ build) | nodemon | http-server | watch | php\ -S | tail\ (?:.*\ )?-[fF]
      | .*\ (?:runserver|--watch(?:All)?)
      | sleep\ (?:infinity|\d{3,}s?|[6-9]\ds?|\d+[mhd])
    )(?:\s.*)?""",
    re.VERBOSE,
)
# Parts of a command that leave nothing undone if they are ended.
_INCIDENTAL = re.compile(r"(?:cd|export|source|\.|sleep|wait|tee|head|grep)(?:\s.*)?|echo\b[^>]*")


def never_ends(command: str) -> bool:
    """Whether the command is a server, a watcher or a long pause, with no other work before or after it."""
    if _ENDLESS_LOOP.fullmatch(command):
        return True
    work = [part for part in _parts(command) if not _ENDLESS.fullmatch(part)]
    return work != _parts(command) and all(map(_INCIDENTAL.fullmatch, work))


def _does_nothing(command: str) -> bool:
    return all(map(_INCIDENTAL.fullmatch, _parts(command)))


def _parts(command: str) -> list[str]:
    return [part.strip() for part in _SEPARATOR.split(command) if part.strip()]


@dataclass
class OpenCall:
    """A call's latest step, and what has been seen of its processes."""

    step: Step
    is_server: bool = False
    """It is not expected to end."""
    is_busy: bool = False
    """It was computing when last looked at, as a test suite with a port of its own would be."""
    is_gone: bool = False
    """None of its processes was found when last looked for."""
    cpu_seconds: float = 0

    @property
    def is_worth_waiting_for(self) -> bool:
        """Whether the agent may be counting on its end."""
        return self.is_busy or not self.is_server

    @property
    def is_work(self) -> bool:
        """Whether ending it would leave something undone."""
        return not self.is_server and not _does_nothing(self.step.text)


class OpenCalls:
    """Reduced from a run's steps."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._calls: dict[str, OpenCall] = {}
        self._looked_at = time.monotonic()

    def after(self, step: Step) -> None:
        """Takes in the next step of a tool."""
        if step.phase == "ended":
            self._calls.pop(step.call_id, None)
        elif step.call_id in self._calls or len(self._calls) < MOST_OPEN_CALLS:
            self._calls[step.call_id] = OpenCall(step, is_server=step.background and never_ends(step.text))

    def get(self, call_id: str) -> Step | None:
        """The latest step of that call, if it is open."""
        call = self._calls.get(call_id)
        return call.step if call else None

    @property
    def foreground(self) -> list[Step]:
        """The calls that the agent is waiting for."""
        return [call.step for call in self._calls.values() if not call.step.background]

    @property
    def background(self) -> list[OpenCall]:
        """The calls that it went on without."""
        return [call for call in self._calls.values() if call.step.background]

    def look(self, *, at_once: bool = False) -> None:
        """Brings up to date what is known of the background commands' processes, if that is due."""
        calls = self.background
        seconds = time.monotonic() - self._looked_at
        is_due = seconds >= LOOK_SECONDS
        if not calls or not (is_due or at_once):
            return
        running = activities(self._folder, [call.step.text for call in calls])
        for call in calls:
            activity = running.get(call.step.text)
            call.is_gone = activity is None
            if activity and activity.listens:
                call.is_server = True
            if activity and is_due:
                call.is_busy = activity.cpu_seconds - call.cpu_seconds > _BUSY_SHARE * seconds
                call.cpu_seconds = activity.cpu_seconds
        if is_due:
            self._looked_at = time.monotonic()
