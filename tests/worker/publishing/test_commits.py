"""A plan's commits, pushed to a bare repository on this machine."""

from datetime import UTC, datetime

import pytest

from shunter import Settings
from shunter.settings.repos import RepoSettings
from shunter_worker.process import Supervisor
from shunter_worker.publishing.errors import TryLater
from shunter_worker.publishing.plan import Plan, PlannedCommit
from shunter_worker.publishing.remote import Remote
from shunter_worker.workspace import Workspaces
from tests.support.repos import commit, git, make_repo

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def clone(tmp_path):
    return make_repo(tmp_path / "clone", {"a.txt": "a\n"})


@pytest.fixture
def plan(clone):
    """Two commits, as a build has one for each feature."""
    base = git(clone, "rev-parse", "HEAD")
    git(clone, "checkout", "--detach")
    commits = []
    for name in ("one", "two"):
        patch = git(clone, "diff", base, commit(clone, {f"{name}.txt": "x\n"})) + "\n"
        commits.append(PlannedCommit(f"job{name}", patch, f"Add {name}", NOON))
    git(clone, "checkout", "main")
    return Plan(base, tuple(commits), "title", "body")


@pytest.fixture
def remote(tmp_path, clone, plan):
    repo = RepoSettings(url=str(clone), commit_author="Night Bot <bot@example.com>")
    supervisor = Supervisor(60)
    supervisor.start()
    workspaces = Workspaces(Settings(work_dir=tmp_path), supervisor)
    with workspaces, workspaces.bare(repo, plan.base_commit, lambda: False) as repository:
        yield Remote(repository, repo)
    supervisor.close()


def test_a_plan_gives_the_same_commits_every_time_and_is_found_under_later_ones(clone, plan, remote):
    last = remote.push(plan, "first", plan.base_commit)

    assert remote.push(plan, "second", plan.base_commit) == last
    log = git(clone, "log", "--reverse", "--name-only", "--format=%s by %an <%ae>", "main..first")
    assert log.split("\n") == [
        *("Add one by Night Bot <bot@example.com>", "", "one.txt"),
        *("Add two by Night Bot <bot@example.com>", "", "two.txt"),
    ]
    git(clone, "checkout", "first")
    assert remote.find(plan, commit(clone, {"theirs.txt": "x\n"})) == last
    assert remote.find(plan, git(clone, "rev-parse", f"{last}~")) is None


def test_a_commit_that_arrives_just_before_the_push_is_not_lost(clone, plan, remote):
    git(clone, "checkout", "-b", "work")
    theirs = commit(clone, {"theirs.txt": "x\n"})
    git(clone, "checkout", "main")

    with pytest.raises(TryLater):
        remote.push(plan, "work", plan.base_commit)
    remote.push(plan, "work", theirs)

    assert git(clone, "rev-parse", "work~2") == theirs
    assert git(clone, "ls-tree", "--name-only", "work").split() == ["a.txt", "one.txt", "theirs.txt", "two.txt"]
