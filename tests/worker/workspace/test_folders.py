import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from shunter.settings.sections import Settings
from shunter_worker.process import Supervisor, remove_tree
from shunter_worker.workspace import WorkspaceError, Workspaces, new_worker_folder
from tests.support.tools import program


def test_a_folder_is_new_private_and_gone_afterwards(workspaces):
    with workspaces.folder() as folder, workspaces.folder() as other:
        assert folder.cwd != other.cwd
        assert not os.listdir(folder.cwd)
        assert not folder.scratch.exists()
        assert not folder.scratch.is_relative_to(folder.cwd)
        (folder.scratch / "tmp").mkdir(parents=True)
    assert not os.listdir(workspaces.root)
    assert workspaces.root.stat().st_mode & 0o777 == 0o700


def test_a_folder_is_removed_after_an_error_which_passes_unchanged(workspaces):
    with pytest.raises(FileNotFoundError), workspaces.folder() as folder:
        (folder.cwd / "absent").read_text()
    assert not os.listdir(workspaces.root)


def test_removal_copes_with_locked_and_deep_folders_and_follows_no_link(tmp_path):
    kept, doomed = tmp_path / "kept", tmp_path / "doomed"
    kept.mkdir()
    (kept / "file").touch(0o400)
    (doomed / "a/b").mkdir(parents=True)
    (doomed / "a/b/soft").symlink_to(kept)
    (doomed / "a/b/hard").hardlink_to(kept / "file")
    (tmp_path / "link").symlink_to(kept)
    subprocess.run(["mkdir", "-p", "d/" * 1200], cwd=doomed, check=True)
    for path, mode in ((doomed / "a/b", 0o500), (doomed / "a", 0), (doomed, 0o500)):
        path.chmod(mode)
    powerless = [program("setpriv"), "--bounding-set=-all"] if os.geteuid() == 0 else []
    code = "from shunter_worker.process import remove_tree; remove_tree('doomed'); remove_tree('link')"
    subprocess.run([*powerless, sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert os.listdir(tmp_path) == ["kept"]
    assert (kept / "file").stat().st_mode & 0o777 == 0o400


def test_starting_removes_dead_workers_folders_and_nothing_else(open_workspaces, workspaces):
    dead = new_worker_folder(Settings(work_dir=workspaces.root.parent))
    (dead / "work-1").mkdir(parents=True)
    unrelated = dead.with_name("shunter-worker-notes")
    unrelated.mkdir()
    new = open_workspaces()
    assert set(dead.parent.iterdir()) == {workspaces.root, new.root, unrelated}
    new.close()
    assert not new.root.exists()


def test_it_works_in_the_folder_that_the_guardian_will_remove(tmp_path):
    settings = Settings(work_dir=tmp_path)
    with Supervisor(cleanup=new_worker_folder(settings)) as supervisor, Workspaces(settings, supervisor) as workspaces:
        assert list(tmp_path.iterdir()) == [supervisor.cleanup] == [workspaces.root]
    assert not os.listdir(tmp_path)


def test_a_worker_outlives_the_loss_of_its_folder(open_workspaces, workspaces):
    remove_tree(workspaces.root)
    with workspaces.folder() as folder:
        open_workspaces()
        assert folder.cwd.is_dir()


def test_a_full_disk_is_worth_a_retry_and_a_wrong_work_dir_is_not(workspaces, supervisor, monkeypatch):
    with pytest.raises(WorkspaceError, match="Not a directory") as caught:
        Workspaces(Settings(work_dir=Path(__file__, "work")), supervisor).start()
    assert not caught.value.failure.retryable

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "mkdir", full)
    with pytest.raises(WorkspaceError, match="No space left") as caught, workspaces.folder():
        pass
    assert caught.value.failure.retryable
