"""Errors that read like a refused login, and are not. `auth` closes a backend for everyone, so it must be sure."""

import re

from shunter.model.failures import Category
from shunter_worker.classify.cause import Cause
from shunter_worker.classify.rules import CAUSES

WEB_PAGE = re.compile(r"<!doctype html|<(?:html|head|body|title|h1|center|script|meta|div)[\s>]", re.IGNORECASE)
"""The start of a page. Providers answer in JSON, so a page is from something that stands before them."""

CLI_ADVICE = re.compile(r"(?:failed to authenticate\.|please run /login ·)(?= api error)")
"""What claude adds to any 401 or 403, whoever sent it. Of a page, it then prints only the title."""

LOGIN_WORDS = re.compile(r"key|token|credential|account|auth|bearer|session|user|organization|no body|40\d\W*$")
"""A 401 whose message has none of these is taken for such a title."""

INTERCEPTED = Cause(
    Category.NETWORK,
    "A proxy, firewall or CDN answered in the provider's place: check the worker's route and the base URL.",
    (
        r"proxy(?! server token)|fire wall|tunnel|captive portal|\b(waf|vpn|cdn)\b|web filter",
        r"cloud flare|cloud front|akamai|zscaler|netskope|forti(guard|gate|net)|\bsquid\b|incapsula",
        r"imperva|sucuri|\bwi fi\b|network authentication required|err access denied",
        r"just a moment|attention required|captcha|enable (java script|cookies)|have been blocked|error code: 10\d\d",
        r"(host|domain|url|site|page|category)\b~(blocked|not allowed|allow list)|blocked by|network (policy|settings)",
        r"\b40[13] authorization required|\brbac\b|\b403 \(authentication failed\)",  # the last is a retry's label
    ),
)
"""The words of those who stand between a CLI and its provider."""

_UNAVAILABLE_MODEL = Cause(
    Category.CONFIG,
    "This account cannot use that model: check the job's or the backend's `model`.",
    (
        r"(access|permission|authori[sz]ed|allowed|entitled|eligible) (denied )?(to|for|on) "
        r"(\b(use|access|call|invoke|the|this|that|requested|selected|specified)\b ){0,4}models?\b",
        r"\bmodel\b(?!\.request)~(not (enabled|allowed|permitted|accessible|authori[sz]ed)|unavailable|restricted)",
        r"\bmodel (access|is disabled|requires)|publisher model|no access to (claude|gpt|gemini) [\w.-]{0,12}\d",
        r"(not|n't) have access to\W{1,3}((claude|gpt|gemini)-|opus|sonnet)",
    ),
)
_UNAVAILABLE_FEATURE = Cause(
    Category.CONFIG,
    "This account cannot use a feature that the job asked for: check the job's model and tools.",
    (r"(\bbeta\b|feature|web search|long context|fast mode)~not (yet )?(enabled|available|allowed)",),
)
_UNREADABLE_FILE = Cause(
    Category.CONFIG,
    "The CLI may not open one of its own files: check their owner and modes on that worker.",
    (r"\beacces\b|\beperm\b|os error 13\b|errno 13\b",),
)
_BROKEN_CONNECTION = Cause(
    Category.NETWORK,
    "The login could not be checked or renewed, as the connection broke: check the worker's network.",
    (r"(connection|socket) (was )?(reset|closed|hang up|error)|network error|request timed out|\betimedout\b",),
)
_FAILING_SERVER = Cause(
    Category.OVERLOADED,
    "The provider failed while it checked or renewed the login: check its status page.",
    (
        r"internal (server )?error|(service|temporarily) unavailable|bad gateway|gateway time out",
        r"(error|status)\W{1,3}5\d\d\b",
    ),
)
_OTHER_LOGIN = Cause(
    Category.CONFIG,
    "What was refused is the login of an MCP server, git or a package manager, and not the provider's.",
    (r"\br?mcp\b|\bnpm (err!|error)|fatal: (authentication failed for|could not read (username|password))",),
)
# These are the provider's words, even where a gateway passes them on under its own name.
_PLAIN_REFUSAL = re.compile(
    r"(?:invalid|incorrect|expired|revoked|missing)[ _](?:x-)?api[ _-]key|api key not valid"
    r"|(?:region|location|territory) (?:is )?not supported|(?:token|key) (?:has |is )?(?:expired|revoked)"
)


def instead_of_auth(words: str) -> Cause | None:
    """The real cause of an error that reads as `auth`, or None if nothing speaks against that."""
    lines = words.split("\n")
    own_lines = [line for line in lines if not _OTHER_LOGIN.pattern.search(line)]
    if own_lines != lines and not any(map(_reads_as_auth, own_lines)):
        return _OTHER_LOGIN

    own_words = "\n".join(own_lines)
    if _PLAIN_REFUSAL.search(own_words):
        return None
    for cause in (_UNAVAILABLE_MODEL, _UNAVAILABLE_FEATURE, INTERCEPTED):
        if cause.pattern.search(own_words):
            return cause
    # Such trouble counts only where the login is spoken of: on a line of its own, it may be from an earlier try.
    complaints = list(filter(_reads_as_auth, own_lines))
    for cause in (_UNREADABLE_FILE, _BROKEN_CONNECTION, _FAILING_SERVER):
        if complaints and all(map(cause.pattern.search, complaints)):
            return cause
    return None


def _reads_as_auth(line: str) -> bool:
    by_words = any(cause.pattern.search(line) for cause in CAUSES if cause.category is Category.AUTH)
    return by_words or re.search(r"\b401\b", line) is not None
