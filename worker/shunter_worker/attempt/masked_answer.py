"""Making sure that an answer still parses once the worker's secrets are masked in it."""

import json

from shunter.model.failures import Category
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.extract import extract
from shunter_worker.rejection import Rejected


def check_masked_answer(context: AttemptContext) -> None:
    """The caller's model gets the masked answer, in which a URL or an address may no longer be one."""
    job = context.job
    if job.json_schema is None or job.pydantic_rules is None:
        return
    masked = context.services.redactor.mask_known_in_json(context.answer.data)
    if masked == context.answer.data:
        return
    try:
        extract(json.dumps(masked), job.json_schema, job.pydantic_rules)
    except Rejected as rejected:
        raise Rejected.of(
            Category.INVALID_OUTPUT,
            f"The answer holds one of the worker's secrets, and is not valid without it. {rejected.failure.message}",
            f"Your answer holds a secret, which was masked. Leave it out. {rejected.feedback}",
        ) from None
