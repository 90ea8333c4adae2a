"""Applies the settings' rules, the CLI's structured fields and the built-in rules, in that order."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from shunter.model.failures import Category, Failure
from shunter.settings.backends import Rule
from shunter.text import PREVIEW_CHARS, preview, strip_escapes
from shunter_worker.classify.cause import Cause
from shunter_worker.classify.doubts import CLI_ADVICE, INTERCEPTED, LOGIN_WORDS, WEB_PAGE, instead_of_auth
from shunter_worker.classify.resets import reset_time
from shunter_worker.classify.rules import CAUSES
from shunter_worker.classify.topics import TOPICS

EDGE_CHARS = 8192
"""How much of each end of a long text is read."""
BRIEF_WAIT = timedelta(minutes=5)
"""A limit that ends this soon is a rate limit, even if the provider calls it a quota."""
LONG_WAIT = timedelta(hours=1)
"""A limit that lasts longer is a quota, even if the provider calls it a rate limit."""

_FORBIDDEN = 403
_LEAD_CHARS = 60  # quoted before a match that is far into its line
_ROOM_FOR_MATCH_CHARS = 50
_CATEGORIES_WITH_RESETS = (Category.QUOTA, Category.RATE_LIMIT, Category.OVERLOADED)
_JSON_ESCAPE = re.compile(r"\\{1,8}([n\"'])")
# A link, a stack frame, and advice that begins "If": each may name a cause that is not this one.
_ASIDES = re.compile(
    r"(?:https?|wss?|file)://[^\s\"')]{1,300}|^[ \t]{2,16}at [^\n]{1,400}|(?<=[.!] )If [^\n.\"]{1,200}", re.MULTILINE
)
_STACK_FRAME = re.compile(r"\sat [^\n]{1,200}:\d{1,9}:\d")
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
_BREAK = "\x1f"  # white space to a pattern, and never in a real message
# A number is a status only where it is named as one: a token count or a line number is not.
_STATUS = re.compile(
    r"(?:\b(?:status|code|status_code|http|http/[\d.]{1,3}|error|rejected)[\s\"':=(\[]{1,6}|^\[?)"
    r"([45]\d\d)(?![\w,.-]\d|\w| tokens| bytes| files| lines)",
    re.MULTILINE,
)
_REFUSAL = re.compile(r"\b40[137]\b|forbidden|denied|authori[sz]|authenticat|(?:log|sign) ?in")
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
        match = re.search(rule.pattern, text, re.IGNORECASE)
        if match:
            retry_at = _reset_for(rule.category, reset)
            return Failure.of(rule.category, _quote(text, match.start()), hint=rule.hint, retry_at=retry_at)
    found = _first_cause(text, category, status)
    if found:
        cause, position = found
        return _failure(cause, _quote(text, position), reset, now, category_is_given=category is not None)
    if category is None:
        return None
    return Failure.of(category, _quote(text, 0), retry_at=_reset_for(category, reset))


def guess(message: str) -> Category | None:
    """A category from a message's topic alone. Too loose for any text but that of a certain, unclassified failure."""
    words = _words(_tidy(message))
    for topic in TOPICS:
        if topic.pattern.search(words):
            return _made_sure(topic, words).category
    if _STACK_FRAME.search(message):
        return Category.CRASHED
    return None


def _tidy(text: str) -> str:
    """Bounded, without colours, and with JSON that was quoted inside JSON made readable."""
    if len(text) > 2 * EDGE_CHARS:
        text = f"{text[:EDGE_CHARS]}\n{text[-EDGE_CHARS:]}"
    return _JSON_ESCAPE.sub(_unescaped, strip_escapes(text))


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] == "n" else escape[1]


def _words(text: str) -> str:
    """The text as the built-in patterns see it: in lower case, with camelCase split and asides blanked.

    Apart from the breaks put into camelCase, a position in the result is the same position in the text.
    """
    prose = _ASIDES.sub(lambda aside: " " * len(aside[0]), text)
    return _CAMEL_CASE_JOINT.sub(_BREAK, prose).lower().replace("\u2019", "'")


def _first_cause(text: str, category: Category | None, status: int | None) -> tuple[Cause, int] | None:
    """The first built-in cause that fits, of `category` if one is given, and where the text names it."""
    words = _words(text)
    status_position = 0
    if status is None:
        status, status_position = _last_status(words)
    page = WEB_PAGE.search(words)
    # Without a status, the page may be only something that the program printed before it failed.
    is_reply = page is not None and (status is not None or _REFUSAL.search(words))
    if page and is_reply and category in (None, Category.AUTH):
        return _cause_of_page(status), _position_in_text(words, min(status_position, page.start()))
    words, advised = CLI_ADVICE.subn(lambda advice: " " * len(advice[0]), words)
    for cause in CAUSES:
        if category not in (None, cause.category):
            continue
        match = cause.pattern.search(words)
        if match:
            return _made_sure(cause, words), _position_in_text(words, match.start())
        if status in cause.statuses:
            if advised and cause.category is Category.AUTH and not LOGIN_WORDS.search(words):
                return INTERCEPTED, 0
            return _made_sure(cause, words), _position_in_text(words, status_position)
    return None


def _made_sure(cause: Cause, words: str) -> Cause:
    if cause.category is Category.AUTH or _FORBIDDEN in cause.statuses:
        return instead_of_auth(words) or cause
    return cause


def _cause_of_page(status: int | None) -> Cause:
    """A page's words are not the provider's, so only its status counts, and says nothing of the account."""
    for cause in CAUSES:
        if status in cause.statuses and cause.category not in (Category.AUTH, Category.QUOTA, Category.NETWORK):
            return cause
    return INTERCEPTED


def _last_status(words: str) -> tuple[int | None, int]:
    """The last HTTP status that is stated, and its position. Earlier ones are from tries that were repeated."""
    stated = list(_STATUS.finditer(words))
    if not stated:
        return None, 0
    return int(stated[-1][1]), stated[-1].start(1)


def _position_in_text(words: str, position: int) -> int:
    return position - words.count(_BREAK, 0, position)


def _reset_for(category: Category, reset: datetime | None) -> datetime | None:
    """A time in the text of any other failure is not the end of a limit."""
    if category in _CATEGORIES_WITH_RESETS:
        return reset
    return None


def _failure(cause: Cause, message: str, reset: datetime | None, now: datetime, *, category_is_given: bool) -> Failure:
    reset = _reset_for(cause.category, reset)
    if reset is None:
        return Failure.of(cause.category, message, hint=cause.hint)
    wait = reset - now
    if cause.daily and wait <= BRIEF_WAIT:
        return Failure.of(cause.category, message, hint=cause.hint)
    if cause.ambiguous and not category_is_given:
        if cause.category is Category.QUOTA and wait <= BRIEF_WAIT:
            return Failure.of(Category.RATE_LIMIT, message, retry_at=reset)
        if cause.category is Category.RATE_LIMIT and wait > LONG_WAIT:
            return Failure.of(Category.QUOTA, message, retry_at=reset)
    return Failure.of(cause.category, message, hint=cause.hint, retry_at=reset)


def _quote(text: str, position: int) -> str:
    """The part of the text that a person wants: all of a short one, else its message, else the line that matched."""
    if len(text) <= PREVIEW_CHARS:
        return preview(text)
    message = _JSON_MESSAGE.search(text)
    if message:
        return preview(message[1])
    line_start = text.rfind("\n", 0, position) + 1
    if position - line_start < PREVIEW_CHARS - _ROOM_FOR_MATCH_CHARS:
        return preview(text[line_start:])
    return preview("…" + text[position - _LEAD_CHARS :])
