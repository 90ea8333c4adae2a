"""The longest that any one script holds Redis up, with many dependents or waiting jobs.

uv run python -m benchmarks.scripts --jobs 50000
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.redis_server import RedisServer
from tests.support.scheduling import Scheduler

_CHUNK = 250  # as in a batch
_LOGGED_MICROSECONDS = 1000


@contextmanager
def measured(scheduler: Scheduler, name: str) -> Iterator[None]:
    """Prints the longest script of a scene, with the sweeps that finish its work."""
    raw = scheduler.raw
    raw.slowlog_reset()
    yield
    scheduler.sweep()
    entries = raw.slowlog_get(100_000)
    milliseconds = sorted(entry["duration"] / 1000 for entry in entries if "EVALSHA" in str(entry["command"])) or [1]
    median = milliseconds[len(milliseconds) // 2]
    print(f"{name:48} longest {milliseconds[-1]:6.1f} ms   median of those over 1 ms {median:5.1f} ms", flush=True)


def run(scheduler: Scheduler, count: int) -> None:
    """Takes the same jobs through every change that concerns them all."""
    jobs = scheduler.store.jobs
    fleet = scheduler.store.fleet
    scheduler.announce("worker")
    [parent] = scheduler.submit(chain="b")
    ids = []
    with measured(scheduler, "Submit the dependents"):
        for _ in range(count // _CHUNK):
            ids += scheduler.submit(_CHUNK, after=[parent])
    with measured(scheduler, "Cancel their parent"):
        jobs.cancel(parent, "Cancelled")
    with measured(scheduler, "Retry it"):
        jobs.retry(jobs.get(parent), "by a benchmark", (), "default")
    with measured(scheduler, "It succeeds"):
        scheduler.finish(scheduler.take())
    with measured(scheduler, "Purge, while they still need it"):
        while scheduler.leases.purge(0):
            pass
    with measured(scheduler, "They find their backend paused"):
        fleet.pause("a", "Paused")
        scheduler.take()
    with measured(scheduler, "Resume it, with max_concurrency"):
        scheduler.announce("worker", limits={"a": 4})
        fleet.resume("a")
    with measured(scheduler, "Pause it again"):
        fleet.pause("a", "Paused")
    with measured(scheduler, "Resume it, with no limit"):
        scheduler.announce("worker")
        fleet.resume("a")
    with scheduler.raw.pipeline(transaction=False) as pipeline:
        for job_id in ids:
            pipeline.hset(f"shunter:job:{job_id}", "deadline", 1).zadd("shunter:due", {job_id: 1})
        pipeline.execute()
    with measured(scheduler, "They all expire"):
        pass
    with measured(scheduler, "Purge them all"):
        while scheduler.leases.purge(0):
            pass


def main() -> None:
    """Runs the scenes on a Redis of its own, and reads the times from its SLOWLOG."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=50_000)
    count = parser.parse_args().jobs
    with RedisServer() as server:
        server.raw.config_set("slowlog-log-slower-than", _LOGGED_MICROSECONDS)
        server.raw.config_set("slowlog-max-len", 100_000)
        run(Scheduler(server), count)


if __name__ == "__main__":
    main()
