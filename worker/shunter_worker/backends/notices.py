"""Tells a CLI's own notice, such as of a spent allowance, from an answer, when the program exits with 0."""

from shunter.model.attempt import Usage
from shunter_worker.classify import is_complaint, is_notice

_COMPLAINT_CHARS = 2048  # a longer text is the agent's own, whatever errors it quotes


def answer_is_notice(answer: str, prompt: str, usage: Usage | None) -> bool:
    """What a model is known to have written is an answer, and so is what the prompt itself holds."""
    if usage and usage.output_tokens:
        return False
    return is_notice(answer) and answer.strip() not in prompt


def complaint_beside_events(stdout: str) -> str | None:
    """What a CLI that prints JSON said in plain text instead, if that has the form of its errors."""
    lines = [line for line in stdout.split("\n") if not line.lstrip().startswith("{")]
    if sum(map(len, lines)) > _COMPLAINT_CHARS:
        return None
    for number, line in enumerate(lines):
        if is_complaint(line):
            return "\n".join(lines[number:]).strip()
    return None
