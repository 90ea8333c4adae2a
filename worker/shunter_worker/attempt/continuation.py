"""What an attempt goes on from, if it does not start from nothing."""

from dataclasses import dataclass

from shunter.model.job import Job
from shunter_worker.checkpoints.checkpoint import Checkpoint


@dataclass
class Continuation:
    """Of a new job's first attempt, every field has its default."""

    own: Checkpoint | None = None
    """An earlier attempt's work, to resume if it has the session, and else to take over."""
    lineage: tuple[Job, ...] = ()
    """For a follow-up: the job that it follows, the job that that one follows, and so on."""
    inherited: Checkpoint | None = None
    """For a follow-up: the work of that job. It has the session only if this attempt is to fork it."""
    inherited_patch: str | None = None
    """For a follow-up with a repository: what that job had changed."""
    inherits_failed_work: bool = False
    """That job has no result, so its work has passed neither verify nor a review."""
    files: tuple[str, ...] = ()
    """The paths that the earlier work touched. Set by `restore_files`."""

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The one that the agent starts from."""
        return self.own or self.inherited

    @property
    def has_session(self) -> bool:
        """Whether the agent goes on with a conversation."""
        return self.checkpoint is not None and bool(self.checkpoint.session)


class StartAgain(Exception):
    """The attempt cannot go on from what it chose, and has paid for nothing, so its stages are run anew."""

    def __init__(self, reason: str, *, files_are_usable: bool) -> None:
        super().__init__(reason)
        self.reason = reason
        """A clause, for the job's history."""
        self.files_are_usable = files_are_usable
        """Only the session was at fault."""
