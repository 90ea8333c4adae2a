"""Reading users' files, and showing users' text without letting it act on a terminal."""

import codecs
import re
from pathlib import Path

from shunter.errors import InvalidInput

PREVIEW_CHARS = 200

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}") from None


def decode(raw: bytes, source: str) -> str:
    """Text with Unix line ends, from UTF-8, UTF-16 or UTF-32 with or without a byte order mark."""
    encoding = next((name for mark, name in _BOMS if raw.startswith(mark)), None) or _unmarked_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{source} is not UTF-8 or UTF-16 text (line {line})", hint="Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unmarked_encoding(raw: bytes) -> str:
    start = raw[:200]
    if start[1::2].count(0) > len(start) / 4:
        return "utf-16-le"
    if start[0::2].count(0) > len(start) / 4:
        return "utf-16-be"
    return "utf-8-sig"


def read_text(path: Path) -> str:
    return decode(read_bytes(path), str(path))


def printable(text: str) -> str:
    """The text with control characters, other than tab and newline, spelled out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def preview(text: str, limit: int = PREVIEW_CHARS) -> str:
    """The start of the text on one line, at most `limit` characters long."""
    line = printable(" ".join(text.lstrip()[: limit * 8].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"
