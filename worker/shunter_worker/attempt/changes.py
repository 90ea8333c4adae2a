"""The stages that read what the agent did to its checkout, and decide whether a caller may have it."""

from shunter.model.failures import Category
from shunter_worker.attempt.context import AttemptContext, Repository
from shunter_worker.rejection import Rejected
from shunter_worker.workspace import WorkspaceError
from shunter_worker.workspace.changes.wording import listed


def collect_changes(context: AttemptContext) -> None:
    """Takes the patch before verify runs, so that verify's caches and build output are not in it."""
    repository = context.repository
    if not repository:
        return
    danger = _danger(context, repository)
    if danger:
        raise danger
    stranded = repository.changes().stranded
    if stranded:
        problem = f"Changes in another work tree clash with those in the checkout: {'; '.join(stranded)}"
        raise Rejected.sending_back(
            problem,
            feedback=f"{problem}. Make every change in the folder that you start in, and use no other work tree.",
            hint="Tell the agent to work in the folder that it starts in.",
        )


def require_changes(context: AttemptContext) -> None:
    """Rejects an agent that only talked, if the job asks for changes."""
    if not context.repository or not context.job.require_changes:
        return
    changes = context.repository.changes()
    if changes.changed:
        return
    advice = "No file was changed. Make the change in the files of the checkout; describing it is not enough."
    raise Rejected.sending_back(
        ". ".join(["The agent changed nothing, and the job requires changes", *changes.warnings]),
        feedback="\n".join([advice, *changes.warnings]),
        hint="Read the attempt's log for denied tools or a broken sandbox, and run `shunter doctor`.",
    )


def keep_rejected_patch(context: AttemptContext) -> None:
    """Saves what a failed attempt had changed, for the operator and for the next attempt's prompt, or why not."""
    repository = context.repository
    if not repository:
        return
    try:
        danger = _danger(context, repository)
    except WorkspaceError as error:
        context.why_no_patch = f"No patch was kept. {error.message}"
        return
    if danger:
        context.why_no_patch = danger.failure.message
    elif repository.changes().patch:
        context.rejected_patch = repository.changes().patch


def _danger(context: AttemptContext, repository: Repository) -> Rejected | None:
    """Why nobody may have the patch, if that is so. It is never rewritten, so it is withheld whole."""
    changes = repository.changes()
    leaks = "; ".join(repository.checkout.collector.leaks(changes, context.services.redactor.names_by_spelling))
    if leaks:
        return Rejected.sending_back(
            f"The patch is withheld, as it adds a secret: the value of {leaks}",
            feedback=f"Your changes held a secret: the value of {leaks}. Write that value in no file and no name.",
            hint="Have the code read it from the environment. If the value is an ordinary word, choose another.",
        )
    if changes.damaged_pointers:
        return Rejected.of(
            Category.WORKSPACE,
            f"The patch is withheld, as it edits an LFS pointer and not its data: {listed(changes.damaged_pointers)}",
            hint="Make the repository's LFS data available to the worker.",
        )
    return None
