"""A command starts quickly because of what it does not import."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

import shunter
from shunter.cli import _PLACES, _app

HEAVY = {"asyncio", "celery", "fastapi", "httpx", "jsonschema", "pydantic", "redis", "structlog", "yaml"}
FOR_OTHER_WORK = {"fakeredis", "fastapi", "httpx", "jsonschema", "obstore", "prompt_toolkit", "shunter.tracker"}


def modules_after(code):
    program = f"import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n{code}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    return set(done.stderr.split())


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_the_help_imports_no_command_and_nothing_heavy(flag):
    loaded = modules_after(f"sys.argv[1:] = [{flag!r}]; from shunter.cli import main; main()")
    commands = {target.partition(":")[0] for _, target in _PLACES.values()}
    assert "typer" in loaded
    assert loaded & (HEAVY | commands) == set()


def test_the_help_is_the_same_as_if_every_command_were_imported():
    listed = CliRunner().invoke(_app([], listed=_PLACES), ["--help"])
    imported = CliRunner().invoke(_app(_PLACES), ["--help"])
    assert "Run one job" in listed.output
    assert listed.output == imported.output


def test_a_commands_own_worker_is_started_before_anything_heavy_is_imported():
    loaded = modules_after("from shunter.cli import local_worker; local_worker.take().close()")
    assert "shunter_worker.local.child" in loaded
    assert loaded & {*HEAVY, "typer"} == set()


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("shunter.cli.commands.submit, shunter_worker.local.runtime", FOR_OTHER_WORK | {"celery", "structlog", "yaml"}),
        ("shunter_worker.worker", FOR_OTHER_WORK | {"shunter.cli", "shunter.client", "typer"}),
    ],
)
def test_neither_half_of_run_imports_what_a_plain_job_does_not_use(modules, unwanted):
    assert modules_after(f"import {modules}") & unwanted == set()


def test_every_public_name_is_listed_and_loads_on_first_use():
    assert [name for name in shunter.__all__ if name not in dir(shunter) or not hasattr(shunter, name)] == []
    assert not hasattr(shunter, "Clinet")
