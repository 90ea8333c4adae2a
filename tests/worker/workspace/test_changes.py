import pytest

from shunter_worker.workspace import Changes, WorkspaceError
from tests.worker.workspace.repos import Source, applied, never, sh

EDITS = {
    "new, empty and deleted files": ("", "echo n > n; : > empty; rm d/b.txt; printf x >> a.txt"),
    "a mode": ("", "chmod +x a.txt"),
    "an edit that keeps the size": ("", "echo c > d/b.txt"),
    "links": ("ln -s a.txt l", r"""ln -sf d l; ln -s nowhere m; ln -s "$(printf '\351')" n; ln -sf ../l d/b.txt"""),
    "binary files": (r"printf '\0\1' > x; printf '\0\2' > y", r"printf '\0\3' > x; rm y; head -c 9000 /dev/urandom >z"),
    "Latin-1": (
        r"printf 'caf\351\n' > x; printf '\377 old\n' > y; (seq 50; printf '\351\n') > z",
        r"printf 'tea\n' > x; rm y; printf '\350\n' > 'n m'; mv z w; echo more >> w; chmod +x w; echo ok >> a.txt",
    ),
    "a late NUL": ("", r"(seq 5000; printf '\0\n') > x"),
    "odd names": ("", r"""for n in 'a b' '"q"' -rf '*' ':(top)x' 'é' 'b\s' "$(printf 'n\nl\t\351')"; do
        echo "$n" > "./$n"; done"""),
    "CRLF": (r"printf 'a\r\nb\r\n' > x; printf 'a\r\n' > y", r"printf 'a\r\nc\r\nd\n' > x; echo a > y; printf '\r' >z"),
    "CRLF by attribute": ("echo '*.bat eol=crlf' > .gitattributes; echo a > x.bat", r"printf 'b\r\n' >> x.bat"),
    "CRLF under text=auto": ("echo '* text=auto' > .gitattributes", r"printf 'a\r\n' > x; printf 'b\r\n' > d/b.txt"),
    "mixed line ends under eol=lf": ("echo '* eol=lf' > .gitattributes", r"printf 'x\r\n' >> a.txt"),
    "a filter that nobody defined": ("echo '* filter=crypt' > .gitattributes", "echo x >> a.txt"),
    "UTF-16 by attribute": (
        r"echo 'x working-tree-encoding=UTF-16LE' > .gitattributes; printf 'a\0\n\0' > x", r"printf 'b\0\n\0' >> x"
    ),
    "the agent's autocrlf": ("", r"git config core.autocrlf true; printf 'a\r\n' > x; git add x"),
    "a skipped file": ("", "git update-index --skip-worktree a.txt; echo x >> a.txt"),
    "binary declared as text": ("echo '* diff' > .gitattributes", r"printf '\0\377' > x"),
    "text that looks like a patch": ("", r"printf 'diff --git a/x b/x\n--- a/x\n\351\n' > x; git log -p > y"),
    "commits": ("", "echo 1 > x; git add x; git commit -qm 1; git checkout -qb b; git rm -q a.txt; git commit -qm 2"),
    "a file and a folder swapped": ("", "rm -r a.txt d; mkdir a.txt; echo x > a.txt/x; echo d > d"),
    "a folder replaced by a link": ("", "mv d e; ln -s e d"),
    "a link replaced by a folder": ("ln -s d l", "rm l; mkdir l; echo new > l/b.txt"),
    "a link moved into its own place": ("ln -s d l", "mv l m; mkdir l; mv m l"),
    "a file replaced by a FIFO": ("", "rm a.txt; mkfifo a.txt other"),
    "nested repositories": (
        "",
        "git init -q n; echo 1 > n/x; git init -q n/m; echo 2 > n/m/y; git -C n/m add y; git -C n/m commit -qm y;"
        "git init -q d; echo 3 > d/z; git init -q hollow",
    ),
    "a file replaced by a repository": ("", "rm a.txt; git init -q a.txt; echo x > a.txt/x"),
    "a deleted .git": ("", "rm -rf .git; echo x > x"),
    "a ruined index": ("", "echo junk > .git/index; echo x > x"),
    "hidden changes": ("", "git update-index --assume-unchanged a.txt; :>a.txt; echo x >.git/info/exclude; :>x"),
    "a forced add": ("echo '*.log' > .gitignore", "echo x > x.log; git add -f x.log; git commit -qm x"),
}  # fmt: skip


@pytest.mark.parametrize(("before", "edit"), EDITS.values(), ids=EDITS)
def test_the_patch_reproduces_the_folder_for_a_user_and_for_the_next_stage(attempt, source, before, edit):
    source.commit(before)
    changes, left = attempt(edit)
    assert changes.changed
    assert "\0" not in changes.patch
    assert "".join(changes.files).encode()
    assert applied(source, changes.patch) == left
    assert attempt(":", changes.patch) == (Changes(changes.patch, changes.files, changed=False), left)


def test_touching_and_undoing_is_no_change(attempt):
    changes, _ = attempt("touch a.txt; echo x > x; git add x; git commit -qm x; rm x; mkdir empty")
    assert changes == Changes("", (), changed=False)


def test_line_ends_that_break_the_repositorys_own_rule_are_no_change(attempt, source):
    source.commit(r"printf 'a\r\n' > x")
    sh(source.path, "echo '* text' > .gitattributes; git add .gitattributes; git commit -qm rule")
    assert not attempt("touch x")[0].changed


def test_a_rename_is_small_and_lists_both_names(attempt):
    changes, _ = attempt("mv a.txt z.txt")
    assert changes.files == ("a.txt", "z.txt")
    assert "rename to z.txt" in changes.patch


def test_only_files_that_are_not_utf8_become_binary_and_they_can_be_reversed(attempt, source):
    changes, _ = attempt(r"echo café >> a.txt; printf '\351\n' >> d/b.txt")
    assert "+café\n" in changes.patch
    assert changes.patch.count("GIT binary patch") == 1
    sh(source.path, "cat > ../p; git apply ../p; git apply -R ../p; git diff --exit-code", changes.patch.encode())


def test_ignored_files_stay_out_unless_they_are_tracked(attempt, source):
    source.commit("echo old > kept.log; echo old > same.log")
    source.commit("echo '*.log' > .gitignore")
    assert attempt("echo new > kept.log; echo x > x.log; git init -q n; echo x > n/x.log")[0].files == ("kept.log",)


def test_the_start_patch_is_staged_and_stays_in_the_patch(attempt):
    first, _ = attempt("echo 1 > one")
    second, _ = attempt("git diff --cached --name-only | grep -x one; echo 2 > two", first.patch)
    assert (second.files, second.changed) == (("one", "two"), True)
    assert attempt("git reset -q --hard", first.patch)[0] == Changes("", (), changed=True)


def test_a_start_patch_that_does_not_fit_is_a_lasting_failure(attempt, source):
    changes, _ = attempt("echo c > d/b.txt")
    source.commit("echo other > d/b.txt")
    with pytest.raises(WorkspaceError, match=r"previous job's patch.*d/b\.txt") as caught:
        attempt(":", changes.patch)
    assert not caught.value.failure.retryable


def test_nothing_that_the_agent_configured_is_run(attempt, source, tmp_path):
    commit = sh(source.path, "git rev-parse HEAD")
    source.commit(f"mkdir sub; git update-index --add --cacheinfo 160000,{commit},sub")
    configure = f"""
        echo '* filter=f diff=f' > .gitattributes; echo more >> a.txt; mkdir -p .git/hooks
        printf '#!/bin/sh\ntouch {tmp_path}/ran\n' > .git/hooks/post-index-change; chmod +x .git/hooks/*
        for key in core.fsmonitor filter.f.clean diff.f.textconv diff.external; do
            git config $key "$PWD/.git/hooks/post-index-change"; done"""
    changes, _ = attempt(f"git clone -q . sub; (cd sub; git checkout -q {commit}; {configure}); {configure}")
    assert changes.files == (".gitattributes", "a.txt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("script", ["seq 9999 > x", "head -c 9999 /dev/urandom > x", "dd of=x bs=1 seek=2000000000"])
def test_a_patch_over_the_limit_is_a_limit_failure(open_workspaces, source, script):
    workspaces = open_workspaces(limits={"patch_bytes": 5000})
    with workspaces.folder() as folder:
        checkout = workspaces.checkout(folder, source.repo, workspaces.resolve(source.repo, None, never), None, never)
        sh(folder.cwd, script)
        with pytest.raises(WorkspaceError, match="patch_bytes") as caught:
            checkout.changes()
    assert (caught.value.failure.category, caught.value.failure.retryable) == ("limit", False)


def test_changes_can_be_read_again_and_after_a_stop(workspaces, source):
    stop = []
    with workspaces.folder() as folder:
        commit = workspaces.resolve(source.repo, None, never)
        checkout = workspaces.checkout(folder, source.repo, commit, None, lambda: bool(stop))
        stop.append(True)
        sh(folder.cwd, "echo x > x; : > .git/index.lock")
        assert checkout.changes().files == ("x",)
        sh(folder.cwd, "mv x y")
        assert checkout.changes().files == ("y",)
        sh(folder.cwd, 'rm -rf "$PWD"')
        with pytest.raises(WorkspaceError, match="checkout was removed"):
            checkout.changes()


def test_a_sha256_repository_works(attempt, tmp_path):
    source = Source(tmp_path / "modern", "--object-format=sha256")
    source.commit("echo a > a")
    changes, left = attempt(r"printf '\351' >> a; git init -q n; echo x > n/x", source=source)
    assert applied(source, changes.patch) == left


def test_a_repository_with_no_files_works(attempt, tmp_path):
    source = Source(tmp_path / "bare")
    source.commit("")
    assert attempt("echo x > x", source=source)[0].files == ("x",)
