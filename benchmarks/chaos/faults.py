"""What goes wrong during a run."""

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from tests.support.archives import FolderArchive
from tests.support.fleet import Fleet, Process
from tests.support.slow_link import Link

_NO_REDIS = 3  # an exit code


class Saboteur:
    """Deals faults from a shuffled deck, so that even a short run meets every kind.

    Each worker has a home of its own. The `remote` one reaches Redis through `link`. It is cut off and logged out,
    but never ended, so that it has to recover by itself.
    """

    def __init__(self, fleet: Fleet, archive: FolderArchive, link: Link, workers: int, chance: random.Random) -> None:
        self.dealt: Counter[str] = Counter()
        self.strikes = 0
        self.struck_pids: set[int] = set()
        """Of the workers that were killed, frozen or cut off."""
        self._fleet = fleet
        self._redis = fleet.redis
        self._archive = archive
        self._link = link
        self._chance = chance
        self._deck: list[str] = []
        self._lasting: dict[object, tuple[float, Callable[[], object]]] = {}
        """For whatever has a fault now: when that ends, and what ends it."""
        self._draining: list[Process] = []
        self._old_messages: list[tuple[str, str]] = []
        self._remote_home = fleet.folder / "home" / "0"
        self.remote = self._spawn(SHUNTER_REDIS_URL=link.url)
        self.workers = [self.remote, *(self._spawn() for _ in range(workers - 1))]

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
        """Ends the faults whose time is up, and starts again a worker that found no Redis to start with."""
        for worker in self.workers:
            if worker.popen.poll() == _NO_REDIS and not _is_ready(worker):
                self._replace(worker)
        for target, (ends_at, end) in list(self._lasting.items()):
            if time.monotonic() >= ends_at:
                end()
                del self._lasting[target]
        if (self._remote_home / "noticed").exists():  # a login is mended once an agent has met it
            (self._remote_home / "logged-out").unlink(missing_ok=True)

    def relent(self) -> None:
        """Waits for the end of every fault."""
        (self._remote_home / "logged-out").unlink(missing_ok=True)
        while self._lasting:
            self.tend()
            time.sleep(0.05)

    def casualties(self) -> list[Process]:
        """Workers that ended unasked, or that ended badly when asked."""
        dead = [worker for worker in self.workers if worker.popen.poll() is not None]
        return dead + [worker for worker in self._draining if worker.popen.poll()]

    def draining(self) -> bool:
        return any(worker.popen.poll() is None for worker in self._draining)

    def _victim(self) -> Process | None:
        able = [w for w in self.workers[1:] if w not in self._lasting and w.popen.poll() is None and _is_ready(w)]
        place = self._chance.random()
        return able[int(place * len(able))] if able else None

    def _spawn(self, **env: str) -> Process:
        home = self._fleet.folder / "home" / str(len(self._fleet.processes))
        home.mkdir()
        return self._fleet.spawn("worker", env={"HOME": str(home), **env})

    def _replace(self, worker: Process) -> None:
        self.workers[self.workers.index(worker)] = self._spawn()

    def _seconds(self, least_leases: float, most_leases: float) -> float:
        return self._chance.uniform(least_leases, most_leases) * self._fleet.settings["lease_seconds"]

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
        seconds = self._seconds(0.3, 2.5)
        if worker := self._victim():
            self.struck_pids.add(worker.pid)
            worker.signal(signal.SIGSTOP)
            self._lasting[worker] = (time.monotonic() + seconds, partial(worker.signal, signal.SIGCONT))
        return bool(worker)

    def _cut_worker_off(self) -> int:
        self.struck_pids.add(self.remote.pid)
        self._link.is_cut = True
        mend = partial(setattr, self._link, "is_cut", False)
        self._lasting[self._link] = (time.monotonic() + self._seconds(1, 2.5), mend)
        return 1

    def _log_worker_out(self) -> int:
        (self._remote_home / "noticed").unlink(missing_ok=True)
        (self._remote_home / "logged-out").touch()
        return 1

    def _take_archive_down(self) -> int:
        seconds = self._seconds(0.3, 1.5)
        if self._archive in self._lasting:
            return 0
        outage = ExitStack()
        outage.enter_context(self._archive.down())
        self._lasting[self._archive] = (time.monotonic() + seconds, outage.close)
        return 1

    def _restart_redis(self) -> int:
        self._redis.kill()
        time.sleep(self._seconds(0, 1.5))
        self._redis.start()
        return 1

    def _freeze_redis(self) -> int:
        self._redis.process.send_signal(signal.SIGSTOP)
        time.sleep(self._seconds(0, 1.5))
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

    _FAULTS = {
        "workers killed": _kill_worker,
        "workers stopped": _stop_worker,
        "workers frozen": _freeze_worker,
        "workers cut off": _cut_worker_off,
        "workers logged out": _log_worker_out,
        "archive outages": _take_archive_down,
        "Redis killed": _restart_redis,
        "Redis frozen": _freeze_redis,
        "messages dropped": _drop_messages,
        "messages duplicated": _duplicate_messages,
    }


def _is_ready(worker: Process) -> bool:
    with worker.log_path.open(errors="replace") as log:
        return any("worker_ready" in line for line in log)
