"""A real worker process is killed, frozen and signalled."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.tools import ROOT
from tests.support.waiting import until
from tests.worker.process.agents import ENV, UNRULY
from tests.worker.process.pids import linux_only, living, written

pytestmark = linux_only
WAIT_FOR_GO = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; exit 3"


class Worker:
    def __init__(self, folder, freeze_seconds):
        (folder / "unruly").write_text(UNRULY + "sleep 100")
        self.process = subprocess.Popen(
            [sys.executable, "-m", "tests.worker.process.agents", folder, str(freeze_seconds)],
            cwd=ROOT,
            env=ENV | {"MADE_UP_SECRET": "s3cret"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.pid = self.process.pid

    def start(self, script):
        print(script, file=self.process.stdin, flush=True)

    def ending(self):
        return self.process.stdout.readline().strip()

    def run(self, script):
        self.start(script)
        return self.ending()

    def guardian(self):
        return until(lambda: living(child.pid for child in psutil.Process(self.pid).children()))[0]


@pytest.fixture
def start_worker(tmp_path):
    workers = []

    def start(freeze_seconds=60):
        workers.append(Worker(tmp_path, freeze_seconds))
        return workers[-1]

    yield start
    for worker in workers:
        with worker.process:
            worker.process.kill()


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_killed_worker_leaves_no_process_and_no_folder(start_worker, tmp_path, kill):
    worker = start_worker()
    worker.start(". ./unruly")
    pids = written(tmp_path)
    guardian = worker.guardian()
    kill(worker.pid, signal.SIGKILL)
    until(lambda: not living(pids), seconds=30)  # well before it would count as frozen
    until(lambda: not living([guardian]))
    assert not (tmp_path / "cleanup").exists()


def test_a_frozen_workers_agents_are_killed_and_it_works_after_the_thaw(start_worker, tmp_path):
    worker = start_worker(freeze_seconds=2)
    worker.start(". ./unruly")
    written(tmp_path)
    worker.start(WAIT_FOR_GO)
    pids = written(tmp_path, 6)
    os.kill(worker.pid, signal.SIGSTOP)
    (tmp_path / "go").touch()
    until(lambda: not living(pids))
    os.kill(worker.pid, signal.SIGCONT)
    assert {worker.ending(), worker.ending()} == {"abandoned -9", "exited 3"}
    assert worker.run("sleep 2.2") == "exited 0"
    assert (tmp_path / "cleanup").exists()


def test_a_killed_guardians_agents_are_killed_and_a_new_one_takes_over(start_worker, tmp_path):
    worker = start_worker()
    worker.start(". ./unruly")
    pids = written(tmp_path)
    os.kill(worker.guardian(), signal.SIGKILL)
    assert worker.ending() == "abandoned -9"
    assert not living(pids)
    assert worker.run("test -d cleanup") == "exited 0"
    os.kill(worker.pid, signal.SIGKILL)
    until(lambda: not (tmp_path / "cleanup").exists())


def test_signals_for_the_workers_group_reach_neither_agent_nor_guardian(start_worker, tmp_path):
    worker = start_worker()
    worker.start(WAIT_FOR_GO)
    written(tmp_path, 1)
    assert os.getsid(worker.guardian()) != worker.pid
    for number in (signal.SIGINT, signal.SIGTERM):
        os.killpg(worker.pid, number)
        os.kill(worker.guardian(), number)
    (tmp_path / "go").touch()
    assert worker.ending() == "exited 3"


def test_neither_agent_nor_guardian_inherits_anything_from_the_worker(start_worker, tmp_path):
    worker = start_worker()
    assert worker.run("env > env; exec cp /proc/self/status status") == "exited 0"
    masks = dict(line.split(":\t") for line in (tmp_path / "status").read_text().splitlines() if line.startswith("Sig"))
    standard_signals = (1 << 31) - 1
    assert int(masks["SigIgn"], 16) & standard_signals == int(masks["SigBlk"], 16) == 0
    assert "s3cret" not in (tmp_path / "env").read_text()
    assert "MADE_UP_SECRET" not in psutil.Process(worker.guardian()).environ()
    worker.start("echo $$ > pids; exec sleep 100")
    agent = written(tmp_path, 1)[0]
    until(lambda: sorted(os.listdir(f"/proc/{agent}/fd")) == ["0", "1", "2"])
