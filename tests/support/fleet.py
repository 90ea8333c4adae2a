"""A Shunter installation for one test: settings, real worker processes and the real command, in a sealed-off home."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from signal import SIGKILL, SIGTERM

import psutil
import tomli_w

from shunter import Client, Settings
from tests.support import forking
from tests.support.waiting import until

SHUNTER = [sys.executable, "-m", "shunter"]
_AGENT_CLIS = ("codex", "claude", "gemini")
_TOOLS = (
    "sh",
    "bash",
    "cat",
    "sleep",
    "echo",
    "true",
    "false",
    "env",
    "git",
    "head",
    "tail",
    "tr",
    "yes",
    "ls",
    "grep",
)
_MORE_TOOLS = (
    "mkdir",
    "rm",
    "mv",
    "cp",
    "touch",
    "date",
    "wc",
    "setsid",
    "sed",
    "printf",
    "test",
    "pwd",
    "chmod",
    "ln",
)


class Process:
    """A long-running `shunter` command. Its stdout and stderr go to one file."""

    def __init__(self, fleet, arguments, env, wrapper):
        self.log_path = fleet.folder / f"{arguments[0]}-{len(fleet.processes)}.log"
        arguments = [*map(str, arguments)]
        how = {"cwd": fleet.folder, "env": fleet.env | env}
        with self.log_path.open("wb") as log:
            if fleet.can_fork(arguments, how["env"]) and not wrapper:
                self.popen = forking.Forked(arguments, stdin=os.devnull, stdout=log.name, stderr=log.name, **how)
            else:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                self.popen = subprocess.Popen(
                    [*wrapper, *SHUNTER, *arguments], start_new_session=True, **streams, **how
                )
        self.pid = self.popen.pid

    @property
    def text(self):
        return self.log_path.read_text(errors="replace")

    @property
    def events(self):
        """The complete lines of its JSON log."""
        return [json.loads(line) for line in self.text.split("\n")[:-1] if line.startswith("{")]

    def await_text(self, text):
        until(lambda: text in self.text or self.popen.poll() is not None, 120)
        assert text in self.text, self.text
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def stop(self, number=SIGTERM):
        self.signal(number)
        return self.popen.wait(60)

    def kill(self):
        self.stop(SIGKILL)


class Fleet:
    """With `redis=None`, commands use the embedded Redis. PATH holds a few tools, and never an agent CLI."""

    forks = False  # the tests turn it on, while benchmarks pay for every start

    def __init__(self, folder, redis=None, *, tools=()):
        self.folder = folder
        self.redis = redis
        self.processes = []
        self._stack = ExitStack()
        self.bin = folder / "bin"
        for name in ("bin", "home", "tmp"):
            (folder / name).mkdir(parents=True)
        for path in filter(None, map(shutil.which, (*_TOOLS, *_MORE_TOOLS, *tools))):
            (self.bin / path.rpartition("/")[2]).symlink_to(path)
        assert not any(shutil.which(name, path=self.bin) for name in _AGENT_CLIS)
        self.env = {
            "PATH": str(self.bin),
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "SHUNTER_HOME": str(folder / "home" / "shunter"),
            "LANG": "C.UTF-8",
        } | ({"SHUNTER_REDIS_URL": redis.url} if redis else {})
        self._first_env = dict(self.env)
        self.configure()

    def configure(self, **settings):
        """Writes shunter.toml. By default, backoff is short and the chain is the given backends."""
        defaults = {"chain": list(settings["backends"])} if "backends" in settings else {}
        retry = {"backoff_seconds": 0.05, **settings.get("retry", {})}
        self.settings = defaults | settings | {"retry": retry}
        (self.folder / "shunter.toml").write_text(tomli_w.dumps(self.settings))
        self.client = self.new_client(**self.settings)
        return self

    def new_client(self, **settings):
        """With no settings, a producer that has nothing but the URL."""
        where = {"redis_url": self.env.get("SHUNTER_REDIS_URL"), "home": self.env["SHUNTER_HOME"]}
        return self._stack.enter_context(Client(settings=Settings.model_validate(settings | where)))

    def can_fork(self, arguments, env):
        """A fork's environment and arguments do not show in /proc, so a test that gives any its own gets a full start.

        So does every command on one machine, and each that starts others.
        """
        is_plain = self.redis and env == self._first_env and "@" not in self.redis.url
        return self.forks and is_plain and not {"up", "flower", "demo"} & set(arguments[:1])

    def spawn(self, *arguments, env=None, wrapper=()):
        self.processes.append(Process(self, arguments, env or {}, wrapper))
        return self.processes[-1]

    def worker(self, *arguments, **options):
        """Starts a worker, and returns once it is ready."""
        return self.spawn("worker", *arguments, **options).await_text("worker_ready")

    def start(self, **settings):
        return self.configure(**settings).worker()

    def cli(self, *arguments, stdin="", env=None, cwd=None):
        arguments = [*map(str, arguments)]
        how = {"cwd": cwd or self.folder, "env": self.env | (env or {}), "timeout": 240}
        if self.can_fork(arguments, how["env"]):
            return forking.run(arguments, stdin=stdin, **how)
        return subprocess.run([*SHUNTER, *arguments], input=stdin, capture_output=True, text=True, **how)

    def run(self, prompt="task", **options):
        """Submits a job, and returns it once it has ended."""
        return self.client.wait(self.client.submit(prompt, **options).id, 180)

    def await_job(self, job, condition, seconds=90):
        """The job, once `condition(job)` holds. A state's name will do as a condition."""
        holds = (lambda job: job.state == condition) if isinstance(condition, str) else condition
        return until(lambda: holds(latest := self.client.get(job.id)) and latest, seconds)

    def leftovers(self):
        """Live processes that this installation started."""
        found = []
        for process in psutil.process_iter(["cmdline", "cwd", "status"]):
            places = [process.info["cwd"] or "", *(process.info["cmdline"] or ())]
            if process.info["status"] != psutil.STATUS_ZOMBIE and any(f"{self.folder}/" in f"{p}/" for p in places):
                found.append(process)
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            print(f"--- {process.log_path.name} ---\n{process.text[-6000:]}")
        self._stack.close()


def categories(job):
    """Each attempt as (backend, category or None)."""
    return [(attempt.backend, attempt.error and attempt.error.category) for attempt in job.attempts]
