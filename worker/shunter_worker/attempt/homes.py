"""Giving a program the home that set-up filled, when no sandbox does it.

Set-up never has the worker's home: what it installed there would be shared by all jobs, and any agent could spoil it.
"""

import os
from dataclasses import replace
from pathlib import Path

from shunter.model.backend_types import BACKEND_TYPES
from shunter_worker.attempt.confinement import is_sandboxed
from shunter_worker.attempt.context import AttemptContext
from shunter_worker.process import Command
from shunter_worker.workspace import Folder
from shunter_worker.workspace.setups.files import is_folder

_PROGRAMS = ".local/bin"
# Each holds the folders of many tools, so set-up's tools and the agent's CLI may both have something there.
_COMMON_FOLDERS = (".cache", ".config", ".local", ".local/share", ".local/state")


def in_private_home(command: Command, folder: Folder) -> Command:
    """The command with the folder's own home, and with the programs that are installed there first on its PATH."""
    folder.home.mkdir(exist_ok=True)
    path = os.pathsep.join([str(folder.home / _PROGRAMS), command.env.get("PATH", os.defpath)])
    return replace(command, env={**command.env, "HOME": str(folder.home), "PATH": path})


def for_agent(context: AttemptContext, command: Command) -> Command:
    """The same for an agent, whose login and sessions stay in its usual home and are reached through links."""
    if not context.repository or not context.repository.settings.setup or is_sandboxed(context):
        return command
    folder = context.folder
    usual_home = Path(command.env.get("HOME") or Path.home())
    shared = list(_COMMON_FOLDERS)
    info = BACKEND_TYPES[context.backend.type]
    if info.program and info.home_variable not in command.env:
        own_folder = f".{info.program}"
        (usual_home / own_folder).mkdir(mode=0o700, parents=True, exist_ok=True)  # a link needs something to lead to
        shared.append(own_folder)

    (folder.home / _PROGRAMS).mkdir(parents=True, exist_ok=True)  # so that PATH gains set-up's programs and no others
    for parent in ["", *shared]:
        private = folder.home / parent
        if is_folder(private) and private.resolve() == private:
            _link_missing(usual_home / parent, private)
    return in_private_home(command, folder)


def _link_missing(source: Path, target: Path) -> None:
    for path in source.glob("*"):
        if not os.path.lexists(target / path.name):
            (target / path.name).symlink_to(path.absolute())
