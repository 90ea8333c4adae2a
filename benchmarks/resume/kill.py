"""The model calls that each real CLI pays again after its worker is killed at step 10 of 12."""

import time
from collections.abc import Iterator

from benchmarks.resume.common import Figure, fleet_and_repos
from tests.support.real_clis import BACKENDS, SAY
from tests.support.resuming import Model

_STEPS = 12
_KILLED_AFTER = 10
_NEEDED_CALLS = _STEPS + 1  # the last one answers
_TRIALS = 3
_REPLY_SECONDS = {"replies after 1 s": 1, "instant replies": 0}


class _ThinkingModel(Model):
    def __init__(self, name: str, seconds: float) -> None:
        super().__init__(name, _STEPS)
        self._seconds = seconds

    def _reply(self, request: object) -> object:
        reply = super()._reply(request)
        time.sleep(self._seconds)
        return reply


def measure() -> Iterator[Figure]:
    for pace, seconds in _REPLY_SECONDS.items():
        for name in BACKENDS:
            trials = [calls_paid_again(name, seconds) for _ in range(_TRIALS)]
            yield Figure(f"Calls paid again by {name}, {pace}", max(trials), 2, f"the worst of {trials}")


def calls_paid_again(name: str, reply_seconds: float) -> int:
    """The kill comes at the worst moment: as the result of step 10 reaches the model. That call counts too."""
    with fleet_and_repos() as (fleet, repos), _ThinkingModel(name, reply_seconds) as model:

        def start_worker():
            return fleet.start(backends={name: model.backend(fleet)}, repos=repos, lease_seconds=4)

        def kill():
            first.kill()
            return SAY[name]("Nobody hears this.")

        first = start_worker()
        model.instead[_KILLED_AFTER + 1] = [kill]
        job = fleet.client.submit("Do the steps", repo="r", access="edit")
        first.popen.wait(120)
        start_worker()
        job = fleet.client.wait(job.id, 120)
        assert job.result, job.error
        assert len(job.result.changed_files) == _STEPS, job.result.changed_files
        return len(model.calls) - _NEEDED_CALLS
