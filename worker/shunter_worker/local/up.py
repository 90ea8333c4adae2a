"""`shunter up`: starts the servers, says where they answer, watches them, and stops them in order."""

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
from shunter_worker.backends.readiness import dropped_variables, no_usable_backend
from shunter_worker.local.child import ChildProcess
from shunter_worker.local.fake_redis import memory_redis
from shunter_worker.worker import check_chains

_HOST = "127.0.0.1"
_START_SECONDS = 120
_HUNG_SECONDS = 20  # a worker that is still there this long after its drain is killed
_TICK_SECONDS = 0.05


def run_stack(settings: Settings, port: int, flower_port: int | None) -> None:
    """Returns after a signal, once every server has stopped. Raises if one stops by itself."""
    check_chains(settings)
    ports = {"--port": port}
    if flower_port:
        ports["--flower-port"] = flower_port
    _check_ports(ports)
    with ExitStack() as resources:
        stack = _Stack(settings, resources)
        try:
            stack.start(port, flower_port)
            stack.watch_until(lambda: False)
        finally:
            stack.drain()
    _tell("Stopped.")


class _Stack:
    """The worker, the API and Flower, each in a child process. Closing `resources` ends them, and then Redis."""

    def __init__(self, settings: Settings, resources: ExitStack) -> None:
        self._settings = settings
        self._resources = resources
        self._env = dict(os.environ)
        self._children: list[ChildProcess] = []
        self._worker: ChildProcess | None = None
        self._stop_requests = 0
        self._store, self._redis_description = self._open_redis()
        signal.signal(signal.SIGINT, self._request_stop)
        signal.signal(signal.SIGTERM, self._request_stop)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # under nohup it stays ignored
            signal.signal(signal.SIGHUP, self._request_stop)

    def start(self, port: int, flower_port: int | None) -> None:
        """Starts all the servers at once, and announces them when each answers."""
        api_url = f"http://{_HOST}:{port}"
        flower_url = f"http://{_HOST}:{flower_port}"
        self._env["SHUNTER_DASHBOARD_URL"] = self._settings.dashboard_url or api_url
        if flower_port:
            self._env["SHUNTER_FLOWER_URL"] = self._settings.flower_url or flower_url

        concurrency = self._settings.concurrency
        queues = ",".join(self._settings.queues)
        self._worker = self._start_child("The worker", "worker", f"--concurrency={concurrency}", f"--queue={queues}")
        probes = {self._worker: partial(self._has_joined, self._worker)}

        api = self._start_child("The API", "serve", f"--port={port}")
        probes[api] = partial(_answers, f"{api_url}/healthz")
        addresses = {"Dashboard": f"{api_url}/", "API": f"{api_url}/v1/jobs", "Metrics": f"{api_url}/metrics"}

        if flower_port:
            flower = self._start_child("Flower", "flower", f"--port={flower_port}")
            probes[flower] = partial(_answers, f"{flower_url}/healthcheck")
            addresses["Flower"] = f"{flower_url}/"
        addresses["Redis"] = self._redis_description
        addresses["Worker"] = f"{concurrency} at once, from queue {queues}"

        give_up_at = time.monotonic() + _START_SECONDS
        for child, is_ready in probes.items():
            if not self.watch_until(is_ready, give_up_at):
                if self._stop_requests:
                    return
                raise ShunterError(f"{child.name} did not answer within {_START_SECONDS} s")
        self._announce(addresses)

    def watch_until(self, condition: Callable[[], bool], give_up_at: float = float("inf")) -> bool:
        """False if a signal or the deadline comes first. Raises if a server stops."""
        while not self._stop_requests and time.monotonic() < give_up_at:
            self._check_children()
            if condition():
                return True
            time.sleep(_TICK_SECONDS)
        return False

    def drain(self) -> None:
        """The worker stops first, so that the API and Flower can show its last jobs ending."""
        worker = self._worker
        if worker is None or not worker.is_running():
            return
        worker.terminate()
        seconds = self._settings.drain_seconds
        _tell(f"Stopping. Running jobs have {seconds:g} s to finish; another Ctrl-C hands them back now.", "yellow")
        requests_passed_on = min(self._stop_requests, 1)  # none, if it was a failure that began the drain
        give_up_at = time.monotonic() + seconds + _HUNG_SECONDS
        while worker.is_running() and time.monotonic() < give_up_at:
            time.sleep(_TICK_SECONDS)
            if self._stop_requests > requests_passed_on:
                requests_passed_on += 1
                give_up_at = min(give_up_at, time.monotonic() + _HUNG_SECONDS)
                worker.terminate()

    def _check_children(self) -> None:
        for child in self._children:
            ended = child.exit_description()
            if ended:
                _tell(f"{ended}. Stopping the rest.", "red")
                raise ShunterError(ended, hint="Its last words, if any, are above.")

    def _open_redis(self) -> tuple[Store, str]:
        """Holding the store keeps the embedded Redis running, where other commands find it through SHUNTER_HOME."""
        settings = self._settings
        if settings.redis_url:
            where = address(settings.redis_url.get_secret_value())
        elif find_server():
            where = f"embedded, in {settings.home / 'redis'}"
        else:
            url, _ = self._resources.enter_context(memory_redis())
            self._env["SHUNTER_REDIS_URL"] = url
            settings = settings.model_copy(update={"redis_url": SecretStr(url)})
            where = f"fakeredis; other commands need SHUNTER_REDIS_URL={url}"
            _tell("redis-server is not installed, so this runs on fakeredis and nothing is kept.", "yellow")
        store = self._resources.enter_context(closing(Store(settings)))
        store.fleet.workers()  # one error now, in place of one from each server
        return store, where

    def _start_child(self, name: str, *arguments: str) -> ChildProcess:
        child = ChildProcess(name, arguments, env=self._env)
        self._resources.callback(child.close)
        self._children.append(child)
        return child

    def _has_joined(self, worker: ChildProcess) -> bool:
        try:
            alive, _ = self._store.fleet.workers()
        except StoreUnavailable:
            return False
        name = f"shunter-{worker.pid}@{socket.gethostname()}"
        return any(info.name == name for info in alive)

    def _announce(self, addresses: dict[str, str]) -> None:
        output.say("Shunter is up. Ctrl-C stops it.", "bold green")
        for name, where in addresses.items():
            output.say(f"  {name:<10} {where}")
        for warning in dropped_variables(self._settings, self._settings.chain):
            _tell(warning, "yellow")
        trouble = no_usable_backend(self._settings, self._settings.chain)
        if trouble:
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
