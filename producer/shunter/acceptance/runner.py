"""Running a spec's scenarios through the real queue, and judging them by the jobs' records."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from shunter.model.job import Job, Record
from shunter.team.grammar import LINE_ERRORS, parse
from shunter.team.models import TeamRun
from shunter.text import preview

Status = Literal["passed", "failed", "skipped", "error"]
Wait = Callable[[Sequence[Job], float], object]
"""Returns once the jobs have ended, or raises `TimeoutError` after so many seconds."""

_LOOK_SECONDS = 1.0
# A backend that is closed for longer than this needs a person, or hours. A test run should say so at once.
_CLOSED_PATIENCE = timedelta(seconds=60)


class ScenarioResult(Record):
    id: str
    status: Status
    reason: str
    cause: str | None = None
    """For programs: why it did not pass."""
    title: str
    spec: str
    team: str
    commands: tuple[str, ...]
    jobs: tuple[str, ...]
    seconds: float


class _NotPassed(Exception):
    def __init__(self, cause: str, reason: str, status: Status = "failed") -> None:
        self.cause, self.reason, self.status = cause, reason, status


@dataclass
class _Trial:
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
        trial = _Trial(started + self._scenario_seconds)
        try:
            verdict = {"status": "passed", "reason": self._judge(scenario, trial)}
        except _NotPassed as fault:
            verdict = {"status": fault.status, "reason": fault.reason, "cause": fault.cause}
        finally:
            with suppress(ShunterError):
                for job in reversed(trial.jobs):
                    self._client.cancel(job.id)
        facts = {"id": scenario.id, "title": scenario.title, "commands": scenario.commands}
        run = {"spec": self._spec, "team": self.team, "jobs": [job.id for job in trial.jobs]}
        return ScenarioResult.model_validate({**verdict, **facts, **run, "seconds": time.monotonic() - started})

    @cached_property
    def _roster(self) -> KnownNames:
        agents = {agent.name: AgentInfo(aliases=agent.aliases) for agent in self._client.agents(self.team)}
        return KnownNames(backends=(), chain=(), agents=agents)

    def _judge(self, scenario: Scenario, trial: _Trial) -> str:
        """Returns why the scenario passed."""
        if not scenario.commands:
            raise _NotPassed("no_command", "No step enters a team command", "skipped")
        names = [name for agent, member in self._roster.agents.items() for name in (agent, *member.aliases)]
        if command := placeholder(scenario, names):
            raise _NotPassed("placeholder", f"`{preview(command, 80)}` is a placeholder, not a command", "skipped")

        expected, background = expected_error(scenario), []
        for command in scenario.commands:
            if (run := self._enter(command, trial, expected)) and run.background:
                background.append(run)
            elif run:
                self._see_through(run, trial)
        for run in background:
            self._see_through(run, trial)
        if expected:
            return _judge_refusals(expected, trial.refusals)
        return f"Answered by {', '.join(dict.fromkeys(f'@{job.agent}' for job in trial.jobs))}"

    def _enter(self, command: str, trial: _Trial, expected: ExpectedError | None) -> TeamRun | None:
        """None if the command was refused, as the scenario expects one to be."""
        before = self._client.ids(limit=1, team=self.team)
        try:
            trial.runs.append(run := self._client.team(command, **self._options))
        except InvalidInput as refusal:
            if refusal.code not in LINE_ERRORS:
                raise
            if not expected:
                raise _NotPassed("refused", f"`{preview(command, 80)}` was refused: {refusal.message}") from None
            if self._client.ids(limit=1, team=self.team) != before:
                raise _NotPassed("dispatched", f"`{preview(command, 80)}` was refused, but left a job") from None
            trial.refusals.append(refusal)
            return None
        meant = [agent for stage in parse(command, self._roster).stages for agent in stage.agents]
        if [job.agent for job in run.jobs] != meant:
            raise _NotPassed("wrong_agent", f"`{preview(command, 80)}` did not go to @{','.join(meant)}")
        return run

    def _see_through(self, run: TeamRun, trial: _Trial) -> None:
        """Returns once every job of the run has given an answer."""
        while True:
            with suppress(TimeoutError):
                self._wait(run.jobs, _LOOK_SECONDS)
            run = run.updated(self._client.get(job.id) for job in run.jobs)
            for fault in _faults(run.jobs):
                raise fault
            if run.ended:
                return
            jobs = [self._client.get(job.id) for job in trial.jobs]  # the one in the way may be of an earlier command
            for fault in _dead_ends(jobs):
                raise fault
            if time.monotonic() >= trial.give_up_at:
                raise _too_slow(next((job for job in jobs if not job.ended), jobs[-1]), self._scenario_seconds)


def _judge_refusals(expected: ExpectedError, refusals: Sequence[InvalidInput]) -> str:
    if not refusals:
        raise _NotPassed("no_error", "An error was expected, but every command was accepted")
    got = "; ".join(f'"{refusal.message}"' for refusal in refusals)
    if differs := mismatch(expected, refusals):
        heading = "The error's wording differs" if differs.cause == "wording" else "Wrong error"
        raise _NotPassed(differs.cause, f"{heading}: expected {differs.wanted}, got {got}")
    return f"Refused with {got}"


def _faults(jobs: Sequence[Job]) -> Iterator[_NotPassed]:
    for job in jobs:
        if job.error:
            yield _NotPassed("agent_failed", f"@{job.agent} failed ({job.error.category}): {job.error.message}")
        elif job.ended and not (job.result and job.result.text.strip()):
            yield _NotPassed("agent_failed", f"@{job.agent} gave no answer")


def _dead_ends(jobs: Sequence[Job]) -> Iterator[_NotPassed]:
    soon = datetime.now(UTC) + _CLOSED_PATIENCE
    for job in jobs:
        waiting = job.waiting
        if waiting and waiting.reason == "backend_closed" and (waiting.until is None or waiting.until > soon):
            yield _NotPassed("backend_closed", f"@{job.agent} has no open backend: {waiting.detail}")


def _too_slow(job: Job, seconds: float) -> _NotPassed:
    if job.attempts:
        return _NotPassed("timeout", f"@{job.agent} had not answered after {seconds:g} s")
    why = job.waiting.detail if job.waiting else f"no worker took it from queue {job.queue}"
    return _NotPassed("not_started", f"@{job.agent} had not started after {seconds:g} s: {why}", "error")
