"""One pass over a reply that lists everything in it that is, or tries to be, a JSON value."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from shunter.model.failures import Category
from shunter.text import preview, strip_escapes
from shunter_worker.extract.parse import parse
from shunter_worker.extract.spans import Span, span_at
from shunter_worker.rejection import Rejected

_MAX_STEPS = 100_000
"""Brackets, quotes and fences outside sound JSON. No real reply comes near."""
_WINDOW_CHARS = 256 * 1024
_CONTEXT_CHARS = 200
"""How much of the text on each side of a candidate is kept with it."""

_PADDING = " \t\r\n\f\v\x00\xa0\ufeff\u200b\u2060"
_LINE_STRING = r'"(?:[^"\\\n]++|\\.)*+'
_THOUGHT = "think|thinking|thought|reasoning|scratchpad"
# The places at which the scanner has something to do: a code fence, a reasoning tag, or the start of a value.
# The first lookahead only makes the search quick.
_LANDMARK = re.compile(
    rf"""(?=[`~<{{\["\dtfn-])(?!\{{\{{)(?:
      (?P<fence>(?<![`~])(?:`{{3,}}+|~{{3,}}+))(?P<language>[\w+#-]{{0,20}}+)
    | <(?P<thought>{_THOUGHT})> | (?P<thought_end></(?:{_THOUGHT})>)
    | (?P<object>\{{(?=\s*+(?:\}}|\Z|/[/*]|\\"|{_LINE_STRING}(?:\\?\Z|"\s*+(?::|\Z))|['“]?\w++['”]?\s*+:)))
    | (?P<array>(?<![\w)])\[(?=\s*+(?:[\[\]{{"'\d-]|/[/*]|true|false|null|[tfn][a-z]{{0,3}}\Z|\Z)))
    | (?:^|(?<=:[ ])|(?<=>))(?P<scalar>{_LINE_STRING}(?:"|\\?\Z)|-?\d[\d.eE+-]*+(?<!\.)|true|false|null)(?=[ \t\r]*+$)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_STARTS_LINE = re.compile(r"(?:\A|\n|```\w*|</?\w+>)[ \t`*\ufeff]*\Z")
_ENDS_LINE = re.compile(r"[ \t\r`*.;]*+(?:\n|\Z|</\w+>)")
# These three show a value to be a member of a larger one, whose start is missing or broken.
_CONTINUES = re.compile(r'[\s}\]]*+,\s*+(?:"[^"\n]*+"\s*+:|[{\[])')
_AS_MEMBER = re.compile(r'(?:"\s*:|[,\[])\s*\Z')
_THEN_CLOSER = re.compile(r"\s*+[}\]]")
# A code block in any other language is a program, and JSON inside a program is not the answer.
_DATA_LANGUAGES = ("", "json", "jsonc", "json5", "jsonl", "text", "txt", "plaintext", "markdown", "md")
_TYPE_BY_FIRST_CHAR = {'"': "string", "t": "boolean", "f": "boolean", "n": "null"}


State = Literal["whole", "broken", "unclosed", "cut"]


@dataclass(frozen=True, slots=True)
class Candidate:
    """A stretch of the reply that is, or tries to be, a JSON value."""

    type: str
    """Its JSON type, going by its first character."""
    source: str
    """Its text."""
    lead: str
    """The prose just before it."""
    trail: str
    """Whatever comes just after it."""
    starts_line: bool
    """Nothing but markup comes before it on its line."""
    ends_line: bool
    """Nothing but markup and punctuation comes after it on its line."""
    state: State
    """`whole` parses; `broken` does not; `unclosed` is broken and never closes; `cut` is sound to the reply's end."""
    value: Any = None
    """What it parses to, if it is whole."""
    fault: str = ""
    """What is wrong with it, if it is broken."""

    @property
    def stands_alone(self) -> bool:
        """It has its lines to itself, as against being part of a sentence."""
        return self.starts_line and self.ends_line


def visible(reply: str) -> str:
    """The reply without colour codes, a byte order mark or padding. None of these can be a part of valid JSON."""
    return strip_escapes(reply).strip(_PADDING)


def cut_off(where: str) -> Rejected:
    """The rejection of a reply that ends too soon. `where` completes the message."""
    return Rejected.of(
        Category.TRUNCATED_OUTPUT,
        f"Unbalanced braces: the answer is cut off {where}",
        "Your reply was cut off before its JSON was complete. Reply with the whole JSON, more briefly, and no prose.",
    )


def scan(text: str) -> list[Candidate]:
    """In order, without what is inside reasoning tags or is a part of a program in a code block."""
    return _Scanner(text).run()


def _next_landmark(text: str, position: int) -> re.Match[str] | None:
    """Searches a window at a time: a search holds the interpreter's lock, and a lease must be renewed meanwhile."""
    while position < len(text):
        glimpse = _LANDMARK.search(text, position, position + _WINDOW_CHARS)
        if glimpse is None:
            position += _WINDOW_CHARS - _CONTEXT_CHARS  # windows overlap, as a landmark may lie across an edge
            continue
        # The window's edge looks like the end of the text, so the match is made again without it.
        landmark = _LANDMARK.match(text, glimpse.start())
        if landmark:
            return landmark
        position = glimpse.start() + 1
    return None


class _Scanner:
    """Goes from landmark to landmark. Each method that handles one returns the position at which to go on."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._found: list[Candidate] = []
        self._prose_start = 0  # after the last value or reasoning
        self._block_language: str | None = None  # None outside a code block
        self._block_start = 0
        self._missing_closers: set[str] = set()  # so that the text is searched for each only once
        self._steps = 0
        self._reread_chars = 0

    def run(self) -> list[Candidate]:
        position = 0
        while landmark := _next_landmark(self._text, position):
            position = self._on_landmark(landmark)
            self._steps += 1
            self._check_effort()
        if self._block_language == "json" and self._block_start == len(self._text):
            raise cut_off("at the start of its code block")
        return self._found

    def _check_effort(self) -> None:
        """Keeps the time of a scan in proportion to the reply's length, whatever the reply holds."""
        if self._steps > _MAX_STEPS or self._reread_chars > 2 * len(self._text) + 10_000:
            message = f"No JSON object can be told apart in a reply with so many brackets: {preview(self._text)}"
            raise Rejected.of(Category.INVALID_OUTPUT, message, "Reply with one JSON value and nothing else.")

    def _on_landmark(self, landmark: re.Match[str]) -> int:
        if landmark["fence"]:
            return self._on_fence(landmark)
        if landmark["thought"]:
            return self._on_thought(landmark)
        if landmark["thought_end"]:
            return self._on_lone_thought_end(landmark)
        if landmark["scalar"]:
            return self._on_scalar(landmark)
        return self._on_bracket(landmark)

    def _on_fence(self, landmark: re.Match[str]) -> int:
        language = landmark["language"].lower()
        if self._block_language is not None and not language:
            self._block_language = None
        elif self._starts_line(landmark.start()) or language == "json":
            self._block_language = language
            self._block_start = landmark.end()
        return landmark.end()

    def _on_thought(self, landmark: re.Match[str]) -> int:
        closer = f"</{landmark['thought']}>"
        if closer not in self._missing_closers:
            closer_start = self._text.find(closer, landmark.end())
            if closer_start >= 0:
                self._prose_start = closer_start + len(closer)
                return self._prose_start
        is_quoted = self._char_before(landmark.start()) == "`"
        if self._starts_line(landmark.start()) and not is_quoted:
            raise cut_off("inside its reasoning")
        self._missing_closers.add(closer)
        return landmark.end()

    def _on_lone_thought_end(self, landmark: re.Match[str]) -> int:
        """Some models get the opening tag from their template and never print it, so all before this was reasoning."""
        end = landmark.end()
        if self._starts_line(landmark.start()) or self._text[end : end + 1] in ("", "\r", "\n", "{", "["):
            self._found.clear()
            self._block_language = None
            self._prose_start = end
        return end

    def _on_scalar(self, landmark: re.Match[str]) -> int:
        scalar = landmark["scalar"]
        type_ = _TYPE_BY_FIRST_CHAR.get(scalar[0], "number")
        closed = type_ != "string" or bool(re.fullmatch(_LINE_STRING + '"', scalar))
        return self._on_value(type_, landmark.start(), Span(landmark.end(), closed))

    def _on_bracket(self, landmark: re.Match[str]) -> int:
        start = landmark.start()
        before = self._char_before(start)
        if before in ('"', "'", "`") and before == self._text[start + 1 : start + 2]:
            return landmark.end()  # a bracket that a sentence quotes
        type_ = "object" if landmark["object"] else "array"
        return self._on_value(type_, start, span_at(self._text, start, _MAX_STEPS))

    def _on_value(self, type_: str, start: int, span: Span) -> int:
        self._steps += span.steps
        self._reread_chars += max(0, span.read_to - span.end)
        candidate = self._candidate(type_, start, span)
        if self._block_language in (None, *_DATA_LANGUAGES) or self._fills_block(start, candidate):
            self._found.append(candidate)
        self._prose_start = span.end if span.closed else start  # JSON that was given up trails off into prose
        return span.end

    def _char_before(self, position: int) -> str:
        return self._text[max(0, position - 1) : position]

    def _starts_line(self, position: int) -> bool:
        before = self._text[max(0, position - 40) : position]
        return not before or before[-1] == "\n" or bool(_STARTS_LINE.search(before))

    def _fills_block(self, start: int, candidate: Candidate) -> bool:
        """A block that opens with a value on lines of its own holds data, whatever language it claims."""
        opens_block = start - self._block_start < 20 and not self._text[self._block_start : start].strip()
        return opens_block and candidate.ends_line

    def _candidate(self, type_: str, start: int, span: Span) -> Candidate:
        source = self._text[start : span.end]
        lead = self._text[max(self._prose_start, start - _CONTEXT_CHARS) : start]
        trail = self._text[span.end : span.end + _CONTEXT_CHARS]
        if span.closed:
            ends_line = bool(_ENDS_LINE.match(self._text, span.end))
        else:
            ends_line = span.end == len(self._text) or "\n" in source
        state, value, fault = self._read(source, span, lead)
        return Candidate(type_, source, lead, trail, self._starts_line(start), ends_line, state, value, fault)

    def _read(self, source: str, span: Span, lead: str) -> tuple[State, Any, str]:
        """A candidate's state, value and fault."""
        if not span.closed and span.fault:
            return "unclosed", None, ""
        if not span.closed:
            return "cut", None, ""
        if span.fault:
            return "broken", None, span.fault
        if self._is_member_of_larger_value(span, lead):
            return "broken", None, "it is only a part of a larger value"
        try:
            return "whole", parse(source), ""
        except ValueError as error:
            return "broken", None, str(error)

    def _is_member_of_larger_value(self, span: Span, lead: str) -> bool:
        if _CONTINUES.match(self._text, span.end):
            return True
        return bool(_THEN_CLOSER.match(self._text, span.end) and _AS_MEMBER.search(lead))
