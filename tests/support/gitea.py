"""A real Gitea on loopback, and the things that people do on it."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.redis_server import free_port
from tests.support.repos import commit, git, make_repo
from tests.support.tools import program
from tests.support.waiting import until

_SETTINGS = """
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
_NOBODY = 65534


@contextmanager
def gitea():
    """A server with the administrator `bot`. Gitea refuses to be root, so root runs it as nobody."""
    port = free_port()
    with tempfile.TemporaryDirectory(
        prefix="gitea-"
    ) as name:  # not under pytest's folder, which only its owner can enter
        folder = Path(name)
        shutil.copy(program("gitea"), folder / "gitea")
        (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port))
        how = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": name, "USER": "git"}}
        if os.getuid() == 0:
            how |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (folder, folder / "app.ini"):
                os.chown(path, _NOBODY, _NOBODY)
        command = [folder / "gitea", "--config", folder / "app.ini"]

        subprocess.run([*command, "migrate"], check=True, stdout=subprocess.DEVNULL, **how)
        user = ["--username", "bot", "--email", "bot@example.com", "--password", secrets.token_hex(), "--admin"]
        create = [*command, "admin", "user", "create", *user, "--must-change-password=false", "--access-token"]
        created = subprocess.run(create, check=True, stdout=subprocess.PIPE, text=True, **how).stdout
        token = created.partition("created... ")[2].split()[0]

        server = subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, **how)
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", timeout=60, trust_env=False) as api:
                api.headers["authorization"] = f"token {token}"
                until(lambda: _answers(api), 90, every=0.2)
                yield Gitea(f"http://127.0.0.1:{port}", token, api)
        finally:
            server.kill()
            server.wait()


def _answers(api):
    with suppress(httpx.TransportError):
        return api.get("/version").is_success


class Gitea:
    def __init__(self, url, token, api):
        self.url = url
        self.token = token
        self.api = api

    def call(self, method, path, **body):
        response = self.api.request(method, path, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def project(self, folder, files):
        """A new private repository with one commit, and a person's clone of it in `folder`."""
        name = f"project-{secrets.token_hex(4)}"
        self.call("POST", "/user/repos", name=name, private=True, default_branch="main")
        project = Project(self, f"bot/{name}", make_repo(folder, files))
        project.git("push", "origin", "main")
        until(lambda: not project.call("GET", "")["empty"])
        return project


class Project:
    def __init__(self, server, name, clone):
        self.server = server
        self.name = name
        self.clone = clone
        self.git("remote", "add", "origin", f"{server.url.replace('://', f'://bot:{server.token}@')}/{name}.git")

    def git(self, *arguments):
        return git(self.clone, *arguments)

    def call(self, method, path, **body):
        return self.server.call(method, f"/repos/{self.name}{path}", **body)

    def settings(self, through=None, **more):
        """Its `[repos.NAME]` table. `through` is the URL of a proxy in front of the server."""
        url = through or self.server.url
        forge = {"type": "gitea", "api_url": f"{url}/api/v1", "project": self.name, "token_env": "FORGE_TOKEN"}
        return {"url": f"{url}/{self.name}.git", "allow_publish": True, "forge": forge, **more}

    def pulls(self, branch):
        return [pull for pull in self.call("GET", "/pulls?state=all&limit=50") if pull["head"]["label"] == branch]

    def tip(self, branch):
        """The branch's commit, or "" if there is no such branch."""
        return self.git("ls-remote", "origin", f"refs/heads/{branch}").partition("\t")[0]

    def check_out(self, branch):
        self.git("fetch", "origin", branch)
        self.git("checkout", "--detach", "FETCH_HEAD")
        return self.clone

    def push_commit(self, branch, files, *, start=None):
        """A person's commit, on top of the branch `start` or else of the branch itself."""
        commit_id = commit(self.check_out(start or branch), files)
        self.git("push", "origin", f"HEAD:refs/heads/{branch}")
        return commit_id

    def close(self, number):
        self.call("PATCH", f"/pulls/{number}", state="closed")

    def merge(self, number, how="squash"):
        """Gitea refuses until it has checked that the pull request can be merged."""
        merge = {"Do": how, "delete_branch_after_merge": True}
        path = f"/repos/{self.name}/pulls/{number}/merge"
        until(lambda: self.server.api.post(path, json=merge).is_success, 60, every=0.3)
