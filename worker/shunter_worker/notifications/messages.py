"""What a receiver is sent. Pure."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Literal, get_args

from shunter.model.record import StoredRecord

Level = Literal["failure", "warning", "success"]
"""Apprise's names for how a message is shown, the worst first."""

_STARTS_A_MENTION = re.compile(r"[@<]")
_ZERO_WIDTH_SPACE = "\u200b"


class Notice(StoredRecord):
    """One piece of news."""

    level: Level
    title: str
    """The news, in one line."""
    detail: str = ""
    """What else an operator should know, and what to do."""
    page: str = "/"
    """The path of the dashboard's page for it."""


class Message(StoredRecord):
    """The notices of one look, as they wait in an outbox."""

    level: Level
    title: str
    body: str
    """Plain text."""


def compose(notices: Sequence[Notice], at: float, dashboard_url: str | None, mask: Callable[[str], str]) -> Message:
    """One message, under the title of the worst notice. It says when it was made, since it may be delivered late."""
    ordered = sorted(notices, key=lambda notice: get_args(Level).index(notice.level))
    title = ordered[0].title
    if len(ordered) > 1:
        title += f" (and {len(ordered) - 1} more)"

    paragraphs = []
    for notice in ordered:
        texts = [notice.title, notice.detail] if len(ordered) > 1 else [notice.detail]
        lines = [_without_mentions(mask(text)) for text in texts if text]
        if dashboard_url:
            lines.append(dashboard_url + notice.page)
        paragraphs.append("\n".join(lines))
    paragraphs.append(f"As of {moment(datetime.fromtimestamp(at, UTC))}.")
    title = f"Shunter: {_without_mentions(mask(title))}"
    return Message(level=ordered[0].level, title=title, body="\n\n".join(paragraphs))


def moment(time: datetime) -> str:
    """A time for readers whose zone is not known."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _without_mentions(text: str) -> str:
    """An agent's error or a batch's name may hold `@everyone` or `<!channel>`, on which a chat service would act."""
    return _STARTS_A_MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
