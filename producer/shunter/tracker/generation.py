"""Bring a repository's tracker up to date with a PRD, calling an agent only if that is needed."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from shunter.errors import InvalidInput, ShunterError
from shunter.model.job import Job
from shunter.model.record import Record
from shunter.text import decode, printable, read_bytes
from shunter.tracker import file, project
from shunter.tracker.checks import parse
from shunter.tracker.models import Tracker
from shunter.tracker.plan import PLACEHOLDER, complete, hash_prd

Reason = Literal["no_existing_tracker", "prd_content_changed", "tracker_current", "forced"]
"""Why a tracker was generated, or was not."""

# How a PDF starts, and a zip archive such as a .docx or an .odt.
_DOCUMENT_SIGNATURES = (b"%PDF-", b"PK\x03\x04")


class TrackerRequest(Record):
    """All that a worker needs: it shares no disk with the producer."""

    text: str
    """The PRD."""
    source: str
    """The PRD's path, as the tracker will record it."""
    prd_hash: str
    """Of the PRD's raw bytes. It tells later whether the tracker is still current."""
    context: dict[str, str]
    """The project's language, framework and tools."""
    file_tree: str
    """An outline of the repository, with one path on each line."""


class TrackerOutcome(Record):
    """What `generate` did."""

    reason: Reason
    """Why a tracker was generated, or was not."""
    tracker: Tracker | None
    """None if the job did not succeed; the file is then as it was."""
    job: Job | None = None
    """None if no agent was called."""
    path: Path
    """Where the tracker's file belongs."""
    backup: Path | None = None
    """A copy of the replaced file, if that held progress or was damaged."""
    dry_run: bool = False
    """Whether this was a dry run, which calls no agent and writes nothing."""


def generate(
    prd: Path, repo: Path, *, force: bool = False, dry_run: bool = False, run: Callable[[TrackerRequest], Job]
) -> TrackerOutcome:
    """Writes the repository's tracker, unless it already has one for this PRD and `force` is off.

    `run` submits the job and returns it once it has ended. A dry run gives a placeholder instead of calling it.
    Without `force`, it raises InvalidTracker if the saved file holds progress on this PRD but is not valid.
    """
    text, prd_hash = _read_prd(prd)
    path = file.locate(repo)
    saved = file.saved(path) if force else file.saved_unless_at_risk(path, prd_hash)
    reason = _reason(saved, prd_hash, force)
    if reason == "tracker_current":
        return TrackerOutcome(reason=reason, tracker=saved, path=path, dry_run=dry_run)

    source = printable(str(prd))
    context = project.detect_context(repo)
    if dry_run:
        now = datetime.now(UTC)
        # The format requires an author, even of a placeholder.
        tracker = complete(PLACEHOLDER, source=source, prd_hash=prd_hash, context=context, created_by="codex", now=now)
        return TrackerOutcome(reason=reason, tracker=tracker, path=path, dry_run=True)

    file.check_writable(path)
    tree = project.file_tree(repo)
    job = run(TrackerRequest(text=text, source=source, prd_hash=prd_hash, context=context, file_tree=tree))
    if job.result is None:
        return TrackerOutcome(reason=reason, tracker=None, job=job, path=path)
    if not force:  # another run may have written a tracker meanwhile, and work on it may have begun
        saved = file.saved_unless_at_risk(path, prd_hash)
        if saved and saved.has_progress and _reason(saved, prd_hash, force) == "tracker_current":
            return TrackerOutcome(reason="tracker_current", tracker=saved, job=job, path=path)
    tracker = parse(job.result.data)
    backup = _save(tracker, path, job)
    return TrackerOutcome(reason=reason, tracker=tracker, job=job, path=path, backup=backup)


def _read_prd(prd: Path) -> tuple[str, str]:
    """The text and its hash. The file is read once, so that the hash is of the very bytes that are sent."""
    raw = read_bytes(prd)
    if raw.startswith(_DOCUMENT_SIGNATURES):
        raise InvalidInput(f"The PRD is a PDF or an office document: {prd}", hint="Export it as Markdown or text.")
    text = decode(raw, str(prd))
    if "\x00" in text:
        raise InvalidInput(f"The PRD is not a text file: {prd}", hint="Export it as Markdown or text.")
    if not text.strip():
        raise InvalidInput(f"The PRD is empty: {prd}")
    return text, hash_prd(raw)


def _reason(saved: Tracker | None, prd_hash: str, force: bool) -> Reason:
    if saved is None:
        return "no_existing_tracker"
    if not saved.metadata.prd_hash.startswith(prd_hash):  # other tools may keep more digits
        return "prd_content_changed"
    if force:
        return "forced"
    return "tracker_current"


def _save(tracker: Tracker, path: Path, job: Job) -> Path | None:
    try:
        return file.save(tracker, path)
    except OSError as error:
        raise ShunterError(
            f"Cannot write {path}: {error.strerror}. The tracker is the result of job {job.id}",
            hint=f"Take `result.data` from `shunter show {job.id} --json`; there is no need to pay for it again.",
            code="tracker_not_saved",
        ) from None
