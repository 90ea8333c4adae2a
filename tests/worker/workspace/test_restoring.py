import pytest

from tests.worker.workspace.repos import contents, never, sh


@pytest.mark.parametrize(
    "script",
    [
        "echo more >> a.txt; chmod +x a.txt; printf '\\377\\0' > binary; ln -s a.txt link",
        "rm -r d; echo file > d; mv a.txt moved.txt",
        "rm a.txt; mkdir a.txt; printf 'crlf\\r\\n' > a.txt/inner",
        "echo '*.log' > .gitignore; echo kept > forced.log; git add -f forced.log",
        "git rm -qf start.txt",
        "true",
    ],
)
def test_a_restored_checkout_has_the_same_files_and_gives_the_same_patch(workspaces, source, attempt, script):
    start, _ = attempt("echo start > start.txt")
    changes, files = attempt(script, start.patch)
    with workspaces.folder() as folder:
        commit = workspaces.resolve(source.repo, None, never)
        checkout = workspaces.checkout(folder, source.repo, commit, start.patch, never)
        checkout.collector.restore(changes.patch)
        restored = checkout.changes()
        assert (contents(folder.cwd), restored.patch, restored.changed) == (files, changes.patch, changes.changed)


def test_what_a_set_up_changed_is_left_alone(check_out, attempt):
    changes, _ = attempt("echo more >> a.txt")
    checkout = check_out()
    sh(checkout.path, "echo generated > d/b.txt; echo built > made.txt")
    checkout.collector.disown_present_files()
    assert checkout.collector.restore(changes.patch) == ["a.txt"]
    assert ((checkout.path / "d/b.txt").read_text(), checkout.changes().patch) == ("generated\n", changes.patch)
