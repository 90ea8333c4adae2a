"""Saving a running agent's work, in a thread of its own so that the agent never waits for it."""

import contextvars
import threading
import time
from typing import Self

import structlog

from shunter.errors import ShunterError
from shunter.store.connection import retry_while_unavailable
from shunter.text import preview
from shunter_worker.attempt.artifacts import save_artifacts
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.attempt.read_only import discards_changes
from shunter_worker.backends.base import AgentRequest, Reader, Sessions
from shunter_worker.backends.steps import Step
from shunter_worker.backends.surrogates import well_formed
from shunter_worker.checkpoints.agent_files import Allowance
from shunter_worker.checkpoints.checkpoint import Checkpoint, Journal, Manifest, SessionOrigin, Unusable
from shunter_worker.checkpoints.folders import pack_folder
from shunter_worker.checkpoints.journal import after_step
from shunter_worker.checkpoints.session_files import SessionSource
from shunter_worker.checkpoints.storage import CheckpointWriter
from shunter_worker.workspace import Changes

log = structlog.get_logger()

_SETTLE_SECONDS = 0.5  # a CLI may write a tool's result down a moment after it has reported it
_WATCH_SECONDS = 0.01  # how often the transcript's size is looked at meanwhile
_AGAIN_SECONDS = 2  # after a save that failed, and between those of a program that has no tools to go by
_LAST_SAVE_SECONDS = 2  # how long the outcome waits for Redis to take the last checkpoint
_NOTE_CHARS = 500
_ID_CHARS = 200


class Checkpointer:
    """Follows one run. Make it before the agent starts, and call `finish` once the context has its outcome."""

    def __init__(self, context: AttemptContext, request: AgentRequest, sessions: Sessions | None, reader: Reader):
        self._context = context
        self._reader = reader
        self._number = context.running.lease.attempt.number
        self._writer = CheckpointWriter(context.services.checkpoints, context.running.lease)
        self._session = SessionSource(sessions, request) if sessions and context.job.resume else None
        self._goes_by_tools = sessions is not None
        self._is_wanted = self._session is not None or context.job.handover

        earlier = context.continuation.own
        self._journal = earlier.manifest.journal if earlier else Journal()
        self._advanced_in = earlier.manifest.advanced_in if earlier and earlier.session else self._number
        context.running.resumed = earlier.manifest if earlier and earlier.session else None
        self._has_worked = False
        self._seen_transcript_bytes = request.resumed.transcript_bytes if request.resumed else 0
        self._settled_at = 0.0
        self._vetted_tree = ""
        self._needs_transcript = True  # until the reader shows that it can supply what the transcript lacks
        self._has_unsaved_work = False

        self._due = threading.Event()
        self._ended = threading.Event()
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        if self._goes_by_tools or self._is_wanted:  # steps cost a flooding command dear, so only if they are used
            self._reader.subscribe(self._on_step)
        if self._is_wanted and not self._goes_by_tools:
            self._note_work()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._due.set()
        if self._thread:
            self._thread.join()

    def finish(self) -> None:
        """Saves the run as it ended, if it did anything. A run that did nothing leaves the last checkpoint alone."""
        outcome = self._context.outcome
        has_answered = outcome.failure is None or outcome.feedback is not None
        if not self._is_wanted or not (self._has_worked or has_answered):
            return
        if outcome.sources:  # some CLIs give them only after the search's step
            self._journal = self._journal.model_copy(update={"sources": outcome.sources})
        self._try_to_save(last=True, answered=has_answered)

    def _on_step(self, step: Step) -> None:
        if step.type == "usage":
            session_id = well_formed(self._reader.session_id[:_ID_CHARS]) or None
            self._context.running.progress.update(usage=step.usage, session_id=session_id)
        if not self._is_wanted:
            return
        self._journal = after_step(self._journal, step, self._context.services.redactor)
        if (step.is_tool and step.phase == "ended") or not self._goes_by_tools:
            self._note_work()
        elif step.is_tool and self._has_worked:  # by now the last result is surely written down
            self._due.set()

    def _note_work(self) -> None:
        self._has_worked = True
        self._has_unsaved_work = True
        self._advanced_in = self._number
        running = self._context.running
        if running.resumed:
            running.resumed = running.resumed.model_copy(update={"advanced_in": self._number})
        self._due.set()
        if self._thread is None:
            with_log_context = contextvars.copy_context().run
            self._thread = threading.Thread(target=with_log_context, args=[self._keep_saving], daemon=True)
            self._thread.start()

    def _keep_saving(self) -> None:
        """Steps that come during a save are covered by the next one, so saves never queue up."""
        again_in: float | None = None
        while self._await_news(again_in):
            error = self._try_to_save()
            may_pass = error is not None and not isinstance(error, Unusable)  # as against, say, a size over the cap
            again_in = None
            if may_pass or not self._goes_by_tools:
                again_in = _AGAIN_SECONDS
                self._ended.wait(_SETTLE_SECONDS)

    def _await_news(self, again_in: float | None) -> bool:
        """Waits until a save is worth making, or returns False once the run has ended.

        A save that starts before the CLI has written a step down lacks that step, and delays the save that has it.
        So after a step the transcript is watched, and each time it grows is news. If the reader can supply the
        missing lines, a step is saved at once, and again with the CLI's own lines once it has settled.
        """
        is_owed = False
        while not self._ended.is_set():
            if self._has_unsaved_work and not self._needs_transcript:
                return True
            if self._due.is_set():
                self._due.clear()
                is_owed = True
                self._settled_at = time.monotonic() + _SETTLE_SECONDS
            if self._session and time.monotonic() < self._settled_at:
                if self._needs_transcript and self._has_transcript_changed(self._session):
                    return True
                self._ended.wait(_WATCH_SECONDS)
            elif is_owed or (not self._ended.is_set() and not self._due.wait(again_in)):
                return True
        return False

    def _has_transcript_changed(self, session: SessionSource) -> bool:
        before = self._seen_transcript_bytes
        self._seen_transcript_bytes = session.transcript_bytes(self._reader.session_id)
        return self._seen_transcript_bytes != before

    def _try_to_save(self, *, last: bool = False, answered: bool = False) -> Exception | None:
        """Whatever goes wrong is returned and noted on the attempt, and the last good checkpoint stays."""
        context = self._context
        self._has_unsaved_work = False
        try:
            if not last:  # so that no checkpoint holds work whose cost is unknown
                context.running.progress.ship(context.services.leases, context.running.lease)
            checkpoint = self._take(last=last, answered=answered)
            if checkpoint:
                patience_seconds = _LAST_SAVE_SECONDS if last else 0
                retry_while_unavailable(lambda: self._writer.write(checkpoint, whole=last), patience_seconds)
            if checkpoint and context.job.artifacts:
                save_artifacts(context)
        except Exception as error:
            if not isinstance(error, Unusable | ShunterError | OSError):
                log.error("checkpoint_crashed", exc_info=error)
            problem = context.services.redactor.mask_all(f"The checkpoint was not saved: {error}")
            context.running.progress.update(checkpoint_error=well_formed(preview(problem, _NOTE_CHARS)))
            return error
        context.running.progress.update(checkpoint_error=None)
        return None

    def _take(self, *, last: bool, answered: bool) -> Checkpoint | None:
        """The files are read last, so that neither history claims an edit that they lack."""
        context = self._context
        allowance = Allowance(context.settings.limits.checkpoint_bytes)
        journal = self._journal
        origin, session = self._read_session(allowance)

        if context.repository:
            files = self._read_patch(context.repository, last=last, answered=answered).encode()
            allowance.spend(len(files))
        else:
            files = pack_folder(context.folder.cwd, allowance)
        if not (session or files or journal.lines or self._goes_by_tools or context.continuation.checkpoint):
            return None  # a program that has done nothing yet
        unwritten = origin.unwritten.encode() if origin else b""
        manifest = Manifest(
            attempt=self._number,
            backend_type=context.backend.type,
            advanced_in=self._advanced_in,
            answered=answered,
            session=origin,
            journal=journal,
            secrets=context.services.redactor.found_in([*session.values(), unwritten, files]),
        )
        return Checkpoint(manifest, session, files)

    def _read_session(self, allowance: Allowance) -> tuple[SessionOrigin | None, dict[str, bytes]]:
        if self._session is None:
            return None, {}
        left_bytes = allowance.left_bytes
        try:
            origin, files = self._session.read(self._reader.session_id, allowance)
            unwritten = self._reader.unwritten(next(iter(files.values())))
            self._needs_transcript = unwritten is None
            if unwritten:
                allowance.spend(len(unwritten.encode()))
                origin = origin.model_copy(update={"unwritten": unwritten})
            return origin, files
        except Unusable:
            if not self._context.job.handover:
                raise
        allowance.left_bytes = left_bytes
        return None, {}  # the files alone are enough to hand over

    def _read_patch(self, repository: Repository, *, last: bool, answered: bool) -> str:
        if answered:
            changes = repository.changes()
        elif discards_changes(self._context):
            changes = repository.changes()  # as read before the agent started
        else:
            changes = _unfinished_changes(repository, is_running=not last)
        self._vet(repository, changes)
        return changes.patch

    def _vet(self, repository: Repository, changes: Changes) -> None:
        """A patch that would be withheld from the caller must not reach another attempt either."""
        if changes.damaged_pointers or changes.stranded:
            raise Unusable("the patch lacks some of the agent's work")
        if changes.tree_id == self._vetted_tree:
            return
        leaks = repository.checkout.collector.leaks(changes, self._context.services.redactor.names_by_spelling)
        if leaks:
            raise Unusable(f"the files hold a secret: the value of {'; '.join(leaks)}")
        self._vetted_tree = changes.tree_id


def _unfinished_changes(repository: Repository, *, is_running: bool) -> Changes:
    """Raises `Unusable` while some of the work is elsewhere, as in the middle of `git stash; make test; git stash pop`.

    The history would claim that work, and no other checkout could bring it back.
    """
    collector = repository.checkout.collector
    if is_running and collector.has_linked_trees():
        raise Unusable("the agent works in another work tree")
    before = collector.places()
    changes = collector.peek() if is_running else repository.changes()
    after = collector.places()  # it may have stashed or unstashed while the files were read
    if collector.lacks_work_in(changes, after) or (before != after and collector.lacks_work_in(changes, before)):
        raise Unusable("some of the agent's work is only in a stash or on another branch")
    return changes
