"""Applies the settings' rules, the CLI's structured fields and the built-in rules, in that order."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from shunter.model.failures import Category, Failure
from shunter.settings.sections import Rule
from shunter.text import PREVIEW_CHARS, preview, strip_escapes
from shunter_worker.classify.resets import reset_time
from shunter_worker.classify.rules import CAUSES, Cause
from shunter_worker.classify.topics import TOPICS

EDGE_CHARS = 8192
"""How much of each end of a long text is read."""
BRIEF_WAIT = timedelta(minutes=5)
LONG_WAIT = timedelta(hours=1)

_WAITS = (Category.QUOTA, Category.RATE_LIMIT, Category.OVERLOADED)
_ESCAPES = re.compile(r"\\{1,8}([n\"'])")
# A link, a stack frame, and advice that begins "If": each may name a cause that is not this one.
_ASIDES = re.compile(
    r"(?:https?|wss?|file)://[^\s\"')]{1,300}|^[ \t]{2,16}at [^\n]{1,400}|(?<=[.!] )If [^\n.\"]{1,200}", re.MULTILINE
)
_STACK_FRAME = re.compile(r"\sat [^\n]{1,200}:\d{1,9}:\d")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_BREAK = "\x1f"  # white space to a pattern, and never in a real message
# A number is a status only where it is named as one: a token count or a line number is not.
_STATUS = re.compile(
    r"(?:\b(?:status|code|status_code|http|http/[\d.]{1,3}|error|rejected)[\s\"':=(\[]{1,6}|^\[?)"
    r"([45]\d\d)(?![\w,.-]\d|\w| tokens| bytes| files| lines)",
    re.MULTILINE,
)
_JSON_MESSAGE = re.compile(r'"(?:message|detail)": ?"([^"{\n][^"\n]{0,400})')


def classify(
    text: str,
    *,
    now: datetime,
    rules: Sequence[Rule] = (),
    category: Category | None = None,
    status: int | None = None,
) -> Failure | None:
    """The failure that an error's text names, or None. `category` and `status` come from structured fields."""
    text = _tidy(text)
    reset = reset_time(text, now)
    for rule in rules:
        if match := re.search(rule.pattern, text, re.IGNORECASE):
            retry_at = reset if rule.category in _WAITS else None
            return Failure.of(rule.category, _quote(text, match.start()), hint=rule.hint, retry_at=retry_at)
    if found := _first_cause(text, category, status):
        cause, position = found
        return _failure(cause, _quote(text, position), reset, now, settled=category is not None)
    if category is None:
        return None
    return Failure.of(category, _quote(text, 0), retry_at=reset if category in _WAITS else None)


def _tidy(text: str) -> str:
    """Bounded, without colours, and with JSON that was quoted inside JSON made readable."""
    if len(text) > 2 * EDGE_CHARS:
        text = f"{text[:EDGE_CHARS]}\n{text[-EDGE_CHARS:]}"
    return _ESCAPES.sub(lambda escape: "\n" if escape[1] == "n" else escape[1], strip_escapes(text))


def guess(message: str) -> Category | None:
    """A category from a message's topic alone. Too loose for any text but that of a certain, unclassified failure."""
    words = _words(_tidy(message))
    crashed = Category.CRASHED if _STACK_FRAME.search(message) else None
    return next((topic.category for topic in TOPICS if topic.pattern.search(words)), crashed)


def _words(text: str) -> str:
    """Apart from the breaks put into camelCase, a position in the result is the same position in the text."""
    prose = _ASIDES.sub(lambda match: " " * len(match[0]), text)
    return _CAMEL.sub(_BREAK, prose).lower().replace("\u2019", "'")


def _first_cause(text: str, category: Category | None, status: int | None) -> tuple[Cause, int] | None:
    words, position = _words(text), 0
    if status is None and (stated := list(_STATUS.finditer(words))):
        status, position = int(stated[-1][1]), stated[-1].start(1)
    for cause in CAUSES:
        if category in (None, cause.category) and ((match := cause.pattern.search(words)) or status in cause.statuses):
            position = match.start() if match else position
            return cause, position - words.count(_BREAK, 0, position)
    return None


def _failure(cause: Cause, message: str, reset: datetime | None, now: datetime, *, settled: bool) -> Failure:
    if reset is None or cause.category not in _WAITS or (cause.daily and reset - now <= BRIEF_WAIT):
        return Failure.of(cause.category, message, hint=cause.hint)
    if cause.ambiguous and not settled:
        if cause.category is Category.QUOTA and reset - now <= BRIEF_WAIT:
            return Failure.of(Category.RATE_LIMIT, message, retry_at=reset)
        if cause.category is Category.RATE_LIMIT and reset - now > LONG_WAIT:
            return Failure.of(Category.QUOTA, message, retry_at=reset)
    return Failure.of(cause.category, message, hint=cause.hint, retry_at=reset)


def _quote(text: str, position: int) -> str:
    """The part of the text that a person wants: all of a short one, else its message, else the line that matched."""
    if len(text) <= PREVIEW_CHARS:
        return preview(text)
    if message := _JSON_MESSAGE.search(text):
        return preview(message[1])
    start = text.rfind("\n", 0, position) + 1
    return preview(text[start:] if position - start < PREVIEW_CHARS - 50 else "…" + text[position - 60 :])
