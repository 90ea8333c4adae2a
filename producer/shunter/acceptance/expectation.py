"""What a scenario's prose asks for, and whether a refusal is the error that it means. Pure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from shunter.acceptance.spec import Scenario
from shunter.errors import InvalidInput

# Text in backticks, double quotes or single quotes. An apostrophe in a word is no quote.
_QUOTED = re.compile(r"""`([^`\n]+)`|"([^"\n]+)"|(?<!\w)'([^'\n]+)'(?!\w)""")
# Up to a semicolon, a line's end or a sentence's end that is outside quotes.
_CLAUSE = re.compile(rf"(?:{_QUOTED.pattern}|[^;.\n]|\.(?!\s))+")
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")

# Words with which an expected result asks for an error.
_AN_ERROR = re.compile(
    r"error (?:message|identifying|listing)|rejected|rejects|unknown agent"
    r"|error (?:is )?(?:displayed|shown|reported|raised)|^\W*error:"
)
# A denial reaches only a few words: "no error message", but not "no task runs, and an error message says why".
_DENIED = re.compile(r"(?:\b(?:no|not|never|without|nor|nothing|none)|n't)(?: +(?!and\b|but\b)[\w'\"-]+){0,3} *['\"]?$")
# Words that tie a clause or a quote to the error, once one is expected.
_ABOUT_THE_ERROR = re.compile(r"error|messages?\b|reject|refus|unknown agent")
# What comes before quoted output: a verb such as "shows", or nothing at all.
_SHOWS = re.compile(r"\b(?:show|display|print|say|read|contain|include|list|name|mention)(?:s|ing)?\b|^\W*$")
# What comes before a name that the error lists as valid, and does not blame.
_LISTS = re.compile(r"\blist|\bvalid agent")
# An unquoted name that the error blames, as in "identifies foo as unknown".
_NAMED = re.compile(r"\b(?:identif\w+|reports?|names?) @?([\w-]+) as (?:an? )?(?:unknown|invalid)")
# What follows a name that is not to blame, as in "rejected, so `pm` does not run".
_SPARED = re.compile(r" *(?:does|is|will|must|should)(?: not|n't)| *never")
_NOT_NAMES = ("it", "them", "agent", "name")

# Words for a kind of error, and the codes that fit it. The first that a scenario uses decides.
_CODES_BY_PHRASE = {
    r"(?:unknown|invalid) (?:agent )?ref": ("unknown_ref",),
    r"unknown agent|valid agent|as (?:an? )?unknown": ("unknown_agent", "unknown_ref"),
    r"circular|\bcycle": ("circular_wait",),
    r"(?:missing|empty) task|task (?:is )?(?:required|missing)": ("missing_task",),
    r"missing model|model name": ("missing_model",),
}

_WORD = re.compile(r"[\w-]+")
_WILDCARD = re.compile(r"\.\.\.|\u2026|<[\w -]+>|\{[\w -]+\}")

_PLACEHOLDER_NAME = re.compile(r"(?:agent|name)(?:[-_]?(?:id|name|[a-z0-9]))?", re.IGNORECASE)
_PLACEHOLDER_TASK = re.compile(r"\s(?:<[\w -]+>|\{[\w -]+\}|\[[\w -]+\]|\.\.\.|\u2026)\s*&?")


@dataclass(frozen=True)
class ExpectedError:
    """The refusal that a scenario asks for."""

    codes: tuple[str, ...] = ()
    """The kinds of refusal that fit. Any does, if there are none."""
    names: tuple[str, ...] = ()
    """What the error must blame."""
    quotes: tuple[str, ...] = ()
    """Text that the error must hold."""


@dataclass(frozen=True)
class Mismatch:
    """How the refusals fall short of the expected error."""

    cause: Literal["wrong_error", "wording"]
    """`wording` means that it is the right error in other words."""
    wanted: str
    """What was expected, as words that can follow "expected" in a report."""


def expected_error(scenario: Scenario) -> ExpectedError | None:
    """None if the scenario expects its commands to succeed."""
    expected = list(_clauses(scenario.expected))
    if not any(_affirms(_AN_ERROR, clause) for clause in expected):
        return None
    verifications = [clause for clause in _clauses(scenario.verification) if _affirms(_ABOUT_THE_ERROR, clause)]
    clauses = expected + verifications

    names = [name for clause in expected for name in _NAMED.findall(clause) if name not in _NOT_NAMES]
    quotes = []
    for clause in clauses:
        for lead, text in _quoted(clause):
            if " " in text or _LISTS.search(lead):
                quotes.append(text)
            else:
                names.append(text.lstrip("@$"))
    return ExpectedError(_fitting_codes(clauses), tuple(names), tuple(quotes))


def _fitting_codes(clauses: Sequence[str]) -> tuple[str, ...]:
    for phrase, codes in _CODES_BY_PHRASE.items():
        pattern = re.compile(phrase)
        if any(_affirms(pattern, clause) for clause in clauses):
            return codes
    return ()


def mismatch(expected: ExpectedError, refusals: Sequence[InvalidInput]) -> Mismatch | None:
    """Every refusal must be of the right kind, and each name and quote must be in one of them."""
    if expected.codes and any(refusal.code not in expected.codes for refusal in refusals):
        return Mismatch("wrong_error", f"an error of kind {expected.codes[0]}")
    blamed = {word for refusal in refusals for word in _WORD.findall(_blame(refusal))}
    for name in expected.names:
        if not blamed.issuperset(_WORD.findall(name.lower())):
            return Mismatch("wrong_error", f"an error about '{name}'")
    for quote in expected.quotes:
        if not any(_holds(f"{refusal.message} {refusal.hint or ''}", quote) for refusal in refusals):
            return Mismatch("wording", f'"{quote}"')
    return None


def placeholder(scenario: Scenario, agents: Sequence[str]) -> str | None:
    """A command that stands for others, such as `@agent do it` or `@pm <task>`, and is not meant to be run."""
    for command in scenario.commands:
        address = command.split()[0]  # such as `@pm,ba`
        if _PLACEHOLDER_TASK.fullmatch(command, len(address)):
            return command
        for name in address[1:].split(","):
            if name in agents or not _PLACEHOLDER_NAME.fullmatch(name):
                continue
            # If the expected result quotes it, the scenario means this very name, to see it refused.
            if not re.search(rf"['\"`]@?{re.escape(name)}['\"`]", scenario.expected):
                return command
    return None


def _clauses(text: str) -> Iterator[str]:
    plain = text.translate(_STRAIGHT_QUOTES).replace("**", "")
    return (match[0].strip() for match in _CLAUSE.finditer(plain))


def _affirms(phrase: re.Pattern[str], clause: str) -> bool:
    """Whether the clause holds the phrase with no denial before it."""
    text = " ".join(clause.lower().replace("`", "").split())
    return any(not _denied(text, match.start()) for match in phrase.finditer(text))


def _denied(text: str, place: int) -> bool:
    """Whether a denial reaches this place. Only a short stretch is searched, so that long text stays quick."""
    return bool(_DENIED.search(text, max(0, place - 100), place))


def _quoted(clause: str) -> Iterator[tuple[str, str]]:
    """What a clause quotes from the error, each with the words that lead up to it. Commands are left out."""
    for match in _QUOTED.finditer(clause):
        lead = clause[max(0, match.start() - 200) : match.start()].lower()
        text = match[match.lastindex or 0].strip()  # the group of whichever kind of quote it is
        is_command = text.startswith("/") or (text.startswith("@") and " " in text)
        if is_command or _SPARED.match(clause, match.end()) or _denied(lead, len(lead)):
            continue
        is_shown_message = " " in text and _SHOWS.search(lead)
        if is_shown_message or _affirms(_ABOUT_THE_ERROR, text) or _affirms(_ABOUT_THE_ERROR, lead):
            yield lead, text


def _blame(refusal: InvalidInput) -> str:
    """The message without its list of valid agents, which it names but does not blame."""
    return refusal.message.partition(". Valid agents:")[0].lower()


def _holds(message: str, quote: str) -> bool:
    """Whether the message holds the quote, in which `...` and `<name>` stand for any text.

    Case, spacing, an `Error:` prefix and a last full stop do not count.
    """
    rest = " ".join(message.lower().split())
    wanted = " ".join(quote.lower().split()).removeprefix("error: ")
    for part in _WILDCARD.split(wanted):
        piece = part.strip().removesuffix(".")
        if not piece:
            continue
        _, found, rest = rest.partition(piece)
        if not found:
            return False
    return True
