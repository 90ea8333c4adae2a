"""A CLI's own notice that was printed where an answer belongs, with exit code 0.

An answer may well discuss limits and logins, so a text counts only if the whole of it has the form of a notice.
"""

import re

from shunter.text import strip_escapes

_NOTICE_CHARS = 400

_SPENT = (
    r"you(?:'ve| have) (?:hit|reached|exceeded|exhausted|used up) your [\w' .-]{0,40}?(?:limit|quota|capacity|cap)"
    r"(?: (?:on|for) [\w .-]{1,40}?)?"
    r"|you(?:'re| are) out of [\w -]{0,20}(?:usage|credits)"
    r"|(?:claude(?: ai)? )?(?:usage|session|daily|weekly|monthly|\d+-hour|opus|sonnet|spending)(?: weekly)? "
    r"(?:limit|cap) (?:has been )?reached|limit reached|(?:your )?credit balance is too low"
)
# What follows it in a notice: when the limit ends, and where to buy more.
_WHEN = r"(?:or )?(?:(?:your|the|it) (?:limit |quota )?(?:will )?)?(?:resets?|try again|please try again)\b"
_ADVICE = r"upgrade|visit|contact|ask your|to (?:get|continue)|switch|add funds|purchase|run /|/[a-z]|progress saved"
_CLAUSE_BREAK = re.compile(r"\s*[·∙•|\n]\s*|[.!,;](?:\s+|$)(?!\d)|\s[-\u2013\u2014]\s")
_OPENING = re.compile(rf"\W{{0,4}}(?:error: )?(?:{_SPENT})")
_RESET_CLAUSE = re.compile(rf"{_WHEN}.{{0,60}}|\d{{10}}")
_ADVICE_CLAUSE = re.compile(rf"(?:please )?(?:{_ADVICE}).{{0,160}}")
_LOGIN = re.compile(r"[^\n]{1,200} [·∙•] (?:(?:please )?run /login|fix external api key)")
_ERROR_LABEL = re.compile(r"\W{0,4}(?:api )?error\b[^\n]{0,20}:")


def is_notice(text: str) -> bool:
    """Whether the text is nothing but a notice that a limit was reached, or that a login is needed."""
    if len(text) > _NOTICE_CHARS:
        return False
    words = _plain(text)
    if _LOGIN.fullmatch(words):
        return True
    if words.startswith(("'", '"', "`", "#", "*", "{", "[", ">")):
        return False  # quoted or marked up, as an author would
    opening, *rest = _CLAUSE_BREAK.split(words)
    if not _OPENING.fullmatch(opening):
        return False
    clauses = [clause for clause in rest if clause]
    if not clauses:
        return False  # a few words, such as "Limit reached", could be anyone's
    return all(_RESET_CLAUSE.fullmatch(clause) or _ADVICE_CLAUSE.fullmatch(clause) for clause in clauses)


def is_complaint(text: str) -> bool:
    """A looser test, for plain text from a CLI that only ever answers in JSON."""
    words = _plain(text)
    return bool(_OPENING.match(words) or _ERROR_LABEL.match(words) or _LOGIN.match(words))


def _plain(text: str) -> str:
    return strip_escapes(text).strip().lower().replace("\u2019", "'")
