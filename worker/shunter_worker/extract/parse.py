"""One stretch of text as a JSON value: lenient where only one reading exists, and stricter than `json` elsewhere."""

import json
import math
import re
from collections import Counter
from typing import Any, NoReturn

from shunter.text import preview

# Possessive quantifiers throughout: no pattern in this package may backtrack over more than one token.
STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
COMMENT = r"//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+\*/"

# These two match strings as well, in their first group, so that nothing inside a string is mended.
_COMMENTS = re.compile(rf"({STRING})|{COMMENT}")
_TRAILING_COMMAS = re.compile(rf"({STRING}|[\[{{,]\s*+,)|,(?=\s*+[\]}}])")
# A comment that stands for missing content, such as `// ... 20 more`.
_ELISION = re.compile(
    r"\.\.\.|…|\b(?:omitted|truncated|elided|brevity|etc|remaining|rest of|so on)\b|(?:/|\*|\d|and|add) *more\b", re.I
)
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_MAYBE_SURROGATE = re.compile(r"[\ud800-\udfff]|\\u[dD][89a-fA-F]")


def parse(source: str) -> Any:
    """Mends comments, trailing commas and raw line breaks in strings. Raises ValueError with the reason."""
    try:
        value = _DECODER.decode(source)
    except json.JSONDecodeError:
        mended = _COMMENTS.sub(_without_comment, source)
        mended = _TRAILING_COMMAS.sub(_without_comma, mended)
        value = _DECODER.decode(mended)
    if _MAYBE_SURROGATE.search(source) and _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
        raise ValueError("a string holds half of a surrogate pair")
    return value


def _without_comment(match: re.Match[str]) -> str:
    if match[1]:
        return match[1]
    comment = match[0]
    if _ELISION.search(comment):
        raise ValueError(f"a comment stands for content that was left out: {preview(comment, 60)}")
    return " " + "\n" * comment.count("\n")  # later errors keep their line numbers


def _without_comma(match: re.Match[str]) -> str:
    if match[1]:
        return match[1]
    return " "


def _object_without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key {preview(key, 60)!r}")
    return value


def _float_in_range(source: str) -> float:
    value = float(source)
    if math.isinf(value) or (value == 0 and not _spells_zero(source)):
        raise ValueError(f"the number {preview(source, 30)} is out of range")
    return value


def _spells_zero(number: str) -> bool:
    """False for a number such as 1e-999, which only rounds to zero."""
    digits = number.lower().partition("e")[0]
    return not digits.strip("-0.")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object_without_duplicates,
    parse_float=_float_in_range,
    parse_constant=_refuse_constant,
    strict=False,
)
