"""Giving an agent the earlier work that `earlier_work` chose: the files, the session, and the words to go on with."""

from dataclasses import replace

from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.continuation import StartAgain
from shunter_worker.backends.base import AgentRequest, Sessions
from shunter_worker.checkpoints import notes, rules
from shunter_worker.checkpoints.checkpoint import Journal, Unusable
from shunter_worker.checkpoints.folders import unpack_folder
from shunter_worker.checkpoints.session_files import restore_session
from shunter_worker.workspace.git import GitFailed


def restore_files(context: AttemptContext) -> None:
    """Puts the earlier work into the agent's folder. A follow-up's checkout has started from its job's patch."""
    continuation = context.continuation
    try:
        if context.repository and continuation.own:
            patch = continuation.own.files.decode()
            continuation.files = tuple(context.repository.checkout.collector.restore(patch))
        elif context.repository and continuation.inherited_patch:
            continuation.files = context.repository.checkout.collector.peek().files
        elif continuation.checkpoint and not context.repository:
            continuation.files = tuple(unpack_folder(continuation.checkpoint.files, context.folder.cwd))
    except GitFailed as error:
        if error.failure.retryable or not continuation.own:
            raise
        raise StartAgain(f"the checkpoint's files do not apply ({error.message})", files_are_usable=False) from None
    except Unusable as unusable:
        raise StartAgain(str(unusable), files_are_usable=False) from None


def continued(context: AttemptContext, request: AgentRequest, sessions: Sessions | None) -> AgentRequest:
    """The request for a run that goes on from the earlier work. Its session, if it has one, is put in place."""
    continuation = context.continuation
    checkpoint = continuation.checkpoint
    if sessions is None or checkpoint is None or checkpoint.manifest.session is None or not checkpoint.session:
        prompt = _with_notes(context, request.prompt)
        if prompt == request.prompt:
            return request
        return replace(request, prompt=prompt)

    is_fork = continuation.own is None
    resumed = restore_session(sessions, request, checkpoint.manifest.session, checkpoint.session, fork=is_fork)
    cwd = str(request.seen_cwd)
    if is_fork:
        prompt = f"{request.prompt}\n\n({notes.moved_to(cwd)})"
    else:
        prompt = notes.to_resume(checkpoint.manifest, context.earlier_attempts, cwd)
    return replace(request, prompt=prompt, resumed=resumed)


def review_resumed_run(context: AttemptContext, sessions: Sessions | None) -> None:
    """Starts the attempt again if its session was refused, and else credits the run with its earlier searches."""
    continuation = context.continuation
    if sessions is None or not continuation.has_session:
        return
    outcome = context.outcome
    refused = rules.why_refused(outcome, context.exit_code, context.running.output.tail("stderr"), sessions.refusal)
    if refused:
        raise StartAgain(refused, files_are_usable=True)
    if continuation.own:
        journal = continuation.own.manifest.journal
        sources = tuple(dict.fromkeys([*journal.sources, *outcome.sources]))
        if journal.searches:
            context.outcome = replace(outcome, searches=journal.searches + (outcome.searches or 0), sources=sources)


def _with_notes(context: AttemptContext, prompt: str) -> str:
    continuation = context.continuation
    if continuation.lineage:
        journal = continuation.inherited.manifest.journal if continuation.inherited else Journal()
        files = () if continuation.own else continuation.files
        prompt = f"{notes.to_follow(continuation.lineage, journal, files)}\n\n=== Now ===\n{prompt}"
    if continuation.own:
        note = notes.to_hand_over(continuation.own.manifest, context.job.attempts[:-1], continuation.files)
        prompt = f"{prompt}\n\n{note}"
    return prompt
