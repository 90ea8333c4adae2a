"""The stage that chooses what an attempt goes on from, and says so in the job's history."""

from contextlib import suppress
from dataclasses import replace

from shunter.model.backend_types import BACKEND_TYPES
from shunter.model.failures import Category
from shunter.model.job import Job
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.continuation import Continuation
from shunter_worker.backends import adapter_for
from shunter_worker.checkpoints import rules, storage
from shunter_worker.checkpoints.checkpoint import Checkpoint, Manifest, Unusable
from shunter_worker.rejection import Rejected

_LONGEST_LINEAGE = 10


def choose_earlier_work(context: AttemptContext) -> None:
    """Reads the job's own checkpoint, and for a follow-up the work of the job that it follows."""
    continuation = context.continuation = Continuation()
    continuation.own = _own_checkpoint(context)
    if context.job.follows:
        _inherit(context, continuation)
    if continuation.checkpoint and continuation.checkpoint.manifest.secrets:
        redactor = context.services.redactor.including(continuation.checkpoint.manifest.secrets)
        context.services = replace(context.services, redactor=redactor)
        context.running.output.mask_with(redactor)


def _own_checkpoint(context: AttemptContext) -> Checkpoint | None:
    job = context.job
    ended = job.attempts[:-1]
    may_resume = job.resume and adapter_for(context.backend.type).sessions is not None
    if not ended or not (may_resume or job.handover):
        return None
    try:
        manifest = _latest_manifest(context, job) if job.handover else _manifest(context, job, context.backend.type)
        if manifest is None:
            if _has_lost_work(context):
                raise Unusable("the earlier work has no checkpoint")
            return None
        unwanted = rules.why_work_is_unwanted(manifest, ended, len(ended) - len(context.earlier_attempts))
        if unwanted:
            raise Unusable(unwanted)
        return _resume_or_take_over(context, manifest)
    except Unusable as unusable:
        _tell(context, "started_afresh", str(unusable))
        return None


def _resume_or_take_over(context: AttemptContext, manifest: Manifest) -> Checkpoint | None:
    job = context.job
    setback = context.setback
    if setback and not (job.handover and setback.files_are_usable):
        raise Unusable(setback.reason)
    source = f"from the checkpoint of attempt {manifest.attempt}"
    if _could_converse(context, manifest):
        try:
            checkpoint = _with_session(context, job, manifest)
        except Unusable as unusable:
            if not job.handover:
                raise
            source += f", without the conversation: {unusable}"
        else:
            context.running.progress.update(resumed_from=manifest.attempt, session_id=_session_id(manifest))
            _tell(context, "resumed", source)
            return checkpoint
    elif job.handover and not job.resume and _is_same_cli(context, manifest):
        return None  # it is no fallback, and was asked to start clean
    checkpoint = _read(context, job, manifest, with_session=False)
    _tell(context, "handed_over", source)
    return checkpoint


def _inherit(context: AttemptContext, continuation: Continuation) -> None:
    continuation.lineage = lineage_of(context)
    for job in continuation.lineage:
        manifest = _final_manifest(context, job)
        if manifest or job.result:  # otherwise it ended before it had done anything
            break
    continuation.inherits_failed_work = job.result is None
    source = f"from job {job.id}"
    reason = "none was kept"
    if manifest and _could_converse(context, manifest) and not continuation.own:
        try:
            continuation.inherited = _with_session(context, job, manifest)
        except Unusable as unusable:
            reason = str(unusable)
    elif manifest and manifest.session:
        reason = f"only {manifest.backend_type} can continue it" if context.job.resume else "resume is off"
    files_are_usable = context.setback is None or context.setback.files_are_usable
    if manifest and files_are_usable and not continuation.inherited:
        with suppress(Unusable):
            continuation.inherited = _read(context, job, manifest, with_session=False)
    if context.job.repo:
        continuation.inherited_patch = _patch_of(job, continuation.inherited)

    if continuation.own:
        return
    if continuation.has_session:
        _tell(context, "resumed", source)
    else:
        _tell(context, "handed_over", f"{source}, without the conversation: {reason}")


def lineage_of(context: AttemptContext) -> tuple[Job, ...]:
    """The job that a follow-up follows, the job that that one follows, and so on."""
    followed = context.upstream.get(context.job.follows or "")
    if followed is None:
        message = f"Job {context.job.follows}, which this job follows, has been deleted"
        raise Rejected.of(Category.DEPENDENCY_FAILED, message, hint="Submit the whole task as a new job.")
    lineage = [followed]
    while lineage[-1].follows and len(lineage) < _LONGEST_LINEAGE:
        found = context.read_jobs([lineage[-1].follows])
        if not found:
            break
        lineage += found
    return tuple(lineage)


def _final_manifest(context: AttemptContext, job: Job) -> Manifest | None:
    """Of a job that succeeded, only a checkpoint that goes as far as its answer will do."""
    try:
        manifest = _latest_manifest(context, job)
    except Unusable:
        return None
    if manifest and job.result and not (manifest.answered and manifest.attempt == job.authors_attempts[-1].number):
        return None
    return manifest


def _patch_of(job: Job, checkpoint: Checkpoint | None) -> str | None:
    if job.result:
        return job.result.patch
    if checkpoint:
        return checkpoint.files.decode()
    return next((attempt.patch for attempt in reversed(job.attempts) if attempt.patch), None)


def _is_same_cli(context: AttemptContext, manifest: Manifest) -> bool:
    has_sessions = adapter_for(context.backend.type).sessions is not None
    return has_sessions and manifest.backend_type == context.backend.type


def _could_converse(context: AttemptContext, manifest: Manifest) -> bool:
    return context.job.resume and _is_same_cli(context, manifest)


def _with_session(context: AttemptContext, job: Job, manifest: Manifest) -> Checkpoint:
    if context.setback:
        raise Unusable(context.setback.reason)
    spent = rules.why_session_is_spent(manifest, job.attempts)
    if spent:
        raise Unusable(spent)
    return _read(context, job, manifest, with_session=True)


def _session_id(manifest: Manifest) -> str | None:
    return manifest.session.id if manifest.session else None


def _has_lost_work(context: AttemptContext) -> bool:
    """Whether the latest attempt had done something that this one could have gone on from."""
    latest = context.job.authors_attempts[-2]
    could_have = context.job.handover or latest.backend == context.backend_name
    has_worked = latest.usage is not None and latest.usage.output_tokens > 0
    return could_have and (has_worked or latest.checkpoint_error is not None)


def _latest_manifest(context: AttemptContext, job: Job) -> Manifest | None:
    manifests = [_manifest(context, job, backend_type) for backend_type in BACKEND_TYPES]
    return max(filter(None, manifests), key=lambda manifest: manifest.attempt, default=None)


def _manifest(context: AttemptContext, job: Job, backend_type: str) -> Manifest | None:
    return context.patiently(lambda: storage.read_manifest(context.services.checkpoints, job.id, backend_type))


def _read(context: AttemptContext, job: Job, manifest: Manifest, *, with_session: bool) -> Checkpoint:
    store = context.services.checkpoints
    return context.patiently(lambda: storage.read_checkpoint(store, job.id, manifest, with_session=with_session))


def _tell(context: AttemptContext, event: str, detail: str) -> None:
    running = context.running
    detail = context.services.redactor.mask_all(detail)
    context.patiently(lambda: running.progress.ship(context.services.leases, running.lease, event, detail))
