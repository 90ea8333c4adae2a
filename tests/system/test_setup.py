"""Set-up, clean verify, the untouched commit and protected paths, on a real worker."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.agents import agent
from tests.support.fleet import Fleet, categories
from tests.support.real_clis import BACKENDS, MOCKS, SAY, SHELL
from tests.support.redis_server import RedisServer
from tests.support.repos import commit, git, make_repo
from tests.support.tools import program
from tests.support.waiting import until

SECRET = "made-up-0123456789"
AGENT = agent(r"""prompt=$(cat); eval "$(echo "$prompt" | sed -n 's/^\$ //p')"; echo "$prompt" | tail -n +2; echo ok""")

# The smallest build backend, so that pip makes real installs with no network.
BUILD_BACKEND = """
import os, zipfile
def _wheel(folder, files):
    files |= {
        "calc-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n",
        "calc-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "calc-1.dist-info/entry_points.txt": "[console_scripts]\\ncheck-calc = calc:check\\n",
        "calc-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(f"{folder}/calc-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "calc-1-py3-none-any.whl"
def build_editable(folder, *_, **__):
    return _wheel(folder, {"calc.pth": os.path.abspath("src")})
def build_wheel(folder, *_, **__):
    return _wheel(folder, {"calc.py": open("src/calc.py").read()})
"""
PYTHON_PROJECT = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": BUILD_BACKEND,
    "src/calc.py": "VALUE = 0\ndef check():\n    print('value', VALUE)\n    assert VALUE\n",
}
NODE_PROJECT = {
    "package.json": '{"name": "app", "scripts": {"test": "checker"}, "dependencies": {"checker": "file:checker"}}',
    "checker/package.json": '{"name": "checker", "version": "1.0.0", "bin": "run.js"}',
    "checker/run.js": "#!/usr/bin/env node\nprocess.exit(require(process.cwd() + '/index.js') ? 0 : 1)\n",
    "index.js": "module.exports = 0\n",
}
BUILD = "mkdir -p out; echo '#!/bin/sh' | cat - main.sh > out/app; chmod +x out/app"


def sh(script):
    return ["sh", "-ec", script]


def python_project(install_option):
    install = f"uv venv -q --python {sys._base_executable} env; uv pip install -q --offline -p env {install_option} ."
    return PYTHON_PROJECT, {"setup": sh(install), "verify": ["env/bin/check-calc"]}


def repositories(log):
    """By name: each one's files and settings. Unconfined commands count their runs in `log`."""
    return {
        "editable": python_project("-e"),
        "copied": python_project(""),
        "linked": (
            {"pkg/index.js": "good\n", "lock": ""},
            {"setup": sh("cp -r pkg copies"), "setup_inputs": ["lock"], "verify": sh("grep good copies/*")},
        ),
        "built": (
            {"main.sh": "true\n"},
            {"setup": sh(BUILD), "verify": sh(f"if [ -e rebuild ]; then {BUILD}; fi; out/app")},
        ),
        "vendored": (
            {"a": ""},
            {"setup": sh("cat lib/code > installed"), "setup_inputs": ["*.lock"], "verify": sh("grep good installed")},
        ),
        "node": (
            NODE_PROJECT,
            {
                "setup": ["npm", "install", "--offline", "--no-audit"],
                "verify": ["npm", "test"],
                "env": {"npm_config_update_notifier": "false"},
            },
        ),
        "home": (
            {"a": "1\n"},
            {
                "setup": sh(
                    'mkdir -p ~/.local/bin; printf "#!/bin/sh\\ncat $PWD/a $HOME/data\\n" > ~/.local/bin/tool;'
                    'chmod +x ~/.local/bin/tool; echo "key=$LOGIN" > ~/data; echo "using $LOGIN"; echo edited > a'
                ),
                "setup_pass_env": ["LOGIN"],
                "verify": sh('tool | grep -qx 2; test -z "$LOGIN"'),
            },
        ),
        "counted": (
            {"deps/a.lock": "good\n", "code": ""},
            {
                "setup": sh(f"echo >> {log}/counted.runs; grep good deps/a.lock || exit 7; cp deps/a.lock installed"),
                "setup_inputs": ["deps/*.lock"],
                "verify": sh('test ! -e ignored.pyc; grep -qx "$(cat deps/a.lock)" installed'),
            },
        ),
        "held": (
            {"a": ""},
            {"setup": sh(f"echo >> {log}/held.runs; until [ -e {log}/go ]; do sleep 0.05; done; :> made")},
        ),
        "exclusive": (
            {"code": "", "base.lock": ""},
            {
                "setup": sh("test ! -e a.lock || test ! -e b.lock; cat *.lock code > installed || :"),
                "setup_inputs": ["*.lock"],
                "verify": sh("! grep -q bad code"),
                "require_green_base": True,
            },
        ),
        "broken": ({"a": ""}, {"setup": sh(r"printf 'no \033[31msuch\033[0m package'; exit 3")}),
        "red": ({"a": ""}, {"verify": sh(f"test -s a || echo >> {log}/red.runs; echo 1 test failed; exit 1")}),
        "green": ({"a": ""}, {"verify": sh(f"test -e {log}/green.ok"), "require_green_base": True}),
        "guarded": ({".github/ci.yml": "ci\n", "a": "a\n"}, {"protected": [".github/**"]}),
    }


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("setup")
    with RedisServer() as redis, Fleet(folder, redis, tools=["npm", "node"]) as fleet:
        for name in ("uv", "bwrap"):
            if not (fleet.bin / name).exists():
                (fleet.bin / name).symlink_to(program(name))
        repos = {}
        for name, (files, settings) in repositories(folder).items():
            repos[name] = {"url": str(make_repo(folder / name / "source", files)), **settings}
        mounts = [str(fleet.bin), program("uv"), sys.base_prefix]
        fleet.configure(backends={"a": AGENT}, repos=repos, retry={"attempts": 2}, sandbox={"mounts": mounts})
        (folder / "home" / "login").write_text("the worker's login")
        fleet.worker(env={"LOGIN": SECRET})
        yield fleet


def submit(fleet, repo, script, **options):
    return fleet.client.submit(f"$ {script}\n", repo=repo, access="edit", **options)


def run(fleet, repo, script, **options):
    return fleet.client.wait(submit(fleet, repo, script, **options).id, 120)


def checks(attempt):
    return [(check.name, check.passed, check.cached) for check in attempt.checks]


def runs(fleet, name):
    path = fleet.folder / f"{name}.runs"
    return len(path.read_text()) if path.exists() else 0


@pytest.mark.parametrize("sandbox", [False, True])
def test_attempts_that_start_together_share_one_set_up_and_each_imports_its_own_code(fleet, sandbox):
    script = "sed -i 's/= 0/= {}/' src/calc.py; env/bin/check-calc"
    submitted = [submit(fleet, "editable", script.format(value), sandbox=sandbox) for value in (1, 2, 3)]
    jobs = [fleet.client.wait(job.id, 120) for job in submitted]

    assert [job.error for job in jobs] == [None] * 3
    assert sorted(job.attempts[0].checks[0].cached for job in jobs) == [False, True, True]
    for value, job in enumerate(jobs, 1):
        assert f"value {value}" in job.result.text
        assert job.attempts[0].checks[-1].output == f"value {value}\n"
        assert job.result.changed_files == ("src/calc.py",)


def test_a_set_up_that_installs_a_copy_of_the_code_runs_again_for_the_patch(fleet):
    job = run(fleet, "copied", "sed -i 's/= 0/= 5/' src/calc.py")
    assert checks(job.attempts[0]) == [("setup", True, False), ("setup-verify", True, False), ("verify", True, False)]
    assert "Make the install editable" in job.result.warnings[0]


def test_verify_never_tests_set_up_s_copy_of_an_older_file_whichever_tool_made_it(fleet):
    better = run(fleet, "linked", "echo good 2 > pkg/index.js")
    assert better.attempts[0].checks[-1].output == "good 2\n"
    assert better.result.warnings[0].endswith("old copies of: pkg/index.js")

    earlier = run(fleet, "linked", "echo 2 > lock")
    later = run(fleet, "linked", "echo good 3 > pkg/index.js", after=[earlier.id])
    assert later.attempts[0].checks[-1].output == "good 3\n"

    commit(fleet.folder / "linked" / "source", {"pkg/index.js": "good 4\n"})
    unrelated = run(fleet, "linked", "touch other.js")
    assert checks(unrelated.attempts[0]) == [("setup", True, False), ("verify", True, False)]


def test_a_verify_that_may_have_run_a_build_of_older_code_says_so(fleet):
    broken = run(fleet, "built", "echo false > main.sh")
    assert re.match("Verify may have tested old code.*: out/app. ", broken.result.warnings[0])
    assert run(fleet, "built", "touch README").result.warnings == ()

    commit(fleet.folder / "built" / "source", {"main.sh": "true again\n"})
    assert run(fleet, "built", "touch README").result.warnings == broken.result.warnings
    assert run(fleet, "built", "touch rebuild").result.warnings == ()


def test_set_up_runs_again_for_a_patch_or_a_commit_that_moves_a_submodule(fleet):
    source = fleet.folder / "vendored" / "source"
    library = make_repo(source / "lib", {"code": "good 1\n"})
    commit(library, {"code": "good 2\n"})
    commit(source, {".gitmodules": '[submodule "lib"]\npath = lib\nurl = ./lib\n'})

    moved = run(fleet, "vendored", "git -C lib checkout -q HEAD~")
    assert moved.attempts[0].checks[-1].output == "good 1\n"
    assert moved.result.warnings[0].startswith("No committed file matches setup_inputs")

    commit(library, {"code": "good 3\n"})
    git(source, "commit", "-am", "move the submodule")
    assert run(fleet, "vendored", "cat installed").result.text.startswith("good 3")


@pytest.mark.parametrize("sandbox", [False, True])
def test_node_modules_works_and_stays_out_of_the_patch(fleet, sandbox):
    job = run(fleet, "node", "sed -i s/0/1/ index.js; echo // >> checker/run.js", sandbox=sandbox)
    assert job.error is None
    assert (job.result.changed_files, job.result.warnings) == (("checker/run.js", "index.js"), ())
    assert "new mode" not in job.result.patch  # npm made that file executable


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_tool_in_set_up_s_home_works_without_its_secret_or_its_edits(fleet, sandbox):
    job = run(fleet, "home", 'tool; echo 2 > a; echo "[$LOGIN]"; cat ~/login', sandbox=sandbox)

    assert job.result.text.startswith(f"1\nkey={'x' * len(SECRET)}\n[]")
    assert ("the worker's login" in job.result.text) is not sandbox
    assert job.result.warnings == (
        "Set-up's changes to tracked files were discarded: a",
        "Set-up left the value of LOGIN in files, where it was overwritten: ~/data",
    )
    assert [(check.name, check.output) for check in job.attempts[0].checks] == [
        ("setup", "using [redacted]\n"),
        ("verify", ""),
    ]
    assert SECRET not in job.model_dump_json() + "".join(chunk.text for chunk in fleet.client.logs(job.id))


def test_set_up_runs_once_for_each_value_of_its_inputs_and_no_agent_spoils_it(fleet):
    source = fleet.folder / "counted" / "source"
    spoiler = run(fleet, "counted", "echo bad > installed; touch ignored.pyc; echo 1 > code")
    assert spoiler.result.changed_files == ("code",)  # and verify saw neither of the other two
    commit(source, {"code": "later"})
    assert run(fleet, "counted", "cat installed").result.text.startswith("good")
    assert runs(fleet, "counted") == 1

    upgrade = run(fleet, "counted", "echo good 2 > deps/a.lock")
    assert checks(upgrade.attempts[0]) == [
        ("setup", True, True),
        ("setup-verify", True, False),
        ("verify", True, False),
    ]
    follower = run(fleet, "counted", "cat installed; echo 2 > code", after=[upgrade.id])
    assert (follower.result.text[:6], runs(fleet, "counted")) == ("good 2", 2)

    mistake = run(fleet, "counted", "[ $JOB_ATTEMPT = 2 ] || echo bad > deps/a.lock")
    assert categories(mistake) == [("a", "verify_failed"), ("a", None)]
    assert "made the repository's set-up run again" in mistake.result.text

    commit(source, {"deps/b.lock": ""})
    assert checks(run(fleet, "counted", "true").attempts[0])[0] == ("setup", True, False)

    for saved in (fleet.folder / "tmp").glob("shunter-setups-*/*/*/checkout/installed"):
        saved.write_text("spoiled on disk")
    assert run(fleet, "counted", "cat installed").result.text.startswith("good")


def test_a_waiting_job_takes_over_a_set_up_whose_job_is_cancelled_or_whose_worker_is_killed(fleet):
    def await_runs(count):
        until(lambda: runs(fleet, "held") == count, 60)

    doomed_worker = fleet.worker("--queue", "doomed")
    doomed = submit(fleet, "held", "ls", queue="doomed")
    await_runs(1)
    cancelled = fleet.await_job(submit(fleet, "held", "ls"), "running")
    doomed_worker.kill()
    await_runs(2)
    last = fleet.await_job(submit(fleet, "held", "ls"), "running")
    fleet.client.cancel_many([cancelled.id, doomed.id])
    await_runs(3)
    (fleet.folder / "go").touch()

    assert "made" in fleet.client.wait(last.id, 60).result.text
    assert fleet.client.wait(cancelled.id, 60).state == "cancelled"


def test_an_agent_gets_to_mend_a_merge_on_which_set_up_fails(fleet):
    sides = [submit(fleet, "exclusive", f"echo {name} > {name}.lock") for name in "ab"]
    job = run(fleet, "exclusive", "rm b.lock", after=sides, merge=True)
    assert (job.error, job.result and job.result.changed_files) == (None, ("a.lock",))
    assert checks(job.attempts[0])[:2] == [("setup", False, False), ("setup", True, True)]
    assert job.result.warnings[0].startswith("Set-up failed on the work that this job started from")


def test_a_conflict_in_the_code_does_not_cost_its_agent_the_merged_dependencies(fleet):
    sides = [submit(fleet, "exclusive", script) for script in ("echo dep > c.lock; echo 1 > code", "echo 2 > code")]
    job = run(fleet, "exclusive", "head -1 installed > code", after=sides, merge=True)
    assert job.result.patch.count("+dep") == 2


@pytest.mark.parametrize("mistake", ["echo bad > code", "touch a.lock b.lock"], ids=["verify", "set-up"])
def test_a_follow_up_gets_to_mend_what_failed(fleet, mistake):
    failed = run(fleet, "exclusive", mistake)
    assert failed.error.category == "verify_failed"
    job = fleet.client.wait(fleet.client.follow_up(failed.id, "Mend it\n$ echo good > code; rm -f b.lock").id, 120)
    assert job.error is None


def test_a_failed_set_up_has_its_output_and_pays_for_no_agent(fleet):
    job = run(fleet, "broken", "true")
    [attempt] = job.attempts
    assert (job.error.category, attempt.exit_code, checks(attempt)) == ("workspace", None, [("setup", False, False)])
    assert "Set-up failed" in job.error.message
    assert "exited with 3: no such package" in job.error.message
    assert "setup failed in " in fleet.cli("show", job.id).stdout


def test_a_failing_verify_is_run_once_on_the_untouched_commit_and_that_is_said(fleet):
    jobs = [run(fleet, "red", "echo 1 > a") for _ in range(2)]
    assert runs(fleet, "red") == 1
    assert checks(jobs[1].attempts[0]) == [("verify", False, False), ("verify-base", False, True)]
    for text in (jobs[1].error.message, jobs[0].attempts[0].feedback):
        assert f"also fails on the untouched commit {jobs[0].base_commit[:12]}" in text


def test_require_green_base_pays_for_no_agent_until_the_base_passes(fleet):
    job = run(fleet, "green", "echo 1 > a")
    assert [attempt.exit_code for attempt in job.attempts] == [None]
    assert "require_green_base" in job.error.message

    (fleet.folder / "green.ok").touch()
    fleet.client.retry(job.id)
    assert fleet.client.wait(job.id, 60).state == "succeeded"


@pytest.mark.parametrize("sandbox", [False, True])
def test_a_patch_that_touches_a_protected_path_is_rejected_with_feedback(fleet, sandbox):
    job = run(fleet, "guarded", "echo b > a; [ $JOB_ATTEMPT = 2 ] || mv .github/ci.yml ci.yml", sandbox=sandbox)
    assert categories(job) == [("a", "verify_failed"), ("a", None)]
    assert "The patch touches protected paths: .github/ci.yml" in job.result.text


@pytest.mark.parametrize("name", MOCKS)
def test_an_unconfined_cli_has_set_up_s_home_and_keeps_its_sessions_in_its_own(tmp_path, name):
    source = make_repo(tmp_path / "source", {"a": ""})
    repo = {"url": str(source), "setup": sh("echo from-set-up > ~/note")}
    replies = [SHELL[name]("cp ~/note a"), SAY[name]("Done.")]
    with RedisServer() as redis, Fleet(tmp_path / "fleet", redis) as fleet, MOCKS[name](replies) as api:
        backend = BACKENDS[name](api, tmp_path)
        backend["env"].pop("CODEX_HOME", None)
        fleet.start(backends={name: backend}, repos={"r": repo}, sandbox={"mode": "container"})
        job = fleet.run(repo="r", access="edit")

    assert "+from-set-up" in job.result.patch
    assert list(Path(backend["env"]["HOME"]).rglob(f"*{job.result.session_id[:8]}*.jsonl"))
