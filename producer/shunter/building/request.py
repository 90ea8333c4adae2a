"""What a caller asks of a build, and which of its options goes to which job."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from shunter.errors import InvalidInput
from shunter.submission.request import JobRequest
from shunter.tracker import Tracker, load, parse

TrackerSource = str | Path | Tracker | Mapping[str, Any]
"""The path of a tracker's file, or a tracker, which is then written nowhere."""

REFUSED_OPTIONS = ("schema", "after", "merge", "idempotency_key")
"""A build decides these itself."""

_CAPS = ("max_tokens", "max_cost_usd")
_FOR_THE_LAST_JOB = ("publish", "webhook")
_FOR_FEATURES = ("require_changes", "delay")


@dataclass(frozen=True)
class BuildRequest:
    """A valid tracker with valid options."""

    tracker: Tracker
    path: Path | None
    """The file that statuses are written to, if there is one."""
    options: Mapping[str, Any]
    """As they were given, `repo` included."""
    checked: JobRequest
    """The same, parsed."""

    @classmethod
    def parse(cls, tracker: TrackerSource, repo: str, options: Mapping[str, Any]) -> Self:
        """Raises `InvalidInput`."""
        given = {name: value for name, value in {**options, "repo": repo}.items() if value is not None}
        if not repo:
            raise InvalidInput("A build needs a repo")
        for name in ("prompt", *REFUSED_OPTIONS):
            if name in given:
                raise InvalidInput(f"A build takes no {name}: it decides that for each of its jobs")
        checked = JobRequest.parse({**given, "prompt": ""})
        if checked.access == "read-only":
            raise InvalidInput("A build changes files, so it cannot be read-only")
        if isinstance(tracker, str | Path):
            return cls(load(Path(tracker)), Path(tracker).absolute(), given, checked)
        if isinstance(tracker, Tracker):
            tracker = tracker.model_dump(mode="json")  # the model alone does not refuse a cycle
        return cls(parse(tracker), None, given, checked)

    def for_feature(self, prompt: str) -> JobRequest:
        """Unless the caller says otherwise, an agent that only talks has not built the feature."""
        return self._job(prompt, {"require_changes": True}, without=_FOR_THE_LAST_JOB, step="start")

    def for_last_job(self, prompt: str) -> JobRequest:
        """It alone publishes, and calls the webhook."""
        return self._job(prompt, {}, without=_FOR_FEATURES, step="publish")

    def _job(self, prompt: str, defaults: Mapping[str, Any], *, without: tuple[str, ...], step: str) -> JobRequest:
        options = {name: value for name, value in self.options.items() if name not in (*without, *_CAPS)}
        if self.checked.approval != step:
            options.pop("approval", None)
        return JobRequest.parse({**defaults, **options, "merge": True, "prompt": prompt})
