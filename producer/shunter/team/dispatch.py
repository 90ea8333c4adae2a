"""From a line to stored jobs. The store's dependencies do the rest, so no process has to drive a pipeline."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from shunter.errors import InvalidInput
from shunter.store import Store
from shunter.store.new_jobs import NewJob
from shunter.submission.fingerprints import fingerprint
from shunter.submission.grouping import as_batch
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest
from shunter.submission.tenant_limits import attributed
from shunter.team.grammar import Line, Stage, has_more_stages, parse
from shunter.team.models import TeamRun
from shunter.team.roster import latest_job_id

NO_TASK = "Continue from the output above."
"""The prompt of a last stage that gives no task."""

_MOST_LINE_CHARS = 8_000_000
# Up to here a line is parsed whole, so that its error can say how many jobs it has.
_MOST_STAGES_PARSED = 1000


def submit_line(intake: Intake, text: str, options: Mapping[str, Any]) -> TeamRun:
    """Stores all of the line's jobs, or none. `options` are those of `submit`, and apply to every job."""
    request = attributed(JobRequest.parse({**options, "prompt": text}), intake.store.tenant)
    if request.agent is not None:
        raise InvalidInput("A team line names its own agents", hint="Leave out `agent`, and start the line with @name.")
    known_names = intake.known_names.get(request.queue or "default", fresh=True)
    _check_length(text, intake.settings.limits.jobs_per_team_line)
    line = parse(text, known_names)
    _check_size(line, intake.settings.limits.jobs_per_team_line)

    team = request.team or "default"
    earlier = _earlier_jobs(intake.store, request.tenant, team, line)
    check_waits(line, earlier)

    prepared = []
    for stage in line.stages:
        prepared.append([intake.prepare(_request_for(agent, stage, team, request)) for agent in stage.agents])
    jobs = _linked(line, prepared, earlier)
    if request.idempotency_key:
        line_fingerprint = intake.fingerprint(request, partial(_fingerprint, line, team))
        jobs = _keyed(jobs, request.idempotency_key, line_fingerprint)

    stored = iter(intake.store.jobs.submit(as_batch(intake.store, jobs, "team", team)))
    stages = tuple(tuple(islice(stored, len(stage.agents))) for stage in line.stages)
    return TeamRun(stages=stages, team=team, background=line.background)


def _earlier_jobs(store: Store, tenant: str | None, team: str, line: Line) -> dict[str, str]:
    """For each agent that the line refers to, the id of its latest job in the team, if it has one.

    Only jobs of the line's own tenant count, or else a tenant could put its words into anybody's prompt.
    """
    referred = {agent for stage in line.stages for agent in stage.references}
    earlier = {}
    for agent in referred:
        job_id = latest_job_id(store.for_tenant(tenant), team, agent, without_tenant=tenant is None)
        if job_id:
            earlier[agent] = job_id
    return earlier


def check_waits(line: Line, earlier: Mapping[str, str]) -> None:
    """Refuses a reference that could only mean a job which itself waits for the stage that makes it.

    A reference is bound when its line is stored, to a job stored before it, so no circle can span lines.
    """
    with_output = set(earlier)
    for place, stage in enumerate(line.stages):
        unmet = [agent for agent in stage.references if agent not in with_output]

        # As in `@a,b use $a and $b`, where each would wait for the other.
        siblings = [agent for agent in unmet if agent in stage.agents]
        if len(siblings) > 1:
            raise _circular(siblings[:2])

        # As in `@a use $c -> @b go -> @c go`. The error names one agent of each stage on the way.
        between: list[str] = []
        for later in line.stages[place + 1 :]:
            for agent in unmet:
                if agent in later.agents and agent not in stage.agents:
                    raise _circular([stage.agents[0], agent, *reversed(between)])
            between.append(later.agents[0])
        with_output.update(stage.agents)


def _circular(agents: Sequence[str]) -> InvalidInput:
    circle = " → ".join(f"@{agent}" for agent in (*agents, agents[0]))
    return InvalidInput(
        f"Circular dependency detected: {circle}",
        hint=f"@{agents[1]} has no earlier output in this team. Run it first, or in an earlier stage.",
        code="circular_wait",
    )


def _check_length(text: str, most_jobs: int) -> None:
    """Refuses a line that would take long even to parse."""
    if len(text) > _MOST_LINE_CHARS:
        raise InvalidInput(f"The line is too large: the limit is {_MOST_LINE_CHARS:,} characters", code="too_large")
    if has_more_stages(text, max(most_jobs, _MOST_STAGES_PARSED)):
        message = f"The line has far more jobs than the limit of {most_jobs} (limits.jobs_per_team_line)"
        raise InvalidInput(message, code="too_large")


def _check_size(line: Line, limit: int) -> None:
    count = sum(len(stage.agents) for stage in line.stages)
    if count > limit:
        message = f"The line has {count} jobs, over the limit of {limit} (limits.jobs_per_team_line)"
        raise InvalidInput(message, code="too_large")


def _request_for(agent: str, stage: Stage, team: str, line_request: JobRequest) -> JobRequest:
    """The request for one agent's job: the line's options, with what its stage says."""
    changes = {
        "prompt": stage.task or NO_TASK,
        "agent": agent,
        "team": team,
        "model": stage.model or line_request.model,
    }
    return line_request.model_copy(update=changes)


def _linked(line: Line, prepared: Sequence[Sequence[NewJob]], earlier: Mapping[str, str]) -> list[NewJob]:
    """Each stage comes after the one before it, and a reference means the agent's last job before that stage."""
    latest = dict(earlier)
    linked: list[NewJob] = []
    previous_ids: list[str] = []
    for stage, jobs in zip(line.stages, prepared, strict=True):
        references = {agent: latest.get(agent) for agent in stage.references}
        for job in jobs:
            if previous_ids:
                # A stage goes on with whatever the one before it gave, even if some of its agents failed.
                linked.append(replace(job, references=references, after=previous_ids, needs="any"))
            else:
                linked.append(replace(job, references=references))
        previous_ids = [job.id for job in jobs]
        latest.update(zip(stage.agents, previous_ids, strict=True))
    return linked


def _fingerprint(line: Line, team: str, request: JobRequest) -> str:
    """Of the whole line as written, not of what its references mean today."""
    job_fingerprints = []
    for stage in line.stages:
        job_fingerprints += [fingerprint(_request_for(agent, stage, team, request)) for agent in stage.agents]
    shape = [(stage.agents, stage.references) for stage in line.stages]
    return hashlib.sha256(json.dumps([job_fingerprints, shape]).encode()).hexdigest()


def _keyed(jobs: Sequence[NewJob], key: str, line_fingerprint: str) -> list[NewJob]:
    """Every job carries the line's fingerprint. The first has the key itself, so any other use of it is a conflict."""
    keyed = []
    for number, job in enumerate(jobs, 1):
        job_key = key if number == 1 else f"{key}#{number}"
        keyed.append(replace(job, idempotency_key=job_key, fingerprint=line_fingerprint))
    return keyed
