"""Refs after other jobs, jobs without a repository, checks that cannot run, and LFS, on one real worker."""

import pytest

from tests.support.agents import agent
from tests.support.fleet import Fleet, categories
from tests.support.redis_server import RedisServer
from tests.support.repos import commit, git, make_repo
from tests.support.tools import program

FILES = {
    "calc.py": "a - b\n",
    "Makefile": "test:\n\tno-such-tool\n",
    "package.json": '{"scripts": {"test": "no-such-tool"}}',
    "check.sh": "true\n",
}
CHECKS = {
    "npm": ["npm", "test"],
    "make": ["make", "test"],
    "module": ["python3", "-m", "no_such_tool"],
    "later": ["sh", "-c", "grep -q + calc.py && no-such-tool"],
    "script": ["sh", "check.sh"],
}
FIX = "echo 'a + b' > calc.py; echo done"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its agent runs the last line of its prompt that starts with `$ `."""
    folder = tmp_path_factory.mktemp("given")
    tools = [program(name) for name in ("npm", "node", "make", "python3", "git-lfs")]
    with RedisServer() as redis, Fleet(folder / "fleet", redis, tools=tools) as fleet:
        source = make_repo(folder / "checks", FILES)
        repos = {name: {"url": str(source), "verify": verify} for name, verify in CHECKS.items()}
        repos |= {name: {"url": str(folder / name)} for name in ("refs", "lfs")}
        script = r"""eval "$(sed -n 's/^\$ //p' | tail -1)" """
        fleet.start(backends={"a": agent(script)}, repos=repos, retry={"attempts": 2})
        yield fleet


def run(site, script, **options):
    return site.run(f"$ {script}\n", access="edit", **options)


@pytest.mark.parametrize("repo", ["npm", "make", "module", "later"])
def test_a_check_that_cannot_work_here_buys_no_second_attempt(site, repo):
    job = run(site, FIX, repo=repo)
    assert categories(job) == [("a", "workspace")]
    assert "lacks no-such-tool" in job.error.message.replace("_", "-")
    assert "+a + b" in job.attempts[0].patch


def test_a_missing_tool_that_the_patch_brought_in_is_the_agents_fault(site):
    job = run(site, "echo no-such-tool > check.sh; echo done", repo="script")
    assert categories(job) == [("a", "verify_failed")] * 2


def test_a_job_after_another_runs_on_the_ref_that_it_names(site):
    source = make_repo(site.folder.parent / "refs", FILES)
    first = run(site, FIX, repo="refs", ref="main")

    def after_first(ref, *commits):
        git(source, "switch", "-C", ref, first.base_commit)
        for files in commits:
            commit(source, files)
        return run(site, "cat calc.py later", repo="refs", ref=ref, after=[first.id])

    fix, later = {"calc.py": "a + b\n"}, {"later": "later\n"}
    for ref in ("pr-1", "main"):
        holding = after_first(ref, fix, later | {"calc.py": "b + a\n"})
        assert (holding.result.text, holding.result.patch) == ("b + a\nlater", "")
        assert holding.base_commit == git(source, "rev-parse", ref)

    lacking = after_first("other", later)
    assert (lacking.result.text, lacking.result.changed_files) == ("a + b\nlater", ("calc.py",))

    conflicting = after_first("rival", {"calc.py": "a * b\n"})
    assert (categories(conflicting), conflicting.attempts[0].exit_code) == ([("a", "workspace")], None)
    assert "conflicts in calc.py" in conflicting.error.message

    git(source, "branch", "-f", "main", "rival")
    stage = run(site, "cat calc.py", repo="refs", ref="main", after=[first.id])
    assert (stage.result.text, stage.base_commit) == ("a + b", first.base_commit)
    assert "main has moved" in stage.result.warnings[0]


def test_the_files_of_a_job_without_a_repository_are_named(site):
    first = run(site, FIX, repo="script")
    litter = "mkdir -p out node_modules/x; touch node_modules/x/i.js a.pyc"
    written, never_had = run(site, f"{litter}; touch out/r.md; echo done", after=[first.id]).result.warnings
    assert (written.endswith("not kept: out/r.md"), never_had.endswith("calc.py")) == (True, True)
    assert run(site, f"{litter}; echo done").result.warnings == ()
    (many,) = run(site, "for a in a b c d e; do touch ${a}1 ${a}2 ${a}3; done; echo done").result.warnings
    assert many.endswith("d1 and 5 more")


def test_an_edit_to_an_lfs_file_is_applied_to_the_users_data(site):
    source = make_repo(site.folder.parent / "lfs", FILES)
    git(source, "lfs", "install", "--local")
    commit(source, {".gitattributes": "*.csv filter=lfs -text\n", "[a].csv": "1,ann\n"})

    job = run(site, "echo 2,bob >> '[a].csv'; echo done", repo="lfs")
    assert site.cli("apply", job.id, "--repo", source).returncode == 0
    assert (source / "[a].csv").read_text() == "1,ann\n2,bob\n"
