"""Files that an agent hides from git, or has git hide from it."""

import pytest

from tests.support.tools import program
from tests.worker.workspace.repos import applied, contents, sh

FIX = "echo fix >> a.txt"
COMMIT_IN_D = "echo fix >> d/b.txt; echo new > d/new; git add -A; git commit -qm fix"
CASES = {
    "a cone": (f"git sparse-checkout set e; {FIX}", ("a.txt",)),
    "committed work": (f"{COMMIT_IN_D}; git sparse-checkout set e", ("d/b.txt", "d/new")),
    "a sparse index": (f"{COMMIT_IN_D}; git sparse-checkout set --sparse-index e", ("d/b.txt", "d/new")),
    "true deletions": ("git sparse-checkout set e; git rm -q --sparse d/b.txt; rm a.txt", ("a.txt", "d/b.txt")),
    "a file in a folder's place": ("git sparse-checkout set e; echo x > d", ("d", "d/b.txt")),
    "skip-worktree": ("git update-index --skip-worktree a.txt d/b.txt; rm d/b.txt; " + FIX, ("a.txt",)),
    "assume-unchanged": ("git update-index --assume-unchanged a.txt d/b.txt; rm -r d; " + FIX, ("a.txt", "d/b.txt")),
}


@pytest.mark.parametrize(("script", "files"), CASES.values(), ids=CASES)
def test_a_hidden_file_is_no_deletion_and_is_back_for_verify(check_out, source, script, files):
    checkout = check_out()
    sh(checkout.path, script)
    while_running = checkout.collector.peek()
    changes = checkout.changes()
    assert (changes.files, while_running.patch) == (files, changes.patch)
    assert applied(source, changes.patch) == contents(checkout.path)


def test_hidden_files_are_named_and_a_hidden_gitignore_still_holds(attempt, source):
    source.commit("echo '*.log' > .gitignore")
    changes, _ = attempt("git sparse-checkout set --no-cone /d/; echo x > d/run.log")
    assert (changes.changed, changes.warnings[0].partition(": ")[2]) == (False, ".gitignore, a.txt")


def test_another_work_tree_may_be_sparse_too(attempt):
    changes, _ = attempt(f"git worktree add -q w; cd w; git sparse-checkout set e; {FIX}")
    assert changes.files == ("a.txt",)


def test_a_hidden_lfs_file_comes_back_with_its_data(attempt, source):
    program("git-lfs")
    source.commit("git lfs install --local; git lfs track '*.csv'; echo 1,2 > d/data.csv")
    changes, left = attempt("git sparse-checkout set e; test ! -e d/data.csv")
    assert (changes.files, left) == ((), contents(source.path))
