"""The systems under test, behind one interface. Each gets a new Redis with an append-only file, on a loopback port."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import redis
import rq

from benchmarks.speed import celery_peer, dramatiq_peer
from benchmarks.speed.agents import SCRIPTS, run_chain
from shunter import Client, Settings
from tests.support.redis_server import RedisServer, free_port
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
PROMPT = "Review the diff."


class System:
    """Subclasses give `worker_command`, `submit`, `result` and `finished`."""

    def __init__(self, *, killable=False):
        self.server = RedisServer(port=free_port())
        self.port = self.server.port
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.results = redis.Redis(port=self.port, host="127.0.0.1", db=1)
        self.workers = []
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.server.folder), "PYTHONPATH": str(ROOT)}
        self.env |= {"BENCH_PORT": str(self.port), "BENCH_ACKS_LATE": str(int(killable))}

    def start_worker(self, slots):
        with (self.server.folder / f"worker-{len(self.workers)}.log").open("wb") as log:
            command = [sys.executable, "-m", *map(str, self.worker_command(slots))]
            self.workers.append(psutil.Popen(command, cwd=self.server.folder, env=self.env, stdout=log, stderr=log))

    def await_ready(self, slots):
        self.result(self.submit(["instant"]))

    def submit_many(self, count, chain):
        for _ in range(count):
            self.submit(chain)

    def finished(self):
        return self.results.dbsize()

    def processes(self):
        """The workers' own processes, and the agents."""
        family = [process for worker in self.workers if worker.poll() is None for process in _tree(worker)]
        agents = [process for process in family if _name(process) in ("sh", "sleep")]
        return [process for process in family if process not in agents], agents

    def kill(self, worker):
        """SIGKILL for the worker and all that it started, as when a container goes."""
        for process in _tree(worker):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        worker.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            if worker.poll() is None:
                self.kill(worker)
        self.server.__exit__()


def _tree(process):
    return [process, *process.children(recursive=True)]


def _name(process):
    with suppress(psutil.NoSuchProcess):
        return process.name()


class Shunter(System):
    def __init__(self, **options):
        super().__init__(**options)
        backends = {name: {"type": "command", "command": ["sh", "-c", script]} for name, script in SCRIPTS.items()}
        self.client = Client(self.url, settings=Settings(backends=backends))
        self.env |= {"SHUNTER_REDIS_URL": self.url, "SHUNTER_BACKENDS": json.dumps(backends)}
        self.env["SHUNTER_WORK_DIR"] = str(self.server.folder)

    def worker_command(self, slots):
        return ["shunter", "worker", "--concurrency", slots]

    def submit(self, chain):
        return self.client.submit(PROMPT, chain=chain)

    def submit_many(self, count, chain):
        self.client.submit_many([PROMPT] * count, chain=chain)

    def result(self, job):
        return self.client.wait(job.id, 60).result.text

    def finished(self):
        return self.server.raw.zcard("shunter:index:state:succeeded")


class Celery(System):
    def __init__(self, **options):
        super().__init__(**options)
        self.app, self.task = celery_peer.create(self.port)

    def worker_command(self, slots):
        options = ["--pool", "threads", "--concurrency", slots, "--hostname", f"peer{len(self.workers)}@%h"]
        return ["celery", "-A", celery_peer.__name__, "worker", *options, "--without-mingle", "--without-gossip"]

    def submit(self, chain):
        return self.task.delay(PROMPT, chain)

    def submit_many(self, count, chain):
        """Without the result subscription that `delay` opens for each task, which would slow it unfairly."""
        self.app.backend.on_task_call = lambda *_: None
        with self.app.producer_or_acquire() as producer:
            for _ in range(count):
                self.task.apply_async((PROMPT, chain), producer=producer)
        del self.app.backend.on_task_call

    def result(self, handle):
        return handle.get(timeout=60)

    def __exit__(self, *_):
        self.app.backend.result_consumer.stop()
        self.app.backend.result_consumer.cancel_for = lambda *_: None  # else dropped results call a Redis that is gone
        super().__exit__()


class RQ(System):
    def __init__(self, **options):
        super().__init__(**options)
        self.queue = rq.Queue(connection=redis.Redis.from_url(self.url), default_timeout=3600)

    def worker_command(self, slots):
        return ["rq.cli", "worker-pool", "--url", self.url, "--num-workers", slots, "--quiet"]

    def await_ready(self, slots):
        until(lambda: rq.Worker.count(queue=self.queue) >= slots, 300, 0.2)
        super().await_ready(slots)

    def submit(self, chain):
        return self.queue.enqueue(run_chain, PROMPT, chain)

    def submit_many(self, count, chain):
        self.queue.enqueue_many([rq.Queue.prepare_data(run_chain, (PROMPT, chain)) for _ in range(count)])

    def result(self, job):
        return job.latest_result(timeout=4) or self.result(job)

    def finished(self):
        return self.server.raw.zcard(self.queue.finished_job_registry.key)


class Dramatiq(System):
    def __init__(self, **options):
        super().__init__(**options)
        self.actor = dramatiq_peer.create(self.port)

    def worker_command(self, slots):
        return ["dramatiq", dramatiq_peer.__name__, "--processes", 1, "--threads", slots]

    def submit(self, chain):
        return self.actor.send(PROMPT, chain)

    def result(self, message):
        return message.get_result(block=True, timeout=60_000)


class BarePool:
    """The limit: no queue, no store, no second process."""

    def __init__(self):
        self._done = []

    def start_worker(self, slots):
        self._pool = ThreadPoolExecutor(slots)

    def await_ready(self, slots):
        pass

    def submit(self, chain):
        return self._pool.submit(run_chain, PROMPT, chain)

    def submit_many(self, count, chain):
        for _ in range(count):
            self.submit(chain).add_done_callback(self._done.append)

    def result(self, future):
        return future.result()

    def finished(self):
        return len(self._done)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pool.shutdown()


QUEUES = (Shunter, Celery, RQ, Dramatiq)
