"""Telling a job's id from the words of a search."""

import re

# Any shorter, and words such as "face" would be taken for the start of an id. A Celery task's id adds a ticket.
_ID = re.compile(r"([0-9a-f]{8,32})(-[0-9]+)?")


def id_in(text: str) -> str | None:
    """The job id, or the start of one, if that or a Celery task's id is all that the text holds."""
    match = _ID.fullmatch(text.strip().lower())
    return match[1] if match else None
