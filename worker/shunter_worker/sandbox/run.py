"""Runs one command in a new sandbox. If the sandbox cannot start, the command does not run."""

import marshal
import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shunter.model.failures import Failure
from shunter.settings.loading import settings_file
from shunter.settings.sections import Settings
from shunter.text import preview
from shunter_worker.process import Bounds, Command, Ending, Exit, Progress, Stream, Supervisor, Watcher
from shunter_worker.process.run import not_started
from shunter_worker.sandbox import bubblewrap, init, programs
from shunter_worker.sandbox.caps import Meter, kernel_limits
from shunter_worker.sandbox.gateway.rules import redis_socket
from shunter_worker.sandbox.gateway.server import Gateway
from shunter_worker.sandbox.gateway.upstream import CERTIFICATE_VARIABLES, Upstream
from shunter_worker.sandbox.needs import GATEWAY_URL
from shunter_worker.sandbox.outside import Outside
from shunter_worker.sandbox.plan import HOME, SCRATCH, WORKSPACE, Mount, Plan, seen_inside

_CONTROL = Path("/run/shunter/control")
_INIT = Path("/run/shunter/init.py")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_PROXY_VARIABLES = {"HTTP_PROXY": GATEWAY_URL, "HTTPS_PROXY": GATEWAY_URL, "NO_PROXY": "localhost,127.0.0.1,::1"}
_COMPLAINT_BYTES = 2000
# The guardian asks a whole tree to end with SIGTERM. If bwrap obeyed, the command would be killed before it had tidied.
_IGNORING_SIGTERM = ("/bin/sh", "-c", 'trap "" TERM; exec "$@"', "sh")
_NAMESPACE_REMEDY = (
    "Let the worker's user create user namespaces (docs/sandbox.md says how), "
    'or set [sandbox] mode = "container" if the worker has a container to itself.'
)


class SandboxUnavailable(Exception):
    """The sandbox could not start on this host, and nothing was run."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"The sandbox cannot start on this host: {problem}")
        self.remedy = remedy


@dataclass(frozen=True)
class Outcome:
    """How a run in a sandbox went."""

    exit: Exit
    """As it would be without a sandbox. It is STOPPED if a cap was passed."""
    refused: Mapping[str, str]
    """Why the gateway refused each host, by HOST:PORT."""
    unreachable: Mapping[str, str]
    """Why the gateway could not connect to each host that is allowed."""


@dataclass(frozen=True)
class Sandboxes:
    """Makes a worker's sandboxes."""

    settings: Settings
    supervisor: Supervisor

    def run(
        self,
        command: Command,
        bounds: Bounds,
        watcher: Watcher,
        plan: Plan,
        folder: Path,
        on_cap: Callable[[Failure], object] = lambda _: None,
    ) -> Outcome:
        """As `Supervisor.run`. `folder` is an empty one for the sandbox's own files. Raises `SandboxUnavailable`.

        The command is written for the host: its folder, home and scratch are renamed in its arguments and variables.
        """
        bwrap = find_bwrap()
        places = _make_places(command, plan, folder)
        gateway = Gateway(plan.rules, Upstream(command.env))
        control = folder / "control"
        control.mkdir()
        argv = [seen_inside(argument, places) for argument in command.argv]
        env = {name: seen_inside(value, places) for name, value in command.env.items()}
        search_path = os.pathsep.join([str(HOME / ".local/bin"), env.get("PATH", os.defpath)])
        # In a file, since every user of the host can read bwrap's arguments, and some variables would steer bwrap.
        order = (argv, _environment(env, search_path), search_path, gateway.ports, kernel_limits(self.settings.sandbox))
        (control / init.ORDER).write_bytes(marshal.dumps(order))

        python = os.path.realpath(sys.executable)
        mounts = [*self._shared_mounts(command), *bubblewrap.write_etc(control), *plan.mounts, *places]
        mounts += [Mount(control, _CONTROL), Mount(Path(init.__file__), _INIT)]
        needed = self._program_paths([[python], command.argv, *plan.tools], command.env.get("PATH", os.defpath))
        outer = [*_IGNORING_SIGTERM, bwrap, *bubblewrap.arguments(mounts, needed, self._secrets())]
        outer += ["--", python, "-I", "-S", "-X", "utf8", str(_INIT), str(_CONTROL)]
        for_python = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}

        meter = Meter(self.settings.sandbox, [place.outside for place in places if place.writable])
        with Outside(control, gateway, meter, on_cap) as outside:
            sandbox_watcher = _SandboxWatcher(watcher, outside, gateway)
            exit = self.supervisor.run(replace(command, argv=outer, env=for_python), bounds, sandbox_watcher)

        if not outside.started and exit.ending is Ending.EXITED:
            complaint = sandbox_watcher.complaint.decode(errors="replace").strip()
            raise _unavailable(complaint or f"bwrap exited with {exit.code}")
        over_cap = outside.over_cap
        if not over_cap and exit.ending is Ending.EXITED:
            # The kernel's limit on a file may have ended it, or have cut a file short without the command noticing.
            over_cap = meter.glance_at_disk() if exit.succeeded else meter.check_disk()
        if over_cap:
            on_cap(over_cap)
            exit = Exit(Ending.STOPPED, exit.code, over_cap.message)
        elif init.NOT_STARTED in outside.reports:
            exit = not_started(command, outside.reports[init.NOT_STARTED])
        elif init.ENDED in outside.reports:
            exit = replace(exit, code=outside.reports[init.ENDED])  # bwrap cannot tell a signal from a high code
        return Outcome(exit, gateway.refused, gateway.unreachable)

    def _shared_mounts(self, command: Command) -> list[Mount]:
        """Those of settings, and the certificates that the command is told to trust."""
        for path in self.settings.sandbox.mounts:
            if not os.path.exists(path):
                raise SandboxUnavailable(f"{path} does not exist", "Create it, or correct mounts under [sandbox].")
        named = [command.env.get(variable, "") for variable in CERTIFICATE_VARIABLES]
        certificates = [Path(name) for name in named if os.path.isabs(name) and os.path.exists(name)]
        return [Mount.in_place(path) for path in (*self.settings.sandbox.mounts, *certificates)]

    def _program_paths(self, commands: Sequence[Sequence[str]], search_path: str) -> list[Path]:
        """Links in the worker's own folder are not followed, since an agent may have made them."""
        private = self.supervisor.cleanup

        def on_host(words: Sequence[str]) -> list[str]:
            return ["" if private and Path(word).is_relative_to(private) else word for word in words]

        search_path = os.pathsep.join(filter(None, on_host(search_path.split(os.pathsep))))
        return [path for argv in commands for path in programs.paths_for(on_host(argv), search_path)]

    def _secrets(self) -> list[Path]:
        """What must stay hidden even if it lies in a folder that is mounted, such as /usr."""
        paths = [settings_file(), self.settings.home, Path.home(), redis_socket(self.settings), self.supervisor.cleanup]
        return [path for path in (*paths, self.settings.work_dir) if path]


def find_bwrap() -> str:
    """The path of bubblewrap. Raises `SandboxUnavailable`."""
    if sys.platform != "linux":
        raise SandboxUnavailable("it needs Linux", "Run the worker on Linux, or in a Linux virtual machine.")
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        remedy = "Install bubblewrap 0.8 or newer on the worker, as with `apt install bubblewrap`."
        raise SandboxUnavailable("bubblewrap (bwrap) is not installed", remedy)
    return os.path.abspath(bwrap)


def _make_places(command: Command, plan: Plan, folder: Path) -> list[Mount]:
    """The folders that are this sandbox's own. Its /tmp is on disk, where it counts against the cap and not as RAM."""
    places = [
        Mount(command.cwd, WORKSPACE, plan.writable),
        Mount(plan.home or folder / "home", HOME, writable=True),
        Mount(folder / "tmp", Path("/tmp"), writable=True),
        Mount(folder / "var-tmp", Path("/var/tmp"), writable=True),
    ]
    if plan.scratch:
        places.append(Mount(plan.scratch, SCRATCH, writable=True))
    for place in places:
        place.outside.mkdir(exist_ok=True)
    return places


def _environment(given: Mapping[str, str], search_path: str) -> dict[str, str]:
    """The worker's own proxy, whose URL may hold a login, gives way to the gateway."""
    env = {name: value for name, value in given.items() if name.upper() != "ALL_PROXY"}
    for name, value in _PROXY_VARIABLES.items():
        env[name] = value
        env[name.lower()] = value
    folders = [*search_path.split(os.pathsep), *_SYSTEM_PATH]
    env["PATH"] = os.pathsep.join(dict.fromkeys(folders))
    env |= {"HOME": str(HOME), "USER": bubblewrap.USER, "LOGNAME": bubblewrap.USER, "TMPDIR": "/tmp"}
    env["NODE_USE_ENV_PROXY"] = "1"  # Node's own fetch ignores a proxy without it
    return env


def _unavailable(complaint: str) -> SandboxUnavailable:
    last_line = preview(complaint.rpartition("\n")[2])
    if "Unknown option" in complaint:
        return SandboxUnavailable(last_line, "Install bubblewrap 0.8 or newer on the worker.")
    return SandboxUnavailable(last_line, _NAMESPACE_REMEDY)


class _SandboxWatcher:
    """Keeps what bwrap prints before the sandbox is up from a watcher, which would take it for the command's.

    It also reports the gateway's traffic as a sign of life, since the host cannot see the connections inside.
    """

    def __init__(self, watcher: Watcher, outside: Outside, gateway: Gateway) -> None:
        self._gateway = gateway
        self._watcher = watcher
        self._outside = outside
        self.complaint = b""

    def feed(self, stream: Stream, data: bytes) -> int | None:
        if self._outside.started:
            return self._watcher.feed(stream, data)
        self.complaint = (self.complaint + data)[-_COMPLAINT_BYTES:]
        return 0

    def poll(self) -> Progress:
        progress = self._watcher.poll()
        if progress == "running" and self._gateway.received.is_set():
            self._gateway.received.clear()
            return "busy"
        return progress
