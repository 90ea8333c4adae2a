import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from shunter.settings.repos import RepoSettings
from shunter_worker.workspace import AGENT_GIT_ENV, WorkspaceError, WorkspaceStopped
from shunter_worker.workspace.errors import is_transient, redact
from tests.support.tools import program
from tests.support.waiting import until
from tests.worker.workspace.repos import Source, contents, never, sh


def checked_out(workspaces, repo, commit=None, script=":"):
    with workspaces.folder() as folder:
        workspaces.checkout(folder, repo, commit or workspaces.resolve(repo, None, never), None, never)
        sh(folder.cwd, script)
        return contents(folder.cwd)


def failure(workspaces, url, ref=None):
    with pytest.raises(WorkspaceError) as caught:
        workspaces.resolve(RepoSettings(url=str(url)), ref, never)
    assert caught.value.failure.category == "workspace"
    assert "\n" not in caught.value.failure.message
    return caught.value.failure


@pytest.fixture
def on_fetch(tmp_path, monkeypatch):
    """Have a script run before each real fetch."""

    def install(script):
        wrapper = tmp_path / "bin" / "git"
        wrapper.parent.mkdir()
        wrapper.write_text(f'#!/bin/sh\ncase "$*" in *" fetch "*) {script};; esac\nexec {program("git")} "$@"\n')
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")

    return install


def test_every_kind_of_ref_gives_its_commit(workspaces, source):
    old = source.commit("")
    sh(source.path, "git tag -am one v1; git branch f/x; git branch cafe; git update-ref refs/pull/1/head HEAD")
    new = source.commit("")
    for ref in (old[:8], old, "v1", "f/x", "cafe", "refs/pull/1/head"):
        assert workspaces.resolve(source.repo, ref, never) == old
    assert workspaces.resolve(source.repo, None, never) == new
    with_default = RepoSettings(url=source.path.as_uri(), ref="v1")
    assert [workspaces.resolve(with_default, ref, never) for ref in (None, "main")] == [old, new]


def test_a_ref_is_read_afresh_and_a_commit_outlasts_a_rewrite(workspaces, source):
    first = workspaces.resolve(source.repo, "main", never)
    rewritten = sh(source.path, "git rm -q a.txt; git commit -q --amend -m other; git rev-parse HEAD")
    assert workspaces.resolve(source.repo, "main", never) == rewritten
    assert "a.txt" in checked_out(workspaces, source.repo, first)


def test_a_local_source_gives_its_detached_head_and_is_not_written_to(open_workspaces, source, monkeypatch):
    commit = source.commit("git checkout -q --detach; echo x > x")
    (source.path / "uncommitted").touch()
    before = contents(source.path, skip="")
    monkeypatch.chdir(source.path)
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(source.path / ".git/objects"))
    repo = RepoSettings(url=".")
    assert open_workspaces().resolve(repo, None, never) == commit
    assert set(checked_out(open_workspaces(), repo, commit, "git commit --allow-empty -qm x")) == {
        "a.txt",
        "d/b.txt",
        "x",
    }
    assert contents(source.path, skip="") == before


def test_a_shallow_source_has_a_readable_history(workspaces, source, tmp_path):
    source.commit("echo x > x")
    sh(tmp_path, f"git clone -q --depth 1 {source.path.as_uri()} shallow")
    assert "x" in checked_out(workspaces, RepoSettings(url=str(tmp_path / "shallow")), script="git log; git fsck")


@pytest.mark.parametrize("ref", ["nope", "abcd123", "1" * 40, "--upload-pack=x", "a:b", "*", "main~1", "a\nb", "a\0"])
def test_a_bad_ref_is_a_lasting_failure_that_names_it(workspaces, source, ref):
    failed = failure(workspaces, source.path, ref)
    assert repr(ref) in failed.message
    assert not failed.retryable


def test_a_source_that_is_missing_empty_or_an_option_is_a_lasting_failure(workspaces, tmp_path):
    cases = {tmp_path / "no": "git repository", Source(tmp_path / "new").path: "no commits", "--all": "starts with '-'"}
    for url, words in cases.items():
        failed = failure(workspaces, url)
        assert words in failed.message
        assert not failed.retryable


def test_an_unreachable_remote_is_worth_a_retry(workspaces):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        failed = failure(workspaces, f"http://ann:s3cret@127.0.0.1:{unheard.getsockname()[1]}/r.git?token=t0ken")
    assert failed.retryable
    assert "127.0.0.1" in failed.message
    assert not any(secret in failed.model_dump_json() for secret in ("s3cret", "t0ken"))


@pytest.mark.parametrize(("status", "retryable"), [(401, False), (404, False), (503, True)])
def test_a_servers_refusal_never_prompts_and_only_an_outage_is_retried(workspaces, status, retryable):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        failed = failure(workspaces, f"http://t0ken@127.0.0.1:{server.server_port}/r.git")
        server.shutdown()
    assert failed.retryable == retryable
    assert "t0ken" not in failed.message


@pytest.mark.parametrize("password", ["hunter2", "hun/ter2", "hun@ter2", "hun%20ter2", "hun'ter2"])
def test_a_password_is_hidden_however_git_quotes_it(password):
    url = f"https://ann:{password}@host/r.git"
    hidden = redact(f"unable to access '{url}': bad port '{password[:3] if '/' in password else password}'", url)
    assert "hun" not in hidden
    assert "ter2" not in hidden
    assert "host/r.git" in hidden


@pytest.mark.parametrize(
    ("complaint", "transient"),
    [
        ("error: unable to write file src/a.py", True),
        ("fatal: unable to write loose object file: No space left on device", True),
        ("error: temporary.py: patch does not apply", False),
    ],
)
def test_a_full_disk_is_recognised_in_gits_words(complaint, transient):
    assert is_transient(complaint) == transient


def test_a_hung_fetch_times_out_and_leaves_no_lock(open_workspaces, source, on_fetch):
    on_fetch(': > "$GIT_DIR/shallow.lock"; sleep 60')
    workspaces = open_workspaces(timeouts={"git_seconds": 1})
    failed = failure(workspaces, source.path)
    assert (failed.retryable, "more than 1 s" in failed.message) == (True, True)
    assert not list(workspaces.root.rglob("*.lock"))


def test_stopping_one_job_does_not_fail_another_that_waits_for_its_fetch(workspaces, source, on_fetch, tmp_path):
    on_fetch(f"if mkdir {tmp_path}/first 2>/dev/null; then sleep 60; fi")
    stop, waiting = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(workspaces.resolve, source.repo, None, stop.is_set)
        until((tmp_path / "first").exists)
        second = pool.submit(workspaces.resolve, source.repo, None, waiting.set)
        with pytest.raises(WorkspaceStopped):
            workspaces.resolve(source.repo, None, waiting.is_set)
        stop.set()
    assert isinstance(first.exception(), WorkspaceStopped)
    assert second.result() == sh(source.path, "git rev-parse HEAD")


def test_fifty_attempts_at_once_share_fetches_and_nothing_else(workspaces, source, on_fetch, tmp_path):
    on_fetch(f"echo >> {tmp_path}/fetches; until [ -e {tmp_path}/go ]; do sleep 0.05; done")
    arrived = set()

    def attempt(number):
        commit = workspaces.resolve(source.repo, None, lambda: arrived.add(number))
        with workspaces.folder() as folder:
            checkout = workspaces.checkout(folder, source.repo, commit, None, never)
            (folder.cwd / str(number)).touch()
            return checkout.changes().files

    with ThreadPoolExecutor(50) as pool:
        results = pool.map(attempt, range(50))
        until(lambda: len(arrived) == 50)
        (tmp_path / "go").touch()
        assert list(results) == [(str(number),) for number in range(50)]
    assert (tmp_path / "fetches").read_text().count("\n") <= 2
    assert os.listdir(workspaces.root) == ["cache"]


def test_an_attempt_cannot_spoil_the_cache_through_its_checkout(workspaces, source):
    clean = checked_out(workspaces, source.repo)
    cache = contents(workspaces.root / "cache")
    havoc = f"""test -z "$(git remote)$(git status --porcelain)"; ! grep -r {source.path} .git || exit 1
        git commit -q --amend -m x; ! git push || exit 1; git repack -qad; git gc -q --prune=now; chmod -R u+w .
        find . -type f -exec sh -c 'for f; do echo junk > "$f"; done' sh {{}} +"""
    checked_out(workspaces, source.repo, script=havoc)
    assert contents(workspaces.root / "cache") == cache
    assert not any(bytes(source.path) in data for data, _ in cache.values())
    assert checked_out(workspaces, source.repo) == clean


@pytest.mark.parametrize("harm", ["rm -rf cache", "rm -rf cache/*/objects/??"])
def test_a_cache_harmed_from_outside_costs_one_retry(workspaces, source, harm):
    commit = workspaces.resolve(source.repo, None, never)
    sh(workspaces.root, harm)
    with pytest.raises(WorkspaceError) as caught:
        checked_out(workspaces, source.repo, commit)
    assert caught.value.failure.retryable
    assert checked_out(workspaces, source.repo, commit) == contents(source.path)


def test_the_cache_is_trimmed_to_its_limit_but_never_under_an_attempt(open_workspaces, source, tmp_path):
    workspaces = open_workspaces(limits={"repo_cache_bytes": 1})
    other = Source(tmp_path / "other")
    other.commit("echo x > x")
    with workspaces.folder() as folder:
        workspaces.checkout(folder, source.repo, workspaces.resolve(source.repo, None, never), None, never)
        checked_out(workspaces, other.repo)
        assert len(os.listdir(workspaces.root / "cache")) == 1
        sh(folder.cwd, "git fsck")
    assert not os.listdir(workspaces.root / "cache")


def test_only_the_fetch_follows_the_workers_git_configuration(workspaces, source, tmp_path):
    home = tmp_path / "home"
    sh(home, f"mkdir hooks; printf '#!/bin/sh\ntouch {home}/ran\n' > hooks/reference-transaction; chmod +x hooks/*")
    (home / ".gitconfig").write_text(
        f'[url "{source.path}"]\ninsteadOf = corp:app\n[core]\nhooksPath = {home}/hooks\nautocrlf = true\n'
        "[credential]\nhelper = made-up\n"
    )
    script = f"export HOME={home}; git commit -q --allow-empty -m x; ! git config credential.helper"
    assert checked_out(workspaces, RepoSettings(url="corp:app"), script=script) == contents(source.path)
    assert not (home / "ran").exists()
    assert not os.path.exists(AGENT_GIT_ENV["GIT_CONFIG_GLOBAL"])


def test_a_worker_without_git_says_so(workspaces, source, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "home"))
    assert "git is not installed" in failure(workspaces, source.path).message
