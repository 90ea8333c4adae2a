import errno
import os
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from shunter_worker.process import Bounds, Command, Ending, Exit, Supervisor, guardian_link, tree
from tests.support.waiting import until
from tests.worker.process.agents import ENV, UNRULY, Recorder, script
from tests.worker.process.pids import linux_only, living, written

LONG = Bounds(90, exit_seconds=90)
either_stdout = pytest.mark.parametrize("to_file", [False, True], ids=["pipe", "file"])


@pytest.fixture(scope="module")
def supervisor():
    with Supervisor(freeze_seconds=60) as supervisor:
        yield supervisor


@pytest.fixture
def run(supervisor, tmp_path):
    def run(text, bounds=LONG, watcher=None, **options):
        return supervisor.run(script(text, tmp_path, **options), bounds, watcher or Recorder())

    return run


def on_output(state):
    return Recorder(lambda recorder: state if recorder.stdout else "running")


def guardian_of(supervisor, tmp_path):
    watcher = Recorder()
    supervisor.run(script("echo $PPID", tmp_path), LONG, watcher)
    return psutil.Process(int(watcher.stdout))


def start_guardians_with(monkeypatch, code):
    monkeypatch.setattr(guardian_link, "_BOOT", guardian_link._BOOT.removesuffix("main()") + f"{code}; main()")


class Counter(Recorder):
    count = 0

    def feed(self, stream, data):
        self.count += len(data)


@either_stdout
def test_input_output_and_exit_code_pass_whole(run, to_file):
    data, watcher = bytes(range(256)) * 8000, Recorder()
    result = run("cat; echo oops >&2; exit 7", watcher=watcher, stdin=data, stdout_to_file=to_file)
    assert (result, watcher.stdout == data, watcher.stderr) == (Exit(Ending.EXITED, 7), True, b"oops\n")


def test_a_program_gets_exactly_its_environment_however_large(supervisor, tmp_path):
    env, watcher = ENV | {"odd.name": "é\udcff", "A": "a" * 100_000, "B": "b" * 100_000}, Recorder()
    supervisor.run(Command(["env"], env, tmp_path), LONG, watcher)
    assert dict(line.split("=", 1) for line in os.fsdecode(watcher.stdout).splitlines()) == env


def test_a_signal_from_elsewhere_is_an_exit(run):
    assert run("kill -9 0") == Exit(Ending.EXITED, -9)


@pytest.mark.parametrize("text", ["exit 0", "exec <&-; sleep 0.05", "sleep 0.05"])
def test_input_that_is_never_read_blocks_nothing(run, text):
    assert run(text, stdin=b"x" * 5_000_000) == Exit(Ending.EXITED, 0)


def test_output_to_a_file_arrives_while_it_is_written(run):
    result = run("test -f /dev/stdout && echo yes; sleep 100", watcher=on_output("stop"), stdout_to_file=True)
    assert (result.ending, result.code) == (Ending.STOPPED, -signal.SIGTERM)


@either_stdout
def test_a_flood_is_cut_at_the_limit(run, to_file):
    watcher = Counter()
    result = run("trap '' TERM; yes", Bounds(60, output_bytes=1_000_000), watcher, stdout_to_file=to_file)
    assert (result.ending, result.code, watcher.count) == (Ending.FLOODED, -9, 1_000_000)


@either_stdout
def test_the_output_limit_is_exact_even_for_a_program_that_has_exited(run, to_file):
    endings = [run("printf 1234", Bounds(60, output_bytes=limit), stdout_to_file=to_file).ending for limit in (3, 4)]
    assert endings == [Ending.FLOODED, Ending.EXITED]


def test_a_gigabyte_passes_through_without_being_kept(run):
    watcher, before = Counter(), psutil.Process().memory_info().rss
    run("dd if=/dev/zero bs=1000000 count=1000 2>/dev/null", watcher=watcher)
    assert watcher.count == 10**9
    assert psutil.Process().memory_info().rss - before < 50_000_000


@pytest.mark.parametrize(
    ("text", "bounds", "state", "ending"),
    [
        ("while :; do echo x; sleep 0.01; done", Bounds(0.3, silence_seconds=30), "running", Ending.TIMED_OUT),
        ("echo x; sleep 100", Bounds(60, silence_seconds=0.2), "running", Ending.SILENT),
        ("exec >&- 2>&-; sleep 100", Bounds(0.2), "running", Ending.TIMED_OUT),
        ("echo x; sleep 100", Bounds(60, exit_seconds=0.1), "answered", Ending.LINGERED),
        ("echo x; sleep 0.1", LONG, "answered", Ending.EXITED),
    ],
)
def test_each_bound_has_its_ending(run, text, bounds, state, ending):
    assert run(text, bounds, on_output(state), stdin=b"x" * 1_000_000).ending == ending


def test_output_puts_off_the_silence_bound(run, monkeypatch):
    class Clock(Recorder):
        """Ten seconds pass with each piece of output, and none otherwise."""

        seconds = 0

        def feed(self, stream, data):
            self.seconds += 10

    clock = Clock()
    monkeypatch.setattr("shunter_worker.process.run.time", SimpleNamespace(monotonic=lambda: clock.seconds))
    result = run("for i in 1 2 3 4; do echo >&2; sleep 0.1; done", Bounds(60, silence_seconds=15), clock)
    assert result.ending == Ending.EXITED


def test_a_stopped_program_may_tidy_up_and_is_heard(tmp_path, monkeypatch):
    start_guardians_with(monkeypatch, "from shunter_worker.process import guardian; guardian.GRACE_SECONDS = 15")
    watcher = on_output("stop")
    tidy = script("trap 'echo bye; exit 1' TERM; echo hi; while :; do sleep 0.02; done", tmp_path)
    with Supervisor(freeze_seconds=60) as supervisor:
        result = supervisor.run(tidy, LONG, watcher)
    assert (result.ending, result.code, watcher.stdout) == (Ending.STOPPED, 1, b"hi\nbye\n")


@linux_only
@pytest.mark.parametrize(
    ("rest", "state", "ending"),
    [
        ("", "running", Ending.EXITED),
        ("echo x; sleep 100", "stop", Ending.STOPPED),
        ("trap '' TERM; echo x; sleep 100", "answered", Ending.LINGERED),
    ],
)
def test_no_child_is_left_when_a_run_returns(run, tmp_path, rest, state, ending):
    assert run(UNRULY + rest, Bounds(60, exit_seconds=0.01), on_output(state)).ending == ending
    assert not any(map(psutil.pid_exists, written(tmp_path)))


@linux_only
def test_a_child_that_keeps_forking_and_exiting_is_caught(run, supervisor, tmp_path):
    hop = "trap '' TERM; hop() { [ $1 -lt 900 ] && (sleep 0.005; hop $(($1 + 1)) &) }; : > hopping; hop 0"
    (tmp_path / "hop").write_text(hop)
    assert run("setsid sh hop & until [ -e hopping ]; do :; done") == Exit(Ending.EXITED, 0)
    assert not guardian_of(supervisor, tmp_path).children()


@linux_only
@pytest.mark.parametrize("prelude", ["", "ulimit -S -m 99999999;"], ids=["marked", "unmarked"])
def test_a_daemon_lives_as_long_as_its_own_run_whatever_other_runs_do(run, tmp_path, prelude):
    stop = threading.Event()
    daemon = prelude + "(setsid sh -c 'echo $$ > pids; exec sleep 100' &); sleep 100"
    with ThreadPoolExecutor() as pool:
        pool.submit(run, daemon, watcher=Recorder(lambda _: "stop" if stop.is_set() else "running"))
        pids = written(tmp_path, 1)
        run("sleep 100 & :")
        survivors = living(pids)
        stop.set()
    assert survivors == pids
    assert not living(pids)


def test_a_watchers_exception_passes_on_after_the_tree_is_gone(run, tmp_path):
    with pytest.raises(ZeroDivisionError):
        run("sleep 100 & echo $! > pids; echo x; wait", watcher=Recorder(lambda seen: seen.stdout and 1 / 0))
    assert not living(written(tmp_path, 1))


@pytest.mark.parametrize(
    ("argv", "number"),
    [
        (["absent"], errno.ENOENT),
        (["sh"], errno.ENOENT),
        (["./absent"], errno.ENOENT),
        (["plain"], errno.EACCES),
        (["./plain"], errno.EACCES),
        (["/bin/sh", "a\0b"], errno.EINVAL),
        (["/bin/sh", "\ud800"], errno.EINVAL),
        ([], errno.EINVAL),
        (["/bin/sh", "x" * 3_000_000], errno.E2BIG),
    ],
)
def test_a_bad_command_does_not_start_and_says_why(supervisor, tmp_path, argv, number):
    (tmp_path / "plain").touch()
    result = supervisor.run(Command(argv, {"PATH": str(tmp_path)}, tmp_path), LONG, Recorder())
    assert (result.ending, result.code, result.errno, result.transient) == (Ending.NOT_STARTED, None, number, False)
    assert result.detail


def test_a_missing_folder_is_not_blamed_on_the_program(supervisor, tmp_path):
    result = supervisor.run(script(":", tmp_path / "gone"), LONG, Recorder())
    assert (result.ending, result.transient, "gone" in result.detail) == (Ending.NOT_STARTED, True, True)


def test_a_full_disk_is_a_passing_reason_not_to_start(run, monkeypatch):
    monkeypatch.setattr(os, "fstatvfs", lambda _: os.statvfs_result((4096, 4096, 1000, 0, 0, 0, 0, 0, 0, 255)))
    result = run(":", stdout_to_file=True)
    assert (result.ending, result.transient, "No space left" in result.detail) == (Ending.NOT_STARTED, True, True)


@linux_only
def test_a_lack_of_descriptors_is_a_passing_reason_not_to_start(run, supervisor, tmp_path):
    guardian = guardian_of(supervisor, tmp_path)
    limits = guardian.rlimit(resource.RLIMIT_NOFILE)
    guardian.rlimit(resource.RLIMIT_NOFILE, (guardian.num_fds() + 3, limits[1]))
    result = run(":")
    guardian.rlimit(resource.RLIMIT_NOFILE, limits)
    assert (result.ending, result.transient) == (Ending.NOT_STARTED, True)
    assert run(":") == Exit(Ending.EXITED, 0)


def test_two_hundred_run_at_once_in_little_memory_and_leak_nothing(tmp_path):
    stop, me = threading.Event(), psutil.Process()
    watchers = [Recorder(lambda _: "stop" if stop.is_set() else "running") for _ in range(200)]
    with Supervisor(freeze_seconds=60) as supervisor:
        guardian = guardian_of(supervisor, tmp_path)
        descriptors = me.num_fds(), guardian.num_fds()
        with ThreadPoolExecutor(200) as pool:
            commands = [script("cat; exec sleep 100", tmp_path, stdin=b"%d" % number) for number in range(200)]
            results = pool.map(supervisor.run, commands, [LONG] * 200, watchers)
            until(lambda: all(watcher.stdout for watcher in watchers))
            guardian_bytes = guardian.memory_info().rss
            stop.set()
            assert {result.ending for result in results} == {Ending.STOPPED}
        assert [int(watcher.stdout) for watcher in watchers] == list(range(200))
        assert guardian_bytes < 50_000_000
        assert not guardian.children()
        until(lambda: me.num_fds() <= descriptors[0] and guardian.num_fds() <= descriptors[1])


def test_closing_abandons_what_runs_and_refuses_more(tmp_path):
    (tmp_path / "cleanup").mkdir()
    with ThreadPoolExecutor() as pool, Supervisor(cleanup=tmp_path / "cleanup") as supervisor:
        running = pool.submit(supervisor.run, script("echo $$ > pids; sleep 100", tmp_path), LONG, Recorder())
        pids = written(tmp_path, 1)
    assert running.result().ending == Ending.ABANDONED
    assert not living(pids)
    assert not (tmp_path / "cleanup").exists()
    assert supervisor.run(script(":", tmp_path), LONG, Recorder()).ending == Ending.NOT_STARTED


def test_a_guardian_that_hangs_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr("shunter_worker.process.run.PATIENCE_SECONDS", 0.2)
    with Supervisor(freeze_seconds=60) as supervisor:
        hang = script("echo $$ > pids; kill -STOP $PPID; echo x; sleep 100", tmp_path)
        assert supervisor.run(hang, LONG, on_output("stop")).ending == Ending.ABANDONED
        assert not living(written(tmp_path, 1))
        assert supervisor.run(script(":", tmp_path), LONG, Recorder()) == Exit(Ending.EXITED, 0)


@pytest.mark.skipif(not os.path.exists("/bin/ps"), reason="needs ps")
def test_without_linuxs_help_the_group_and_the_descendants_are_still_ended(tmp_path, monkeypatch):
    start_guardians_with(monkeypatch, "from shunter_worker.process import tree; tree.LINUX = False")
    monkeypatch.setattr(tree, "LINUX", False)
    detach = "import os, time; os.setsid(); print(os.getpid(), file=open('pids', 'a')); print(); time.sleep(99)"
    text = f'(sleep 100 & echo $! >> pids); {sys.executable} -uSc "{detach}" & wait'
    with Supervisor(freeze_seconds=60) as supervisor:
        assert supervisor.run(script(text, tmp_path), LONG, on_output("stop")).ending == Ending.STOPPED
        assert not living(written(tmp_path, 2))
        assert supervisor.run(script("sleep 100 & echo $! > pids", tmp_path), LONG, Recorder()).code == 0
        assert not living(written(tmp_path, 1))
