"""From a line to stored jobs. The store's dependencies do the rest, so no process has to drive a pipeline."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from shunter.errors import InvalidInput
from shunter.store.records import NewJob
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest
from shunter.team.grammar import Line, Stage, parse
from shunter.team.models import TeamRun
from shunter.team.roster import latest_job_id

NO_TASK = "Continue from the output above."


def submit_line(intake: Intake, text: str, options: Mapping[str, Any]) -> TeamRun:
    """Stores all of the line's jobs, or none. `options` are those of `submit`, and apply to every job."""
    request = JobRequest.parse({**options, "prompt": text})
    if request.agent is not None:
        raise InvalidInput("A team line names its own agents", hint="Leave out `agent`, and start the line with @name.")
    line = parse(text, intake.catalogs.get(request.queue or "default", fresh=True))
    _check_size(line, intake.settings.limits.jobs_per_team_line)

    team = request.team or "default"
    referred = {agent for stage in line.stages for agent in stage.references}
    earlier = {agent: id for agent in referred if (id := latest_job_id(intake.store, team, agent))}
    check_waits(line, earlier)

    prepared = [[intake.prepare(_asked(request, stage, agent)) for agent in stage.agents] for stage in line.stages]
    jobs = _linked(line, prepared, earlier)
    if request.idempotency_key:
        jobs = _keyed(line, jobs, request.idempotency_key)
    stored = iter(intake.store.jobs.submit(jobs))
    stages = tuple(tuple(next(stored) for _ in stage.agents) for stage in line.stages)
    return TeamRun(stages=stages, team=team, background=line.background)


def check_waits(line: Line, earlier: Mapping[str, str]) -> None:
    """Refuses a reference that could only mean a job which itself waits for the stage that makes it.

    A reference is bound when its line is stored, to a job stored before it, so no circle can span lines.
    """
    with_output = set(earlier)
    for place, stage in enumerate(line.stages):
        unmet = [agent for agent in stage.references if agent not in with_output]
        if len(siblings := [agent for agent in unmet if agent in stage.agents]) > 1:
            raise _circular(siblings[:2])
        between: list[str] = []
        for later in line.stages[place + 1 :]:
            for agent in unmet:
                if agent in later.agents and agent not in stage.agents:
                    raise _circular([stage.agents[0], agent, *reversed(between)])
            between.append(later.agents[0])
        with_output.update(stage.agents)


def _circular(agents: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        f"Circular dependency detected: {' → '.join(f'@{agent}' for agent in (*agents, agents[0]))}",
        hint=f"@{agents[1]} has no earlier output in this team. Run it first, or in an earlier stage.",
        code="circular_wait",
    )


def _check_size(line: Line, limit: int) -> None:
    if (count := sum(len(stage.agents) for stage in line.stages)) > limit:
        message = f"The line has {count} jobs, over the limit of {limit} (limits.jobs_per_team_line)"
        raise InvalidInput(message, code="too_large")


def _asked(request: JobRequest, stage: Stage, agent: str) -> JobRequest:
    own = {"prompt": stage.task or NO_TASK, "agent": agent, "model": stage.model or request.model}
    return request.model_copy(update=own | {"team": request.team or "default"})


def _linked(line: Line, prepared: Sequence[Sequence[NewJob]], earlier: Mapping[str, str]) -> list[NewJob]:
    """Each stage comes after the one before it, and a reference means the agent's last job before that stage."""
    latest = dict(earlier)
    linked: list[NewJob] = []
    before: list[str] = []
    for stage, jobs in zip(line.stages, prepared, strict=True):
        references = {agent: latest.get(agent) for agent in stage.references}
        for job in jobs:
            placed = replace(job, after=before, needs="any") if before else job
            linked.append(replace(placed, references=references))
        before = [job.id for job in jobs]
        latest.update(zip(stage.agents, before, strict=True))
    return linked


def _keyed(line: Line, jobs: Sequence[NewJob], key: str) -> list[NewJob]:
    """Every job carries the fingerprint of the whole line as written, not of what its references mean today.

    The first job has the key itself, so that any other use of that key is a conflict.
    """
    asked = [[job.fingerprint for job in jobs], [(stage.agents, stage.references) for stage in line.stages]]
    fingerprint = hashlib.sha256(json.dumps(asked).encode()).hexdigest()
    return [
        replace(job, idempotency_key=key if number == 1 else f"{key}#{number}", fingerprint=fingerprint)
        for number, job in enumerate(jobs, 1)
    ]
