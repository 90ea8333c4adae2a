"""A job's attempts, as its author and its reviewer are each to see them. Everything here is pure.

Neither is told what was said to the other. Attempts keep their places, since checkpoints refer to them by number.
"""

from collections.abc import Sequence

from shunter.model.attempt import Attempt
from shunter.model.failures import Category, Failure
from shunter_worker import policy
from shunter_worker.review.briefing import as_list


def for_author(attempts: Sequence[Attempt]) -> tuple[Attempt, ...]:
    """An objection is moved to the attempt that it is about, which then reads like any whose work was rejected."""
    seen = list(attempts)
    authors_place = 0
    for place, attempt in enumerate(attempts):
        if attempt.role == "author":
            authors_place = place
            continue
        seen[place] = attempt.model_copy(update={"feedback": None})
        if attempt.verdict and not attempt.verdict.approved:
            rejection = {
                "error": Failure.of(Category.VERIFY_FAILED, "The reviewer objected"),
                "feedback": f"A reviewer read your patch, and objects:\n{as_list(attempt.verdict.objections)}",
            }
            seen[authors_place] = attempts[authors_place].model_copy(update=rejection)
    return tuple(seen)


def for_reviewer(attempts: Sequence[Attempt]) -> tuple[Attempt, ...]:
    """Only this review's own attempts keep their feedback."""
    own = policy.current_turn(attempts)
    others = attempts[: len(attempts) - len(own)]
    return (*(attempt.model_copy(update={"feedback": None}) for attempt in others), *own)
