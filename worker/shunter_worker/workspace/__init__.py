"""A new folder for each attempt, a clean checkout in it, and the patch that the attempt made."""

from shunter_worker.workspace.changes import Changes
from shunter_worker.workspace.checkout import Checkout
from shunter_worker.workspace.errors import WorkspaceError, WorkspaceStopped
from shunter_worker.workspace.folders import Folder, new_worker_folder
from shunter_worker.workspace.git import AGENT_GIT_ENV
from shunter_worker.workspace.manager import Workspaces

__all__ = [
    "AGENT_GIT_ENV",
    "Changes",
    "Checkout",
    "Folder",
    "WorkspaceError",
    "WorkspaceStopped",
    "Workspaces",
    "new_worker_folder",
]
