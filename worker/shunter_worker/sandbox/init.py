"""The first process inside a sandbox. It is run as a script, and imports only what is built in, to start quickly.

It hands the worker sockets that listen on the sandbox's loopback, starts the command, and reports how that ended.
When it exits, the kernel kills everything else in the sandbox.

Its one argument is the folder with the worker's socket and the order: argv, env, search path, ports and limits.
Its reports are lines: LISTENING with the sockets, then NOT_STARTED with an errno or ENDED with an exit code.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import errno
import marshal
import os
import resource
import sys

SOCKET = "socket"
ORDER = "order"
LISTENING = b"listening"
NOT_STARTED = b"not-started"
ENDED = b"ended"

_BACKLOG = 1024


def main(folder: str) -> None:
    """Exits as a shell would after the command."""
    with open(os.path.join(folder, ORDER), "rb") as file:
        argv, env, search_path, ports, limits = marshal.load(file)
    worker = _socket.socket(_socket.AF_UNIX)
    worker.connect(os.path.join(folder, SOCKET))
    _hand_over_listeners(worker, ports)
    if not worker.recv(1):  # the worker is ready, and has closed its socket to any later caller
        sys.exit(1)

    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    command = os.fork()
    if command == 0:
        try:
            _restrict(limits)
            _execute(argv, env, search_path)
        except OSError as error:
            worker.sendall(b"%s %d\n" % (NOT_STARTED, error.errno or errno.EINVAL))
        finally:
            os._exit(127)

    pid, status = os.wait()
    while pid != command:  # an orphan, which the first process must reap
        pid, status = os.wait()
    code = os.waitstatus_to_exitcode(status)
    worker.sendall(b"%s %d\n" % (ENDED, code))
    os._exit(code if code >= 0 else 128 - code)


def _hand_over_listeners(worker: _socket.socket, ports: list[int]) -> None:
    listeners = []
    for port in ports:
        listener = _socket.socket()
        listener.bind(("127.0.0.1", port))
        listener.listen(_BACKLOG)
        listeners.append(listener)
    descriptors = b"".join(listener.fileno().to_bytes(4, sys.byteorder) for listener in listeners)
    worker.sendmsg([LISTENING + b"\n"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    for listener in listeners:
        listener.close()


def _restrict(limits: dict[int, int]) -> None:
    for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)  # one that is ignored would stay so in the command
    for kind, wanted in limits.items():
        soft, _ = resource.getrlimit(kind)
        limit = wanted if soft == resource.RLIM_INFINITY else min(wanted, soft)
        resource.setrlimit(kind, (limit, limit))
    try:
        with open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")  # a host that runs out of memory kills a sandbox before the worker or Redis
    except OSError:
        pass  # not every kernel has it


def _execute(argv: list[str], env: dict[str, str], search_path: str) -> None:
    """As `os.execvpe`, but the program is looked for on `search_path`, and not on the longer PATH that it gets."""
    program = argv[0]
    if os.sep not in program:
        candidates = [os.path.join(folder, program) for folder in search_path.split(os.pathsep)]
        runnable = [path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)]
        if not runnable:
            raise FileNotFoundError(errno.ENOENT, program)
        program = runnable[0]
    os.execve(program, argv, env)


if __name__ == "__main__":
    main(sys.argv[1])
