"""From a line of text to stages. Pure, and linear in the line's length.

line  = stage { "->" stage } [ "&" ]
stage = "@" name { "," name } [ "--model" NAME ] task
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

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
_ARROW_OR_QUOTE = re.compile(
    r"""
      (?P<arrow> -> (?=\s*+@) )
    | " [^"]*+ "?
    | (?<!\w) ' (?: [^']++ | (?<=\w)'(?=\w) )*+ '?   # an apostrophe in a word neither opens nor closes
    """,
    re.VERBOSE,
)
_MODEL = re.compile(r"(?:--model=|(?:--model|-m)(?:\s+|\Z))(\S*)")
_MODEL_NAME = re.compile(r"""(["']?)([^-"'][^"']{0,255})\1""")
_REFERENCE = re.compile(r"(\\?)\$([A-Za-z][A-Za-z0-9_-]*)")


@dataclass(frozen=True)
class Stage:
    agents: tuple[str, ...]
    task: str
    """Empty only in the last of several stages."""
    references: tuple[str, ...] = ()
    model: str | None = None


@dataclass(frozen=True)
class Line:
    stages: tuple[Stage, ...]
    background: bool = False


def parse(text: str, catalog: KnownNames) -> Line:
    """Raises `InvalidInput`. Aliases are resolved, and an unknown agent is reported before any other fault."""
    text = text.strip()
    heads = [_head(part, place, catalog) for place, part in enumerate(_split(text.removesuffix("&")))]
    stages = tuple(_stage(agents, rest, catalog) for agents, rest in heads)
    for stage in stages[:-1] or stages:
        if not stage.task:
            names = "@" + ",".join(stage.agents)
            raise InvalidInput(f"A task is required after {names}", hint=f"Write `{names} TASK`.", code="missing_task")
    return Line(stages, background=text.endswith("&"))


def _split(text: str) -> Iterator[str]:
    start = 0
    for match in _ARROW_OR_QUOTE.finditer(text):
        if match["arrow"]:
            yield text[start : match.start()].strip()
            start = match.end()
    yield text[start:].strip()


def _head(part: str, place: int, catalog: KnownNames) -> tuple[tuple[str, ...], str]:
    """A stage's agents, each once, and the text after them. There are none if a later stage names none."""
    if match := _NAMES.match(part):
        names = dict.fromkeys(match[1].split(","))
        return tuple(dict.fromkeys(resolve_agent(catalog, name) for name in names)), part[match.end() :].strip()
    if place:
        return (), part
    if catalog.default_agent:
        return (resolve_agent(catalog, catalog.default_agent),), part
    raise InvalidInput(
        f"Not an agent command: '{preview(part, 40)}'",
        hint=f"Start with a name, as in `@{next(iter(catalog.agents))} TASK`, or set default_agent.",
        code="not_agent_command",
    )


def _stage(agents: tuple[str, ...], rest: str, catalog: KnownNames) -> Stage:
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
    references = tuple(dict.fromkeys(_referent(name, catalog) for name in names))
    return Stage(agents, _REFERENCE.sub(r"$\2", task), references, model)


def _take_model(rest: str) -> tuple[str | None, str]:
    if not (option := _MODEL.match(rest)):
        return None, rest
    if not (name := _MODEL_NAME.fullmatch(option[1])) or not name[2].isprintable():
        raise InvalidInput("--model requires a model name", hint="Write `@a --model NAME TASK`.", code="missing_model")
    return name[2], rest[option.end() :].strip()


def _referent(name: str, catalog: KnownNames) -> str:
    try:
        return resolve_agent(catalog, name)
    except InvalidInput as error:
        name = preview(name, 80)
        raise InvalidInput(
            f"Unknown agent reference: ${name}. Valid agents: {', '.join(sorted(catalog.agents))}",
            hint=f"{error.hint or ''} Write \\${name} to use it as text.".strip(),
            code="unknown_ref",
        ) from None
