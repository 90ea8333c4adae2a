"""The stages that put a job's `files` into the agent's folder."""

from collections.abc import Mapping
from pathlib import Path

from shunter.model.failures import Category
from shunter.store.parts import FILES, Part
from shunter.submission.files import unpacked
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.backends.images import images_among
from shunter_worker.rejection import Rejected

# With `allow_hooks`, a CLI runs what these say. That trust is the repository's, and no caller's.
_CLI_SETTINGS = (".claude", ".codex", ".gemini", ".mcp.json", ".env")


def give_files(context: AttemptContext) -> None:
    """Writes the files before any earlier work is restored, and keeps them out of the patch."""
    if not context.job.files:
        return
    context.files = unpacked(read_part(context, context.job.id, FILES))
    repository = context.repository
    for path in context.files:
        if repository and repository.settings.allow_hooks and Path(path).parts[0].lower() in _CLI_SETTINGS:
            raise _refused(path, "the repository allows hooks, so the CLI would run what it says")
    edited = _edited_already(context)
    _write_all(context.folder.cwd, {path: content for path, content in context.files.items() if path not in edited})
    if repository:
        repository.checkout.collector.disown_present_files()


def show_new_files(context: AttemptContext) -> None:
    """Chooses the images that the conversation has yet to see. A follow-up's own files replace the earlier job's."""
    continuation = context.continuation
    new = context.files
    if new and context.job.follows and not continuation.own:
        new = new_in_follow_up(context, context.job.follows)
        if not context.repository:  # the earlier job's whole folder has just been restored
            _write_all(context.folder.cwd, new)

    if not continuation.has_session:
        context.images = images_among(context.files)
    elif not continuation.own:
        context.images = images_among(new)


def new_in_follow_up(context: AttemptContext, followed_id: str) -> dict[str, bytes]:
    """Those of a follow-up's files that the job which it follows was not given, or not with this content."""
    if not context.files:
        return {}
    earlier = unpacked(read_part(context, followed_id, FILES))
    return {path: content for path, content in context.files.items() if earlier.get(path) != content}


def note_on_files(context: AttemptContext) -> str:
    """What is added to the prompt; nothing for a job without files."""
    if not context.files:
        return ""
    names = "\n".join(context.files)
    return f"\n\n=== Files that were put in your folder for this task ===\n{names}"


def read_part(context: AttemptContext, job_id: str, part: Part) -> bytes | None:
    """One of a job's parts, read through a short outage."""
    parts = context.services.store.parts
    return context.patiently(lambda: parts.read(job_id, part))


def write_inside(root: Path, path: str, content: bytes) -> str | None:
    """Writes a file while no agent runs. If it cannot without following a link or removing something, says why."""
    target = root / path
    for step in (*reversed(Path(path).parents[:-1]), Path(path)):
        place = root / step
        if place.is_symlink():
            return f"{step} is a link"
        if place.exists() and place.is_dir() == (place == target):
            return f"{step} is a {'folder' if place.is_dir() else 'file'}"
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
    return None


def _edited_already(context: AttemptContext) -> set[str]:
    """The checkout has these as an agent left them after they were given, so writing them again would undo its work."""
    repository = context.repository
    if not repository:
        return set()
    if context.is_review:
        return set(context.draft.changed_files)
    if not context.job.follows:
        return set()
    edited = set(repository.checkout.collector.peek().files)
    for earlier in context.continuation.lineage:  # published work is in the commit, and not in a start patch
        if earlier.result:
            edited.update(earlier.result.changed_files)
    return edited.difference(new_in_follow_up(context, context.job.follows))


def _write_all(root: Path, files: Mapping[str, bytes]) -> None:
    for path, content in files.items():
        obstacle = write_inside(root, path, content)
        if obstacle:
            raise _refused(path, f"in the agent's folder, {obstacle}")


def _refused(path: str, reason: str) -> Rejected:
    return Rejected.of(Category.WORKSPACE, f"The file {path} cannot be given: {reason}", hint="Give it another path.")
