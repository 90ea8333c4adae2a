"""Running a spec's scenarios through the real queue, and judging them by the jobs' records."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from shunter.acceptance.expectation import ExpectedError, expected_error, mismatch, placeholder
from shunter.acceptance.spec import Scenario
from shunter.client.sync import Client
from shunter.errors import InvalidInput, ShunterError
from shunter.model.fleet import AgentInfo, KnownNames
from shunter.model.job import Job
from shunter.model.record import Record
from shunter.team.grammar import LINE_ERRORS, parse
from shunter.team.models import TeamRun
from shunter.text import preview

Status = Literal["passed", "failed", "skipped", "error"]
"""`error` means that the scenario could not be tried, as when no worker took its job."""
Wait = Callable[[Sequence[Job], float], object]
"""Returns once the jobs have ended, or raises `TimeoutError` after so many seconds."""

_CHECK_SECONDS = 1.0
# A backend that is closed for longer than this needs a person, or hours. A test run should say so at once.
_CLOSED_PATIENCE = timedelta(seconds=60)


class ScenarioResult(Record):
    """How one scenario went. Its JSON is what `shunter accept --json` gives."""

    id: str
    """The scenario's id, such as `AT-001`."""
    status: Status
    """The verdict."""
    reason: str
    """For people: why it got that verdict."""
    cause: str | None = None
    """For programs: why it did not pass."""
    title: str
    """The rest of the scenario's heading."""
    spec: str
    """The path of its spec, as given."""
    team: str
    """The team that was made for this run of the spec."""
    commands: tuple[str, ...]
    """The team lines that its steps enter."""
    jobs: tuple[str, ...]
    """The ids of the jobs that they made."""
    seconds: float
    """How long it took."""


class _NotPassed(Exception):
    """Ends a scenario with any verdict but `passed`."""

    def __init__(self, cause: str, reason: str, status: Status = "failed") -> None:
        self.cause = cause
        self.reason = reason
        self.status = status


@dataclass
class _Progress:
    """What one scenario has done so far."""

    give_up_at: float
    runs: list[TeamRun] = field(default_factory=list)
    refusals: list[InvalidInput] = field(default_factory=list)

    @property
    def jobs(self) -> list[Job]:
        return [job for run in self.runs for job in run.jobs]


class SpecRun:
    """One spec in a team of its own: its scenarios share outputs with each other, and with nothing else."""

    def __init__(
        self, client: Client, spec: str, *, wait: Wait, scenario_seconds: float, options: Mapping[str, Any]
    ) -> None:
        self.team = f"accept-{secrets.token_hex(6)}"
        self._client = client
        self._spec = spec
        self._wait = wait
        self._scenario_seconds = scenario_seconds
        # With a deadline, jobs do not wait a day for a worker if this process is killed.
        self._options = {"deadline": scenario_seconds + 60, **options, "team": self.team}

    def run(self, scenario: Scenario) -> ScenarioResult:
        """Raises `InvalidInput` for a bad option, which says nothing about the scenario. No job outlives the call."""
        started = time.monotonic()
        progress = _Progress(started + self._scenario_seconds)
        status: Status = "passed"
        cause = None
        try:
            reason = self._judge(scenario, progress)
        except _NotPassed as fault:
            status = fault.status
            reason = fault.reason
            cause = fault.cause
        finally:
            with suppress(ShunterError):
                for job in reversed(progress.jobs):
                    self._client.cancel(job.id)
        return ScenarioResult(
            id=scenario.id,
            status=status,
            reason=reason,
            cause=cause,
            title=scenario.title,
            spec=self._spec,
            team=self.team,
            commands=scenario.commands,
            jobs=tuple(job.id for job in progress.jobs),
            seconds=time.monotonic() - started,
        )

    @cached_property
    def _roster(self) -> KnownNames:
        """As much of the fleet's names as the grammar needs."""
        agents = {agent.name: AgentInfo(aliases=agent.aliases) for agent in self._client.agents(self.team)}
        return KnownNames(backends=(), chain=(), agents=agents)

    def _judge(self, scenario: Scenario, progress: _Progress) -> str:
        """Returns why the scenario passed."""
        if not scenario.commands:
            raise _NotPassed("no_command", ". ".join(["No step enters a team command", *scenario.not_run]), "skipped")
        names = [name for agent, info in self._roster.agents.items() for name in (agent, *info.aliases)]
        stand_in = placeholder(scenario, names)
        if stand_in:
            raise _NotPassed("placeholder", f"`{preview(stand_in, 80)}` is a placeholder, not a command", "skipped")
        if scenario.not_run:  # it could not pass, so no agent is paid for the rest of it
            raise _NotPassed("step_not_run", ". ".join(scenario.not_run), "skipped")

        expected = expected_error(scenario)
        background = []
        for command in scenario.commands:
            run = self._submit(command, progress, expected)
            if run is None:
                continue
            if run.background:
                background.append(run)
            else:
                self._wait_for_answers(run, progress)
        for run in background:
            self._wait_for_answers(run, progress)

        if expected:
            return _judge_refusals(expected, progress.refusals)
        agents = dict.fromkeys(f"@{job.agent}" for job in progress.jobs)
        return f"Answered by {', '.join(agents)}"

    def _submit(self, command: str, progress: _Progress, expected: ExpectedError | None) -> TeamRun | None:
        """None if the command was refused, as the scenario expects one to be."""
        quoted = f"`{preview(command, 80)}`"
        newest_before = self._client.ids(limit=1, team=self.team)
        try:
            run = self._client.team(command, **self._options)
        except InvalidInput as refusal:
            if refusal.code not in LINE_ERRORS:
                raise
            if not expected:
                raise _NotPassed("refused", f"{quoted} was refused: {refusal.message}") from None
            if self._client.ids(limit=1, team=self.team) != newest_before:
                raise _NotPassed("dispatched", f"{quoted} was refused, but left a job") from None
            progress.refusals.append(refusal)
            return None
        progress.runs.append(run)

        named_agents = [agent for stage in parse(command, self._roster).stages for agent in stage.agents]
        if [job.agent for job in run.jobs] != named_agents:
            raise _NotPassed("wrong_agent", f"{quoted} did not go to @{','.join(named_agents)}")
        return run

    def _wait_for_answers(self, run: TeamRun, progress: _Progress) -> None:
        """Returns once every job of the run has given an answer, and raises as soon as one will not."""
        while True:
            with suppress(TimeoutError):
                self._wait(run.jobs, _CHECK_SECONDS)
            run = run.updated(self._client.get(job.id) for job in run.jobs)
            _check_none_failed(run.jobs)
            if run.ended:
                return
            jobs = [self._client.get(job.id) for job in progress.jobs]  # an earlier command's job may be in the way
            _check_backends_open(jobs)
            if time.monotonic() >= progress.give_up_at:
                first_unfinished = next((job for job in jobs if not job.ended), jobs[-1])
                raise _too_slow(first_unfinished, self._scenario_seconds)


def _judge_refusals(expected: ExpectedError, refusals: Sequence[InvalidInput]) -> str:
    if not refusals:
        raise _NotPassed("no_error", "An error was expected, but every command was accepted")
    got = "; ".join(f'"{refusal.message}"' for refusal in refusals)
    differs = mismatch(expected, refusals)
    if differs:
        heading = "The error's wording differs" if differs.cause == "wording" else "Wrong error"
        raise _NotPassed(differs.cause, f"{heading}: expected {differs.wanted}, got {got}")
    return f"Refused with {got}"


def _check_none_failed(jobs: Sequence[Job]) -> None:
    for job in jobs:
        if job.error:
            raise _NotPassed("agent_failed", f"@{job.agent} failed ({job.error.category}): {job.error.message}")
        answered = job.result and job.result.text.strip()
        if job.ended and not answered:
            raise _NotPassed("agent_failed", f"@{job.agent} gave no answer")


def _check_backends_open(jobs: Sequence[Job]) -> None:
    soon = datetime.now(UTC) + _CLOSED_PATIENCE
    for job in jobs:
        waiting = job.waiting
        if waiting is None or waiting.reason != "backend_closed":
            continue
        if waiting.until is None or waiting.until > soon:
            raise _NotPassed("backend_closed", f"@{job.agent} has no open backend: {waiting.detail}")


def _too_slow(job: Job, seconds: float) -> _NotPassed:
    if job.attempts:
        return _NotPassed("timeout", f"@{job.agent} had not answered after {seconds:g} s")
    why = job.waiting.detail if job.waiting else f"no worker took it from queue {job.queue}"
    return _NotPassed("not_started", f"@{job.agent} had not started after {seconds:g} s: {why}", "error")
