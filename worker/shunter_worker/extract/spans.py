"""Where a bracketed stretch of text ends, whether or not it is good JSON."""

import re
from typing import NamedTuple

from shunter_worker.extract.parse import COMMENT, STRING

MAX_DEPTH = 128
"""Deeper values could not be validated, stored or read back by every library on the way."""

# A run of JSON's tokens other than brackets.
_TO_BRACKET = re.compile(rf"(?:[\s,:0-9.eE+-]++|{STRING}|true|false|null|{COMMENT})*+")
# What is left where sound JSON is cut off: an open string or comment, or a part of a word.
_LAST_TOKEN = re.compile(r'"|/\*|(?:t|tr|tru|f|fa|fal|fals|n|nu|nul|/)?\Z')
# A string that is not closed on its line is skipped to the line's end.
_LOOSE_TOKEN = re.compile(
    r"""(?P<stop>^[ \t]*+(?:```|~~~)|</think)|(?P<open>[{\[])|(?P<close>[}\]])"""
    r"""|\\.|"(?:[^"\\\n]++|\\.)*+"?|(?<!\w)'(?:[^'\\\n]++|\\.)*+'?""",
    re.MULTILINE,
)
# What comes before a value that is nested in another.
_VALUE_POSITION = re.compile(r"""(?:[\[{,}\]]|["'”]\s*:?|[{,]\s*\w+\s*:|\n[ \t]+\w+:|\*/|//[^\n]*)\s*\Z""")
_FRESH_START = re.compile(r'\{\s*+"|(?<=\n)\[')
_LOOKBEHIND_CHARS = 80


class Span(NamedTuple):
    """A stretch of text that starts with a bracket."""

    end: int
    """The position just after it."""
    closed: bool
    """Whether its first bracket is ever closed."""
    fault: str | None = None
    """None if it is made of JSON's tokens. Such a span that is not closed runs to the end of the text."""
    read_to: int = 0
    """How far the text was read, where that is beyond `end`."""
    steps: int = 0
    """How many tokens of broken JSON were skipped."""


def span_at(text: str, start: int, max_steps: int) -> Span:
    """The span that the bracket at `start` opens. At most `max_steps` tokens of broken JSON are read."""
    depth = 0
    position = start
    while position < len(text) and text[position] in "{}[]":
        depth += 1 if text[position] in "{[" else -1
        if depth == 0:
            return Span(position + 1, closed=True)
        if depth > MAX_DEPTH:
            opened = text.count("{", start) + text.count("[", start)
            closed = text.count("}", start) + text.count("]", start)
            return Span(len(text), closed=closed >= opened, fault=f"nested over {MAX_DEPTH} levels deep")
        tokens = _TO_BRACKET.match(text, position + 1)
        assert tokens  # it also matches nothing
        position = tokens.end()
    if _LAST_TOKEN.match(text, position):
        return Span(len(text), closed=False)
    end, is_closed, steps = _loose_end(text, start, max_steps)
    line = text.count("\n", start, position) + 1
    fault = f"unexpected {text[position : position + 20]!r} on its line {line}"
    return Span(end, is_closed, fault, read_to=position, steps=steps)


def _loose_end(text: str, start: int, max_steps: int) -> tuple[int, bool, int]:
    """Where broken JSON ends, whether it closed, and how many tokens it had.

    It is skipped whole, so that no part of it is taken for the answer. It may never close (a draft that was given up,
    a brace in a sentence), so it also ends where other JSON starts that cannot be a part of it.
    """
    depth = steps = 0
    for steps, token in enumerate(_LOOSE_TOKEN.finditer(text, start)):
        at = token.start()
        if token.lastgroup == "stop" or steps > max_steps:
            return at, False, steps
        if token.lastgroup == "open":
            before = max(start, at - _LOOKBEHIND_CHARS)
            if depth and _FRESH_START.match(text, at) and not _VALUE_POSITION.search(text, before, at):
                return at, False, steps
            depth += 1
        elif token.lastgroup == "close":
            depth -= 1
            if depth == 0:
                return token.end(), True, steps
    return len(text), False, steps
