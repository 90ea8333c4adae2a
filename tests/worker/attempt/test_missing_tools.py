import pytest

from shunter_worker.attempt.missing_tools import CheckRun, is_environments_fault
from shunter_worker.process import Ending, Exit


def ran(code, output=""):
    return CheckRun("check", Exit(Ending.EXITED, code), output)


PASSED = ran(0)
FAILED = ran(1, "AssertionError: 1 != 2")
NO_JEST = ran(127, "> app@1.0.0 test\n> jest\n\nsh: 1: jest: not found\n")
NO_SLUGS = ran(2, "E   ModuleNotFoundError: No module named 'slugs'\n1 error in 0.1s")
NODE_LACKS = (
    "Error: Cannot find module './t/run.js'\n    at Module._load (node:internal/modules/cjs/loader:1038:27) {\n"
    "  code: 'MODULE_NOT_FOUND',\n  requireStack: []\n}"
)
NO_SCRIPT = CheckRun("./check.sh", Exit(Ending.NOT_STARTED), "")


@pytest.mark.parametrize(
    ("run", "missing"),
    [
        (NO_JEST, {"jest"}),
        (NO_SLUGS, {"slugs"}),
        (NO_SCRIPT, {"./check.sh"}),
        (ran(126), set()),
        (ran(126, "sh: 1: ./check.sh: Permission denied"), {"./check.sh"}),
        (ran(127, "./check.sh: line 3: ruff: command not found"), {"ruff"}),
        (ran(127, "/usr/bin/env: \u2018python2\u2019: No such file or directory"), {"python2"}),
        (ran(2, "make: pytest: No such file or directory\nmake: *** [Makefile:2: test] Error 127"), {"pytest"}),
        (ran(1, "/bin/sh: 1: tsc: not found\nerror Command failed with exit code 127."), {"tsc"}),
        (ran(1, "/usr/bin/python3: No module named pytest"), {"pytest"}),
        (ran(1, "Error: Cannot find module 'tape'\nRequire stack:"), {"tape"}),
        (ran(4, "ERROR: tox.ini: 'minversion' requires pytest-8.0, actual pytest-7.4.4'"), {"pytest-8.0"}),
        (ran(4, "pytest: error: unrecognized arguments: --cov=app"), {"--cov"}),
        (ran(101, "error: no such command: `nextest`"), {"nextest"}),
        (ran(1, "ImportError: libGL.so.1: cannot open shared object file: No such file"), {"libGL.so.1"}),
        (ran(1, "ERROR: JAVA_HOME is not set and no 'java' command could be found"), {"JAVA_HOME"}),
        (ran(101, "error: linker `cc` not found"), {"cc"}),
        (ran(1, "go: go.mod requires go >= 1.24 (running go 1.21.0)"), {"go >= 1.24"}),
        (ran(1, NODE_LACKS), {"run.js"}),
        (ran(4, "ERROR: file or directory not found: test/unit"), {"test/unit"}),
        (ran(2, "sh: 1: cd: can't cd to backend\n"), {"backend"}),
        (ran(1, "bash: line 1: cd: backend: No such file or directory\n"), {"backend"}),
        (ran(254, "npm error enoent Could not read package.json: Error: ENOENT"), {"package.json"}),
        (ran(101, "error: could not find `Cargo.toml` in `.` or any parent directory"), {"Cargo.toml"}),
        (ran(2, "make: *** No targets specified and no makefile found.  Stop."), {"makefile"}),
    ],
)
def test_what_is_missing_with_and_without_the_patch_is_the_environments_fault(run, missing):
    assert run.missing == missing
    assert is_environments_fault(run, run, "Make pytest and jest pass", "")
    assert not is_environments_fault(run, PASSED, "Fix it", "")


@pytest.mark.parametrize(
    "run",
    [
        FAILED,
        ran(1, "./check.sh: 2: optional: not found\nFAIL: test_add"),
        ran(1, "ModuleNotFoundError: No module named 'app.slugs'"),
        ran(1, "Error: Cannot find module './slugs'"),
        ran(1, NODE_LACKS.replace("[]", "[ './test.js' ]")),
        ran(1, "cat: out.txt: No such file or directory"),
        ran(1, "KeyError: user: not found\n1 failed"),
    ],
)
def test_a_check_that_ran_and_failed_is_the_agents_to_mend(run):
    assert not run.could_not_run


def test_what_the_job_was_to_write_is_the_agents_to_mend():
    assert not is_environments_fault(NO_SLUGS, NO_SLUGS, "Write slugs.py", "")
    assert not is_environments_fault(NO_SCRIPT, NO_SCRIPT, "Add check.sh", "")


def test_a_tool_that_only_the_patched_tree_reaches_is_the_agents_if_the_patch_brought_it_in():
    assert is_environments_fault(NO_JEST, FAILED, "Fix it", "+return a + b")
    assert not is_environments_fault(NO_JEST, FAILED, "Fix it", '+"test": "jest"')
    assert not is_environments_fault(NO_SLUGS, FAILED, "Fix it", "+import slugs")
