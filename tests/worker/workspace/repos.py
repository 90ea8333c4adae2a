"""Real repositories to work on."""

import os
import subprocess

from shunter.settings.repos import RepoSettings
from shunter_worker.workspace import AGENT_GIT_ENV
from tests.support.tools import program


def never():
    return False


def sh(cwd, script, stdin=b""):
    """Run a script as an agent would."""
    program("git")
    env = {"PATH": os.environ["PATH"], **AGENT_GIT_ENV}
    done = subprocess.run(["sh", "-ec", script], cwd=cwd, env=env, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode(errors="replace").strip()


class Source:
    def __init__(self, path, init_options=""):
        path.mkdir()
        self.path = path
        self.repo = RepoSettings(url=str(path))
        sh(path, f"git init -q -b main {init_options}")

    def commit(self, script):
        return sh(self.path, f"{script}\ngit add -A; git commit -q --allow-empty -m change; git rev-parse HEAD")


def contents(root, skip=".git"):
    """What git would see of each file: its bytes, and whether it is a link or executable."""
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != skip]
        for path in (root / folder / name for name in names + folders if name != skip):
            if path.is_symlink():
                found[str(path.relative_to(root))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(root))] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
    return found


def applied(source, patch):
    """The files of a fresh clone once the patch is applied."""
    copy = source.path.with_name("copy")
    sh(source.path, f"rm -rf {copy}; git clone -q . {copy}")
    if patch:
        sh(copy, "git apply", patch.encode())
    return contents(copy)
