"""What a scenario's steps enter: the team commands to run, and the input that cannot be run as written. Pure."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.token import Token

from shunter.text import preview

MARKDOWN = MarkdownIt("commonmark").disable("lheading")
"""Authors put `---` straight under a scenario's last line, and mean a rule by it, not a heading."""

# In a step's prose, these stand for a command that is run, and for any other code.
_RUN = "\ue000"
_CODE = "\ue001"

# An `@name` with a task after it.
_COMMAND = re.compile(r"@[^\W\d_]\S*\s+\S")
# What is said about an agent and not to it, such as `@pm: running`, `@pm is busy` or `@ba waiting for @pm`.
_STATUS = re.compile(r"@\S*:\s|@\S+\s+(?:\W|(?:is|was|has|will|should|idle|done|\w{3,}ing|\w{2,}[^e]ed|\w+[^s]s)\b)")
# A second input inside a command, which would reach the first agent as part of its task.
_SECOND_INPUT = re.compile(r"(?:[,;|&]|\bthen|(?<!->)\n)\s*(?:and\s+)?@[^\W\d_]\S*\s+\S|\n\s*/[a-z]+(?!\S)")
_QUOTED = re.compile(r""""[^"]*"|(?<!\w)'[^']*'(?!\w)""")

_ENTER_VERBS = r"(?:re-?)?(?:enter|type|run|send|submit)|execute|issue|input|try|trie|retry|paste"
_NOT_AS_NOUN = r"(?![ -](?:is|are|has|box)\b)"  # "the input is", "the input box"
_ENTERS = re.compile(rf"\b(?:{_ENTER_VERBS})s?\b{_NOT_AS_NOUN}", re.IGNORECASE)
# Verbs with which a step only looks for text.
_OBSERVES = re.compile(
    r"\b(?:observe|verif(?:y|ie)|confirm|check|expect|see|show|display|print|wait)s?\b", re.IGNORECASE
)
_FORBIDS = re.compile(rf"(?:\bnot|\bnever|n't) +(?:{_ENTER_VERBS})s?\W*$", re.IGNORECASE)
# A verb of input at the start of a clause, or straight after the person who acts. Not "wait for the run to end".
_GIVES_INPUT = re.compile(
    rf"""
    (?: (?: ^ | [,;:.(\n] | \b(?:then|and|now|also|again|next|finally|immediately|user|operator|tester|i|we|you|they) )
        [ ]*+ (?: {_ENTER_VERBS} | presse? | hit | click | select | choose | say | ask | tell | repeat | invoke
              | key[ ]in | message(?=[ ](?:the[ ]|@)) | call(?=[ ]{_CODE})
              | cancel | interrupt | abort | kill | restart )
      | (?: ^ | \b(?:user|operator|tester|i|we|you|they)(?:[ ]then)? | \b(?:prompted|asked), )
        [ ]*+ (?: answer | reply | replie | respond | write | add | continue | give | provide | confirm(?=s?[ ]with) )
    ) s?\b {_NOT_AS_NOUN}
    | \bfollowed[ ]by\b | \bby[ ](?:typ|enter|runn|send|press)ing\b
    | (?: ^ | \bwith[ ] ) (?:ctrl|cmd|alt)[+-]
    """,
    re.IGNORECASE | re.VERBOSE,
)
# What may follow such a verb and only send off the command before it: "press Enter", "submit it".
_SENDS_OFF = re.compile(r" *(?:(?:the )?(?:enter|return)(?: key)?|it|the (?:command|line))?[\s.,;)]*", re.IGNORECASE)
# More input after a command, with no verb of its own: "`@pm go`, then `yes`" or "`@pm go` twice".
_MORE_INPUT = re.compile(
    rf"{_RUN}(?:[\s,;]|and\b|then\b)*+(?:[{_CODE}\"“]|@\w+ (?=\w)|twice|(?:\d+|two|three|four|five|ten) times)"
)
# The languages of a fence that may hold what a person types.
_TYPED_LANGUAGES = ("", "text", "txt", "plaintext", "console", "shell", "sh", "bash")


@dataclass
class Step:
    """One item of a scenario's steps, read from left to right."""

    source: str
    """Its Markdown, from its number on."""
    commands: list[str] = field(default_factory=list)
    """The team lines that it enters."""
    prose: str = ""
    """Its words, with a mark in place of each piece of code."""
    _faults: list[str] = field(default_factory=list)

    @property
    def fault(self) -> str | None:
        """Why running its commands would not do all that it says, naming the step. None if it would."""
        faults = self._faults
        if not faults and _has_other_input(self.prose.strip()):
            faults = ["has input that is not a team command in backticks"]
        if not faults:
            return None
        return f'The step "{preview(self.source, 120)}" {faults[0]}'

    @property
    def says_to_enter(self) -> bool:
        """Whether its words tell someone to enter a command, and do not just name one."""
        return any(_RUN in entered for entered in _inputs(self.prose))

    @property
    def intent(self) -> Literal["enter", "observe"] | None:
        """What its latest verb so far does."""
        latest = self.prose[-200:]
        if _FORBIDS.search(latest):
            return "observe"
        entered = max((match.start() for match in _ENTERS.finditer(latest)), default=-1)
        observed = max((match.start() for match in _OBSERVES.finditer(latest)), default=-1)
        if entered == observed:
            return None
        return "enter" if entered > observed else "observe"

    def read_span(self, code: str) -> None:
        """Takes in inline code. A command there is run unless the step only looks for it."""
        if _COMMAND.match(code) and self.intent != "observe":
            self._enter(code)
        else:
            self._pass_over(code, may_be_typed=self.intent != "observe" and code.startswith("/"))

    def read_block(self, code: str, language: str) -> None:
        """Takes in a code block. It is run only if the step says to enter it."""
        if _COMMAND.match(code) and self.intent == "enter" and language in _TYPED_LANGUAGES:
            self._enter(code)
        else:
            self._pass_over(code, may_be_typed=self.intent == "enter")

    def _enter(self, code: str) -> None:
        self.prose += _RUN
        # A command runs on to the next line that starts with `@`, unless an arrow leads there.
        for part in re.split(r"(?<!->)\n(?=@)", code):
            command = part.strip()
            self.commands.append(command)
            task = "".join(command.split(maxsplit=1)[1:])
            if _SECOND_INPUT.search(_QUOTED.sub("", task)):
                self._faults.append("lists several inputs as one command, so only its first agent would run")

    def _pass_over(self, code: str, *, may_be_typed: bool) -> None:
        self.prose += _CODE
        lines = [line.lstrip("$> ") for line in code.split("\n")]
        if any(_is_addressed(line) and line not in self.commands for line in lines):
            self._faults.append("shows a command without saying to enter it")
        elif may_be_typed:
            self._faults.append("has input that is not a team command")


def read_steps(markdown: str) -> list[Step]:
    """Each item of the outermost list is a step, and so is any text before the list."""
    lines = markdown.split("\n")
    steps = [Step(markdown)]
    for token in MARKDOWN.parse(markdown):
        if token.type == "list_item_open" and token.level <= 1 and token.map:
            steps.append(Step("\n".join(lines[slice(*token.map)])))
        elif token.type in ("fence", "code_block"):
            steps[-1].read_block(textwrap.dedent(token.content).strip(), token.info.strip())
        elif token.type == "inline":
            _read_inline(steps[-1], token.children or (), token.content)
    return steps


def _read_inline(step: Step, children: Sequence[Token], source: str) -> None:
    for child in children:
        if child.type == "code_inline":
            step.read_span(_as_written(child.content.strip(), source))
        elif child.type == "text":
            step.prose += child.content
        elif child.type in ("softbreak", "hardbreak"):
            step.prose += " "
    step.prose += "\n"


def _as_written(code: str, source: str) -> str:
    """Markdown turns the line breaks of inline code into spaces. This puts them back."""
    if code in source:
        return code
    written = re.search(r"\s+".join(map(re.escape, code.split())), source)
    if written is None:
        return code
    return re.sub(r"\n +", "\n", written[0])


def _is_addressed(text: str) -> bool:
    return bool(_COMMAND.match(text)) and not _STATUS.match(text)


def _has_other_input(prose: str) -> bool:
    """Whether the words give any input besides the commands that are run."""
    is_bare_input = prose == _CODE or _QUOTED.fullmatch(prose) or _is_addressed(prose)
    if is_bare_input or _MORE_INPUT.search(prose):
        return True
    return any(_RUN not in entered for entered in _inputs(prose))


def _inputs(prose: str) -> Iterator[str]:
    """What follows each verb of input, up to the next one."""
    for entered in _GIVES_INPUT.split(prose)[1:]:
        if not _SENDS_OFF.fullmatch(entered):
            yield entered
