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

_PADDING = " \t\r\n\f\v\x00\xa0\ufeff\u200b\u2060"
_LINE_STRING = r'"(?:[^"\\\n]++|\\.)*+'
_THOUGHT = "think|thinking|thought|reasoning|scratchpad"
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
_CONTINUES = re.compile(r'[\s}\]]*+,\s*+(?:"[^"\n]*+"\s*+:|[{\[])')
_AS_MEMBER = re.compile(r'(?:"\s*:|[,\[])\s*\Z')
_THEN_CLOSER = re.compile(r"\s*+[}\]]")
_DATA_LANGUAGES = ("", "json", "jsonc", "json5", "jsonl", "text", "txt", "plaintext", "markdown", "md")
_SCALAR_TYPES = {'"': "string", "t": "boolean", "f": "boolean", "n": "null"}


@dataclass(frozen=True, slots=True)
class Candidate:
    type: str
    source: str
    lead: str
    """The prose just before it."""
    trail: str
    """Whatever comes just after it."""
    starts_line: bool
    ends_line: bool
    state: Literal["whole", "broken", "unclosed", "cut"]
    """`unclosed` is broken and never closes; `cut` is sound up to the end of the reply."""
    value: Any = None
    fault: str = ""

    @property
    def stands_alone(self) -> bool:
        return self.starts_line and self.ends_line


def visible(reply: str) -> str:
    """The reply without colour codes, a byte order mark or padding. None of these can be a part of valid JSON."""
    return strip_escapes(reply).strip(_PADDING)


def cut_off(where: str) -> Rejected:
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
        if glimpse and (landmark := _LANDMARK.match(text, glimpse.start())):
            return landmark
        position = glimpse.start() + 1 if glimpse else position + _WINDOW_CHARS - _CONTEXT_CHARS
    return None


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.found: list[Candidate] = []
        self.prose_start = 0
        self.language: str | None = None  # of the open code block
        self.body_start = 0
        self.never_closed: set[str] = set()
        self.steps = self.reread_chars = 0

    def run(self) -> list[Candidate]:
        position = 0
        while landmark := _next_landmark(self.text, position):
            position = self._step(landmark)
            self.steps += 1
            if self.steps > _MAX_STEPS or self.reread_chars > 2 * len(self.text) + 10_000:
                message = f"No JSON object can be told apart in a reply with so many brackets: {preview(self.text)}"
                raise Rejected.of(Category.INVALID_OUTPUT, message, "Reply with one JSON value and nothing else.")
        if self.language == "json" and self.body_start == len(self.text):
            raise cut_off("at the start of its code block")
        return self.found

    def _step(self, landmark: re.Match[str]) -> int:
        if landmark["fence"]:
            self._fence(landmark)
        elif landmark["thought"]:
            return self._skip_thought(landmark)
        elif landmark["thought_end"]:  # some models get the opening tag from their template, and never print it
            if self._starts_line(landmark.start()) or self.text[landmark.end() : landmark.end() + 1] in "\r\n{[":
                self.found.clear()
                self.language, self.prose_start = None, landmark.end()
        else:
            return self._value(landmark)
        return landmark.end()

    def _starts_line(self, at: int) -> bool:
        before = self.text[max(0, at - 40) : at]
        return not before or before[-1] == "\n" or bool(_STARTS_LINE.search(before))

    def _fence(self, landmark: re.Match[str]) -> None:
        if self.language is not None and not landmark["language"]:
            self.language = None
        elif self._starts_line(landmark.start()) or landmark["language"].lower() == "json":
            self.language, self.body_start = landmark["language"].lower(), landmark.end()

    def _skip_thought(self, landmark: re.Match[str]) -> int:
        closer = f"</{landmark['thought']}>"
        end = -1 if closer in self.never_closed else self.text.find(closer, landmark.end())
        if end >= 0:
            self.prose_start = end + len(closer)
            return self.prose_start
        if self._starts_line(landmark.start()) and self.text[landmark.start() - 1 : landmark.start()] != "`":
            raise cut_off("inside its reasoning")
        self.never_closed.add(closer)
        return landmark.end()

    def _value(self, landmark: re.Match[str]) -> int:
        text, start = self.text, landmark.start()
        if scalar := landmark["scalar"]:
            type_ = _SCALAR_TYPES.get(scalar[0], "number")
            span = Span(landmark.end(), closed=type_ != "string" or bool(re.fullmatch(_LINE_STRING + '"', scalar)))
        elif start and text[start - 1] in "\"'`" and text[start - 1] == text[start + 1 : start + 2]:
            return landmark.end()  # a bracket that a sentence quotes
        else:
            type_, span = "object" if landmark["object"] else "array", span_at(text, start, _MAX_STEPS)
        self.steps += span.steps
        self.reread_chars += max(0, span.read_to - span.end)
        candidate = self._candidate(type_, start, span)
        if self.language in (None, *_DATA_LANGUAGES) or self._fills_block(start, candidate):
            self.found.append(candidate)
        self.prose_start = span.end if span.closed else start  # JSON that was given up trails off into prose
        return span.end

    def _fills_block(self, start: int, candidate: Candidate) -> bool:
        return start - self.body_start < 20 and not self.text[self.body_start : start].strip() and candidate.ends_line

    def _candidate(self, type_: str, start: int, span: Span) -> Candidate:
        source = self.text[start : span.end]
        lead = self.text[max(self.prose_start, start - _CONTEXT_CHARS) : start]
        place = (type_, source, lead, self.text[span.end : span.end + _CONTEXT_CHARS], self._starts_line(start))
        if not span.closed:
            ends_line = span.end == len(self.text) or "\n" in source
            return Candidate(*place, ends_line, "unclosed" if span.fault else "cut")
        ends_line = bool(_ENDS_LINE.match(self.text, span.end))
        if span.fault:
            return Candidate(*place, ends_line, "broken", fault=span.fault)
        if _CONTINUES.match(self.text, span.end) or (
            _THEN_CLOSER.match(self.text, span.end) and _AS_MEMBER.search(lead)
        ):
            return Candidate(*place, ends_line, "broken", fault="it is only a part of a larger value")
        try:
            return Candidate(*place, ends_line, "whole", parse(source))
        except ValueError as error:
            return Candidate(*place, ends_line, "broken", fault=str(error))
