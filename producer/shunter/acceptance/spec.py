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

_SECTION = re.compile(r"[\W\d]*acceptance (?:test )?scenarios?\b", re.IGNORECASE)
_SCENARIO = re.compile(
    r"\W*(?:scenario:? )?(?P<id>AT(?:-[A-Z0-9]+)*?-\d+(?:[.-]\d+)*[a-z]?)\b[ :.\u2013\u2014-]*(?P<title>.*)",
    re.IGNORECASE,
)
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
_LABEL = re.compile(
    rf" {{0,3}}(?:[-*+] +|\#+ +)?[*_]{{0,2}}(?P<name>{'|'.join(_FIELDS)})s?(?:[*_]{{0,2}} ?:|\*\*|__|\s*$)"
    r"(?:[*_]{1,2}(?!\S))?\s*(?P<value>.*)",
    re.IGNORECASE,
)
_COMMAND = re.compile(r"@[^\W\d_]\S*\s+\S")
_ENTERS = re.compile(
    r"\b(?:(?:re-?)?enter|type|run|send|submit|execute|issue|input|try|trie|retry)s?\b(?![ -](?:is|are|has|box)\b)",
    re.IGNORECASE,
)
_OBSERVES = re.compile(
    r"\b(?:observe|verif(?:y|ie)|confirm|check|expect|see|show|display|print|wait)s?\b", re.IGNORECASE
)
_TYPED_LANGUAGES = ("", "text", "txt", "plaintext", "console", "shell", "sh", "bash")


@dataclass(frozen=True)
class Scenario:
    id: str
    title: str = ""
    commands: tuple[str, ...] = ()
    description: str = ""
    preconditions: str = ""
    steps: str = ""
    expected: str = ""
    verification: str = ""


@dataclass(frozen=True)
class _Heading:
    line: int
    level: int
    text: str


def read_scenarios(text: str) -> list[Scenario]:
    """`text` has Unix line ends, as `shunter.text.read_text` gives them."""
    text = _repaired(text)
    lines, tokens = text.split("\n"), _MARKDOWN.parse(text)
    fenced = {number for token in tokens if token.type == "fence" and token.map for number in range(*token.map)}
    for token in tokens:
        if token.type == "html_block" and token.map and token.content.lstrip().startswith("<!--"):
            lines[slice(*token.map)] = [""] * len(range(*token.map))
    return [
        _scenario(match["id"], match["title"], [(lines[number], number in fenced) for number in body])
        for match, body in _scenario_bodies(_headings(tokens), len(lines))
    ]


def _repaired(text: str) -> str:
    """Without the slips that hide a heading from Markdown, and so would merge two scenarios into one."""
    text = strip_escapes(text.replace("\u00a0", " "))
    return re.sub(r"^(#{2,6})(?=AT-|Scenario AT-)", r"\1 ", text, flags=re.MULTILINE)


def _headings(tokens: Sequence[Token]) -> Iterator[_Heading]:
    for place, token in enumerate(tokens):
        if token.type == "heading_open" and token.map:
            words = "".join(map(_plain, tokens[place + 1].children or ())).split()
            yield _Heading(token.map[0], int(token.tag[1]), " ".join(words))


def _plain(token: Token) -> str:
    return {"text": token.content, "code_inline": f"`{token.content}`"}.get(token.type, "")


def _scenario_bodies(headings: Iterator[_Heading], line_count: int) -> Iterator[tuple[re.Match[str], range]]:
    """Each scenario's heading, and the numbers of the lines under it."""
    section: _Heading | None = None
    current: tuple[re.Match[str], _Heading] | None = None
    for heading in (*headings, _Heading(line_count, 0, "")):
        match = _SCENARIO.match(heading.text) if section else None
        if current and (match or heading.level <= current[1].level):
            yield current[0], range(current[1].line + 1, heading.line)
            current = None
        if match:
            current = match, heading
        elif section is None or heading.level <= section.level:
            section = heading if _SECTION.match(heading.text) else None


def _scenario(id: str, title: str, body: Sequence[tuple[str, bool]]) -> Scenario:
    """Fields are found by line: to Markdown, a label under a list is only more text of its last item."""
    values: dict[str, list[list[str]]] = {}
    value: list[str] = []
    for line, fenced in body:
        if not fenced and (label := _LABEL.fullmatch(line)):
            value = [label["value"]]
            values.setdefault(_FIELDS[label["name"].lower()], []).append(value)
        elif fenced or not re.fullmatch(r" {0,3}([-*_] *){3,}", line):
            value.append(line)
    fields = {name: "\n\n".join(map(_joined, parts)) for name, parts in values.items()}
    return Scenario(id, title, tuple(_commands(fields.get("steps", ""))), **fields)


def _joined(lines: Sequence[str]) -> str:
    first, *rest = lines
    return f"{first}\n{textwrap.dedent(chr(10).join(rest))}".strip()


def _commands(steps: str) -> Iterator[str]:
    """The commands that the steps enter. Text that a step only looks for, such as `@pm: running`, is not one."""
    said = ""
    for token in _MARKDOWN.parse(steps):
        if token.type == "list_item_open" and token.level <= 1:
            said = ""
        elif token.type == "fence" and token.info.strip() in _TYPED_LANGUAGES and _intent(said) == "enter":
            yield from _fenced_commands(token.content)
        for child in token.children or ():
            if child.type == "text":
                said = f"{said} {child.content}"[-200:]
            elif child.type == "code_inline" and _COMMAND.match(child.content.strip()) and _intent(said) != "observe":
                yield child.content.strip()


def _intent(said: str) -> str | None:
    """What the step's latest verb does."""
    verbs = [(match.start(), "enter") for match in _ENTERS.finditer(said)]
    verbs += [(match.start(), "observe") for match in _OBSERVES.finditer(said)]
    return max(verbs)[1] if verbs else None


def _fenced_commands(content: str) -> list[str]:
    """A command in a fence runs on to the next line that starts with `@`."""
    parts = [part.strip() for part in re.split(r"\n(?=@)", textwrap.dedent(content).strip())]
    return parts if all(map(_COMMAND.match, parts)) else []
