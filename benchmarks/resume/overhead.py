"""The time that checkpoints add to a job of two-second steps, in a repository of 5,000 files."""

import statistics
from collections.abc import Iterator

from benchmarks.resume.common import Figure, fleet_and_repos
from tests.support.fleet import Fleet
from tests.support.resumable_agent import resumable_agent
from tests.support.resuming import checkpoint_keys

_FILES = 5000
_STEPS = 12
_PAIRS = 7  # the checkout and the patch alone vary by more than the target from one attempt to the next
_STEP = "sleep 2; echo edited >>src/0/$STEP.txt; echo new >step-$STEP; echo step $STEP"


def measure() -> Iterator[Figure]:
    with fleet_and_repos(_FILES) as (fleet, repos):
        backends = {"a": resumable_agent([{"steps": _STEP, "count": _STEPS}]), "warm-up": resumable_agent([])}
        fleet.start(backends=backends, repos=repos)
        fleet.run(chain="warm-up", repo="r")  # the first job fetches the repository
        pairs = [(_seconds(fleet, resume=True), _seconds(fleet, resume=False)) for _ in range(_PAIRS)]
    saving, plain = map(statistics.median, zip(*pairs, strict=True))
    detail = f"{saving:.2f} s against {plain:.2f} s"
    yield Figure("Time that checkpoints add, in percent", 100 * (saving / plain - 1), 3, detail)


def _seconds(fleet: Fleet, *, resume: bool) -> float:
    job = fleet.run(chain="a", repo="r", access="edit", resume=resume)
    [attempt] = job.attempts
    assert (attempt.error, attempt.checkpoint_error, bool(checkpoint_keys(fleet, job))) == (None, None, resume)
    return (attempt.ended_at - attempt.started_at).total_seconds()
