"""How a command that acts on many jobs is told which: by their ids, by filters, or all, and then asks to be sure."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from shunter.client.sync import Client
from shunter.errors import InvalidInput

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Jobs by id; or choose them with filters.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only list the jobs.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before acting on a filter.")]
Everything = Annotated[bool, typer.Option("--all", help="Every job that this can apply to.")]

_LONGEST_ANSWER = 100  # standard input may be one endless line


@dataclass(frozen=True)
class Choice:
    """What the command line chose. Making one refuses a bare command, which must not act on every job."""

    ids: Sequence[str] | None
    """As they were typed."""
    everything: bool
    """`--all` was given."""
    filters: dict[str, Any]
    """Those that were given."""

    def __post_init__(self) -> None:
        by_filter = bool(self.filters) or self.everything
        if bool(self.ids) == by_filter:
            raise InvalidInput("Give either job ids, or filters such as --state, or --all")

    def job_ids(self, client: Client, matching: Callable[..., list[str]]) -> list[str]:
        """The whole ids. `matching` takes the filters, and finds the jobs that the command can apply to."""
        if self.ids:
            return full_ids(client, self.ids)
        return matching(**self.filters)

    def confirm_filter(self, job_ids: Sequence[str], question: str, *, yes: bool) -> None:
        """Jobs that were named by id are never asked about."""
        if job_ids and not self.ids and not yes:
            confirm(question)

    def names_only(self, job_ids: Sequence[str]) -> bool:
        """Whether one job was named. If the command cannot apply to it, that is an error and not a skip."""
        return bool(self.ids) and len(job_ids) == 1


def full_ids(client: Client, ids: Sequence[str]) -> list[str]:
    """Looks each one up, so that a mistyped id is refused before anything is done."""
    return list(dict.fromkeys(client.summary(job_id).id for job_id in ids))


def confirm(question: str) -> None:
    """Raises `InvalidInput` unless standard input answers yes."""
    if sys.stdin.isatty():
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline(_LONGEST_ANSWER).strip().lower()
    if answer not in ("y", "yes"):
        raise InvalidInput(
            f"{question} Not confirmed, so nothing was done", hint="Add --yes, or see them with --dry-run."
        )
