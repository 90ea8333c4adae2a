"""The rules of acting on many jobs at once: which jobs a filter chooses, and what happens when one cannot be done."""

from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import dataclass

from shunter.client.filters import Filters, bulk_ids
from shunter.client.fleet import FleetMethods
from shunter.errors import Conflict, InvalidInput, JobNotFound, StoreUnavailable, unknown_name
from shunter.model.summary import JobSummary
from shunter.text import counted

Progress = Callable[[int], object]
"""Called with the number of jobs that were dealt with since the last call."""


@dataclass(frozen=True)
class BulkOutcome:
    """What a bulk action did."""

    jobs: tuple[JobSummary, ...]
    """The jobs that were acted on, in that order, as they were afterwards, or just before a deletion."""
    skipped: dict[str, str]
    """By id, why each of the others was left alone."""
    resumed: tuple[str, ...] = ()
    """After a retry: the ids of further jobs that run again, because they come after those."""


def choose(
    client: FleetMethods, filters: Filters, *, allowed_states: Sequence[str], default_states: Sequence[str]
) -> list[str]:
    """The ids of the jobs that match: state by state in the order given, and newest first within each."""
    states = default_states
    asked_state = filters.get("state")
    if asked_state:
        if asked_state not in allowed_states:
            raise InvalidInput(f"The state must be one of: {', '.join(allowed_states)}")
        states = [asked_state]
    check_backend_filter(client, filters.get("backend"))
    check_none_is_empty(filters)

    ids: list[str] = []
    for state in states:
        in_state: Filters = {**filters, "state": state}
        ids += client.ids(**in_state)
    return list(dict.fromkeys(ids))  # a job that moves on between two reads is found twice


def check_none_is_empty(filters: Filters) -> None:
    """A list takes an empty filter for "any", but for an action it is more likely an unset variable.

    None beside another filter means "not given". Alone, as in `batch=job.batch`, it would choose every job.
    """
    all_are_none = all(value is None for value in filters.values())
    for name, value in filters.items():
        if all_are_none or (isinstance(value, Sized) and len(value) == 0):
            raise InvalidInput(f"The {name} filter is empty, so nothing was done")


def check_backend_filter(client: FleetMethods, backend: str | None) -> None:
    """A misspelt name would pass for "no such jobs". One that has left the settings is valid while it has jobs."""
    if not backend or client.ids(limit=1, backend=backend):
        return
    known = [status.name for status in client.backends()]
    if backend not in known:
        raise unknown_name("backend", backend, known)


def given_ids(ids: Iterable[str], filters: Filters) -> list[str]:
    """The ids that a caller named in place of filters."""
    if any(value is not None for value in filters.values()):
        raise InvalidInput("Give either job ids or filters, not both")
    return bulk_ids(ids)


def act_on_each(
    ids: Sequence[str], act: Callable[[str], JobSummary], *, done: str, progress: Progress | None
) -> BulkOutcome:
    """Skips a job that has moved on since it was chosen. Any other error ends the action, and says how far it got.

    `done` is the word for a job that was acted on, such as "retried".
    """
    jobs: list[JobSummary] = []
    skipped: dict[str, str] = {}
    for job_id in ids:
        try:
            jobs.append(act(job_id))
        except (Conflict, JobNotFound) as error:
            skipped[job_id] = f"{error.message}. {error.hint}" if error.hint else error.message
        except (InvalidInput, StoreUnavailable) as error:
            message = f"{error.message}. {len(jobs):,} of {counted(len(ids), 'job')} had been {done}."
            raise type(error)(message, hint=error.hint, code=error.code) from None
        if progress:
            progress(1)
    return BulkOutcome(tuple(jobs), skipped)
