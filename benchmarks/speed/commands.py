"""How long a command takes from start to exit, here and in release 7963fd4, under the same Python and libraries."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.agents import SCRIPTS
from benchmarks.speed.systems import PROMPT, ROOT

RELEASE = "7963fd4"
ROUNDS = 9


def run():
    """With the embedded Redis and a worker of its own, which it starts and stops."""
    return _median_seconds("run", PROMPT, "--chain", "instant")


def usage():
    return _median_seconds("--help")


def _median_seconds(*arguments):
    """The two take turns. Each first runs once untimed, to compile its modules and to make its home."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        trees = {"Shunter": ROOT, "Release": _unpack_release(folder / "release")}
        samples = {name: [] for name in trees}
        for _ in range(1 + ROUNDS):
            for name, tree in trees.items():
                samples[name].append(_seconds(tree, folder / f"home-{name}", arguments))
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def _unpack_release(folder):
    archive = subprocess.check_output(["git", "archive", RELEASE, "producer", "worker"], cwd=ROOT)
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def _seconds(tree, home, arguments):
    home.mkdir(exist_ok=True)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "PYTHONPATH": f"{tree / 'producer'}{os.pathsep}{tree / 'worker'}",
        "SHUNTER_BACKENDS": json.dumps({"instant": {"type": "command", "command": ["sh", "-c", SCRIPTS["instant"]]}}),
    }
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "shunter", *arguments], cwd=home, env=env, capture_output=True, check=True)
    return time.perf_counter() - started
