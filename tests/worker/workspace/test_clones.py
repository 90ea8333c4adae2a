"""A checkout behaves as the user's clone does, or says why it cannot."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from shunter.settings.repos import RepoSettings
from shunter_worker.workspace import WorkspaceError
from tests.support.tools import program
from tests.worker.workspace.repos import Source, contents, never, sh

GIT = "git -c protocol.file.allow=always"
ROWS = "id,name\n1,ann"


@contextmanager
def opened(workspaces, url, ref=None, **settings):
    repo = RepoSettings(url=str(url), **settings)
    with workspaces.folder() as folder:
        yield workspaces.checkout(folder, repo, workspaces.resolve(repo, ref, never), None, never)


def seen(workspaces, url, script, ref=None):
    with opened(workspaces, url, ref) as checkout:
        return sh(checkout.path, script)


def refusal(workspaces, url):
    with pytest.raises(WorkspaceError) as caught:
        seen(workspaces, url, ":")
    return caught.value.failure


@pytest.fixture
def as_remote(tmp_path, workspaces):
    """A URL that is no path, though the worker's git configuration leads it to one."""
    (tmp_path / "home" / ".gitconfig").write_text(f'[url "file://{tmp_path}/"]\ninsteadOf = https://example.com/\n')
    return lambda name: f"https://example.com/{name}"


@pytest.fixture
def nested(source, tmp_path):
    """`source` has the submodule dep, which has the submodule inner. Both URLs are relative."""
    Source(tmp_path / "inner").commit("echo inner > inner.txt")
    Source(tmp_path / "dep").commit(f"echo dep > util.py; {GIT} submodule -q add ../inner 'in ner'")
    source.commit(f"{GIT} submodule -q add --name lib.v1 ../dep dep")
    return source


@pytest.fixture
def with_lfs(source):
    program("git-lfs")
    source.commit(f"git lfs install --local; git lfs track '*.csv'; echo '{ROWS}' > 'my data.csv'; : > empty.csv")
    return source


def test_branches_tags_and_history_are_as_in_a_clone(workspaces, source, as_remote):
    sh(source.path, "git tag -am one v1.0; git branch work; git switch -qc pr")
    source.commit("echo x > x")
    sh(source.path, "git switch -q main")
    script = """git diff --name-only main...HEAD; git diff --name-only origin/main...origin/pr; git describe --abbrev=0
        git symbolic-ref refs/remotes/origin/HEAD; git rev-list --count HEAD; git rev-list --count work; git remote"""
    for url in (source.path, as_remote("source")):
        assert seen(workspaces, url, script, "pr").split() == ["x", "x", "v1.0", "refs/remotes/origin/main", "2", "1"]


def test_a_later_checkout_follows_new_moved_and_deleted_refs(workspaces, source):
    commit = source.commit("git tag old; git branch a")
    seen(workspaces, source.path, ":", commit)
    sh(source.path, "git tag -d old; git tag new; git branch -m a a/b")
    assert seen(workspaces, source.path, "git tag; git branch --list 'a*'", commit).split() == ["new", "a/b"]


def test_a_users_clone_gives_its_own_remote_branches_and_excludes(workspaces, source, tmp_path):
    sh(source.path, "git branch theirs")
    sh(tmp_path, "git clone -q source clone; cd clone; git commit -q --allow-empty -m unpushed")
    sh(tmp_path / "clone", "mkdir -p .git/info; echo .mine/ > .git/info/exclude; git worktree add -q ../linked")
    script = "mkdir .mine; : > .mine/x; git status -s; git log --format=%s origin/main..main; git log -0 origin/theirs"
    for name in ("clone", "linked"):
        with opened(workspaces, tmp_path / name) as checkout:
            assert sh(checkout.path, script) == "unpushed"
            assert checkout.changes().files == ()


@pytest.mark.parametrize("omitted", ["blob:none", "tree:0"])
def test_a_partial_clone_has_its_whole_history_or_is_named(open_workspaces, source, tmp_path, omitted):
    source.commit("git config uploadpack.allowFilter true; echo new > a.txt")
    sh(tmp_path, f"git clone -q --filter={omitted} {source.path.as_uri()} partial")
    clone = tmp_path / "partial"
    sh(clone, "echo mine > a.txt; git commit -qam mine")
    before = contents(clone, skip="")
    assert seen(open_workspaces(), clone, "cat a.txt; git show HEAD~2:a.txt | wc -l").split() == ["mine", "100"]
    assert contents(clone, skip="") == before
    shutil.rmtree(source.path)
    assert "partial clone" in refusal(open_workspaces(), clone).message


def test_history_follows_a_shallow_clone_that_is_deepened(workspaces, source, tmp_path):
    source.commit("echo x > x")
    sh(tmp_path, f"git clone -q --depth 1 {source.path.as_uri()} shallow")
    counts = [seen(workspaces, tmp_path / "shallow", "git rev-list --count HEAD") for _ in range(2)]
    sh(tmp_path / "shallow", "git fetch -q --unshallow")
    assert [*counts, seen(workspaces, tmp_path / "shallow", "git rev-list --count HEAD")] == ["1", "1", "2"]


def test_nested_submodules_are_filled_from_a_remote_and_for_a_clone_that_lacks_them(
    workspaces, nested, as_remote, tmp_path
):
    sh(tmp_path, "mkdir far; git clone -q source far/clone")
    for url in (as_remote("source"), tmp_path / "far" / "clone"):
        with opened(workspaces, url) as checkout:
            assert sh(checkout.path, "cat dep/util.py dep/in*/inner.txt; git status -s").split() == ["dep", "inner"]
            assert sh(checkout.path, "git submodule status --recursive | grep -c '^ '") == "2"
            assert checkout.changes().files == ()
            borrowed = {path.read_text().strip() for path in checkout.path.rglob("alternates")}
            assert borrowed == set(map(str, checkout.object_stores))


def test_a_submodule_comes_from_the_users_clone_though_it_was_never_pushed(open_workspaces, nested, tmp_path):
    nested.commit(f"{GIT} submodule -q update --init --recursive; (cd dep; echo mine > util.py; git commit -qam x)")
    sh(tmp_path, "rm -rf dep inner")
    assert seen(open_workspaces(), nested.path, "cat dep/util.py dep/in*/inner.txt").split() == ["mine", "inner"]
    sh(nested.path, "git submodule -q deinit -f dep")
    assert seen(open_workspaces(), nested.path, "cat dep/util.py") == "mine"


def test_a_submodule_that_cannot_be_had_is_named_unless_the_repository_goes_without(
    workspaces, nested, as_remote, tmp_path
):
    shutil.rmtree(tmp_path / "dep")
    failure = refusal(workspaces, as_remote("source"))
    assert ("submodule dep" in failure.message, failure.retryable) == (True, False)
    with opened(workspaces, as_remote("source"), submodules=False) as checkout:
        assert "submodules = false" in checkout.warnings[0]
    nested.commit("git config -f .gitmodules submodule.lib.v1.update none")
    with opened(workspaces, as_remote("source")) as checkout:
        assert "submodule dep was empty" in checkout.warnings[0]


def test_a_remote_repository_cannot_name_the_workers_own_folders_as_submodules(workspaces, nested, as_remote, tmp_path):
    nested.commit(f"git config -f .gitmodules submodule.lib.v1.url {tmp_path}/dep")
    assert "neither relative nor on the network" in refusal(workspaces, as_remote("source")).message


def test_lfs_files_hold_their_data_and_git_takes_them_for_unchanged(workspaces, with_lfs, as_remote, tmp_path):
    sh(tmp_path, "git clone -q source pointers")
    script = "touch *.csv; git status -s; echo 2,bob >> 'my data.csv'; git checkout -q .; cat my*.csv"
    for url in (with_lfs.path, as_remote("source"), tmp_path / "pointers"):
        assert seen(workspaces, url, script) == ROWS


def test_attempts_that_start_together_share_no_lfs_file(workspaces, with_lfs, as_remote):
    script = "cat my*.csv; git lfs checkout >&2; find . -type f -links +1; grep -rl example.com .git || :"
    with ThreadPoolExecutor() as pool:
        urls = [as_remote("source"), with_lfs.path] * 2
        assert list(pool.map(lambda url: seen(workspaces, url, script), urls)) == [ROWS] * 4


def test_lfs_data_that_cannot_be_had_is_named(workspaces, with_lfs, tmp_path, monkeypatch):
    shutil.rmtree(with_lfs.path / ".git" / "lfs" / "objects")
    assert "LFS data of my data.csv" in refusal(workspaces, with_lfs.path).message
    with opened(workspaces, with_lfs.path, lfs=False) as checkout:
        assert "lfs = false" in checkout.warnings[0]
    os.symlink(program("git"), tmp_path / "home" / "git")
    monkeypatch.setenv("PATH", str(tmp_path / "home"))
    assert "no git-lfs" in refusal(workspaces, with_lfs.path).message
