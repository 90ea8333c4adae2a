"""What a team's agents are doing. Nothing is stored about an agent: its status is read off its jobs."""

from typing import Literal

from shunter.model.job import State
from shunter.model.summary import JobSummary
from shunter.store import Store
from shunter.store.index import Query
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest
from shunter.team.models import AgentStatus
from shunter.text import preview

# In the order in which they say most about an agent. None is its latest job, whatever the state.
_TELLING_STATES = (State.RUNNING, State.QUEUED, State.WAITING, None)


def latest_job_id(
    store: Store, team: str, agent: str, state: State | None = None, *, without_tenant: bool = False
) -> str | None:
    """The agent's newest job in the team, or its newest in one state. `without_tenant` passes over tenants' jobs."""
    labels = [f"team:{team}", f"agent:{agent}"]
    if state:
        labels.append(f"state:{state}")
    ids = store.index.find(Query(labels, without=["has_tenant"] if without_tenant else []), 1).ids
    return ids[0] if ids else None


def statuses(intake: Intake, team: str) -> list[AgentStatus]:
    """Every agent of the roster, by name, with its status in the team."""
    request = JobRequest.parse({"prompt": "", "team": team})  # checks the team's name
    team = request.team or "default"
    roster = intake.known_names.get(fresh=True).agents
    return [_agent_status(intake.store, team, name, roster[name].aliases) for name in sorted(roster)]


def _agent_status(store: Store, team: str, name: str, aliases: tuple[str, ...]) -> AgentStatus:
    job = _telling_job(store, team, name)
    if job is None:
        return AgentStatus(name=name, aliases=aliases)
    return AgentStatus(
        name=name,
        aliases=aliases,
        status=_status(job),
        job_id=job.id,
        task=preview(job.prompt_preview),
        detail=_detail(job, store),
    )


def _telling_job(store: Store, team: str, agent: str) -> JobSummary | None:
    """The job that says most about what the agent is doing."""
    for state in _TELLING_STATES:
        job_id = latest_job_id(store, team, agent, state)
        if job_id is None:
            continue
        jobs = store.jobs.summaries([job_id])
        if jobs:  # it may have been removed since it was found
            return jobs[0]
    return None


def _status(job: JobSummary) -> Literal["running", "completed", "failed"]:
    if not job.ended:
        return "running"
    if job.state is State.SUCCEEDED:
        return "completed"
    return "failed"


def _detail(job: JobSummary, store: Store) -> str | None:
    if job.error:
        return f"{job.error.category}: {job.error.message}"
    if job.waiting and job.waiting.reason == "dependency":
        awaited = _awaited_names(job, store)
        if awaited:
            return f"waiting for {', '.join(awaited)}"
    if job.waiting:
        return job.waiting.detail or job.waiting.reason
    if job.state in (State.RUNNING, State.SUCCEEDED):
        return None  # the status says it all
    return str(job.state)


def _awaited_names(job: JobSummary, store: Store) -> list[str]:
    """The unfinished jobs that this one waits for, by their agents where they have one."""
    upstream = store.jobs.summaries(list(dict.fromkeys(store.jobs.get(job.id).upstream_ids)))
    unfinished = [other for other in upstream if not other.ended]
    return [f"@{other.agent}" if other.agent else other.id for other in unfinished]
