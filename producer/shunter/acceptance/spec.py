"""Reading the acceptance scenarios out of a Markdown feature spec."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

from shunter.text import strip_escapes

# Authors put `---` straight under a scenario's last line, and mean a rule by it, not a heading.
_MARKDOWN = MarkdownIt("commonmark").disable("lheading")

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
# A line that starts with a label, which may be a list item, a heading, bold, plural or followed by a colon.
_LABEL = re.compile(
    rf" {{0,3}}(?:[-*+] +|\#+ +)?[*_]{{0,2}}(?P<name>{'|'.join(_FIELDS)})s?(?:[*_]{{0,2}} ?:|\*\*|__|\s*$)"
    r"(?:[*_]{1,2}(?!\S))?\s*(?P<value>.*)",
    re.IGNORECASE,
)
_HORIZONTAL_RULE = re.compile(r" {0,3}([-*_] *){3,}")
# An `@name` with a task after it.
_COMMAND = re.compile(r"@[^\W\d_]\S*\s+\S")
# Verbs with which a step enters text, except as nouns: "the input is", "the input box".
_ENTERS = re.compile(
    r"\b(?:(?:re-?)?enter|type|run|send|submit|execute|issue|input|try|trie|retry)s?\b(?![ -](?:is|are|has|box)\b)",
    re.IGNORECASE,
)
# Verbs with which a step only looks for text.
_OBSERVES = re.compile(
    r"\b(?:observe|verif(?:y|ie)|confirm|check|expect|see|show|display|print|wait)s?\b", re.IGNORECASE
)
# The languages of a fence that may hold what a person types.
_TYPED_LANGUAGES = ("", "text", "txt", "plaintext", "console", "shell", "sh", "bash")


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
    tokens = _MARKDOWN.parse(text)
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
    block: list[str] = []  # the lines since the latest label; those before the first belong to no field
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
    commands = tuple(_commands(fields.get("steps", "")))
    return Scenario(scenario_id, title, commands, **fields)


def _joined(block: Sequence[str]) -> str:
    """The first line is what followed the label, so it has no say in the indentation."""
    first, *rest = block
    below = textwrap.dedent("\n".join(rest))
    return f"{first}\n{below}".strip()


def _commands(steps: str) -> Iterator[str]:
    """The commands that the steps enter. Text that a step only looks for, such as `@pm: running`, is not one."""
    step_text = ""  # the last words of the current step
    for token in _MARKDOWN.parse(steps):
        if token.type == "list_item_open" and token.level <= 1:
            step_text = ""
        elif token.type == "fence" and token.info.strip() in _TYPED_LANGUAGES and _intent(step_text) == "enter":
            yield from _fenced_commands(token.content)
        for child in token.children or ():
            if child.type == "text":
                step_text = f"{step_text} {child.content}"[-200:]
            elif child.type == "code_inline":
                code = child.content.strip()
                if _COMMAND.match(code) and _intent(step_text) != "observe":
                    yield code


def _intent(step_text: str) -> str | None:
    """What the step's latest verb does: `enter`, `observe`, or None if it has no such verb."""
    verbs = [(match.start(), "enter") for match in _ENTERS.finditer(step_text)]
    verbs += [(match.start(), "observe") for match in _OBSERVES.finditer(step_text)]
    if not verbs:
        return None
    _, intent = max(verbs)
    return intent


def _fenced_commands(content: str) -> list[str]:
    """A command in a fence runs on to the next line that starts with `@`."""
    parts = [part.strip() for part in re.split(r"\n(?=@)", textwrap.dedent(content).strip())]
    if all(_COMMAND.match(part) for part in parts):
        return parts
    return []  # the fence holds something else, such as sample output
