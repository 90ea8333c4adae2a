"""Each measure runs a real worker and a real Redis, with a folder as the archive."""

import contextlib
import io
import random
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support import api
from tests.support.agents import agent
from tests.support.fleet import Fleet
from tests.support.redis_server import RedisServer
from tests.support.repos import make_repo
from tests.support.waiting import until

LISTED = 50
_IN_FLIGHT = 50
_SAMPLE = 100
_KB = 1000
_MB = 1000 * _KB


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    target: float

    @property
    def met(self) -> bool:
        return self.value <= self.target


def real_size_jobs(count: int) -> list[Figure]:
    """Runs jobs with a 20 kB prompt, a 600 kB log and a 50 kB patch back to back, and reads a sample back."""
    with _fleet(log_bytes=600 * _KB, patch_bytes=50 * _KB) as fleet:
        worker = psutil.Process(fleet.worker().pid)
        _run(fleet, range(count, count + 8))  # Redis then has its scripts and its connections
        fleet.client.purge()
        empty_bytes = _redis_bytes(fleet)

        ids: list[str] = []
        redis_bytes = []
        worker_bytes = []
        for start in range(0, count, _IN_FLIGHT):
            ids += _run(fleet, range(start, min(start + _IN_FLIGHT, count)))
            redis_bytes.append(_redis_bytes(fleet))
            worker_bytes.append(worker.memory_info().rss)
        until(lambda: fleet.client.overview().archive.backlog == 0, 600, every=0.5)
        full_bytes = _redis_bytes(fleet)

        warm_bytes = worker_bytes[len(worker_bytes) // 4]
        sample = random.sample(range(count), min(count, _SAMPLE))
        wrong = sum(not _reads_back(fleet, ids[number], number) for number in sample)
        return [
            Figure(f"Redis after {count:,} jobs", full_bytes / _MB, "MB", 80),
            Figure("Redis at its fullest, above that", max(0, max(redis_bytes) - full_bytes) / _MB, "MB", 50),
            Figure("Redis for one archived job, indexes included", (full_bytes - empty_bytes) / count / _KB, "kB", 8),
            Figure(f"Read from Redis to list {LISTED} jobs", bytes_read_to_list(fleet) / _KB, "kB", 200),
            Figure("The worker's growth over the last three quarters", (worker_bytes[-1] - warm_bytes) / _MB, "MB", 30),
            Figure(f"Of {len(sample)} read back, those that differ in any byte", wrong, "jobs", 0),
        ]


def bytes_read_to_list(fleet: Fleet) -> int:
    """What Redis sends for one call of `summaries`, with whatever it sends to the worker meanwhile."""
    before = fleet.redis.raw.info("stats")["total_net_output_bytes"]
    assert len(fleet.client.summaries(limit=LISTED)) == LISTED
    return fleet.redis.raw.info("stats")["total_net_output_bytes"] - before


def api_memory() -> Figure:
    """The server's peak while it lists 25 whole jobs with 5 MB patches."""
    with _fleet(log_bytes=_KB, patch_bytes=5 * _MB) as fleet:
        fleet.worker()
        _run(fleet, range(25))
        server = api.serve(fleet)
        process = psutil.Process(server.pid)
        samples = [process.memory_info().rss]
        done = threading.Event()

        def sample() -> None:
            while not done.wait(0.005):
                samples.append(process.memory_info().rss)

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        with api.caller(server) as caller, caller.stream("GET", "/v1/jobs") as response:
            received = sum(map(len, response.iter_bytes()))
        done.set()
        sampler.join()
        assert received > 25 * 5 * _MB
        return Figure("The API's memory while listing 25 jobs with 5 MB patches", max(samples) / _MB, "MB", 200)


@contextlib.contextmanager
def _fleet(*, log_bytes: int, patch_bytes: int) -> Iterator[Fleet]:
    """Its agent prints a log and adds a file, each of which starts with the job's id."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(RedisServer())
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))  # a fleet prints its logs as it closes
        fleet = stack.enter_context(Fleet(folder / "fleet", redis))
        log, change = fleet.folder / "log.txt", fleet.folder / "change.txt"
        log.write_text(_text("log", log_bytes))
        change.write_text(_text("change", patch_bytes))
        script = f"echo $JOB_ID >&2; cat {log} >&2; echo $JOB_ID | cat - {change} > new.txt; echo Done"
        yield fleet.configure(
            backends={"a": agent(script)},
            repos={"r": {"url": str(make_repo(folder / "repo", {"README": "r\n"}))}},
            archive={"url": (folder / "archive").as_uri(), "after_seconds": 0},
        )


def _text(seed: object, size: int) -> str:
    return random.Random(str(seed)).randbytes(size // 2).hex("\n", 50) + "\n"


def _run(fleet: Fleet, numbers: range) -> list[str]:
    requests = [{"prompt": _text(number, 20 * _KB), "repo": "r", "access": "edit"} for number in numbers]
    ids = [job.id for job in fleet.client.submit_many(requests)]
    for job_id in ids:
        job = fleet.client.wait(job_id, 600)
        assert job.result, job.error
    return ids


def _redis_bytes(fleet: Fleet) -> int:
    """Without its connections' buffers, which swell and shrink by megabytes."""
    memory = fleet.redis.raw.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"]


def _reads_back(fleet: Fleet, job_id: str, number: int) -> bool:
    job = fleet.client.get(job_id)
    log = "".join(chunk.text for chunk in fleet.client.logs(job_id) if chunk.stream == "stderr")
    _header, _, hunk = job.result.patch.partition(" @@\n")
    added = "".join(line.removeprefix("+") for line in hunk.splitlines(keepends=True))
    expected_log, expected_change = (
        f"{job_id}\n{(fleet.folder / name).read_text()}" for name in ("log.txt", "change.txt")
    )
    return (job.prompt, log, added) == (_text(number, 20 * _KB), expected_log, expected_change)
