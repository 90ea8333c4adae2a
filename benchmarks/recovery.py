"""How long a fleet with default settings takes to get over a lost worker or an outage of Redis.

uv run python -m benchmarks.recovery
"""

import contextlib
import io
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from tests.support.agents import ANSWER, agent, held_until
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.waiting import until

_TRIALS = 3
_OUTAGE_SECONDS = (1, 25)


@contextlib.contextmanager
def _fleet() -> Iterator[Fleet]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer() as redis,
        contextlib.redirect_stdout(io.StringIO()),  # a fleet prints its logs as it closes
        Fleet(Path(folder) / "fleet", redis) as fleet,
    ):
        yield fleet


def _lose_worker(number: signal.Signals) -> tuple[float, float]:
    """The seconds until its agent's child, which ignores SIGTERM, is gone, and until its job has run elsewhere."""
    with _fleet() as fleet:
        pid_file = fleet.folder / "child"
        stubborn = f"(trap '' TERM; exec sleep 600) & echo $! > {pid_file}; wait"
        worker = fleet.start(backends={"a": agent(stubborn, ANSWER)})
        job = fleet.client.submit("task")
        child = int(until(lambda: pid_file.exists() and pid_file.read_text().strip()))
        fleet.worker()

        worker.signal(number)
        lost_at = time.monotonic()
        until(lambda: not psutil.pid_exists(child), 60)
        gone_seconds = time.monotonic() - lost_at
        fleet.await_job(job, "succeeded", 60)
        return gone_seconds, time.monotonic() - lost_at


def _lose_redis(seconds: float) -> tuple[float, float]:
    """From its return, the seconds until an outcome that waited is recorded, and until a new job has run."""
    with _fleet() as fleet:
        gate = fleet.folder / "gate"
        fleet.start(backends={"a": agent(held_until(gate))})
        job = fleet.await_job(fleet.client.submit("task"), "running")

        fleet.redis.kill()
        gate.touch()
        time.sleep(seconds)
        fleet.redis.start()
        back_at = time.monotonic()
        fleet.await_job(job, "succeeded", 60)
        recorded_seconds = time.monotonic() - back_at
        fleet.await_job(fleet.client.submit("task"), "succeeded", 60)
        return recorded_seconds, time.monotonic() - back_at


def _spread(seconds: tuple[float, ...]) -> str:
    return f"{min(seconds):.2f} to {max(seconds):.2f} s"


def main() -> None:
    """Prints a line for each fault."""
    for number in (signal.SIGKILL, signal.SIGSTOP):
        gone, rerun = zip(*(_lose_worker(number) for _ in range(_TRIALS)), strict=True)
        print(f"{number.name}: agents gone in {_spread(gone)}, job run elsewhere in {_spread(rerun)}", flush=True)
    for seconds in _OUTAGE_SECONDS:
        recorded, new_job = _lose_redis(seconds)
        print(f"Redis away for {seconds} s: outcome recorded in {recorded:.2f} s, new job run in {new_job:.2f} s")


if __name__ == "__main__":
    main()
