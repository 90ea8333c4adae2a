"""What a checkpoint holds."""

from dataclasses import dataclass

from pydantic import Field

from shunter.model.job import Source
from shunter.model.record import Record


class Unusable(Exception):
    """A checkpoint cannot be saved, or cannot be gone on from. The message says why, as a clause."""


class SessionOrigin(Record):
    """Which conversation was saved, and where it was."""

    id: str
    """The CLI's own name for it, a UUID."""
    cwd: str
    """The agent's folder, as the agent saw it."""
    folder: str
    """The folder that its files' names are relative to."""
    unwritten: str = ""
    """The lines that the CLI was about to add to its transcript, as made from its output. They are kept apart, so
    that the stored transcript only grows."""


class Journal(Record):
    """What the agents have done, over all the attempts that led to a checkpoint."""

    lines: tuple[str, ...] = ()
    """The latest steps, in words, with secrets masked."""
    omitted: int = 0
    """How many came before those."""
    searches: int = 0
    """How many web searches worked."""
    sources: tuple[Source, ...] = ()
    """The pages that they returned."""


class Manifest(Record):
    """The small part of a checkpoint, by which a worker decides whether to read the rest."""

    attempt: int
    """The attempt that saved it."""
    backend_type: str
    """The CLI whose session it holds."""
    advanced_in: int
    """The latest attempt in which a tool finished, or else the one that began the conversation."""
    answered: bool = False
    """It holds the whole of a run that ended with an answer."""
    session: SessionOrigin | None = None
    """None if it holds only files."""
    journal: Journal = Journal()
    """For the note with which another agent takes over."""
    secrets: dict[str, str] = Field(default_factory=dict)
    """The name of each secret that it holds, by value. The next worker may have others, and must mask these too."""
    session_digest: str = ""
    """Of the stored session."""
    files_digest: str = ""
    """Of the stored files."""


@dataclass(frozen=True)
class Checkpoint:
    """All that is needed to go on."""

    manifest: Manifest
    session: dict[str, bytes]
    """The session's files by their relative names, the transcript first."""
    files: bytes
    """With a repository, the patch against the job's base commit. Without one, a tar file of the agent's folder."""
