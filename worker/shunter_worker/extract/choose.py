"""Which of a reply's JSON values is its answer.

Validity never decides between two attempts at the answer: a draft that fits the schema must not stand in for a final
answer that does not. Place and wording decide, and where they do not, the reply is refused.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from shunter.json_schema.dialect import Dialect
from shunter.json_schema.validation import faults
from shunter.model.failures import Category
from shunter.text import preview
from shunter_worker.extract import wording
from shunter_worker.extract.scan import Candidate, cut_off, scan
from shunter_worker.extract.shape import Shape
from shunter_worker.rejection import Rejected

_MAX_RIVALS = 200  # only so many of the last candidates are compared, as each may cost a validation
_KEY_SEARCH_CHARS = 4096
_KEY_LIKE = re.compile(r"[\w$@.-]+")
_ONE_VALUE = "Reply with exactly one JSON value that matches the schema, and nothing else."

_Check = Callable[[Any], bool]


def choose(candidates: list[Candidate], text: str, schema: Mapping[str, Any], dialect: Dialect) -> Any:
    """The value of the candidate that the reply `text` gives as its answer. Raises Rejected."""

    def is_valid(value: Any) -> bool:
        return not faults(value, schema, dialect)

    shape = Shape.of(schema)
    candidates = [_decoded(each, shape) for each in candidates]
    if candidates and _cuts_answer_short(candidates[-1], shape):
        raise _unusable(candidates[-1])

    offered = [each for each in candidates if not _is_echo(each, schema, shape) and not wording.is_mention(each, shape)]
    attempts = _attempts(offered, is_valid, shape)
    if not attempts:
        # Of the wrong type, but the schema's own complaint about it is the most useful thing to say.
        misfits = [each for each in offered if each.stands_alone and _is_misfit(each, text, is_valid)]
        attempts = misfits[-1:]
    if not attempts:
        raise _no_answer(text, shape)
    if wording.ends_in_announcement(text):
        raise cut_off("where it was about to begin")

    answer = _the_one_meant(attempts)
    if answer.state != "whole":
        raise _unusable(answer)
    if wording.is_taken_back(answer):
        raise _invalid("The reply takes its JSON back, and gives no other")
    return answer.value


def _invalid(message: str) -> Rejected:
    return Rejected.of(Category.INVALID_OUTPUT, message, f"{message}. {_ONE_VALUE}")


def _no_answer(text: str, shape: Shape) -> Rejected:
    noun = "object" if shape.admits("object") else "object or other value that fits the schema"
    message = f"No JSON {noun} in the reply: {preview(text)}"
    return Rejected.of(Category.INVALID_OUTPUT, message, f"Your reply held no JSON answer. {_ONE_VALUE}")


def _unusable(candidate: Candidate) -> Rejected:
    """The rejection of an answer that is not whole."""
    if candidate.state == "broken":
        return _invalid(f"The answer is invalid JSON: {preview(candidate.fault)}")
    return cut_off(f"after {len(candidate.source):,} characters, at: {preview(candidate.source[-80:])}")


def _decoded(candidate: Candidate, shape: Shape) -> Candidate:
    """JSON that was encoded twice, unless a string is what the schema wants."""
    if candidate.type != "string" or not shape.types or "string" in shape.types:
        return candidate
    first_char = candidate.source[1:2]  # inside the quotes
    if candidate.state == "cut" and first_char == "{":
        return replace(candidate, type="object")
    if candidate.state == "cut" and first_char in ("[", ""):
        return replace(candidate, type="array")
    if candidate.state != "whole" or not candidate.value.startswith(("{", "[", "`")):
        return candidate
    inner = scan(candidate.value)
    if len(inner) != 1 or not inner[0].stands_alone or inner[0].type not in ("object", "array"):
        return candidate
    return replace(inner[0], lead=candidate.lead, trail=candidate.trail, starts_line=candidate.starts_line)


def _cuts_answer_short(last: Candidate, shape: Shape) -> bool:
    """Whether the reply ends inside what could be the answer, or could hold it. No earlier value will do then."""
    could_wrap_it = last.type != "string" and (last.starts_line or "{" in last.source)
    return last.state == "cut" and (shape.admits(last.type) or could_wrap_it)


def _is_echo(candidate: Candidate, schema: Mapping[str, Any], shape: Shape) -> bool:
    """The schema itself, said back, or with the answer filled into its `properties`."""
    value = candidate.value
    if not isinstance(value, dict) or not value:
        return False
    if value == schema:
        return True
    properties = value.get("properties")
    if not isinstance(properties, dict) or not properties:
        return False
    return "properties" not in shape.keys and properties.keys() <= shape.keys


def _attempts(offered: list[Candidate], is_valid: _Check, shape: Shape) -> list[Candidate]:
    """Those that try to be the answer, rightly or not."""
    of_right_type = [each for each in offered if shape.admits(each.type)]
    with_a_key = [each for each in of_right_type if _names_a_key(each, shape)]
    if not with_a_key:
        return [each for each in of_right_type[-_MAX_RIVALS:] if _is_attempt_without_keys(each, is_valid, shape)]
    attempts = with_a_key[-_MAX_RIVALS:]
    # A last value with none of the keys is the answer gone wrong if the reply says so, and noise otherwise.
    last = offered[-1]
    if last is not with_a_key[-1] and wording.is_final(last):
        attempts.append(last)
    return attempts


def _is_attempt_without_keys(candidate: Candidate, is_valid: _Check, shape: Shape) -> bool:
    if candidate.stands_alone or wording.is_labelled(candidate):
        return True
    if candidate.state != "whole":
        return wording.is_final(candidate)
    if shape.keys and candidate.type == "object":
        return False  # inside a sentence, and with none of the schema's keys: it is about something else
    return is_valid(candidate.value)


def _names_a_key(candidate: Candidate, shape: Shape) -> bool:
    if candidate.type != "object":
        return False
    if candidate.state == "whole":
        return not shape.keys.isdisjoint(candidate.value)
    return not shape.keys.isdisjoint(_KEY_LIKE.findall(candidate.source[:_KEY_SEARCH_CHARS]))


def _is_misfit(candidate: Candidate, text: str, is_valid: _Check) -> bool:
    """Whether a value of the wrong type was still meant as the answer."""
    if candidate.source == text:
        return True
    if candidate.type not in ("object", "array"):
        return False
    return candidate.state != "whole" or not is_valid(candidate.value)


def _the_one_meant(attempts: list[Candidate]) -> Candidate:
    """The last of the serious attempts, unless an earlier one disagrees and nothing says which counts."""
    *earlier, last = _rivals(attempts)
    differing = [each for each in earlier if not _is_same_value(each, last)]
    if not differing or last.state != "whole" or wording.is_announced(last):
        return last
    if last.stands_alone and not any(each.stands_alone for each in differing):
        return last
    raise _invalid(f"The reply holds {len(differing) + 1} different JSON values, and does not say which is the answer")


def _rivals(attempts: list[Candidate]) -> list[Candidate]:
    """The attempts without those that give way to others. At least one is always left."""
    rivals = _prefer(attempts, lambda each: each.stands_alone or each.value not in ({}, []))
    rivals = _prefer(rivals, lambda each: not wording.is_aside(each))
    alone = [each for each in rivals if each.stands_alone]
    if not alone:
        return rivals
    # Beside a value that stands alone, one in mid-sentence counts only if it speaks of the same things.
    return [each for each in rivals if each.ends_line or _overlaps(each, alone[-1])]


def _prefer(candidates: list[Candidate], is_better: Callable[[Candidate], bool]) -> list[Candidate]:
    """The better candidates, or all of them if none is better."""
    better = [each for each in candidates if is_better(each)]
    if better:
        return better
    return candidates


def _is_same_value(earlier: Candidate, last: Candidate) -> bool:
    # By repr, since Python takes 1, 1.0 and true for equal.
    return earlier.state == "whole" and repr(earlier.value) == repr(last.value)


def _overlaps(one: Candidate, other: Candidate) -> bool:
    if isinstance(one.value, dict) and isinstance(other.value, dict):
        return not one.value.keys().isdisjoint(other.value)
    return one.type == other.type
