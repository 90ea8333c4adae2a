"""The parts of set-up's cache: rewriting recorded paths, eviction, and choosing files by pattern."""

import os

import pytest

from shunter.settings.repos import RepoSettings
from shunter.settings.sections import Settings
from shunter_worker.process import Supervisor
from shunter_worker.workspace import WorkspaceError, Workspaces
from shunter_worker.workspace.host_cache import HostCache
from shunter_worker.workspace.selection import differing
from shunter_worker.workspace.setups import built, files, rewriting
from tests.support.repos import commit, git, make_repo


def test_a_text_is_replaced_in_contents_links_and_names_and_modes_and_times_stay(tmp_path):
    folder = tmp_path / "env-OLD"
    folder.mkdir()
    program = folder / "OLD.bin"
    program.write_bytes(b"\0\xffOLD\0/OLD/")
    (folder / "link").symlink_to("/x/OLD/y")
    os.utime(program, ns=(1, 1))
    for path in (program, folder):
        path.chmod(0o555)

    [mentions] = rewriting.find(tmp_path, ["OLD"])
    rewriting.replace(tmp_path, [(mentions, "NEW")])

    program = tmp_path / "env-NEW" / "NEW.bin"
    assert program.read_bytes() == b"\0\xffNEW\0/NEW/"
    assert (program.stat().st_mode & 0o777, program.stat().st_mtime_ns) == (0o555, 1)
    assert os.readlink(tmp_path / "env-NEW" / "link") == "/x/NEW/y"
    program.parent.chmod(0o755)


def test_moving_in_replaces_nothing_and_follows_no_link(tmp_path):
    for path in ("from/both/kept", "from/both/new", "from/link/new", "to/both/kept", "outside/other"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(path)
    (tmp_path / "to/link").symlink_to(tmp_path / "outside")

    files.move_in(tmp_path / "from", tmp_path / "to")

    assert [(tmp_path / "to/both" / name).read_text() for name in ("kept", "new")] == ["to/both/kept", "from/both/new"]
    assert os.listdir(tmp_path / "outside") == ["other"]


def test_the_least_recently_used_entries_are_evicted_but_never_one_in_use(tmp_path):
    cache = HostCache(tmp_path / "cache", limit_bytes=25)
    with cache.using("busy") as busy:
        for key in ("busy", "old", "new"):
            with cache.using(key) as entry:
                entry.mark_filled(10)
        with cache.using("failed"):
            pass
        for age, key in enumerate(("new", "old", "busy")):
            used_at = (cache.folder / key).stat().st_mtime - 60 * age
            os.utime(cache.folder / key, (used_at, used_at))
        cache.evict()
        assert sorted(os.listdir(cache.folder)) == ["busy", "new"]

        HostCache(cache.folder, limit_bytes=1).evict()
        assert (os.listdir(cache.folder), busy.size_bytes) == (["busy"], 10)


def test_a_cache_that_others_can_write_is_refused(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.raises(WorkspaceError, match="private"), HostCache(tmp_path, 1).using("key"):
        pass


@pytest.mark.parametrize("pattern", ["", "../a", "a\nb"])
def test_a_pattern_that_can_match_nothing_is_refused(pattern):
    with pytest.raises(ValueError, match="not a pattern"):
        RepoSettings(url="u", protected=[pattern])


@pytest.mark.parametrize(
    ("pattern", "edit", "touched"),
    [
        (".github/**", "echo x >> .github/w/ci.yml", [".github/w/ci.yml"]),
        (".github", "rm .github/w/ci.yml", [".github/w/ci.yml"]),
        ("./.github/", "chmod +x .github/w/ci.yml", [".github/w/ci.yml"]),
        (".github/**", "mv .github/w/ci.yml ci.yml", [".github/w/ci.yml"]),
        (".github/**", "mv src/a.lock '.github/é b'", [".github/é b"]),
        (".github/**", "echo x >> shared.yml", [".github/linked.yml"]),
        (".github/**", "mkdir x.github; echo x | tee x.github/a > src/b", []),
        ("deploy/prod/*.yml", "ln -s src deploy", ["deploy"]),
        ("deploy/prod/*.yml", "mkdir deploy; ln -s ../src deploy/test; echo x > deploy/a.yml", []),
        ("*.lock", "ln -sf missing src/a.lock", ["src/a.lock"]),
        ("/a.lock", "echo x >> src/a.lock", []),
    ],
)
def test_every_kind_of_change_to_a_matching_path_is_seen(tmp_path, pattern, edit, touched):
    source = make_repo(tmp_path / "source", {".github/w/ci.yml": "ci\n", "src/a.lock": "a\n", "shared.yml": "s\n"})
    (source / ".github/linked.yml").symlink_to("../shared.yml")
    base = commit(source, {})
    git(source, "-c", f"alias.edit=!{edit}", "edit")
    patch = git(source, "diff", "--binary", base, commit(source, {})) + "\n"
    repo = RepoSettings(url=str(source), protected=[pattern])

    with Supervisor() as supervisor, Workspaces(Settings(work_dir=tmp_path), supervisor) as workspaces:
        before, after = (workspaces.select(repo, base, each, repo.protected, lambda: False) for each in (None, patch))
    assert differing(before, after) == touched


def test_built_code_is_told_from_installed_packages_and_from_data(tmp_path):
    builds = ["app", "dist/index.js", "pkg/fast.cpython-313.so", "target/classes/Main.class"]
    installed = ["web/node_modules/p/i.js", "env/pyvenv.cfg", "env/x.py", "deps/six.py", "deps/six-1.dist-info/RECORD"]
    for path in (*builds, *installed, ".env", "data.json", "pkg/_version.py", ".husky/_/husky.sh"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    (tmp_path / "app").chmod(0o755)
    assert sorted(built.built_code(tmp_path)) == builds


@pytest.mark.parametrize(
    ("changed", "outdated"),
    [
        ([], []),
        (["pkg/errors.py", "tests/test_fast.py"], ["app"]),
        (["pkg/fast.py"], ["app", "pkg/fast.c", "pkg/fast.cpython-313.so"]),
        (["src/parse.ts"], ["app", "dist/index.js"]),
        (["pkg/shared.pxi"], ["app", "dist/index.js", "pkg/api_pb2.py", "pkg/fast.c", "pkg/fast.cpython-313.so"]),
    ],
)
def test_a_build_is_outdated_only_by_a_source_file_that_may_have_gone_into_it(changed, outdated):
    builds = ["app", "dist/index.js", "pkg/api_pb2.py", "pkg/fast.c", "pkg/fast.cpython-313.so"]
    assert built.outdated_by(changed, builds) == outdated
