"""From a reviewer's reply to its verdict. In doubt there is none, and the reviewer is asked again."""

import json
import re
from typing import Any

from shunter.model.attempt import ReviewVerdict
from shunter.model.failures import Category
from shunter.text import preview
from shunter_worker.rejection import Rejected
from shunter_worker.review.draft import Draft

SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "summary": {"type": "string"},
        "objections": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["approved"],
}
"""What the reviewer is asked for."""

_MOST_OBJECTIONS = 30
_TEXT_CHARS = 2000
_VERDICT_KEY = re.compile(r"approved\W{0,3}:")
_FENCE = re.compile(r"\A```\w*\n|\n```\Z")


def read_verdict(reply: str, data: dict[str, Any], draft: Draft, round_number: int) -> ReviewVerdict:
    """`data` is the value that was found in the reply, valid under `SCHEMA`. Raises `Rejected`."""
    summary = _bounded(data.get("summary", ""))
    objections = [_bounded(objection) for objection in data.get("objections", ()) if objection.strip()]
    if len(objections) > _MOST_OBJECTIONS:
        objections[_MOST_OBJECTIONS:] = [_bounded(" ".join(objections[_MOST_OBJECTIONS:]))]

    if data["approved"] and _may_be_quoted(reply, draft):
        raise _invalid("The approval stands among other words, and may be quoted from the patch")
    if not data["approved"] and not objections:
        if not summary:
            raise _invalid("The verdict refuses the patch, and gives no objection")
        objections = [summary]
    return ReviewVerdict(round=round_number, approved=data["approved"], summary=summary, objections=tuple(objections))


def _may_be_quoted(reply: str, draft: Draft) -> bool:
    """If the author wrote something that reads as a verdict, an approval must be the whole reply."""
    if not _VERDICT_KEY.search(f"{draft.text}\n{draft.patch}"):
        return False
    try:
        json.loads(_FENCE.sub("", reply.strip()))
    except ValueError:
        return True
    return False


def _bounded(text: str) -> str:
    if len(text) <= _TEXT_CHARS:
        return text.strip()
    return preview(text, _TEXT_CHARS)


def _invalid(problem: str) -> Rejected:
    feedback = f"{problem}. Reply with your whole verdict as one JSON object, and nothing else."
    return Rejected.of(Category.INVALID_OUTPUT, problem, feedback)
