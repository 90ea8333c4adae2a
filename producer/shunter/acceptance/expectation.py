"""What a scenario's prose asks for, and whether a refusal is the error that it means. Pure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from shunter.acceptance.spec import Scenario
from shunter.errors import InvalidInput

_QUOTED = re.compile(r"""`([^`\n]+)`|"([^"\n]+)"|(?<!\w)'([^'\n]+)'(?!\w)""")
_CLAUSE = re.compile(rf"(?:{_QUOTED.pattern}|[^;.\n]|\.(?!\s))+")
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")

_AN_ERROR = re.compile(
    r"error (?:message|identifying|listing)|rejected|rejects|unknown agent"
    r"|error (?:is )?(?:displayed|shown|reported|raised)|^\W*error:"
)
# A denial reaches only a few words: "no error message", but not "no task runs, and an error message says why".
_DENIED = re.compile(r"(?:\b(?:no|not|never|without|nor|nothing|none)|n't)(?: +(?!and\b|but\b)[\w'\"-]+){0,3} *['\"]?$")
_ABOUT_THE_ERROR = re.compile(r"error|messages?\b|reject|refus|unknown agent")
_SHOWS = re.compile(r"\b(?:show|display|print|say|read|contain|include|list|name|mention)(?:s|ing)?\b|^\W*$")
_LISTS = re.compile(r"\blist|\bvalid agent")
_NAMED = re.compile(r"\b(?:identif\w+|reports?|names?) @?([\w-]+) as (?:an? )?(?:unknown|invalid)")
_NOT_NAMES = ("it", "them", "agent", "name")

_KINDS = {
    r"(?:unknown|invalid) (?:agent )?ref": ("unknown_ref",),
    r"unknown agent|valid agent|as (?:an? )?unknown": ("unknown_agent", "unknown_ref"),
    r"circular|\bcycle": ("circular_wait",),
    r"(?:missing|empty) task|task (?:is )?(?:required|missing)": ("missing_task",),
    r"missing model|model name": ("missing_model",),
}

_PLACEHOLDER_NAME = re.compile(r"(?:agent|name)(?:[-_]?(?:id|name|[a-z0-9]))?", re.IGNORECASE)
_PLACEHOLDER_TASK = re.compile(r"\s(?:<[\w -]+>|\{[\w -]+\}|\[[\w -]+\]|\.\.\.|\u2026)\s*&?")


@dataclass(frozen=True)
class ExpectedError:
    codes: tuple[str, ...] = ()
    """The kinds of refusal that fit. Any does, if there are none."""
    names: tuple[str, ...] = ()
    """What the error must blame."""
    quotes: tuple[str, ...] = ()
    """Text that the error must hold."""


@dataclass(frozen=True)
class Mismatch:
    cause: Literal["wrong_error", "wording"]
    wanted: str


def expected_error(scenario: Scenario) -> ExpectedError | None:
    """None if the scenario expects its commands to succeed."""
    expected = list(_clauses(scenario.expected))
    if not any(_affirms(_AN_ERROR, clause) for clause in expected):
        return None
    about_it = [clause for clause in _clauses(scenario.verification) if _affirms(_ABOUT_THE_ERROR, clause)]
    names = [name for clause in expected for name in _NAMED.findall(clause) if name not in _NOT_NAMES]
    quotes = []
    for clause in (*expected, *about_it):
        for lead, text in _quoted(clause):
            if " " in text or _LISTS.search(lead):
                quotes.append(text)
            else:
                names.append(text.lstrip("@$"))
    kinds = (codes for kind, codes in _KINDS.items() if any(_affirms(re.compile(kind), c) for c in expected + about_it))
    return ExpectedError(next(kinds, ()), tuple(names), tuple(quotes))


def mismatch(expected: ExpectedError, refusals: Sequence[InvalidInput]) -> Mismatch | None:
    """Every refusal must be of the right kind, and each name and quote must be in one of them."""
    if expected.codes and any(refusal.code not in expected.codes for refusal in refusals):
        return Mismatch("wrong_error", f"an error of kind {expected.codes[0]}")
    blamed = {word for refusal in refusals for word in re.findall(r"[\w-]+", _blame(refusal))}
    for name in expected.names:
        if not blamed.issuperset(re.findall(r"[\w-]+", name.lower())):
            return Mismatch("wrong_error", f"an error about '{name}'")
    for quote in expected.quotes:
        if not any(_holds(f"{refusal.message} {refusal.hint or ''}", quote) for refusal in refusals):
            return Mismatch("wording", f'"{quote}"')
    return None


def placeholder(scenario: Scenario, agents: Sequence[str]) -> str | None:
    """A command that stands for others, such as `@agent do it` or `@pm <task>`, and is not meant to be run."""
    for command in scenario.commands:
        names = command.split()[0]
        if _PLACEHOLDER_TASK.fullmatch(command, len(names)):
            return command
        for name in names[1:].split(","):
            meant = name in agents or re.search(rf"['\"`]@?{re.escape(name)}['\"`]", scenario.expected)
            if _PLACEHOLDER_NAME.fullmatch(name) and not meant:
                return command
    return None


def _clauses(text: str) -> Iterator[str]:
    return (match[0].strip() for match in _CLAUSE.finditer(text.translate(_STRAIGHT).replace("**", "")))


def _affirms(phrase: re.Pattern[str], clause: str) -> bool:
    text = " ".join(clause.lower().replace("`", "").split())
    return any(not _denied(text, match.start()) for match in phrase.finditer(text))


def _denied(text: str, place: int) -> bool:
    return bool(_DENIED.search(text, max(0, place - 100), place))


def _quoted(clause: str) -> Iterator[tuple[str, str]]:
    """What a clause quotes from the error, each with the words that lead up to it. Commands are left out."""
    for match in _QUOTED.finditer(clause):
        lead, text = clause[max(0, match.start() - 200) : match.start()].lower(), match[match.lastindex or 0].strip()
        is_command = text.startswith("/") or (text.startswith("@") and " " in text)
        is_message = _affirms(_ABOUT_THE_ERROR, text) or (" " in text and _SHOWS.search(lead))
        # In "rejected, so `pm` does not run", the name is not what the error is about.
        spared = re.match(r" *(?:does|is|will|must|should)(?: not|n't)| *never", clause[match.end() :])
        if (is_message or _affirms(_ABOUT_THE_ERROR, lead)) and not (is_command or spared or _denied(lead, len(lead))):
            yield lead, text


def _blame(refusal: InvalidInput) -> str:
    return refusal.message.partition(". Valid agents:")[0].lower()


def _holds(message: str, quote: str) -> bool:
    """Case, spacing, an `Error:` prefix and a last full stop aside. `...` and `<name>` stand for any text."""
    rest = " ".join(message.lower().split())
    wanted = " ".join(quote.lower().split()).removeprefix("error: ")
    for piece in re.split(r"\.\.\.|\u2026|<[\w -]+>|\{[\w -]+\}", wanted):
        if piece := piece.strip().removesuffix("."):
            _, found, rest = rest.partition(piece)
            if not found:
                return False
    return True
