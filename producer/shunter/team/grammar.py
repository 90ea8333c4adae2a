"""From a line of text to stages. Pure, and linear in the line's length.

line  = stage { "->" stage } [ "&" ]
stage = "@" name { "," name } [ "--model" NAME ] task
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from shunter.errors import InvalidInput
from shunter.model.fleet import KnownNames
from shunter.submission.known_names import resolve_agent
from shunter.text import preview

# The codes of the refusals that are about the line itself, and not about the options that came with it.
LINE_ERRORS = frozenset(
    (
        "unknown_agent",
        "unknown_ref",
        "missing_task",
        "missing_model",
        "bad_stage",
        "not_agent_command",
        "circular_wait",
        "too_large",
    )
)

# Any alphabet continues a name, so that `@bañana` is an unknown agent and not a task for `ba`.
_NAME = r"[^\W\d_][\w-]*+"
_NAMES = re.compile(rf"@({_NAME}(?:,{_NAME})*+)")
# Quoted text is matched too, so that an arrow inside it is passed over.
_ARROW_OR_QUOTE = re.compile(
    r"""
      (?P<arrow> -> (?=\s*+@) )
    | " [^"]*+ "?
    | (?<!\w) ' (?: [^']++ | (?<=\w)'(?=\w) )*+ '?   # an apostrophe in a word neither opens nor closes
    """,
    re.VERBOSE,
)
_MODEL = re.compile(r"(?:--model=|(?:--model|-m)(?:\s+|\Z))(\S*)")
# In matching quotes or none, and never starting with `-`, which a CLI would take for a flag.
_MODEL_NAME = re.compile(r"""(["']?)([^-"'][^"']{0,255})\1""")
# `$name`, with the backslash that makes it plain text if there is one.
_REFERENCE = re.compile(r"(\\?)\$([A-Za-z][A-Za-z0-9_-]*)")


@dataclass(frozen=True)
class Stage:
    """One task, for one or more agents that work on it side by side."""

    agents: tuple[str, ...]
    """Their own names, not aliases, each once."""
    task: str
    """Empty only in the last of several stages."""
    references: tuple[str, ...] = ()
    """The agents whose output the task asks for with `$name`."""
    model: str | None = None
    """From `--model`."""


@dataclass(frozen=True)
class Line:
    """A whole command: stages that run one after another."""

    stages: tuple[Stage, ...]
    background: bool = False
    """It ended in `&`."""


def parse(text: str, known_names: KnownNames) -> Line:
    """Raises `InvalidInput`. Aliases are resolved, and an unknown agent is reported before any other fault."""
    text = text.strip()
    parts = _split_at_arrows(text.removesuffix("&"))
    heads = [_take_agents(part, known_names, is_first=place == 0) for place, part in enumerate(parts)]
    stages = tuple(_stage(agents, rest, known_names) for agents, rest in heads)

    # The last stage of a pipeline may leave its task out, since it has the output before it to go on from.
    needing_task = stages[:-1] if len(stages) > 1 else stages
    for stage in needing_task:
        if not stage.task:
            names = "@" + ",".join(stage.agents)
            raise InvalidInput(f"A task is required after {names}", hint=f"Write `{names} TASK`.", code="missing_task")
    return Line(stages, background=text.endswith("&"))


def has_more_stages(text: str, most: int) -> bool:
    """Whether the line has more than so many stages. It reads no further than it must."""
    return next(islice(_split_at_arrows(text), most, None), None) is not None


def _split_at_arrows(text: str) -> Iterator[str]:
    start = 0
    for match in _ARROW_OR_QUOTE.finditer(text):
        if match["arrow"]:
            yield text[start : match.start()].strip()
            start = match.end()
    yield text[start:].strip()


def _take_agents(part: str, known_names: KnownNames, *, is_first: bool) -> tuple[tuple[str, ...], str]:
    """A stage's agents, each once, and the text after them. There are none if a later stage names none."""
    match = _NAMES.match(part)
    if match:
        names = dict.fromkeys(match[1].split(","))
        agents = dict.fromkeys(resolve_agent(known_names, name) for name in names)
        return tuple(agents), part[match.end() :].strip()
    if not is_first:
        return (), part
    if known_names.default_agent:
        return (resolve_agent(known_names, known_names.default_agent),), part
    raise InvalidInput(
        f"Not an agent command: '{preview(part, 40)}'",
        hint=f"Start with a name, as in `@{next(iter(known_names.agents))} TASK`, or set default_agent.",
        code="not_agent_command",
    )


def _stage(agents: tuple[str, ...], rest: str, known_names: KnownNames) -> Stage:
    if not agents:
        raise InvalidInput(
            f"An agent's name must follow '-> @', in '{preview(rest, 40)}'",
            hint="To use the arrow as text, put it in quotes.",
            code="bad_stage",
        )
    if rest.startswith(","):
        raise InvalidInput(
            f"A name must follow the comma after @{','.join(agents)}, with no space and no '@'",
            hint="Write `@a,b TASK`.",
            code="bad_stage",
        )
    model, task = _take_model(rest)
    names = dict.fromkeys(name for escaped, name in _REFERENCE.findall(task) if not escaped)
    references = tuple(dict.fromkeys(_referred_agent(name, known_names) for name in names))
    unescaped_task = _REFERENCE.sub(r"$\2", task)
    return Stage(agents, unescaped_task, references, model)


def _take_model(rest: str) -> tuple[str | None, str]:
    """The model that the text starts by naming, if any, and the text after it."""
    option = _MODEL.match(rest)
    if not option:
        return None, rest
    name = _MODEL_NAME.fullmatch(option[1])
    if not name or not name[2].isprintable():
        raise InvalidInput("--model requires a model name", hint="Write `@a --model NAME TASK`.", code="missing_model")
    return name[2], rest[option.end() :].strip()


def _referred_agent(name: str, known_names: KnownNames) -> str:
    try:
        return resolve_agent(known_names, name)
    except InvalidInput as error:
        name = preview(name, 80)
        raise InvalidInput(
            f"Unknown agent reference: ${name}. Valid agents: {', '.join(sorted(known_names.agents))}",
            hint=f"{error.hint or ''} Write \\${name} to use it as text.".strip(),
            code="unknown_ref",
        ) from None
