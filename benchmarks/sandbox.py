"""What the sandbox adds to an attempt: `python -m benchmarks.sandbox`.

One worker runs an agent that answers at once, in turn with and without the sandbox, so both meet the same load.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from tests.support.agents import ANSWER, agent
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer

_TARGET_MS = 100


def attempt_ms(fleet: Fleet, *, sandbox: bool) -> float:
    """From the claim to the end of one attempt."""
    job = fleet.run(sandbox=sandbox)
    if job.error:
        raise SystemExit(job.error.message)
    [attempt] = job.attempts
    return (attempt.ended_at - attempt.started_at).total_seconds() * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=50)
    pairs = parser.parse_args().pairs
    with tempfile.TemporaryDirectory() as folder, RedisServer() as redis:
        fleet = Fleet(Path(folder), redis, tools=["bwrap"])
        worker = fleet.start(backends={"quick": agent(ANSWER)})
        try:
            times = [(attempt_ms(fleet, sandbox=False), attempt_ms(fleet, sandbox=True)) for _ in range(pairs)]
        finally:
            worker.stop()
    plain, confined = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"median attempt: {plain:.0f} ms without the sandbox, {confined:.0f} ms with it")
    print(f"{'met' if confined - plain < _TARGET_MS else 'MISSED'}: it adds {confined - plain:.0f} ms")


if __name__ == "__main__":
    main()
