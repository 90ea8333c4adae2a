"""The model calls of 50 twenty-step jobs that meet one kill, drain or rate limit each on average."""

import random
import signal
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.resume.common import Figure, fleet_and_repos
from tests.support.fleet import Fleet, Process
from tests.support.resumable_agent import resumable_agent
from tests.support.waiting import until

_JOBS = 50
_STEPS = 20
_CALL_SECONDS = 1
_WORKERS = 4
_SLOTS = 4
_SIGNALS = 4 * (signal.SIGKILL, signal.SIGTERM)  # each strikes a full worker, so 32 jobs in all
_RATE_LIMITS = _JOBS - len(_SIGNALS) * _SLOTS

# A call is noted as it starts, so one that is cut short or refused is paid for too.
_STEP = """
echo >>{folder}/calls
if [ -e {folder}/limits/$JOB_ID-$STEP ]; then
  rm {folder}/limits/$JOB_ID-$STEP
  echo 'API Error: 429 Too many requests'
else
  sleep {seconds}
  echo $STEP >step-$STEP
  echo step $STEP
fi
"""


def measure() -> Iterator[Figure]:
    calm_calls, _ = _run(resume=True, with_faults=False)
    for resume, target in ((True, 1.1), (False, None)):
        calls, faults = _run(resume=resume, with_faults=True)
        detail = f"{calls:,} against {calm_calls:,}; {dict(faults)}"
        yield Figure(f"Calls with faults over calls without, resume={resume}", calls / calm_calls, target, detail)


def _run(*, resume: bool, with_faults: bool) -> tuple[int, Counter[str]]:
    """How many calls were made, and how the attempts that failed had ended."""
    chance = random.Random(1)
    with fleet_and_repos() as (fleet, repos):
        ledger = fleet.folder / "calls"
        ledger.touch()
        (fleet.folder / "limits").mkdir()
        step = _STEP.format(folder=fleet.folder, seconds=_CALL_SECONDS)
        backends = {"a": resumable_agent([{"steps": step, "count": _STEPS}])}
        fleet.configure(backends=backends, repos=repos, concurrency=_SLOTS, lease_seconds=5, drain_seconds=1)
        request = {"prompt": "Do the steps", "repo": "r", "access": "edit", "resume": resume}
        jobs = fleet.client.submit_many([request] * _JOBS)
        if with_faults:
            for job in chance.sample(jobs, _RATE_LIMITS):
                (fleet.folder / "limits" / f"{job.id}-{chance.randint(1, _STEPS)}").touch()
        workers = [_start_worker(fleet) for _ in range(_WORKERS)]
        if with_faults:
            _strike(fleet, workers, ledger, chance)

        ended = [fleet.client.wait(job.id, 600) for job in jobs]
        assert all(job.result and len(job.result.changed_files) == _STEPS for job in ended)
        faults = Counter(str(attempt.error.category) for job in ended for attempt in job.attempts if attempt.error)
        return _calls(ledger) + _JOBS, faults  # each job's answer is a call too


def _strike(fleet: Fleet, workers: list[Process], ledger: Path, chance: random.Random) -> None:
    """The workers take turns, at random points of the work that comes before the queue runs dry."""
    busy_calls = (_JOBS - _WORKERS * _SLOTS // 2) * _STEPS
    share = busy_calls / len(_SIGNALS)
    for turn, number in enumerate(chance.sample(_SIGNALS, len(_SIGNALS))):
        due = (turn + chance.random()) * share
        until(lambda due=due: _calls(ledger) >= due, 300)
        workers.pop(0).signal(number)
        workers.append(_start_worker(fleet))


def _start_worker(fleet: Fleet) -> Process:
    home = fleet.folder / "home" / str(len(fleet.processes))
    home.mkdir()
    return fleet.spawn("worker", env={"HOME": str(home)})


def _calls(ledger: Path) -> int:
    return ledger.stat().st_size
