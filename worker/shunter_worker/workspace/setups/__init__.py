"""What set-up commands have made: kept once for the host, and copied for each checkout."""

from shunter_worker.workspace.setups.cache import SetUpCache
from shunter_worker.workspace.setups.manifest import Manifest

__all__ = ["Manifest", "SetUpCache"]
