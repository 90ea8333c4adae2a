"""What each page of the dashboard costs with 3,000 and with 30,000 stored jobs. It finds the pages from the routes.

uv run python -m benchmarks.dashboard
"""

import argparse
import contextlib
import io
import random
import re
import secrets
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from benchmarks import job_page
from shunter.http.dashboard import OPERATOR_ROUTES
from shunter.store.archive.stand_ins import stand_ins
from shunter.store.worker_side.leases import LogPiece
from tests.support import api
from tests.support.busy_fleet import BusyFleet
from tests.support.fleet import Fleet
from tests.support.nights import Night
from tests.support.redis_server import RedisServer
from tests.support.spending import fill_days

_REAL_SIZE_JOBS = 1000
_REPOS = 300
_WORKERS = 25
_KB = 1000
_MOST_BYTES = 200 * _KB
_MOST_RATIO = 2
_REFRESHES = 9
_SEARCH_ROUNDS = 3
_CAUSES = ("timeout", "verify_failed", "refused")
_FILTERED = ("/?repo=billing", "/?failed_as=timeout&acknowledged=false&ended_since=2d", "/?window=7d")
_LONGEST_WINDOWS = ("/spending?window=90d", "/stats?window=90d")
_BATCHES = ("/batches/{half_of_all_jobs}", "/batches/{team_line}", "/batches/{build}")
_SEARCHES = {"a word that no job has": "zebra", "a word that all have": "MEND", "a word beyond ASCII": "größe"}
_REFRESHING = re.compile('data-refresh-seconds="[0-9]')

# Stores copies of an ended job, each just before the oldest, and lists them wherever it is listed.
_COPY = """
local source = ARGV[1]
local fields = redis.call('HGETALL', 'shunter:job:' .. source)
local labels, state, ended = unpack(redis.call('HMGET', 'shunter:job:' .. source, 'labels', 'state', 'ended'))
for i = 2, #ARGV do
  local id = ARGV[i]
  local created = string.format('%.0f', redis.call('ZRANGE', 'shunter:index:all', 0, 0, 'WITHSCORES')[2] - 1000)
  local its_end = string.format('%.6f', created / 1e6)
  redis.call('HSET', 'shunter:job:' .. id, unpack(fields))
  redis.call('HSET', 'shunter:job:' .. id, 'id', id, 'created', created, 'ended', its_end)
  for name in string.gmatch(labels .. '\\nstate:' .. state, '[^\\n]+') do
    redis.call('ZADD', 'shunter:index:' .. name, string.find(name, '^unacknowledged:') and its_end or created, id)
  end
  redis.call('ZADD', 'shunter:ids', 0, id)
  redis.call('ZADD', 'shunter:ended', its_end, id)
end
"""


@dataclass(frozen=True)
class Site:
    night: Night
    browser: httpx.Client
    samples: dict[str, str]
    """A value for each parameter of a route, by the part of the path that ends with it."""

    def read(self, path: str, *, refresh: bool = True) -> tuple[httpx.Response, float, int]:
        """The answer, its seconds, and the bytes that Redis sent for it."""
        sent_before = self._sent()
        started = time.perf_counter()
        answer = self.browser.get(path, headers={"X-Refresh": "1"} if refresh else {})
        return answer, time.perf_counter() - started, self._sent() - sent_before

    def redis_cpu_seconds(self) -> float:
        cpu = self.night.raw.info("cpu")
        return cpu["used_cpu_user"] + cpu["used_cpu_sys"]

    def _sent(self) -> int:
        return self.night.raw.info("stats")["total_net_output_bytes"]

    def address(self, route: str) -> str | None:
        """None if the route has a parameter for which there is no sample."""
        for pattern, sample in self.samples.items():
            route = re.sub(pattern, sample, route)
        return None if "{" in route else route


def _words(size: int) -> str:
    return random.randbytes(size * 4 // 9).hex(" ", 4)


def _make_busy(busy: BusyFleet, patch: str) -> dict[str, str]:
    """More than a page of everything that the other pages list. Returns the samples for the graphs."""
    client = busy.client

    def submit(**options: Any) -> str:
        return client.submit(f"Mend it: {_words(20 * _KB)}", **options).id

    busy.troubled_workers()
    for number in range(_WORKERS):
        busy.announce(f"w1@host-{number}", running=4)
        for _ in range(4):
            busy.start(submit(), f"w1@host-{number}")
    for number in range(150):
        client.schedule(f"deps-{number}", f"Update the dependencies: {_words(2 * _KB)}", cron="0 3 * * *")
    for _ in range(30):
        busy.awaiting_publication(f"Mend it: {_words(20 * _KB)}", patch)
        line = busy.broken_team_line()
    root = submit()
    submit(after=[submit(after=[root]) for _ in range(60)])
    return {
        r"/jobs/\{\w+\}/pipeline": f"/jobs/{root}/pipeline",
        r"/batches/\{team_line\}": f"/batches/{line[0].batch}",
        r"/batches/\{build\}": f"/batches/{busy.build().id}",
    }


def _fill(night: Night, count: int) -> dict[str, str]:
    """One job in ten fails. The newest have a 20 kB prompt, a 600 kB log and a 50 kB patch; the rest are archived."""
    patch = "diff --git a/f b/f\n@@ -0,0 +1,500 @@\n" + f"+{_words(100)}\n" * 500
    log = [LogPiece(start, "stderr", _words(60 * _KB)) for start in range(0, 600 * _KB, 60 * _KB)]

    def run(jobs: int) -> list[str]:
        prompts = [f"Mend it: {_words(20 * _KB)}" for _ in range(jobs)]
        ids = []
        for repo, half in (("billing", prompts[::2]), ("shop", prompts[1::2])):
            ids += [job.id for job in night.client.submit_many(half, repo=repo, tags=["nightly"])]
        for number, job_id in enumerate(ids):
            outcome = _CAUSES[number % len(_CAUSES)] if number % 10 == 9 else "ok"
            night.attempt(job_id, outcome, patch=patch, log=log)
        return ids

    fill_days(night, days=(count - _REAL_SIZE_JOBS) // _REPOS, repos=_REPOS)  # what the older jobs spent
    originals = run(40)
    for job_id in originals:
        record = f"shunter:job:{job_id}"
        bulk = {name: value for name, value in night.raw.hgetall(record).items() if name in ("prompt", "result")}
        for name, stand_in in stand_ins(bulk).items():
            night.raw.hset(record, mapping={name: stand_in, f"archived:{name}": "elsewhere"})
        copies = [secrets.token_hex(12) for _ in range((count - _REAL_SIZE_JOBS) // len(originals) - 1)]
        night.raw.eval(_COPY, 0, job_id, *copies)
    graphs = _make_busy(BusyFleet(night), patch)
    *_, succeeded_id, failed_id = run(_REAL_SIZE_JOBS)
    failed = night.client.summary(failed_id)  # the page of a job that succeeded does not refresh
    return {
        **graphs,
        r"/batches/\{half_of_all_jobs\}": f"/batches/{night.client.summary(originals[0]).batch}",
        r"/jobs/\{\w+\}/diff": f"/jobs/{succeeded_id}/diff",
        r"/jobs/\{\w+\}": f"/jobs/{failed.id}",
        r"/batches/\{\w+\}": f"/batches/{failed.batch}",
        r"/schedules/\{\w+\}": "/schedules/deps-0",
        r"/backends/\{\w+\}": "/backends/codex",
    }


@contextlib.contextmanager
def _site(count: int) -> Iterator[Site]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(RedisServer("--appendonly", "no"))
        fleet = Fleet(folder / "fleet", redis)
        stack.callback(_close_quietly, fleet)
        night = stack.enter_context(contextlib.closing(Night(fleet)))
        samples = _fill(night, count)
        yield Site(night, stack.enter_context(api.caller(api.serve(fleet))), samples)


def _close_quietly(fleet: Fleet) -> None:
    with contextlib.redirect_stdout(io.StringIO()):  # a fleet prints its logs as it closes
        fleet.__exit__()


def _measure(route: str, small: Site, large: Site) -> bool:
    """Prints a page's row, and says whether it meets the targets. The two stores take turns."""
    if large.address(route) is None:
        print(f"{route:56} not measured: no sample for its parameter")
        return True
    opened = [site.read(site.address(route), refresh=False)[0] for site in (small, large)]
    if not opened[1].is_success:
        print(f"{route:56} answered {opened[1].status_code}")
        return not opened[1].is_server_error
    rounds = [[site.read(site.address(route)) for site in (small, large)] for _ in range(_REFRESHES)]
    small_ms, large_ms = (1000 * statistics.median(pair[side][1] for pair in rounds) for side in (0, 1))
    most_bytes = max(pair[1][2] for pair in rounds)
    met = most_bytes <= _MOST_BYTES and large_ms <= _MOST_RATIO * small_ms
    verdict = "" if met else "MISSED"
    if not _REFRESHING.search(opened[1].text):
        met, verdict = True, "does not refresh"
    figures = f"{small_ms:6.1f} ms {large_ms:6.1f} ms {large_ms / small_ms:5.2f} {most_bytes / _KB:6.1f} kB"
    print(f"{route:56} {figures} {verdict}", flush=True)
    return met


def main() -> None:
    """Exits with 1 if a page that refreshes itself misses a target."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=30_000)
    count = parser.parse_args().jobs
    routes = [path for method, path, _ in OPERATOR_ROUTES if method == "GET"]
    with _site(max(count // 10, 2 * _REAL_SIZE_JOBS)) as small, _site(count) as large:
        met = [_measure(route, small, large) for route in (*routes, *_BATCHES, *_FILTERED, *_LONGEST_WINDOWS)]
        for name, text in _SEARCHES.items():
            cpu_before = large.redis_cpu_seconds()
            seconds = statistics.median(large.read(f"/jobs?text={text}")[1] for _ in range(_SEARCH_ROUNDS))
            cpu_seconds = (large.redis_cpu_seconds() - cpu_before) / _SEARCH_ROUNDS
            print(f"Search for {name}: {seconds:.2f} s, with {cpu_seconds:.2f} s of Redis's CPU", flush=True)
    job_page.main()
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
