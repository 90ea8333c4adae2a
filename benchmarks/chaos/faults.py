"""What goes wrong during a run."""

import random
import signal
import time
from collections import Counter

from benchmarks.chaos.workload import LEASE_SECONDS
from tests.support.fleet import Fleet, Process

_NO_REDIS = 3  # an exit code


class Saboteur:
    """Deals faults from a shuffled deck, so that even a short run meets every kind."""

    def __init__(self, fleet: Fleet, workers: int, chance: random.Random) -> None:
        self.dealt: Counter[str] = Counter()
        self.strikes = 0
        self.struck_pids: set[int] = set()
        """Of the workers that were killed or frozen."""
        self.workers = [fleet.spawn("worker") for _ in range(workers)]
        self._fleet = fleet
        self._redis = fleet.redis
        self._chance = chance
        self._deck: list[str] = []
        self._thaw_at: dict[Process, float] = {}
        self._draining: list[Process] = []
        self._old_messages: list[tuple[str, str]] = []

    def strike(self) -> None:
        self._deck = self._deck or self._chance.sample(list(self._FAULTS), len(self._FAULTS))
        name = self._deck.pop()
        self.dealt[name] += self._FAULTS[name](self)
        self.strikes += 1

    @property
    def share_dealt(self) -> float:
        """Of the first deck."""
        return min(1, self.strikes / len(self._FAULTS))

    def tend(self) -> None:
        """Thaws workers, and as a service manager would, starts again one that found no Redis to start with."""
        for worker in self.workers:
            if worker.popen.poll() == _NO_REDIS and not _is_ready(worker):
                self._replace(worker)
        for worker, moment in list(self._thaw_at.items()):
            if time.monotonic() >= moment:
                worker.signal(signal.SIGCONT)
                del self._thaw_at[worker]

    def casualties(self) -> list[Process]:
        """Workers that ended unasked, or that ended badly when asked."""
        dead = [worker for worker in self.workers if worker.popen.poll() is not None]
        return dead + [worker for worker in self._draining if worker.popen.poll()]

    def draining(self) -> bool:
        return any(worker.popen.poll() is None for worker in self._draining)

    def _victim(self) -> Process | None:
        able = [w for w in self.workers if w not in self._thaw_at and w.popen.poll() is None and _is_ready(w)]
        place = self._chance.random()
        return able[int(place * len(able))] if able else None

    def _replace(self, worker: Process) -> None:
        self.workers[self.workers.index(worker)] = self._fleet.spawn("worker")

    def _kill_worker(self) -> int:
        if worker := self._victim():
            self.struck_pids.add(worker.pid)
            worker.kill()
            self._replace(worker)
        return bool(worker)

    def _stop_worker(self) -> int:
        if worker := self._victim():
            worker.signal(signal.SIGTERM)
            self._draining.append(worker)
            self._replace(worker)
        return bool(worker)

    def _freeze_worker(self) -> int:
        seconds = self._chance.uniform(0.3, 2.5) * LEASE_SECONDS
        if worker := self._victim():
            self.struck_pids.add(worker.pid)
            worker.signal(signal.SIGSTOP)
            self._thaw_at[worker] = time.monotonic() + seconds
        return bool(worker)

    def _restart_redis(self) -> int:
        self._redis.kill()
        time.sleep(self._chance.uniform(0, 1.5) * LEASE_SECONDS)
        self._redis.start()
        return 1

    def _freeze_redis(self) -> int:
        self._redis.process.send_signal(signal.SIGSTOP)
        time.sleep(self._chance.uniform(0, 1.5) * LEASE_SECONDS)
        self._redis.process.send_signal(signal.SIGCONT)
        return 1

    def _some_messages(self) -> list[tuple[str, str]]:
        give_up_at = time.monotonic() + 2
        while not (lanes := self._redis.raw.smembers("shunter:lanes")) and time.monotonic() < give_up_at:
            time.sleep(0.01)
        messages = [(lane, message) for lane in lanes for message in self._redis.raw.lrange(lane, 0, -1)]
        return random.Random(self._chance.random()).sample(messages, min(len(messages), 20))

    def _drop_messages(self) -> int:
        dropped = self._some_messages()
        self._old_messages += dropped
        return sum(self._redis.raw.lrem(lane, 1, message) for lane, message in dropped)

    def _duplicate_messages(self) -> int:
        """Some twice over, side by side, and some that were dropped long ago."""
        messages, self._old_messages = self._some_messages() * 2 + self._old_messages, []
        for lane, message in sorted(messages):
            self._redis.raw.rpush(lane, message)
        return len(messages)

    _FAULTS = {  # noqa: RUF012
        "workers killed": _kill_worker,
        "workers stopped": _stop_worker,
        "workers frozen": _freeze_worker,
        "Redis killed": _restart_redis,
        "Redis frozen": _freeze_redis,
        "messages dropped": _drop_messages,
        "messages duplicated": _duplicate_messages,
    }


def _is_ready(worker: Process) -> bool:
    with worker.log_path.open(errors="replace") as log:
        return any("worker_ready" in line for line in log)
