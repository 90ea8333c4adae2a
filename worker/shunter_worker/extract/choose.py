"""Which of a reply's JSON values is its answer.

Validity never decides between two attempts at the answer: a draft that fits the schema must not stand in for a final
answer that does not. Place and wording decide, and where they do not, the reply is refused.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shunter.json_schema.validation import faults
from shunter.model.failures import Category
from shunter.text import preview
from shunter_worker.extract import wording
from shunter_worker.extract.scan import Candidate, cut_off, scan
from shunter_worker.extract.shape import Shape
from shunter_worker.rejection import Rejected

_MAX_RIVALS = 200
_ONE_VALUE = "Reply with exactly one JSON value that matches the schema, and nothing else."


def choose(candidates: list[Candidate], text: str, schema: Mapping[str, Any]) -> Any:
    shape = Shape.of(schema)
    candidates = [_decoded(each, shape) for each in candidates]
    if candidates and _cuts_answer_short(candidates[-1], shape):
        raise _refusal(candidates[-1])
    offered = [each for each in candidates if not _is_echo(each, schema, shape) and not wording.is_mention(each, shape)]
    attempts = _attempts(offered, schema, shape)
    if not attempts:
        # Of the wrong type, but the schema's own complaint about it is the most useful thing to say.
        attempts = [each for each in offered if each.stands_alone and _is_misfit(each, text, schema)][-1:]
    if not attempts:
        noun = "object" if shape.admits("object") else "object or other value that fits the schema"
        message = f"No JSON {noun} in the reply: {preview(text)}"
        raise Rejected.of(Category.INVALID_OUTPUT, message, f"Your reply held no JSON answer. {_ONE_VALUE}")
    if wording.ends_in_announcement(text):
        raise cut_off("where it was about to begin")
    answer = _last_word(attempts)
    if answer.state != "whole":
        raise _refusal(answer)
    if wording.is_taken_back(answer):
        message = "The reply takes its JSON back, and gives no other"
        raise Rejected.of(Category.INVALID_OUTPUT, message, f"{message}. {_ONE_VALUE}")
    return answer.value


def _refusal(candidate: Candidate) -> Rejected:
    if candidate.state != "broken":
        return cut_off(f"after {len(candidate.source):,} characters, at: {preview(candidate.source[-80:])}")
    message = f"The answer is invalid JSON: {preview(candidate.fault)}"
    return Rejected.of(Category.INVALID_OUTPUT, message, f"{message}. {_ONE_VALUE}")


def _decoded(candidate: Candidate, shape: Shape) -> Candidate:
    """JSON that was encoded twice, unless a string is what the schema wants."""
    if candidate.type != "string" or not shape.types or "string" in shape.types:
        return candidate
    if candidate.state == "cut" and candidate.source[1:2] in "{[":
        return replace(candidate, type="object" if candidate.source[1:2] == "{" else "array")
    inner = scan(candidate.value) if candidate.state == "whole" and candidate.value[:1] in "{[`" else []
    if len(inner) != 1 or not inner[0].stands_alone or inner[0].type not in ("object", "array"):
        return candidate
    return replace(inner[0], lead=candidate.lead, trail=candidate.trail, starts_line=candidate.starts_line)


def _cuts_answer_short(last: Candidate, shape: Shape) -> bool:
    could_wrap_it = last.type != "string" and (last.starts_line or "{" in last.source)
    return last.state == "cut" and (shape.admits(last.type) or could_wrap_it)


def _is_echo(candidate: Candidate, schema: Mapping[str, Any], shape: Shape) -> bool:
    """The schema itself, said back, or with the answer filled into its `properties`."""
    value = candidate.value
    if not isinstance(value, dict) or not value:
        return False
    named = value.get("properties")
    return value == schema or (
        isinstance(named, dict) and "properties" not in shape.keys and bool(named) and named.keys() <= shape.keys
    )


def _attempts(offered: list[Candidate], schema: Mapping[str, Any], shape: Shape) -> list[Candidate]:
    """Those that try to be the answer, rightly or not."""
    typed = [each for each in offered if shape.admits(each.type)]
    if keyed := [each for each in typed if _names_a_key(each, shape)]:
        # A last value with none of the keys is the answer gone wrong if the reply says so, and noise otherwise.
        last = offered[-1]
        return keyed[-_MAX_RIVALS:] + ([last] if last is not keyed[-1] and wording.is_final(last) else [])
    return [
        each
        for each in typed[-_MAX_RIVALS:]
        if each.stands_alone
        or wording.is_labelled(each)
        or (each.state == "whole" and not (shape.keys and each.type == "object") and not faults(each.value, schema))
        or (each.state != "whole" and wording.is_final(each))
    ]


def _names_a_key(candidate: Candidate, shape: Shape) -> bool:
    if candidate.type != "object":
        return False
    if candidate.state == "whole":
        return not shape.keys.isdisjoint(candidate.value)
    return not shape.keys.isdisjoint(re.findall(r"[\w$@.-]+", candidate.source[:4096]))


def _is_misfit(candidate: Candidate, text: str, schema: Mapping[str, Any]) -> bool:
    if candidate.source == text:
        return True
    return candidate.type in ("object", "array") and (
        candidate.state != "whole" or bool(faults(candidate.value, schema))
    )


def _last_word(attempts: list[Candidate]) -> Candidate:
    """The one that the reply means, among attempts that may disagree."""
    rivals = [each for each in attempts if each.stands_alone or each.value not in ({}, [])] or attempts
    rivals = [each for each in rivals if not wording.is_aside(each)] or rivals
    if alone := [each for each in rivals if each.stands_alone]:
        rivals = [each for each in rivals if each.ends_line or _overlaps(each, alone[-1])]
    *earlier, last = rivals
    differing = [each for each in earlier if each.state != "whole" or repr(each.value) != repr(last.value)]
    announced = wording.is_announced(last)
    outranks = last.stands_alone and not any(each.stands_alone for each in differing)
    if not differing or announced or outranks or last.state != "whole":
        return last
    message = f"The reply holds {len(differing) + 1} different JSON values, and does not say which is the answer"
    raise Rejected.of(Category.INVALID_OUTPUT, message, f"{message}. {_ONE_VALUE}")


def _overlaps(one: Candidate, other: Candidate) -> bool:
    if isinstance(one.value, dict) and isinstance(other.value, dict):
        return not one.value.keys().isdisjoint(other.value)
    return one.type == other.type
