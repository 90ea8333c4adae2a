"""The part of a failed command's output that its one-line error quotes."""

import re

from shunter.text import preview

_QUOTED_CHARS = 200  # the next attempt is shown more
# What package managers print after any failure. It would fill the quote, and says nothing of the cause.
_SIGN_OFF = re.compile(
    r"^(?:npm notice|\[notice\] |info Visit https://yarnpkg\.com|npm (?:error|ERR!) A complete log of this run).*",
    re.MULTILINE,
)
_NPM_PREFIX = re.compile(r"^npm (?:error|ERR!)", re.MULTILINE)


def last_words(output: str) -> str:
    """The end of the output on one line. If it is cut, that is shown, and is between words where possible."""
    text = _NPM_PREFIX.sub("", _SIGN_OFF.sub("", output))
    line = " ".join(text.split())
    if len(line) <= _QUOTED_CHARS:
        return preview(line)
    end = line[-(_QUOTED_CHARS - 1) :]
    whole_words = end.partition(" ")[2]
    return preview(f"…{whole_words or end}")
