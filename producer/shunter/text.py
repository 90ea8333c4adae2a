"""Reading users' files, and showing users' text without letting it act on a terminal."""

import json
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from shunter.errors import InvalidInput

PREVIEW_CHARS = 200
"""How much of a text `preview` shows, unless it is told otherwise."""

MOST_FILE_BYTES = 32 * 1024 * 1024
"""The most that is read of a file or of standard input, unless it has a limit of its own. Either may be endless."""

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}

# Control sequences (colours, cursor), operating system commands (titles, links), character sets, and short escapes.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>cM])")
# Control characters but tab and newline, marks that reverse the direction of text, and lone surrogates.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def read_stream(stream: BinaryIO, source: str, limit: int = MOST_FILE_BYTES) -> bytes:
    """All of the stream, or `InvalidInput` as soon as it passes the limit. `source` names it in an error."""
    start = stream.read(8)
    if start == bytes(8):  # an empty device or disk image, of which there is no need to read more
        raise InvalidInput(f"{source} is not text: it starts with zero bytes")
    rest = stream.read(max(0, limit + 1 - len(start)))
    if len(start) + len(rest) > limit:
        raise InvalidInput(f"{source} is too large: the limit is {limit:,} bytes", code="too_large")
    return start + rest


def read_bytes(path: Path, limit: int = MOST_FILE_BYTES) -> bytes:
    """The file's content, or `InvalidInput` that says why it cannot be read."""
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path), limit)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}") from None


def decode(raw: bytes, source: str) -> str:
    """Text with Unix line ends, from UTF-8, UTF-16 or UTF-32. `source` names the bytes in an error."""
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{source} is not UTF-8 or UTF-16 text (line {line})", hint="Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """The file's text, however it was saved. Raises `InvalidInput`."""
    return decode(read_bytes(path), str(path))


def printable(text: str) -> str:
    """The text with control characters, other than tab and newline, spelled out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def preview(text: str, limit: int = PREVIEW_CHARS) -> str:
    """The start of the text on one line, at most `limit` characters long."""
    start = text.lstrip()[: limit * 8]  # the text may be megabytes; the margin is for white space that collapses
    line = printable(" ".join(start.split()))
    if len(line) <= limit:
        return line
    return line[: limit - 1] + "…"


def start_of(text: str, limit: int) -> str:
    """The text as it is, or its first `limit` characters and a line that says how many more there are."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[{len(text) - limit} more characters are not shown]"


def folded(text: str) -> str:
    """The text in the one form that all of its letter cases share, without the spaces around it."""
    without_turkish_i = text.replace("\u0130", "i").replace("\u0131", "i")  # they pair with I and i the other way round
    return unicodedata.normalize("NFC", without_turkish_i.casefold()).strip()


def span(seconds: float) -> str:
    """A duration in at most two units, rounded down: `2h 5m`, `40s`, `0.3s`."""
    if 0.05 < seconds < 1:
        return f"{seconds:.1f}s"
    whole = max(0, int(seconds))
    for (unit, size), (smaller_unit, smaller_size) in pairwise(_UNIT_SECONDS.items()):
        if whole < size:
            continue
        count, rest = divmod(whole, size)
        if rest < smaller_size:
            return f"{count}{unit}"
        return f"{count}{unit} {rest // smaller_size}{smaller_unit}"
    return f"{whole}s"


def rough_span(seconds: float) -> str:
    """A duration in the largest unit of which it holds two: `3d`, `90m`, `2.5s`."""
    if seconds < 10:
        return f"{max(0, seconds):.1f}s"
    unit = next(unit for unit, size in _UNIT_SECONDS.items() if seconds >= 2 * size)
    return f"{seconds / _UNIT_SECONDS[unit]:.0f}{unit}"


def counted(count: int, noun: str) -> str:
    """`1 job` or `1,200 jobs`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def alternatives(names: Iterable[str]) -> str:
    """`a, b or c`."""
    *others, last = names
    if not others:
        return last
    return f"{', '.join(others)} or {last}"


def strip_escapes(text: str) -> str:
    """The text without colour codes, cursor movements and the other escape sequences of a terminal."""
    return _ESCAPES.sub("", text)
