"""What an agent is told when it goes on from earlier work. No model is asked to write any of it."""

from collections.abc import Sequence

from shunter.model.attempt import Attempt
from shunter.model.job import Job
from shunter.text import preview, start_of
from shunter_worker.checkpoints.checkpoint import Journal, Manifest

_MOST_FILES = 100
_QUOTED_CHARS = 8000  # of an earlier job's task, and of its answer
_NOT_KEPT = (
    "Processes that were running are gone, as are files that git ignores, such as installed packages. "
    "Changes that were committed or staged are now plain changes in the files. Stashes and new branches are gone, and "
    "untracked files that came with the task may be as they were at first."
)


def to_resume(manifest: Manifest, attempts: Sequence[Attempt], cwd: str) -> str:
    """The next message of the same conversation. `attempts` are those since an operator's latest retry."""
    feedback = _latest_feedback(manifest, attempts)
    if feedback:
        opening = f"Your work was rejected:\n{feedback}\n\nMend it, and give your whole final answer again."
    elif manifest.answered:
        opening = "Your answer was lost before it could be accepted. Give your whole final answer again."
    else:
        opening = "You were interrupted. Go on with the task from where you stopped, and repeat no finished work."
    sentences = [moved_to(cwd)]
    if not manifest.answered:
        sentences.append("Your latest step may have been carried out in part or in full: look before you repeat it.")
    return f"{opening}\n\n{' '.join(sentences)}"


def moved_to(cwd: str) -> str:
    """For a conversation that goes on in a new folder."""
    return f"Your files have been restored in {cwd}. {_NOT_KEPT}"


def to_hand_over(manifest: Manifest, attempts: Sequence[Attempt], files: Sequence[str]) -> str:
    """For another agent, after the task. `attempts` are all of the job's that have ended."""
    sections = [
        "=== Handover ===\nAnother agent began this task and could not finish it. Its changes are already in your "
        "folder. Check them, since the latest may be half made, and finish the task."
    ]
    failure = attempts[manifest.attempt - 1].error
    if failure:
        sections.append(f"Why it stopped: {failure.category}: {preview(failure.message, 500)}")
    sections += _work(manifest.journal, files)
    feedback = _latest_feedback(manifest, attempts)
    if feedback:
        sections.append(f"Why its work was rejected:\n{feedback}")
    return "\n\n".join(sections)


def to_follow(lineage: Sequence[Job], journal: Journal, files: Sequence[str]) -> str:
    """For a follow-up that has not the conversation, before its task. `lineage` starts with the job that it follows."""
    sections = [
        "=== Handover ===\nYour task follows on from another agent's work, whose changes are already in your folder."
    ]
    for job in reversed(lineage):
        sections.append(f"Its task:\n{start_of(job.prompt, _QUOTED_CHARS)}")
        if job.result:
            sections.append(f"Its answer:\n{start_of(job.result.text, _QUOTED_CHARS)}")
        elif job.error:
            sections.append(f"Why it stopped: {job.error.category}: {preview(job.error.message, 500)}")
    return "\n\n".join([*sections, *_work(journal, files)])


def _work(journal: Journal, files: Sequence[str]) -> list[str]:
    sections = []
    if journal.lines:
        lines = list(journal.lines)
        if journal.omitted:
            lines.insert(0, f"({journal.omitted} earlier steps)")
        sections.append(_listed("What it did:", lines))
    if files:
        names = list(files[:_MOST_FILES])
        if len(files) > _MOST_FILES:
            names.append(f"({len(files) - _MOST_FILES} more)")
        sections.append(_listed("The files that it touched:", names))
    return sections


def _latest_feedback(manifest: Manifest, attempts: Sequence[Attempt]) -> str | None:
    """Feedback from before the checkpoint was given to the run that saved it."""
    for attempt in reversed(attempts):
        is_same_work = manifest.attempt in (attempt.number, attempt.resumed_from)
        if is_same_work and attempt.feedback:
            return attempt.feedback
    return None


def _listed(heading: str, items: Sequence[str]) -> str:
    return "\n- ".join([heading, *items])
