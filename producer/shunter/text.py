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
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>cM])")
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


def span(seconds: float) -> str:
    whole = max(0, int(seconds))
    for large, large_size, small, small_size in (("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if whole >= large_size:
            rest = whole % large_size // small_size
            return f"{whole // large_size}{large}" + (f" {rest}{small}" if rest else "")
    return f"{seconds:.1f}s" if 0.05 < seconds < 1 else f"{whole}s"


def rough_span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{max(0, seconds):.0f}s" if seconds >= 10 else f"{max(0, seconds):.1f}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def strip_escapes(text: str) -> str:
    """The text without colour codes, cursor movements and the other escape sequences of a terminal."""
    return _ESCAPES.sub("", text)
