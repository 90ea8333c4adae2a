"""Takes each repository from `shunter init` to a verified patch, and compares a warm set-up with the cold one.

It needs the network and the repositories' package managers. It exits with 1 if a job fails or the target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TARGET = 0.1
WARM_RUNS = 3


def shunter(clone: Path, env: dict[str, str], *arguments: str) -> str:
    command = [sys.executable, "-m", "shunter", *arguments]
    done = subprocess.run(command, cwd=clone, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"`shunter {arguments[0]}` failed in {clone.name}:\n{done.stderr}")
    return done.stdout


def run_job(clone: Path, env: dict[str, str], prompt: str, *options: str) -> dict[str, Any]:
    """The job's checks, by name."""
    job = json.loads(shunter(clone, env, "run", prompt, "--repo", ".", "--json", *options))
    return {check["name"]: check for check in job["attempts"][-1]["checks"]}


def measure(repository: str, mode: str, agent_seconds: float, private_networks: str) -> float:
    """Prints one line of figures, and returns warm over cold."""
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder, "source", Path(repository).stem)
        subprocess.run(["git", "clone", "--quiet", "--", repository, str(clone)], check=True)
        env = {name: value for name, value in os.environ.items() if not name.startswith("SHUNTER_")}
        env |= {"SHUNTER_HOME": f"{folder}/home", "SHUNTER_WORK_DIR": f"{folder}/work"}
        shunter(clone, env, "init")
        env |= {
            "SHUNTER_SANDBOX__MODE": mode,
            "SHUNTER_SANDBOX__PRIVATE_NETWORKS": private_networks,
            "SHUNTER_CHAIN": "script",
            "SHUNTER_BACKENDS__SCRIPT": json.dumps({"type": "command", "command": ["sh", "-s"]}),
        }
        think = f"sleep {agent_seconds}; echo done"
        first = run_job(clone, env, f"echo A note > NOTE.txt; {think}", "--require-changes")
        if "setup" not in first:
            sys.exit(f"`shunter init` found no set-up for {repository}")
        later = [run_job(clone, env, think)["setup"] for _ in range(WARM_RUNS)]

    cold = float(first["setup"]["seconds"])
    seconds = [float(check["seconds"]) for check in later]
    warm = statistics.median(seconds)
    verified = "verified" if "verify" in first else "no verify"
    figures = f"cold {cold:6.2f} s  warm {warm:5.2f} s (slowest {max(seconds):.2f})  ratio {warm / cold:.3f}"
    print(f"{clone.name:<20} sandbox {mode:<11} {figures}  {verified}")
    return warm / cold


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.setup", description=__doc__)
    parser.add_argument("repositories", nargs="+", help="paths or URLs; each is cloned, and never written")
    parser.add_argument("--sandbox", nargs="+", choices=["off", "bubblewrap"], default=["off", "bubblewrap"])
    parser.add_argument("--agent-seconds", type=float, default=10, help="spare copies are made while an agent runs")
    parser.add_argument("--private-networks", default="", help="the sandbox's setting, if a package mirror needs it")
    arguments = parser.parse_args()
    ratios = [
        measure(repository, mode, arguments.agent_seconds, arguments.private_networks)
        for repository in arguments.repositories
        for mode in arguments.sandbox
    ]
    return int(max(ratios) >= TARGET)


sys.exit(main())
