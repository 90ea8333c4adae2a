"""Flags and arguments that several commands share."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from shunter.cli.durations import time_or_duration
from shunter.cli.job_flags import typer_option
from shunter.errors import InvalidInput
from shunter.model.kinds import KINDS
from shunter.text import alternatives, decode, read_stream

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
JobId = Annotated[str, typer.Argument(metavar="ID", help="A job's id, or the start of it.")]

# For commands that take one of a job's options without the rest.
Chain = Annotated[str | None, typer_option("chain")]
Policy = Annotated[str | None, typer_option("policy")]
Repo = Annotated[str | None, typer_option("repo")]
Access = Annotated[str | None, typer_option("access")]

ROUTING_FLAGS = (
    "chain",
    "policy",
    "model",
    "priority",
    "queue",
    "timeout",
    "deadline",
    "tag",
    "tenant",
    "max_tokens",
    "max_cost_usd",
    "sandbox",
)
"""The flags of `run` that also make sense for a ready-made job, such as a tracker or a search."""


def piped_input(what: str) -> BinaryIO:
    """Standard input. At a terminal it refuses instead of waiting, and says that `what` is missing."""
    if sys.stdin is None or sys.stdin.isatty():
        raise InvalidInput(f"No {what} given", hint="Pass it as an argument, or on standard input.")
    return sys.stdin.buffer


def read_stdin(what: str) -> str:
    """All the text that was piped in."""
    return decode(read_stream(piped_input(what), "Standard input"), "Standard input")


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
            flags = {name: given.pop(name) for name in shared}
            options = {name: value for name, value in group(**flags).items() if value is not None}
            return command(**given, options=options)

        # Typer learns a command's flags from its signature. As keywords, they can follow each other in any order.
        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call

    return decorate


def _duration(description: str) -> Any:
    return typer.Option(metavar="DURATION", help=description)


def filter_options(
    state: Annotated[str | None, typer.Option(help="queued, waiting, running, succeeded, failed or cancelled.")] = None,
    category: Annotated[str | None, typer.Option(help="The job, or one of its attempts, failed in this way.")] = None,
    failed_as: Annotated[str | None, typer.Option(metavar="CATEGORY", help="This error ended the job.")] = None,
    acknowledged: Annotated[
        bool | None, typer.Option("--acknowledged/--no-acknowledged", help="Its failure was acknowledged, or the rest.")
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Words of its prompt, error, tags or repository, or its id.")
    ] = None,
    repo: Annotated[str | None, typer.Option(metavar="NAME", help="The job works on this repository.")] = None,
    backend: Annotated[str | None, typer.Option(help="The job had an attempt on this backend.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="The job has this tag. Repeatable.")] = None,
    queue: Annotated[str | None, typer.Option(help="The job was submitted to this queue.")] = None,
    kind: Annotated[str | None, typer.Option(help=f"{alternatives(KINDS)}.")] = None,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="The job belongs to this team.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="The job was given to this team agent.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="The job is this tenant's.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="The job belongs to this batch.")] = None,
    schedule: Annotated[str | None, typer.Option(metavar="NAME", help="The job was made by this schedule.")] = None,
    webhook: Annotated[str | None, typer.Option(metavar="failed", help="The job's webhook was given up on.")] = None,
    waiting: Annotated[str | None, typer.Option(help="The job waits for approval, or for publication.")] = None,
    publication: Annotated[
        str | None, typer.Option(metavar="failed", help="The job's work could not be published.")
    ] = None,
    since: Annotated[str | None, _duration("Submitted within this long, or since this ISO time.")] = None,
    older_than: Annotated[str | None, _duration("Submitted longer ago than this, or before this ISO time.")] = None,
    ended_since: Annotated[str | None, _duration("Failed or ended within this long, or since this ISO time.")] = None,
) -> dict[str, Any]:
    """The filters of `Client.list`."""
    if repo and repo.startswith((".", "/")):  # a job that was given a folder holds its whole path
        repo = str(Path(repo).resolve())
    return {
        "state": state,
        "category": category,
        "failed_as": failed_as,
        "acknowledged": acknowledged,
        "text": text,
        "repo": repo,
        "backend": backend,
        "tag": tag,
        "queue": queue,
        "kind": kind,
        "team": team,
        "agent": agent,
        "tenant": tenant,
        "batch": batch,
        "schedule": schedule,
        "webhook": webhook,
        "waiting": waiting,
        "publication": publication,
        "since": time_or_duration(since),
        "before": time_or_duration(older_than),
        "ended_since": time_or_duration(ended_since),
    }
