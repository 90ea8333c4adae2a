"""Keeping other people's words as text on a forge, which would otherwise act on some of them.

A code block is not enough: titles and commit messages have none, and a squash merge makes a commit message of the
pull request's body. So an invisible character is put inside whatever a forge would recognise.
"""

import re

from shunter.text import preview, printable, strip_escapes

_WORD_JOINER = "\u2060"
# Each ends where the joiner goes.
_ACTIVE = re.compile(
    "|".join(
        [
            r"@(?=[\w.\"-])",  # a mention
            r"[#!](?=\d)",  # an issue or a merge request
            r"(?i:\bgh)-(?=\d)",  # GitHub's other way to write that
            r"\b[A-Z][A-Z0-9_]{1,30}-(?=\d)",  # an issue in a linked tracker
            r"/(?i:issues|pulls?|merge_requests|work_items)/(?=(?:incident/)?\d)",  # the address of one
            r"\[(?=(?i:issue|work_item):)",  # GitLab's long form
            r"^[ \t]*/(?=\w)",  # a quick action on GitLab, or a command to a bot
            r"(?i:\[(?=skip[ _-]|\w+[ _-]skip\]|no ci\])|skip-(?=checks))",  # an order to run no CI
            r"(?i:-by)(?=:)",  # a trailer that credits a person
        ]
    ),
    re.MULTILINE,
)


def defused(text: str) -> str:
    """The text as it looks, but it mentions nobody, closes no issue and gives no command."""
    text = printable(strip_escapes(text).replace("\r\n", "\n"))
    return _ACTIVE.sub(rf"\g<0>{_WORD_JOINER}", text)


def one_line(text: str, limit: int) -> str:
    """For a title, or the subject of a commit."""
    return defused(preview(strip_escapes(text), limit))


def shortened(text: str, limit: int) -> str:
    """Defused, and no longer than about `limit` characters. It says so if it was cut."""
    text = text.strip("\n").rstrip()
    shown = defused(text[:limit])
    if len(text) <= limit and len(shown) <= limit:
        return shown
    return f"{shown[:limit]}\n[cut short; the job has all of it]"


def code_block(text: str, limit: int) -> str:
    """Markdown that shows the text as it is, with no link, image or HTML. Nothing in it can close the fence."""
    inside = re.sub(r"``(?=`)", f"``{_WORD_JOINER}", shortened(text, limit))
    return f"```text\n{inside}\n```"
