"""The first stages: whether this worker may run the job, and what every attempt needs before it starts."""

from shunter.errors import InvalidInput, unknown_name
from shunter.model.failures import Category
from shunter.model.job import ACCESS_LEVELS
from shunter.submission.known_names import known_names_of
from shunter.submission.tenant_limits import check_limits, limits_of
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.upstream import missing_inputs
from shunter_worker.kinds import kind_for
from shunter_worker.rejection import Rejected


def load_archived_job(context: AttemptContext) -> None:
    """Reads the prompt and the rest back, for a job that was retried after it was archived."""
    lease = context.running.lease
    if not lease.archived:
        return
    store = context.services.store
    whole = context.patiently(lambda: store.jobs.get(lease.job.id))
    context.running.lease = lease.with_job(whole)


def look_up_kind(context: AttemptContext) -> None:
    """Finds the job's kind. A worker has tasks only for the kinds that it knows, so it claims no others."""
    context.kind = kind_for(context.job.kind)


def check_access(context: AttemptContext) -> None:
    """Refuses a job that asks for more than this worker allows, or for a level that it has never heard of."""
    wanted = context.job.access
    most = context.settings.max_access
    allowed = ACCESS_LEVELS[: ACCESS_LEVELS.index(most) + 1]
    if wanted not in allowed:
        raise Rejected.of(
            Category.CONFIG,
            f"The job needs {wanted} access, and this worker's max_access is {most}",
            hint="Lower the job's access, or use a queue whose workers set a higher max_access.",
        )


def check_tenant_limits(context: AttemptContext) -> None:
    """Refuses what the job's tenant may not do here. Its producer may have known other limits, or none."""
    job = context.job
    if job.tenant is None:
        return
    limits = limits_of(job.tenant, known_names_of(context.settings))
    try:
        check_limits(job.tenant, limits, access=job.access, repo=job.repo)
    except InvalidInput as error:
        raise Rejected.of(Category.CONFIG, error.message, hint=error.hint) from None


def look_up_backend(context: AttemptContext) -> None:
    """Finds this worker's definition of the backend that the claim chose."""
    backends = context.services.backends
    if context.backend_name not in backends:
        message = unknown_name("backend", context.backend_name, backends).message
        raise Rejected.of(Category.CONFIG, message, hint="Give all of a queue's workers the same backends.")
    context.backend = backends[context.backend_name]


def check_team_agent(context: AttemptContext) -> None:
    """Refuses a job for a team agent that this worker lacks, since it would run without its instructions."""
    agent = context.job.agent
    agents = context.settings.agents
    if agent is not None and agent not in agents:
        message = unknown_name("agent", agent, agents).message
        raise Rejected.of(Category.CONFIG, message, hint="Give all of a queue's workers the same agents.")


def load_upstream_jobs(context: AttemptContext) -> None:
    """Reads the jobs that this one comes after or refers to. One that has been purged is left out."""
    ids = context.job.upstream_ids
    if not ids:
        return
    context.upstream = {job.id: job for job in context.read_jobs(ids)}
    context.warnings += missing_inputs(context.job, context.upstream)


def make_folder(context: AttemptContext) -> None:
    """Makes an empty folder for the agent, which goes when the attempt ends."""
    context.folder = context.cleanup.enter_context(context.services.workspaces.folder())
