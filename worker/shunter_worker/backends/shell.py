"""A CLI that finds no shell tells only the model, which answers without its commands. The run still exits with 0."""

import re
import shutil
from collections.abc import Mapping

from shunter.model.failures import Category, Failure
from shunter.text import preview
from shunter_worker.backends.steps import Step

# The CLIs' own words. What a command printed never starts an error, so an agent's work cannot be taken for these.
_NO_SHELL = re.compile(r"No suitable shell found|spawn (?P<program>\S{1,200}) (?:ENOENT|EACCES)")


class ShellWatch:
    """Follows a run's steps for a command that could not be started at all."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._path = env.get("PATH", "")
        self.failure: Failure | None = None
        """Set once a command has found no shell."""

    def on_step(self, step: Step) -> None:
        """Takes the run's next step."""
        complaint = _NO_SHELL.match(step.error or "")
        if step.type != "ran" or complaint is None:
            return
        if complaint["program"] and shutil.which(complaint["program"], path=self._path):
            return  # Node says the same when the agent names a folder that does not exist
        message = f"The CLI cannot run commands on this host: {preview(complaint[0])}"
        hint = "Install bash on the worker, and keep it on the PATH that the backend gets."
        self.failure = Failure.of(Category.CONFIG, message, hint=hint, host_fault="backend")
