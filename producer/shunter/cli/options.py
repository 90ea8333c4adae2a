"""Options that several commands share."""

import functools
import inspect
import json
import re
import sys
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from shunter.errors import InvalidInput
from shunter.text import decode, preview, read_text

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
JobId = Annotated[str, typer.Argument(metavar="ID", help="A job's id, or the start of it.")]
Chain = Annotated[str | None, typer.Option(metavar="A,B", help="Backends to try, in order.")]
Policy = Annotated[str | None, typer.Option(help="codex-first, claude-first, codex-only or claude-only.")]
Repo = Annotated[
    str | None, typer.Option(help="A repository from the workers' settings; with no Redis URL, also a path.")
]
Access = Annotated[str | None, typer.Option(help="read-only (the default), edit or unsafe.")]

ROUTING_FLAGS = (
    "chain",
    "policy",
    "model",
    "priority",
    "queue",
    "timeout",
    "deadline",
    "tag",
    "max_tokens",
    "max_cost_usd",
)
"""The flags of `run` that also make sense for a ready-made job, such as a tracker or a search."""

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _duration(description: str) -> Any:
    return typer.Option(metavar="DURATION", help=description)


def seconds(text: str | None) -> float | None:
    """From `90`, `90s`, `5m`, `2h`, `1d` or `1h30m`."""
    if text is None:
        return None
    part = r"(\d{1,9}(?:\.\d+)?|\.\d+) ?([smhdw])"
    spelled = text.strip().lower() + ("s" if text.strip()[-1:].isdigit() else "")
    if not re.fullmatch(f"(?:{part} ?)+", spelled):
        raise InvalidInput(f"Not a duration: '{preview(text, 40)}'", hint="Write it like 90s, 5m, 2h or 1d.")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(part, spelled))


def time_or_duration(text: str | None) -> datetime | timedelta | None:
    """An ISO time, local unless it has a zone, or a duration."""
    if text and re.match(r"\d{4}-\d\d-\d\d", text):
        try:
            return datetime.fromisoformat(text).astimezone()
        except (ValueError, OverflowError):
            raise InvalidInput(f"Not a time: '{preview(text, 40)}'", hint="Write it like 2030-01-31T06:00Z.") from None
    amount = seconds(text)
    return None if amount is None else timedelta(seconds=min(amount, 1e10))


def read_stdin(what: str) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise InvalidInput(f"No {what} given", hint="Pass it as an argument, or on standard input.")
    return decode(sys.stdin.buffer.read(), "Standard input")


def including(
    group: Callable[..., dict[str, Any]], *, only: Collection[str] | None = None, without: Collection[str] = ()
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Gives a command the flags of `group`. The command gets what `group` returns as its `options` argument.

    `only` and `without` choose among the flags, by their names with underscores: `tag`, `max_cost_usd`.
    """
    available = inspect.signature(group).parameters
    if only is None:
        only = available.keys()
    unknown = {*only, *without} - available.keys()
    if unknown:
        raise TypeError(f"{group.__name__} has no such flags: {', '.join(sorted(unknown))}")
    shared = {name: flag for name, flag in available.items() if name in only and name not in without}

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def call(**given: Any) -> Any:
            options = group(**{name: given.pop(name) for name in shared})
            return command(**given, options={name: value for name, value in options.items() if value is not None})

        own = [p for name, p in inspect.signature(command).parameters.items() if name != "options"]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {p.name: p.annotation for p in parameters}
        return call

    return decorate


def job_options(
    chain: Chain = None,
    policy: Policy = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="[BACKEND=]MODEL", help="A backend's model; the first one's if unnamed.")
    ] = None,
    schema: Annotated[Path | None, typer.Option(metavar="FILE", help="A JSON Schema for the answer.")] = None,
    access: Access = None,
    repo: Repo = None,
    ref: Annotated[str | None, typer.Option(help="The branch, tag or commit to start from.")] = None,
    require_changes: Annotated[
        bool, typer.Option("--require-changes", help="Fail an attempt that changes nothing. Implies edit access.")
    ] = False,
    idempotency_key: Annotated[str | None, typer.Option(help="The same key gives the same job.")] = None,
    priority: Annotated[int | None, typer.Option(help="0 to 9; higher runs first, and 5 is the default.")] = None,
    queue: Annotated[str | None, typer.Option(help="A named queue.")] = None,
    delay: Annotated[str | None, _duration("Start no sooner than this.")] = None,
    timeout: Annotated[str | None, _duration("The longest that one attempt may run.")] = None,
    deadline: Annotated[str | None, _duration("Give up after this long, or at this ISO time.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="A label to filter and sum by. Repeatable.")] = None,
    after: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Run once this job succeeds. Repeatable.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="A team agent, whose instructions and chain apply.")] = None,
    team: Annotated[str | None, typer.Option(help="The team that the agent's output belongs to.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="A cap over all attempts.")] = None,
    max_cost_usd: Annotated[float | None, typer.Option(help="A cap over all attempts.")] = None,
    webhook: Annotated[str | None, typer.Option(metavar="URL", help="Called when the job ends.")] = None,
) -> dict[str, Any]:
    """The keyword arguments of `Client.submit`."""
    return {
        "chain": chain,
        "policy": policy,
        "model": next((name for name in model or () if "=" not in name), None),
        "models": dict(name.split("=", 1) for name in model or () if "=" in name) or None,
        "schema": schema and _read_schema(schema),
        "access": access,
        "repo": repo,
        "ref": ref,
        "require_changes": require_changes or None,
        "idempotency_key": idempotency_key,
        "priority": priority,
        "queue": queue,
        "delay": seconds(delay),
        "timeout": seconds(timeout),
        "deadline": time_or_duration(deadline),
        "tags": tag,
        "after": after,
        "agent": agent,
        "team": team,
        "max_tokens": max_tokens,
        "max_cost_usd": max_cost_usd,
        "webhook": webhook,
    }


def filter_options(
    state: Annotated[str | None, typer.Option(help="queued, waiting, running, succeeded, failed or cancelled.")] = None,
    category: Annotated[str | None, typer.Option(help="The job, or one of its attempts, failed in this way.")] = None,
    backend: Annotated[str | None, typer.Option(help="The job had an attempt on this backend.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="The job has this tag. Repeatable.")] = None,
    queue: Annotated[str | None, typer.Option(help="The job was submitted to this queue.")] = None,
    kind: Annotated[str | None, typer.Option(help="prompt, tracker or search.")] = None,
    webhook: Annotated[str | None, typer.Option(metavar="failed", help="The job's webhook was given up on.")] = None,
    since: Annotated[str | None, _duration("Submitted within this long, or since this ISO time.")] = None,
    older_than: Annotated[str | None, _duration("Submitted longer ago than this, or before this ISO time.")] = None,
) -> dict[str, Any]:
    """The filters of `Client.list`."""
    labels = {"state": state, "category": category, "backend": backend, "tag": tag, "queue": queue, "kind": kind}
    return {**labels, "webhook": webhook, "since": time_or_duration(since), "before": time_or_duration(older_than)}


def _read_schema(path: Path) -> Any:
    text = read_text(path)
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is not valid JSON: {error}") from None
    if not isinstance(schema, dict):
        raise InvalidInput(f"{path} is not a JSON Schema: it must hold an object")
    return schema
