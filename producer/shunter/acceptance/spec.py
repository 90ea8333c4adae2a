"""Reading the acceptance scenarios out of a Markdown feature spec."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it.token import Token

from shunter.acceptance.steps import MARKDOWN, read_steps
from shunter.text import preview, strip_escapes

# The heading over all of the scenarios, perhaps numbered.
_SECTION = re.compile(r"[\W\d]*acceptance (?:test )?scenarios?\b", re.IGNORECASE)
# One scenario's heading, such as "AT-001: Title" or "Scenario AT-TEAM-2a - Title".
_SCENARIO = re.compile(
    r"\W*(?:scenario:? )?(?P<id>AT(?:-[A-Z0-9]+)*?-\d+(?:[.-]\d+)*[a-z]?)\b[ :.\u2013\u2014-]*(?P<title>.*)",
    re.IGNORECASE,
)
# The labels that authors use, and the field of `Scenario` that each one fills.
_FIELDS = {
    "description": "description",
    "precondition": "preconditions",
    "given": "preconditions",
    "step": "steps",
    "test step": "steps",
    "when": "steps",
    "expected result": "expected",
    "expected outcome": "expected",
    "expected": "expected",
    "then": "expected",
    "verification": "verification",
}
# The fields that are not run, although an author may give input in them.
_MAY_HIDE_STEPS = ("preconditions", "expected", "verification")
# A line that starts with a label, which may be a list item, a heading, bold, plural or followed by a colon.
_LABEL = re.compile(
    rf" {{0,3}}(?:[-*+] +|\#+ +)?[*_]{{0,2}}(?P<name>{'|'.join(_FIELDS)})s?(?:[*_]{{0,2}} ?:|\*\*|__|\s*$)"
    r"(?:[*_]{1,2}(?!\S))?\s*(?P<value>.*)",
    re.IGNORECASE,
)
_HORIZONTAL_RULE = re.compile(r" {0,3}([-*_] *){3,}")


@dataclass(frozen=True)
class Scenario:
    """One scenario of a spec. The fields from `description` on hold the Markdown under the label of that name."""

    id: str
    """Such as `AT-001`."""
    title: str = ""
    """The rest of its heading."""
    commands: tuple[str, ...] = ()
    """The team lines that its steps enter, in order."""
    description: str = ""
    preconditions: str = ""
    steps: str = ""
    expected: str = ""
    """What should happen, from which it is read whether an error is expected."""
    verification: str = ""
    """How to tell; it may say more about that error."""
    not_run: tuple[str, ...] = ()
    """A sentence for each step whose input `commands` does not hold as it is written."""


@dataclass(frozen=True)
class _Heading:
    line: int
    level: int
    text: str


@dataclass(frozen=True)
class _Line:
    text: str
    fenced: bool
    """It is part of a code block, where nothing is a label or a rule."""


def read_scenarios(text: str) -> list[Scenario]:
    """A spec's scenarios, in order. `text` has Unix line ends, as `shunter.text.read_text` gives them."""
    text = _repaired(text)
    tokens = MARKDOWN.parse(text)
    lines = _lines(text, tokens)
    return [
        _scenario(heading["id"], heading["title"], lines[body])
        for heading, body in _scenario_bodies(_headings(tokens), len(lines))
    ]


def _lines(text: str, tokens: Sequence[Token]) -> list[_Line]:
    """The text's lines, with those of HTML comments left blank."""
    fenced: set[int] = set()
    commented: set[int] = set()
    for token in tokens:
        if token.map is None:
            continue
        if token.type == "fence":
            fenced.update(range(*token.map))
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            commented.update(range(*token.map))

    lines = []
    for number, line in enumerate(text.split("\n")):
        visible = "" if number in commented else line
        lines.append(_Line(visible, fenced=number in fenced))
    return lines


def _repaired(text: str) -> str:
    """Without the slips that hide a heading from Markdown, and so would merge two scenarios into one."""
    text = strip_escapes(text.replace("\u00a0", " "))
    return re.sub(r"^(#{2,6})(?=AT-|Scenario AT-)", r"\1 ", text, flags=re.MULTILINE)


def _headings(tokens: Sequence[Token]) -> Iterator[_Heading]:
    for place, token in enumerate(tokens):
        if token.type == "heading_open" and token.map:
            inline = tokens[place + 1]  # what the heading says
            words = "".join(map(_plain, inline.children or ())).split()
            level = int(token.tag.removeprefix("h"))
            yield _Heading(line=token.map[0], level=level, text=" ".join(words))


def _plain(token: Token) -> str:
    """A token's text, without emphasis or links."""
    if token.type == "text":
        return token.content
    if token.type == "code_inline":
        return f"`{token.content}`"
    return ""


def _scenario_bodies(headings: Iterator[_Heading], line_count: int) -> Iterator[tuple[re.Match[str], slice]]:
    """Each scenario's heading, and the lines under it."""
    section: _Heading | None = None
    current: tuple[re.Match[str], _Heading] | None = None
    end_of_text = _Heading(line=line_count, level=0, text="")  # closes the last scenario
    for heading in (*headings, end_of_text):
        match = _SCENARIO.match(heading.text) if section else None
        if current:
            current_match, current_heading = current
            if match or heading.level <= current_heading.level:
                yield current_match, slice(current_heading.line + 1, heading.line)
                current = None
        if match:
            current = match, heading
        elif section is None or heading.level <= section.level:
            section = heading if _SECTION.match(heading.text) else None


def _scenario(scenario_id: str, title: str, body: Sequence[_Line]) -> Scenario:
    """Fields are found by line: to Markdown, a label under a list is only more text of its last item."""
    blocks_by_field: dict[str, list[list[str]]] = {}  # a label may come more than once
    unlabelled: list[str] = []  # the lines before the first label
    block = unlabelled  # the lines since the latest label
    for line in body:
        if line.fenced:
            block.append(line.text)
            continue
        label = _LABEL.fullmatch(line.text)
        if label:
            block = [label["value"]]
            field = _FIELDS[label["name"].lower()]
            blocks_by_field.setdefault(field, []).append(block)
        elif not _HORIZONTAL_RULE.fullmatch(line.text):
            block.append(line.text)

    fields = {field: "\n\n".join(map(_joined, blocks)) for field, blocks in blocks_by_field.items()}
    steps = read_steps(fields.get("steps", ""))
    commands = tuple(command for step in steps for command in step.commands)
    not_run = [step.fault for step in steps if step.fault]
    for text in ("\n".join(unlabelled), *(fields.get(name, "") for name in _MAY_HIDE_STEPS)):
        not_run += _misplaced_steps(text, commands)
    return Scenario(scenario_id, title, commands, **fields, not_run=tuple(not_run))


def _misplaced_steps(text: str, commands: Sequence[str]) -> Iterator[str]:
    """Such as "And I enter `@pm go`" after a "Then"."""
    for step in read_steps(text):
        for command in step.commands:
            if step.says_to_enter and command not in commands:
                yield f"`{preview(command, 80)}` is entered outside the scenario's steps"


def _joined(block: Sequence[str]) -> str:
    """The first line is what followed the label, so it has no say in the indentation."""
    first, *rest = block
    below = textwrap.dedent("\n".join(rest))
    return f"{first}\n{below}".strip()
