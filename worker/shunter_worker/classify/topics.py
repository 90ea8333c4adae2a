"""The last resort, for a run that surely failed in words that no rule knows: what is the message about?"""

from shunter.model.failures import Category
from shunter_worker.classify.cause import Cause

_PHRASES_BY_CATEGORY = {
    Category.QUOTA: (
        r"quota|billing|credits?\b|allowance|payment|overage|entitle|free tier|trial|subscri|top up",
        r"your (plan|usage|seat)|(extra|included|premium) usage|upgrade (to|your)",
    ),
    Category.RATE_LIMIT: (r"\(429\)|too (fast|quickly|frequent|many)|request rate|cool down|back off",),
    Category.AUTH: (
        # Narrower than the others, since a wrong guess here would close the backend for everyone.
        r"(your|api|oauth) (credential|key|token|login)|(logged|signed) out\b|(log|sign) in (to|with|first)\b",
    ),
    Category.CONTEXT_OVERFLOW: (r"token limit|compact|(reduce|shorten)~(prompt|input|length)",),
    Category.TIMEOUT: (r"time outs?\b|stall|took too long|no (response|activity|data)~(after|for|within)",),
    Category.NETWORK: (
        r"network|(dis)?connect|socket|proxy|offline|unreachable|handshake|tunnel|mid response|in transit",
    ),
    Category.OVERLOADED: (r"capacity|unavailable|outage|maintenance|upstream|unable to process|try again later",),
    Category.CONFIG: (
        r"config|install|unsupported|not supported|deprecated|deployment|environment variable|usage:|\s--[a-z]",
        r"must be|valid values|not (set|specified)|(is|are) required|\bflag\b|(invalid|illegal|missing)\b",
    ),
    Category.CRASHED: (r"crash|critical error|runtime error|exception|process (exited|terminated)|spawn",),
}

TOPICS = tuple(Cause(category, "", phrases) for category, phrases in _PHRASES_BY_CATEGORY.items())
"""The first that matches wins. They have no hints of their own."""
