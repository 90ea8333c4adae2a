"""What a job's page says of its attempts: how each came about, and what they cost together. Pure."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

from shunter.model.attempt import Attempt
from shunter.model.graph import Spent
from shunter.model.job import Job
from shunter.model.spending import is_unpriced

_CONTINUATIONS = {"resumed": "Resumed", "handed_over": "Handed over", "started_afresh": "Started afresh"}


@dataclass(frozen=True)
class Mark:
    """Why an attempt is not simply the next try."""

    label: str
    """Such as "Resumed" or "Review 2"."""
    detail: str = ""
    """Words that go on from the label."""


@dataclass(frozen=True)
class Bill:
    """What a job's attempts have used."""

    attempts: tuple[Attempt, ...]
    """Those that reported anything."""
    total: Spent
    unpriced: int
    """How many ended attempts may have cost something that the total lacks."""


def marks_by_attempt(job: Job) -> dict[int, list[Mark]]:
    """By the attempt's number. Its history tells of retries and resumes, and the attempts themselves of reviews."""
    marks: dict[int, list[Mark]] = defaultdict(list)
    starts = [attempt.started_at for attempt in job.attempts]
    for line in job.history:
        latest = bisect_right(starts, line.at)
        if line.event == "retried":
            marks[latest + 1].append(Mark("Retried", line.detail))
        elif line.event in _CONTINUATIONS:
            marks[latest].append(Mark(_CONTINUATIONS[line.event], line.detail))
    retried = {number for number, its_marks in marks.items() if its_marks[0].label == "Retried"}

    reviews = 0  # since the job was submitted or retried
    is_objected_to = False
    for attempt in job.attempts:
        if attempt.number in retried:
            reviews, is_objected_to = 0, False
        if attempt.role == "reviewer":
            its_round = attempt.verdict.round if attempt.verdict else reviews + 1
            marks[attempt.number].append(Mark(f"Review {its_round}"))
        elif is_objected_to:
            marks[attempt.number].insert(0, Mark("Revision", f"after the objections of review {reviews}"))
        if attempt.verdict:
            reviews, is_objected_to = attempt.verdict.round, not attempt.verdict.approved
    return dict(marks)


def bill_of(job: Job) -> Bill:
    """A running attempt counts with what it has used so far."""
    return Bill(
        attempts=tuple(attempt for attempt in job.attempts if attempt.usage),
        total=Spent.by(job.attempts),
        unpriced=sum(is_unpriced(attempt) for attempt in job.attempts if attempt.ended_at),
    )
