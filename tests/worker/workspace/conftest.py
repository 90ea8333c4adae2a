from contextlib import ExitStack

import pytest

from shunter.settings.sections import Settings
from shunter_worker.process import Supervisor
from shunter_worker.workspace import Workspaces
from tests.worker.workspace.repos import Source, contents, never, sh


@pytest.fixture(scope="module")
def supervisor():
    with Supervisor(freeze_seconds=60) as supervisor:
        yield supervisor


@pytest.fixture
def open_workspaces(supervisor, tmp_path, monkeypatch):
    """Fetches get this process's environment, so it is given a home of its own and no proxy."""
    (tmp_path / "home").mkdir()
    for name, value in {"HOME": tmp_path / "home", "XDG_CONFIG_HOME": tmp_path / "home", "no_proxy": "*"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.delenv("GIT_CONFIG_GLOBAL", raising=False)
    monkeypatch.delenv("GIT_ASKPASS", raising=False)
    with ExitStack() as stack:
        yield lambda **values: stack.enter_context(
            Workspaces(Settings(work_dir=tmp_path / "work", **values), supervisor)
        )


@pytest.fixture
def workspaces(open_workspaces):
    return open_workspaces()


@pytest.fixture
def source(tmp_path):
    source = Source(tmp_path / "source")
    source.commit("seq 100 > a.txt; mkdir d; echo b > d/b.txt")
    return source


@pytest.fixture
def attempt(workspaces, source):
    """Runs a script as the agent, and gives its changes and the files that it left."""

    def attempt(script, start_patch=None, source=source):
        with workspaces.folder() as folder:
            commit = workspaces.resolve(source.repo, None, never)
            checkout = workspaces.checkout(folder, source.repo, commit, start_patch, never)
            sh(folder.cwd, script)
            return checkout.changes(), contents(folder.cwd)

    return attempt


@pytest.fixture
def check_out(workspaces, source):
    """Checks the source out as it is then, for the rest of the test."""
    with ExitStack() as stack:

        def check_out():
            commit = workspaces.resolve(source.repo, None, never)
            return workspaces.checkout(stack.enter_context(workspaces.folder()), source.repo, commit, None, never)

        yield check_out
