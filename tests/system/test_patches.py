"""What a caller gets of an agent's changes, from a real worker."""

import json

from tests.support.agents import agent
from tests.support.fleet import categories
from tests.support.mock_apis import claude
from tests.support.real_clis import claude_backend
from tests.support.repos import git, make_repo

SECRET = "made-up-secret-0123456789"
FIX = "echo fixed >> calc.py"


def start(fleet, backends, repo=None, env=None, attempts=1):
    source = make_repo(fleet.folder / "source", {"calc.py": "# for postgres\n", ".gitignore": "lib/\n"})
    repos = {"r": {"url": str(source), **(repo or {})}}
    fleet.configure(backends=backends, repos=repos, retry={"attempts": attempts}).worker(env=env)
    return source


def test_a_patch_is_never_rewritten_and_one_that_adds_a_secret_is_withheld(fleet):
    leak = "echo $MY_TOKEN > config.py; cp config.py a.bak"
    backends = {
        "exact": agent(r"printf 'import postgres_driver\r\n' >> calc.py; printf 'caf\351' > latin; echo done"),
        "leaks": agent(f"{leak}; cp config.py x$MY_TOKEN; echo done", "cat", pass_env=["MY_TOKEN"]),
        "crashes": agent(f"{leak}; exit 1", pass_env=["MY_TOKEN"]),
    }
    env = {"MY_TOKEN": SECRET, "POSTGRES_PASSWORD": "postgres"}
    source = start(fleet, backends, {"verify_pass_env": ["POSTGRES_PASSWORD"]}, env, attempts=2)

    exact = fleet.run(repo="r", access="edit", chain=["exact"])
    assert fleet.cli("apply", exact.id, "--repo", source).returncode == 0
    assert (source / "calc.py").read_bytes() == b"# for postgres\nimport postgres_driver\r\n"
    assert ((source / "latin").read_bytes(), exact.result.warnings) == (b"caf\xe9", ())

    leaked = fleet.run(repo="r", access="edit", chain=["leaks"])
    crashed = fleet.run(repo="r", access="edit", chain=["crashes"])
    assert categories(leaked) == [("leaks", "verify_failed"), ("leaks", None)]
    assert "MY_TOKEN in config.py" in leaked.result.text  # the second attempt's prompt
    for job in (leaked, crashed):
        assert "withheld, as it adds a secret: the value of MY_TOKEN in config.py" in job.attempts[0].error.message
        assert job.attempts[0].patch is None
        assert job.attempts[0].why_no_patch.startswith("The patch is withheld")
        assert job.attempts[0].warnings == ("Left out of the patch, as by-products: a.bak",)
        assert SECRET not in json.dumps(job.model_dump(mode="json"))


def test_the_result_names_what_the_patch_lacks_and_by_products_are_no_change(fleet):
    backends = {
        "stashes": agent(f"{FIX}; echo test > test.py; git stash -q; mkdir lib; echo x > lib/ops.py; echo done"),
        "looks": agent("mkdir __pycache__; echo x > __pycache__/calc.pyc; echo I could not find the bug"),
        "clashes": agent(f"git worktree add -q w; echo other > w/calc.py; {FIX}; echo done"),
    }
    start(fleet, backends, {"verify": ["sh", "-c", "echo formatted >> test.py; touch report"]})

    result = fleet.run(repo="r", require_changes=True, chain=["stashes"]).result
    assert result.changed_files == ("test.py",)
    assert sorted(result.warnings) == [
        "Left out of the patch, as changes that the verify command made: test.py",
        "Left out of the patch, as ignored: lib/ops.py",
        "Left out of the patch, as work that is only in stash@{0}: calc.py",
    ]
    error = fleet.run(repo="r", require_changes=True, chain=["looks"]).error
    assert (error.category, "by-products: __pycache__/" in error.message) == ("verify_failed", True)
    assert "clash with those in the checkout: w (calc.py)" in fleet.run(repo="r", chain=["clashes"]).error.message


def test_the_fix_that_real_claude_makes_after_enter_worktree_is_the_patch(fleet):
    script = [claude.tool("EnterWorktree", {"name": "fix"}), claude.tool("Bash", {"command": f"{FIX}; pwd"})]
    with claude.MockAnthropic([*script, claude.text("Done.")]) as api:
        verify = {"verify": ["grep", "-q", "fixed", "calc.py"]}
        source = start(fleet, {"claude": claude_backend(api, fleet.folder)}, verify)
        job = fleet.run(repo="r", require_changes=True)
    assert (job.state, job.result.changed_files) == ("succeeded", ("calc.py",))
    assert fleet.cli("apply", job.id, "--repo", source).returncode == 0
    assert git(source, "diff", "--numstat") == "1\t0\tcalc.py"
