"""The stage that runs the agent, and reads what came of it."""

from contextlib import nullcontext

from shunter.model.build import BuildPart
from shunter.model.failures import Category, Failure
from shunter.model.pools import model_for
from shunter_worker import policy
from shunter_worker.attempt import confinement, given_files, homes, prompt, resuming, tuning
from shunter_worker.attempt.build_budget import build_budget_left, sharing_build_budget
from shunter_worker.attempt.checkpointing import Checkpointer
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.given_prompt import keep_given_prompt
from shunter_worker.attempt.launcher import launch
from shunter_worker.attempt.read_only import discarding_changes_if_read_only
from shunter_worker.backends import adapter_for
from shunter_worker.backends.base import AgentRequest
from shunter_worker.process import Bounds, Ending, Exit
from shunter_worker.rejection import Rejected
from shunter_worker.workspace import AGENT_GIT_ENV


def run_agent(context: AttemptContext) -> None:
    """Runs the backend's CLI once. It passes if the agent gave an answer, whether or not that answer will do."""
    if not context.needs_agent:
        return
    adapter = adapter_for(context.backend.type)
    request = confinement.confined(context, adapter, tuning.tuned(context, adapter, _request(context)))
    obstacle = adapter.obstacle(request)
    if obstacle:
        raise Rejected(obstacle)
    _confirm_lease(context)  # first, since restoring a session replaces any copy of it in this home
    request = resuming.continued(context, request, adapter.sessions)
    keep_given_prompt(context, request)
    command = homes.for_agent(context, adapter.command(request))

    reader = adapter.reader(request)
    if not confinement.is_sandboxed(context):  # a private home goes with the attempt
        context.services.store.host_files.note(context.job.id, adapter.kept_files(request))
    checkpointer = None
    if adapter.sessions or context.job.handover:  # nothing else can go on from a checkpoint
        checkpointer = Checkpointer(context, request, adapter.sessions, reader)
    with discarding_changes_if_read_only(context), checkpointer or nullcontext():
        with sharing_build_budget(context, reader):
            exit = launch(context, command, _bounds(context), role="agent", reader=reader)
        context.outcome = adapter.review(request, reader.finish(exit))
    context.exit_code = exit.code
    resuming.review_resumed_run(context, adapter.sessions)
    if checkpointer:
        checkpointer.finish()

    # An answer that was whole before the agent was killed is paid for, so it is kept.
    cut_short = exit.ending in (Ending.STOPPED, Ending.ABANDONED) and not reader.answered
    if context.outcome.failure or cut_short:
        raise Rejected(_failure(context, exit), context.outcome.feedback)


def _confirm_lease(context: AttemptContext) -> None:
    """Preparing can take long, and the job may have been cancelled or passed to another worker meanwhile."""
    context.running.await_confirmation(context.settings.lease_seconds / 2)
    reason = context.running.stop_reason()
    if reason:
        raise Rejected(reason)


def _request(context: AttemptContext) -> AgentRequest:
    job = context.job
    settings = context.settings
    tokens_left, dollars_left = policy.budget_left(job, context.earlier_attempts)
    if BuildPart.of(job):  # its jobs have no caps of their own
        tokens_left, dollars_left = build_budget_left(context)
    return AgentRequest(
        name=context.backend_name,
        backend=context.backend,
        prompt=_prompt(context) + given_files.note_on_files(context),
        env=_environment(context),
        cwd=context.folder.cwd,
        scratch=context.folder.scratch,
        access=job.access,
        model=model_for(context.backend_name, job.models, settings.pool_members) or context.backend.model,
        schema=context.kind.schema(job),
        search=context.kind.searches,
        allow_hooks=context.repository is not None and context.repository.settings.allow_hooks,
        contained=settings.sandbox.mode != "off",
        max_tokens=tokens_left,
        max_cost_usd=dollars_left,
        silence_seconds=settings.timeouts.silence_seconds,
        answer_bytes=settings.limits.answer_bytes,
        rules=settings.rules,
        redactor=context.services.redactor,
    )


def _prompt(context: AttemptContext) -> str:
    job = context.job
    instructions = ""
    if job.agent in context.settings.agents:
        instructions = context.settings.agents[job.agent].instructions
    rejected = context.earlier_attempts
    if context.continuation.own:  # their work is in the folder, and what was wrong with it is told with that
        rejected = ()
    conflicts = context.repository.conflicts if context.repository else ()
    return prompt.compose(job, context.kind.prompt(job), instructions, context.upstream, rejected, conflicts)


def _environment(context: AttemptContext) -> dict[str, str]:
    variables: dict[str, str] = {}
    if context.repository:
        variables.update(AGENT_GIT_ENV)
    variables.update(context.services.environments[context.backend_name])
    if context.repository:
        variables.update(context.repository.settings.env | context.backend.env)
    variables["JOB_ID"] = context.job.id
    variables["JOB_ATTEMPT"] = str(context.running.lease.attempt.number)
    variables["JOB_BACKEND"] = context.backend_name
    return variables


def _bounds(context: AttemptContext) -> Bounds:
    timeouts = context.settings.timeouts
    return Bounds(
        total_seconds=context.job.timeout_seconds or timeouts.total_seconds,
        silence_seconds=timeouts.silence_seconds,
        exit_seconds=timeouts.exit_seconds,
    )


def _failure(context: AttemptContext, exit: Exit) -> Failure:
    """The worker's own reasons come first, so that a backend is not blamed for a run that we ended."""
    if exit.ending is Ending.ABANDONED:
        return Failure.of(Category.WORKER_LOST, f"The agent was killed: {exit.detail or 'its worker froze'}")
    if exit.ending is Ending.NOT_STARTED and exit.transient:
        return Failure.of(Category.WORKSPACE, exit.detail, retryable=True)
    stop_reason = context.running.stop_reason()
    if exit.ending is Ending.STOPPED and stop_reason:
        return stop_reason
    if context.outcome.failure:
        return context.outcome.failure
    return Failure.of(Category.CRASHED, "The agent was stopped")
