"""Starts the parts, says where they answer, watches them, and stops them in order."""

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial

import httpx
from pydantic import SecretStr

from shunter.cli import output
from shunter.errors import InvalidInput, ShunterError, StoreUnavailable
from shunter.settings.sections import Settings
from shunter.store import Store
from shunter.store.connection import address
from shunter.store.local_redis.server import find_server
from shunter_worker.local import memory_redis, no_usable_backend
from shunter_worker.local.child import Part
from shunter_worker.worker import check_chains

_HOST = "127.0.0.1"
_START_SECONDS = 120
_HUNG_SECONDS = 20  # a worker that is still there this long after its drain is killed
_TICK_SECONDS = 0.05


def run_stack(settings: Settings, port: int, flower_port: int | None) -> None:
    """Returns after a signal, once every part has stopped. Raises if a part stops by itself."""
    check_chains(settings)
    _check_ports({"--port": port} | ({"--flower-port": flower_port} if flower_port else {}))
    with ExitStack() as resources:
        stack = _Stack(settings, resources)
        try:
            stack.start(port, flower_port)
            stack.watch_until(lambda: False)
        finally:
            stack.drain()
    _tell("Stopped.")


class _Stack:
    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self._settings = settings
        self._resources = resources
        self._env = dict(os.environ)
        self._parts: list[Part] = []
        self._worker: Part | None = None
        self._stop_requests = 0
        self._store, self._redis = self._open_redis()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._request_stop)

    def start(self, port: int, flower_port: int | None) -> None:
        settings, queues = self._settings, ",".join(self._settings.queues)
        self._worker = self._run("The worker", "worker", f"--concurrency={settings.concurrency}", f"--queue={queues}")
        probes = {self._worker: partial(self._has_joined, self._worker)}
        api = f"http://{_HOST}:{port}"
        probes[self._run("The API", "serve", f"--port={port}")] = partial(_answers, f"{api}/healthz")
        addresses = {"Dashboard": f"{api}/", "API": f"{api}/v1/jobs", "Metrics": f"{api}/metrics"}
        if flower_port:
            addresses["Flower"] = flower = f"http://{_HOST}:{flower_port}/"
            probes[self._run("Flower", "flower", f"--port={flower_port}")] = partial(_answers, f"{flower}healthcheck")
        addresses |= {"Redis": self._redis, "Worker": f"{settings.concurrency} at once, from queue {queues}"}

        give_up_at = time.monotonic() + _START_SECONDS
        for part, is_ready in probes.items():
            if not self.watch_until(is_ready, give_up_at):
                if self._stop_requests:
                    return
                raise ShunterError(f"{part.name} did not answer within {_START_SECONDS} s")
        self._announce(addresses)

    def watch_until(self, condition: Callable[[], bool], give_up_at: float = float("inf")) -> bool:
        """False if a signal or the deadline comes first."""
        while not self._stop_requests and time.monotonic() < give_up_at:
            if obituary := next(filter(None, map(Part.obituary, self._parts)), None):
                _tell(f"{obituary}. Stopping the rest.", "red")
                raise ShunterError(obituary, hint="Its last words, if any, are above.")
            if condition():
                return True
            time.sleep(_TICK_SECONDS)
        return False

    def drain(self) -> None:
        """The worker stops first, so that the API and Flower can show its last jobs ending."""
        if not self._worker or (worker := self._worker.process).poll() is not None:
            return
        worker.terminate()
        seconds = self._settings.drain_seconds
        _tell(f"Stopping. Running jobs have {seconds:g} s to finish; another Ctrl-C hands them back now.", "yellow")
        passed_on, give_up_at = min(self._stop_requests, 1), time.monotonic() + seconds + _HUNG_SECONDS
        while worker.poll() is None and time.monotonic() < give_up_at:
            time.sleep(_TICK_SECONDS)
            if self._stop_requests > passed_on:
                passed_on, give_up_at = passed_on + 1, min(give_up_at, time.monotonic() + _HUNG_SECONDS)
                worker.terminate()

    def _open_redis(self) -> tuple[Store, str]:
        """Holding the store keeps the embedded Redis running, where other commands find it through SHUNTER_HOME."""
        settings = self._settings
        if settings.redis_url:
            where = address(settings.redis_url.get_secret_value())
        elif find_server():
            where = f"embedded, in {settings.home / 'redis'}"
        else:
            url = self._env["SHUNTER_REDIS_URL"] = self._resources.enter_context(memory_redis())[0]
            settings = settings.model_copy(update={"redis_url": SecretStr(url)})
            where = f"fakeredis; other commands need SHUNTER_REDIS_URL={url}"
            _tell("redis-server is not installed, so this runs on fakeredis and nothing is kept.", "yellow")
        store = self._resources.enter_context(closing(Store(settings)))
        store.fleet.workers()  # one error now, in place of one from each part
        return store, where

    def _run(self, name: str, *arguments: str) -> Part:
        self._parts.append(self._resources.enter_context(closing(Part(name, arguments, self._env))))
        return self._parts[-1]

    def _has_joined(self, worker: Part) -> bool:
        with suppress(StoreUnavailable):
            name = f"shunter-{worker.process.pid}@{socket.gethostname()}"
            return any(info.name == name for info in self._store.fleet.workers()[0])
        return False

    def _announce(self, addresses: dict[str, str]) -> None:
        output.say("Shunter is up. Ctrl-C stops it.", "bold green")
        for name, where in addresses.items():
            output.say(f"  {name:<10} {where}")
        if trouble := no_usable_backend(self._settings, self._settings.chain):
            _tell(f"{trouble} See `shunter doctor`.", "yellow")

    def _request_stop(self, *_: object) -> None:
        self._stop_requests += 1


def _tell(text: str, style: str = "dim") -> None:
    with suppress(OSError):  # a terminal that has closed must not cut the drain short
        output.note(text, style)


def _answers(url: str) -> bool:
    with suppress(httpx.HTTPError), httpx.HTTPTransport(verify=False) as transport:  # plain HTTP: skip loading CAs
        return httpx.Client(transport=transport, trust_env=False).get(url, timeout=1).is_success
    return False


def _check_ports(ports: dict[str, int]) -> None:
    """Before anything starts, so that no job is claimed only to be handed back."""
    if len(set(ports.values())) < len(ports):
        raise InvalidInput("--port and --flower-port must differ")
    for option, port in ports.items():
        try:
            socket.create_server((_HOST, port)).close()
        except OSError as error:
            raise InvalidInput(
                f"Cannot listen on {_HOST}, port {port}: {os.strerror(error.errno or 0)}",
                hint=f"Is `shunter up` already running? Choose another port with {option}.",
            ) from None
