"""The work of one attempt, as a list of stages.

A stage is a function of the context. It returns to let the next one run, or raises to fail the attempt: usually
`Rejected`, with the failure that it found. A stage that does not apply to the job returns at once.
"""

from collections.abc import Callable

from shunter.model.attempt import Attempt
from shunter.model.job import Result
from shunter_worker.attempt import (
    agent,
    answer,
    artifacts,
    baseline,
    builds,
    changes,
    earlier_work,
    failures,
    given_files,
    loose_files,
    merging,
    preparation,
    protected,
    publication,
    repository,
    resuming,
    reviewing,
    verify,
)
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.attempt.continuation import StartAgain
from shunter_worker.rejection import Rejected

Stage = Callable[[AttemptContext], None]

STAGES: tuple[Stage, ...] = (
    # Nothing is paid for yet, so whatever can fail without an agent belongs here.
    preparation.load_archived_job,
    preparation.look_up_kind,
    preparation.check_access,
    preparation.check_tenant_limits,
    preparation.look_up_backend,
    preparation.check_team_agent,
    merging.check_git_can_merge,
    preparation.load_upstream_jobs,
    reviewing.recall_objections,
    earlier_work.choose_earlier_work,
    publication.aim_publication,
    preparation.make_folder,
    repository.check_out,
    baseline.require_green_base,
    given_files.give_files,
    resuming.restore_files,
    artifacts.restore_artifacts,
    given_files.show_new_files,
    builds.answer_clean_merge,
    # The paid part.
    agent.run_agent,
    # The checks on its work, the cheapest first.
    answer.check_answer,
    changes.collect_changes,
    merging.check_conflicts_are_resolved,
    changes.require_changes,
    protected.check_protected_paths,
    artifacts.keep_artifacts,
    verify.run_verify,
    loose_files.name_loose_files,
    answer.build_result,
    reviewing.make_draft,
)

REVIEW_STAGES: tuple[Stage, ...] = (
    preparation.load_archived_job,
    preparation.look_up_kind,
    preparation.look_up_backend,
    preparation.load_upstream_jobs,
    reviewing.load_draft,
    preparation.make_folder,
    reviewing.check_out_draft,
    given_files.give_files,
    given_files.show_new_files,
    reviewing.brief_reviewer,
    agent.run_agent,
    answer.check_answer,
    reviewing.take_verdict,
)
"""Those of an attempt that reviews another's work."""


def run_stages(context: AttemptContext) -> tuple[Attempt, Result | None]:
    """The attempt's record, and its result if it succeeded. Whatever goes wrong comes out as a classified failure."""
    try:
        with context.cleanup:
            _run_in_order(context)
    except StartAgain as setback:
        context.running.progress.update(resumed_from=None, session_id=None, checkpoint_error=None)
        return run_stages(AttemptContext(context.services, context.running, setback=setback))
    except Exception as error:
        failures.note_failure(context, error)
        return context.to_attempt(), None
    return context.to_attempt(), context.result


def _run_in_order(context: AttemptContext) -> None:
    if context.is_review:
        for stage in REVIEW_STAGES:
            stage(context)
        return
    try:
        for stage in STAGES:
            stage(context)
    except Rejected:
        changes.keep_rejected_patch(context)  # now, while the checkout still exists
        raise
