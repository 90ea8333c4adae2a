"""Fair turns beside plain Celery, on real workers: `python -m benchmarks.turns`.

Each agent notes its tenant and then waits. The benchmark frees one slot at a time, so the figures are counts that do
not depend on the machine's speed.
"""

import json
import os
import sys

from benchmarks.speed.systems import Celery, Shunter
from tests.support.waiting import until

SLOTS = 4
FLOOD = 10_000
FEW = 5
MOST_FREED_SLOTS = 15
WATCHED_SLOTS = 200
WEIGHTS = {"heavy": 3, "light": 1}
SHARE_TOLERANCE = 0.1
CHAIN = ["gated"]


class Trial:
    """One system, with `SLOTS` agents at once."""

    def __init__(self, system, worker_slots):
        self._system = system
        self._worker_slots = worker_slots
        self._folder = system.server.folder
        (self._folder / "starts").touch()
        os.mkfifo(self._folder / "gate")
        self._gate = os.open(self._folder / "gate", os.O_RDWR)

    def submit(self, tenant, count):
        prompt = f"{tenant} {self._folder}\n"
        if isinstance(self._system, Shunter):
            self._system.client.submit_many([prompt] * count, chain=CHAIN, tenant=tenant)
            return
        self._system.app.backend.on_task_call = lambda *_: None  # nobody waits for the results
        for _ in range(count):
            self._system.task.delay(prompt, CHAIN)

    def fill_the_slots(self):
        self._system.start_worker(self._worker_slots)
        self._await_starts(SLOTS)

    def free_a_slot(self):
        """The tenant whose job takes it."""
        started = len(self._starts())
        os.write(self._gate, b"\n")
        self._await_starts(started + 1)
        return self._starts()[started]

    def _starts(self):
        return (self._folder / "starts").read_text().split()

    def _await_starts(self, count):
        until(lambda: len(self._starts()) >= count, 120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._system.__exit__()
        os.close(self._gate)


def for_workers():
    system = Shunter()
    system.env["SHUNTER_TENANTS"] = json.dumps({name: {"weight": weight} for name, weight in WEIGHTS.items()})
    return system


def for_a_backend():
    system = for_workers()
    backends = json.loads(system.env["SHUNTER_BACKENDS"])
    backends["gated"]["max_concurrency"] = SLOTS
    system.env["SHUNTER_BACKENDS"] = json.dumps(backends)
    return system


def slots_until_the_few_have_started(trial):
    """None if they have not all started within `WATCHED_SLOTS`."""
    trial.submit("flood", FLOOD)
    trial.fill_the_slots()
    trial.submit("few", FEW)
    started = 0
    for freed in range(1, WATCHED_SLOTS + 1):
        started += trial.free_a_slot() == "few"
        if started == FEW:
            return freed
    return None


def shares(trial):
    """How many of `WATCHED_SLOTS` go to each tenant. The lighter one submits first."""
    for tenant in reversed(WEIGHTS):
        trial.submit(tenant, 2 * WATCHED_SLOTS)
    trial.fill_the_slots()
    takers = [trial.free_a_slot() for _ in range(WATCHED_SLOTS)]
    return [takers.count(tenant) for tenant in WEIGHTS]


def main():
    rows = {
        "Shunter, competing for workers": (for_workers, SLOTS),
        "Shunter, competing for a backend": (for_a_backend, 2 * SLOTS),
        "Celery": (Celery, SLOTS),
    }
    wanted_ratio = WEIGHTS["heavy"] / WEIGHTS["light"]
    missed = False
    for name, (create, worker_slots) in rows.items():
        with Trial(create(), worker_slots) as trial:
            freed = slots_until_the_few_have_started(trial)
        with Trial(create(), worker_slots) as trial:
            heavy, light = shares(trial)
        slots = freed or f"more than {WATCHED_SLOTS}"
        print(f"{name}: {FEW} jobs behind {FLOOD:,} start within {slots} freed slots; shares {heavy} to {light}")
        in_proportion = abs(heavy - wanted_ratio * light) <= SHARE_TOLERANCE * wanted_ratio * light
        if create is not Celery and not (freed and freed <= MOST_FREED_SLOTS and in_proportion):
            missed = True
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
