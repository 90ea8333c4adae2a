"""What the readers of all formats share."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from shunter.errors import InvalidInput
from shunter.submission.batch import InvalidBatch
from shunter.text import decode, preview

MARKDOWN_SUFFIXES = (".md", ".markdown")

# How an .xlsx, an .ods or a .numbers starts; an .xls; and a PDF.
_DOCUMENT_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-")


@dataclass(frozen=True)
class Row:
    """One job of a file, and where its author finds it."""

    noun: str
    """What the format calls a place: `line`, `item`, `row` or `file`."""
    place: int | str
    """Its number, counted from 1, or the file's name."""
    job: Mapping[str, Any] | InvalidInput
    """The arguments of `Client.submit`, or why they could not be read."""


def unreadable(cause: str, place: int, noun: str = "line") -> InvalidBatch:
    """The error for a fault after which the rest of the file cannot be trusted."""
    return InvalidBatch({place: cause}, noun)


def given_twice(key: str) -> InvalidInput:
    """The error for a repeated key, of which parsers would silently keep one."""
    return InvalidInput(f"'{preview(key, 60)}' is given twice")


def lines(text: str) -> Iterator[str]:
    """Each line with its end, one at a time. Unlike `splitlines`, it takes no other character for a line's end."""
    return (match[0] for match in re.finditer(r".*\n|.+", text))


def as_text(raw: bytes, source: str) -> str:
    """The text of a job file, or `InvalidInput` if it is something else. `source` names it in an error."""
    if raw.startswith(_DOCUMENT_SIGNATURES):
        raise InvalidInput(f"{source} is a workbook or another document, not text", hint="Save it as CSV UTF-8.")
    text = decode(raw, source)
    if "\0" in text:
        raise InvalidInput(f"{source} is not text: it holds zero bytes", hint="Save it as UTF-8.")
    return text
