"""Each measure returns its figures by name. Only ratios within one run mean anything."""

import random
import statistics
import time
from contextlib import ExitStack, contextmanager

from benchmarks.speed import commands
from benchmarks.speed.systems import PROMPT, QUEUES, BarePool, Shunter
from tests.support.waiting import until

OUTAGE_LIMIT_SECONDS = 60


@contextmanager
def _running(kind, slots):
    with kind() as system:
        system.start_worker(slots)
        system.await_ready(slots)
        yield system


def _seconds_to_finish(system, count, chain):
    """From the first submit until the last result is stored."""
    target, started = system.finished() + count, time.perf_counter()
    system.submit_many(count, chain)
    until(lambda: system.finished() >= target, 300, 0.01)
    return time.perf_counter() - started


def _for_each(kinds, slots, measure):
    figures = {}
    for kind in kinds:
        with _running(kind, slots) as system:
            figures[kind.__name__] = measure(system)
    return figures


def slots():
    """The median of three rounds, each with a new worker, since the first wave on cold threads costs the most."""

    def rate(system):
        return 500 / _seconds_to_finish(system, 500, ["second"])

    rounds = [_for_each((BarePool, *QUEUES), 50, rate) for _ in range(3)]
    return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}


def instant():
    def rate(system):
        return statistics.median(500 / _seconds_to_finish(system, 500, ["instant"]) for _ in range(3))

    return _for_each((BarePool, *QUEUES), 4, rate)


def latency():
    def median_ms(system):
        samples = []
        for _ in range(100):
            time.sleep(0.03)  # so that the worker is idle again
            started = time.perf_counter()
            system.result(system.submit(["instant"]))
            samples.append(time.perf_counter() - started)
        return statistics.median(samples) * 1000

    return _for_each((BarePool, *QUEUES), 4, median_ms)


def memory():
    def megabytes(system):
        system.submit_many(200, ["idle"])
        until(lambda: len(system.processes()[1]) >= 200, 300, 0.5)
        time.sleep(2)
        return sum(process.memory_full_info().pss for process in system.processes()[0]) / 1e6

    return _for_each(QUEUES, 200, megabytes)


def batch():
    figures = {}
    for kind in QUEUES:
        with kind() as system:
            system.submit_many(10, ["instant"])
            started = time.perf_counter()
            system.submit_many(10_000, ["instant"])
            figures[kind.__name__] = 10_000 / (time.perf_counter() - started)
    return figures


def scale():
    """The cost of each call with 100,000 stored jobs over its cost with 10,000, sampled in turns."""
    chance = random.Random(1)
    with ExitStack() as stack:
        stores = []
        for size in (10_000, 100_000):
            client = stack.enter_context(Shunter()).client
            items = [{"prompt": PROMPT, "tags": [f"team-{number % 20}"]} for number in range(size)]
            stores.append((client, [job.id for job in client.submit_many(items)]))
        calls = {
            "submit": lambda client, ids: client.submit(PROMPT),
            "get": lambda client, ids: client.get(chance.choice(ids)),
            "list": lambda client, ids: client.list(state="queued", tag=f"team-{chance.randrange(20)}"),
        }
        return {name: _cost_ratio(call, stores) for name, call in calls.items()}


def _cost_ratio(call, stores):
    samples = [[], []]
    for _ in range(300):
        for store, times in zip(stores, samples, strict=True):
            started = time.perf_counter()
            call(*store)
            times.append(time.perf_counter() - started)
    return statistics.median(samples[1]) / statistics.median(samples[0])


def quota():
    """200 one-second jobs on 8 slots, with the first backend healthy and out of quota."""
    with _running(Shunter, 8) as system:
        healthy = _seconds_to_finish(system, 200, ["second"])
        spent = _seconds_to_finish(system, 200, ["spent", "second"])
        calls = sum(system.client.overview().totals.attempts["spent"].values())
    return {"healthy": healthy, "spent": spent, "calls": calls}


def outage():
    """1,000 one-second jobs on two workers of 25 slots. The first backend is out of quota; one worker is replaced."""
    figures = {}
    for kind in QUEUES:
        with kind(killable=True) as system:
            system.start_worker(25)
            system.start_worker(25)
            system.await_ready(50)
            time.sleep(2)
            target, started = system.finished() + 1000, time.perf_counter()
            system.submit_many(1000, ["spent", "second"])
            time.sleep(max(0, started + 5 - time.perf_counter()))
            system.kill(system.workers[0])
            system.start_worker(25)
            left, last_result = 1000, 0
            while left and (elapsed := time.perf_counter() - started) < OUTAGE_LIMIT_SECONDS:
                if (now_left := max(0, target - system.finished())) < left:
                    left, last_result = now_left, elapsed
                time.sleep(0.05)
            figures[kind.__name__] = {"seconds": last_result, "unfinished": left}
    return figures


MEASURES = {measure.__name__: measure for measure in (slots, instant, latency, memory, batch, scale, quota, outage)}
MEASURES |= {"run": commands.run, "help": commands.usage}
