"""Keeps what an agent is told, so that whoever reads its work can see what it had to go on."""

from shunter.model.given_prompt import GivenPrompt, is_always_extended
from shunter.store.parts import GIVEN_PROMPT
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.surrogates import well_formed


def keep_given_prompt(context: AttemptContext, request: AgentRequest) -> None:
    """A prompt to which nothing was added is stored with its job already, and costs nothing here."""
    lease = context.running.lease
    differs = request.prompt != lease.job.prompt or bool(request.instructions)
    if not differs and not is_always_extended(lease.job, lease.attempt):
        context.running.progress.update(prompt_extended=None)  # a resume that was refused may have set it
        return
    mask = context.services.redactor.mask_known
    given = GivenPrompt(
        attempt=lease.attempt.number,
        text=mask(well_formed(request.prompt)),
        instructions=mask(well_formed(request.instructions)),
    )
    part = GIVEN_PROMPT.of(given.attempt)
    context.patiently(lambda: context.services.store.parts.write(lease.job.id, part, given.packed(), lease=lease.token))
    context.running.progress.update(prompt_extended=True)
