"""Programs and data that some tests need. Without one, those tests skip by name; in CI they fail."""

import os
import shutil
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
_CORPUS = os.environ.get("SHUNTER_CORPUS")
_REQUIRED = bool(os.environ.get("SHUNTER_TEST_NO_SKIPS"))


def missing(what):
    (pytest.fail if _REQUIRED else pytest.skip)(f"needs {what}")


def program(name):
    """A program other than an agent CLI, from `.tools/bin` or PATH."""
    return shutil.which(name, path=f"{TOOLS / 'bin'}:{os.environ['PATH']}") or missing(name)


def agent_cli(name):
    """The pinned copy that `.ci/install` fetches. One on PATH is never used: it may be logged in."""
    path = TOOLS / "clis" / "node_modules" / ".bin" / name
    if not path.exists():
        missing(f"the pinned {name} CLI (run .ci/install)")
    if any(link.isup and "loopback" not in link.flags for link in psutil.net_if_stats().values()):
        missing(f"a network with only loopback, to run the {name} CLI (use .ci/sealed)")
    return str(path)


def released_producer():
    """A folder for PYTHONPATH, in which `shunter` is the package of release 7963fd4."""
    path = TOOLS / "released" / "producer"
    if not path.exists():
        missing("the released producer (run .ci/install in a clone with its history)")
    return str(path)


def github_api_description():
    """GitHub's own OpenAPI description of its API."""
    path = TOOLS / "api-descriptions" / "node_modules" / "@octokit" / "openapi" / "generated" / "api.github.com.json"
    if not path.exists():
        missing("GitHub's API description (run .ci/install)")
    return path


def corpus():
    """The folder of outside samples named by SHUNTER_CORPUS. They are not ours to ship, so it is optional."""
    return Path(_CORPUS) if _CORPUS else pytest.skip("needs the sample corpus named by SHUNTER_CORPUS")


def wrong_clock(offset_seconds):
    """The environment of a process whose wall clock is off by that much."""
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")) or missing("libfaketime")
    return {
        "LD_PRELOAD": str(libraries[0]),
        "FAKETIME": f"{offset_seconds:+}",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
