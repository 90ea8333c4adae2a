"""What a team's agents are doing. Nothing is stored about an agent: its status is read off its jobs."""

from shunter.model.job import Job, State
from shunter.store import Store
from shunter.submission.intake import Intake
from shunter.submission.request import JobRequest
from shunter.team.models import AgentStatus
from shunter.text import preview

# In the order in which they say most about an agent. None is its latest job, whatever the state.
_TELLING_STATES = (State.RUNNING, State.QUEUED, State.WAITING, None)


def latest_job_id(store: Store, team: str, agent: str, state: State | None = None) -> str | None:
    labels = [f"team:{team}", f"agent:{agent}", *([f"state:{state}"] if state else [])]
    ids, _ = store.jobs.find(labels, 1, before=None, since=None, cursor=None)
    return ids[0] if ids else None


def statuses(intake: Intake, team: str) -> list[AgentStatus]:
    team = JobRequest.parse({"prompt": "", "team": team}).team or "default"
    return [
        _status(AgentStatus(name=name, aliases=member.aliases), _telling_job(intake.store, team, name), intake.store)
        for name, member in sorted(intake.catalogs.get(fresh=True).agents.items())
    ]


def _telling_job(store: Store, team: str, agent: str) -> Job | None:
    for state in _TELLING_STATES:
        if (job_id := latest_job_id(store, team, agent, state)) and (jobs := store.jobs.get_many([job_id])):
            return jobs[0]
    return None


def _status(idle: AgentStatus, job: Job | None, store: Store) -> AgentStatus:
    if job is None:
        return idle
    status = "running" if not job.ended else "completed" if job.state is State.SUCCEEDED else "failed"
    facts = {"status": status, "job_id": job.id, "task": preview(job.prompt), "detail": _detail(job, store)}
    return idle.model_copy(update=facts)


def _detail(job: Job, store: Store) -> str | None:
    if job.error:
        return f"{job.error.category}: {job.error.message}"
    if job.waiting and job.waiting.reason == "dependency":
        sources = store.jobs.get_many(list(dict.fromkeys(job.upstream_ids)))
        if names := [f"@{source.agent}" if source.agent else source.id for source in sources if not source.ended]:
            return f"waiting for {', '.join(names)}"
    if job.waiting:
        return job.waiting.detail
    return "queued" if job.state is State.QUEUED else None
