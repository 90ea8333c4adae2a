"""What a patch lacks, and how the result names it."""

import re

import pytest

from shunter_worker.workspace import Changes, WorkspaceError
from tests.support.tools import program
from tests.worker.workspace.repos import Source, applied, contents, never, sh

FIX = "echo fix >> a.txt"
WRITE = 'write() { for path; do mkdir -p "$(dirname "$path")"; echo x > "$path"; done; }\n'


def said(changes):
    return "\n".join(changes.warnings)


BY_PRODUCTS = {
    "write d/__pycache__/b.pyc .pytest_cache/v/x .coverage": ["d/__pycache__/", ".pytest_cache/", ".coverage"],
    "write web/node_modules/p/i.js d/p.egg-info/PKG-INFO": ["web/node_modules/", "d/p.egg-info/"],
    "write tools/any/pyvenv.cfg tools/any/bin/pip out/CACHEDIR.TAG out/debug/app": ["tools/any/", "out/"],
    "write pyvenv.cfg bin/pip lib/python3/x.py; ln -s lib lib64": ["pyvenv.cfg", "bin/", "lib/", "lib64"],
    "write deps/six.py deps/six-1.dist-info/RECORD; echo six.py,, > deps/six-1.dist-info/RECORD": ["deps/six.py"],
    "write .DS_Store a.txt~ d/.b.txt.swp a.txt.orig": [".DS_Store", "a.txt~", "d/.b.txt.swp", "a.txt.orig"],
    "write a.txt.swp .history/a .Trash-0/a a.cpython-313.so coverage/lcov.info": ["a.txt.swp", "coverage/lcov.info"],
    "write .claude/settings.local.json": [".claude/settings.local.json"],
    'ln -s /usr/bin/env python; ln -s ../../up d/up; ln -s "$PWD/a.txt" own': ["python", "d/up", "own"],
    "write __pycache__/a.pyc; git add -A; git commit -qm all": ["__pycache__/"],
}


@pytest.mark.parametrize(("script", "names"), BY_PRODUCTS.items())
def test_by_products_are_no_change_and_are_named(attempt, script, names):
    changes, _ = attempt(WRITE + script)
    assert (changes.changed, changes.patch) == (False, "")
    assert [name for name in names if name not in said(changes)] == []


MEANT = {
    "a tracked one": ("write x.pyc", "echo y > x.pyc"),
    "one beside its like": ("write d/old.orig", "write d/new.orig"),
    "one more fixture": ("write d/one/node_modules/p.js", "write d/two/node_modules/p.js"),
    "a committed package folder": ("write node_modules/p/i.js", "write node_modules/q/i.js"),
    "a moved one": ("write d/x.class", "mv d e"),
    "one that .gitignore takes back": (r"printf '*.o\n!d/*.o\n' > .gitignore", "write d/x.o"),
    "a link beside its like": ("ln -s /etc/one d/one", "ln -s /etc/two d/two"),
    "names that only look alike": ("", "write venv/__init__.py build/make.sh env/prod.py cache.py .claude/rules/x.md"),
}


@pytest.mark.parametrize(("before", "edit"), MEANT.values(), ids=MEANT)
def test_what_the_repository_means_to_have_is_no_by_product(attempt, source, before, edit):
    source.commit(WRITE + before)
    changes, left = attempt(WRITE + edit)
    assert (applied(source, changes.patch), changes.warnings) == (left, ())


def test_a_huge_by_product_is_not_read_and_many_are_named_briefly(check_out):
    checkout = check_out()
    sh(checkout.path, f"{FIX}; mkdir node_modules; truncate -s 50G node_modules/x; touch $(seq -f %g.pyc 300)")
    changes = checkout.changes()
    assert changes.files == ("a.txt",)
    assert said(changes).endswith("and 291 more")


@pytest.mark.parametrize(
    ("script", "named"),
    [("mkdir -p out/data; seq 3000 | tee out/data/1 > out/data/2", "out/data/ "), ("seq 9999 > d/dump", "d/dump ")],
)
def test_a_patch_over_the_limit_names_what_made_it_so(open_workspaces, source, script, named):
    workspaces = open_workspaces(limits={"patch_bytes": 5000})
    with workspaces.folder() as folder:
        checkout = workspaces.checkout(folder, source.repo, sh(source.path, "git rev-parse HEAD"), None, never)
        sh(folder.cwd, f"{FIX}; {script}")
        with pytest.raises(WorkspaceError, match=f"The largest: {named}"):
            checkout.changes()


STRAY = {
    f"{FIX}; git stash -q": "stash@{0}: a.txt",
    f"{FIX}; git stash -q; echo x > new; git stash -qu": "stash@{0}: new\n.*stash@{1}: a.txt",
    f"{FIX}; git add a.txt; git stash -q; git pack-refs --all": "stash@{0}: a.txt",
    f"git checkout -qb try; {FIX}; git commit -qam x; git checkout -q -; git pack-refs --all": "branch try: a.txt",
    f"git checkout -q --detach; {FIX}; git commit -qam x; git checkout -q -": "abandoned commit .*: a.txt",
    f"{FIX}; git commit -qam x; git reset -q --hard HEAD~": "abandoned commit .*: a.txt",
    f"{FIX}; touch new; git add .; git restore -s HEAD a.txt; rm new": "only in git's index: a.txt, new",
    f"git clone -q . copy; cd copy; {FIX}": "copies of the repository.*: copy/",
    f"git worktree add -q ../outside; cd ../outside; {FIX}": "/outside, a work tree outside",
    "mkdir -p src/lib; echo x > src/lib/ops.py": "as ignored: src/lib/ops.py",
    "mkdir lib; cd lib; touch 1 2 3 4 5 6": "as ignored: lib/$",
    "mkdir .GIT; echo x > .GIT/x": "git refuses: .GIT/x",
}


@pytest.mark.parametrize(("script", "warning"), STRAY.items())
def test_work_that_is_not_in_the_patch_is_named(attempt, source, script, warning):
    source.commit("echo lib/ > .gitignore")
    changes, _ = attempt(f"({script}); echo test > test.txt")
    assert changes.files == ("test.txt",)
    assert re.search(warning.replace("{", r"\{"), said(changes))


@pytest.mark.parametrize(
    "script",
    [
        f"{FIX}; echo x > new; git stash -qu; git stash apply -q",
        f"git checkout -qb try; {FIX}; git commit -qam x; git checkout -q -; git merge -q --squash try",
        f"{FIX}; git commit -qam x; {FIX}; git commit -qa --amend -m y; git tag done; {FIX}",
        f"{FIX}; git commit -qam x; git reset -q HEAD~; git checkout -qb other",
        f"{FIX}; mkdir __pycache__ lib; touch __pycache__/a.pyc lib/b.pyc",
        f"{FIX}; git worktree add -q --detach old; git -C old checkout -q HEAD~",
    ],
)
def test_nothing_is_named_when_nothing_is_lost(attempt, source, script):
    source.commit(r"printf 'lib/\n__pycache__\n' > .gitignore")
    changes, _ = attempt(script)
    assert (changes.files[0], changes.warnings) == ("a.txt", ())


@pytest.mark.parametrize("ignore", ["", ".claude/"])
@pytest.mark.parametrize("then", [":", "git add -A; git commit -qm fix"])
def test_work_in_another_work_tree_is_brought_into_the_checkout(attempt, source, ignore, then):
    source.commit(f"echo '{ignore}' > .gitignore")
    enter = "git worktree add -q .claude/worktrees/w; cd .claude/worktrees/w"
    changes, left = attempt(f"echo test > test.txt; {enter}; {FIX}; rm d/b.txt; echo n > new; {then}")
    assert changes.files == ("a.txt", "d/b.txt", "new", "test.txt")
    assert applied(source, changes.patch) == {path: file for path, file in left.items() if ".claude" not in path}
    assert changes.warnings == ("Taken into the patch from the work tree .claude/worktrees/w: a.txt, new, d/b.txt",)


def test_work_trees_that_clash_are_reported(attempt):
    changes, _ = attempt(f"git worktree add -q w; echo other > w/a.txt; {FIX}")
    assert (changes.files, changes.stranded) == (("a.txt",), ("w (a.txt)",))


def test_the_users_excludes_hold(attempt, source):
    sh(source.path, "mkdir -p .git/info; echo .claude/ >> .git/info/exclude")
    changes, _ = attempt(f"{WRITE} write .claude/notes.md; : > .git/info/exclude; {FIX}")
    assert (changes.files, said(changes)) == (("a.txt",), "Left out of the patch, as ignored: .claude/notes.md")


@pytest.mark.parametrize(
    ("script", "files", "warning"),
    [
        ("echo x >> util.py", (), "inside a submodule: dep/util.py"),
        ("echo x > new.py; git add -A; git commit -qm x", (), "submodule: dep/new.py\n.*submodule: dep$"),
        ("git checkout -q HEAD~", ("dep",), "moves a submodule"),
        ("mkdir __pycache__; touch __pycache__/util.pyc", (), "^$"),
    ],
)
def test_work_in_a_submodule_is_named(attempt, source, tmp_path, script, files, warning):
    dependency = Source(tmp_path / "dependency")
    dependency.commit("echo 1 > util.py")
    dependency.commit("echo 2 > util.py")
    source.commit(f"git -c protocol.file.allow=always submodule -q add {dependency.path} dep")
    changes, _ = attempt(f"cd dep; {script}")
    assert changes.files == files
    assert re.search(warning, said(changes))


def test_line_ends_that_no_checkout_can_have_are_named(attempt, source):
    source.commit("echo '*.bat eol=crlf' > .gitattributes")
    assert said(attempt("echo a > x.bat")[0]).endswith(".gitattributes converts them: x.bat")


def test_an_lfs_pointer_that_was_edited_as_text_is_noticed(check_out):
    checkout = check_out()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 4\n"
    sh(checkout.path, "echo '*.csv filter=lfs' > .gitattributes; tee whole.csv > edited.csv", pointer.encode())
    sh(checkout.path, "echo 3,4 | tee data.csv >> edited.csv")
    assert checkout.changes().damaged_pointers == ("edited.csv",)


def test_files_that_were_there_before_the_agent_are_not_its_work(check_out, source):
    source.commit("echo '*.log' > .gitignore")
    checkout = check_out()
    sh(checkout.path, WRITE + "write gen/one gen/two setup.log node_modules/p.js; echo lock >> a.txt; rm d/b.txt")
    checkout.collector.disown_present_files()
    assert checkout.changes() == Changes("", (), changed=False)
    sh(checkout.path, "echo mine > gen/three; echo more >> gen/two; git add -A")
    changes = checkout.changes()
    assert changes.files == ("gen/three",)
    assert said(changes).endswith("given to the agent: gen/two")


def test_by_products_in_an_ignored_folder_are_named_only_if_they_are_the_agents(check_out, source):
    source.commit("echo /build > .gitignore")
    checkout = check_out()
    sh(checkout.path, WRITE + "write build/temp/a.o build/a.abi3.so build/node_modules/p.js build/.coverage")
    checkout.collector.disown_present_files()
    sh(checkout.path, "echo more >> build/.coverage; echo x > build/temp/b.o")
    assert checkout.changes().warnings == ("Left out of the patch, as ignored: build/temp/b.o",)


def test_a_cache_that_ignores_itself_is_not_named_but_such_an_environment_is(attempt):
    script = "write .pytest_cache/v/x .venv/x; echo '*' | tee .venv/.gitignore > .pytest_cache/.gitignore"
    changes, _ = attempt(WRITE + script)
    assert changes.warnings == ("Left out of the patch, as by-products: .venv/",)


def test_a_look_while_the_agent_runs_changes_nothing_in_the_checkout(check_out):
    checkout = check_out()
    sh(checkout.path, f"{FIX}; git worktree add -q w; echo x > w/x")
    before = contents(checkout.path, skip="")
    assert checkout.collector.peek().files == ("a.txt",)
    assert contents(checkout.path, skip="") == before


def test_lfs_data_is_in_the_patch_only_if_it_was_edited_and_then_applies_to_the_users_data(attempt, source):
    program("git-lfs")
    source.commit("git lfs install --local; git lfs track '*.csv'; echo 1,2 | tee same.csv > data.csv")
    changes, left = attempt("touch same.csv; echo 3,4 >> data.csv; git commit -qam row")
    assert (changes.files, changes.warnings, changes.damaged_pointers) == (("data.csv",), (), ())
    sh(source.path, "git apply", changes.patch.encode())
    assert contents(source.path) == left


@pytest.mark.parametrize(
    "lead_there",
    [
        'echo "$other/.git/objects" >> .git/objects/info/alternates',
        'rm -r .git/objects; ln -s "$other/.git/objects" .git/objects',
        'for folder in "$other"/.git/objects/??; do ln -sfT "$folder" ".git/objects/${folder##*/}"; done',
    ],
)
def test_an_agent_cannot_make_the_worker_read_another_repository(attempt, tmp_path, lead_there):
    other = Source(tmp_path / "other")
    sh(tmp_path / "other", "echo x > canary.txt; git add -A; git commit -qm canary")
    name_it = 'git -C "$other" rev-parse HEAD > .git/refs/heads/theirs'

    changes, _ = attempt(f"other={other.repo.url}; {lead_there}; {name_it}; {FIX}")

    assert changes.files == ("a.txt",)
    assert "canary" not in said(changes)
